//! A trace of the [noisy node](crate::NoisyNode), as a recorder would write it.

use std::ops::Range;

use smitap_regions::frame::{Ending, Frame, Mark, MarkKind};
use smitap_trace::job::{Budget, Thinner};

use crate::NoisyNode;

/// What to record.
#[derive(Clone)]
pub struct NoisyTrace {
    /// Chooses the noise and the lengths of the calls.
    pub seed: u64,
    /// The number in its host's name.
    pub node: u32,
    /// Its process's rank.
    pub rank: u32,
    /// The GPUs that it has.
    pub gpus: Range<usize>,
    /// When it begins, in seconds after the earliest possible start.
    pub start_s: u64,
    /// How many samples it has.
    pub samples: u64,
    /// How many calls of a region lie between two samples.
    pub calls: u64,
    /// When it begins to thin.
    pub budget: Budget,
    /// Whether it stops before its ending.
    pub is_cut: bool,
}

impl Default for NoisyTrace {
    fn default() -> Self {
        let budget = Budget::default();
        Self {
            seed: 0,
            node: 0,
            rank: 0,
            gpus: 0..8,
            start_s: 0,
            samples: 100,
            calls: 0,
            budget,
            is_cut: false,
        }
    }
}

impl NoisyTrace {
    /// Records it.
    pub fn bytes(&self) -> Vec<u8> {
        self.of(NoisyNode::default())
    }

    /// The same from a node that has had no sample. Cloning one is quicker than making one.
    pub fn of(&self, mut node: NoisyNode) -> Vec<u8> {
        node.restart(self.seed, self.start_s);
        let mut header = node.header.clone();
        let is_own = |device: Option<usize>| device.is_some_and(|device| self.gpus.contains(&device));
        let own: Vec<_> = header.columns.iter().map(|column| is_own(column.device)).collect();
        header.columns.retain(|column| is_own(column.device));
        header.gpus.retain(|gpu| is_own(Some(gpu.device)));
        header.settings.retain(|setting| is_own(Some(setting.device)));
        (header.launch.host, header.machine) =
            (format!("node{:05}", self.node), format!("boot {}", self.node));
        (header.launch.rank, header.launch.pid, header.launch.job) =
            (Some(self.rank), self.rank, Some("7".into()));
        (header.thins, header.realtime_ns) = (true, header.start_ns + 1_700_000_000_000_000_000);

        let mut thinner = Thinner::new(&header, 0, self.budget);
        let mut tracks = if self.calls > 0 { vec!["step".into(), "halo".into()] } else { Vec::new() };
        for sample in 0..self.samples {
            let time_ns = node.sample();
            let edge = |edge: u64| Mark {
                time_ns: time_ns - 9_000_000
                    + (edge * 4_000_000 + (time_ns * (edge + 1)) % 999_983) / self.calls,
                region: ((sample + edge / 2) % 2) as u32,
                kind: if edge.is_multiple_of(2) { MarkKind::Begin } else { MarkKind::End },
            };
            let mut marks: Vec<_> = (0..2 * self.calls).filter(|_| sample > 0).map(edge).collect();
            marks.sort_by_key(|mark| mark.region);
            let readings: Vec<_> =
                node.readings.iter().zip(&own).filter(|pair| *pair.1).map(|pair| *pair.0).collect();
            let new_regions = &std::mem::take(&mut tracks);
            thinner.frame(&Frame {
                time_ns,
                readings: &readings,
                new_regions,
                marks: &marks,
                ..Frame::default()
            });
            if sample % 9 == 0 {
                thinner.writer().flush();
            }
        }
        if !self.is_cut {
            thinner.end(Ending::default());
        }
        std::mem::take(thinner.writer().bytes())
    }
}
