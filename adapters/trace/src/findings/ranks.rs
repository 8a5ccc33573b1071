//! The rule about ranks.

use std::collections::{BTreeMap, BTreeSet};

use smitap_core::stats::OutlierTest;

use super::finding::{Finding, FindingKind};
use crate::job::{RankSummary, Summary};

/// A slow rank takes at least this many times as long as the others' median.
const SLOW_RATIO: f64 = 1.2;
/// Its excess time must also be at least this share of the run, and at least these seconds.
const SHARE_OF_RUN: f64 = 0.05;
const LEAST_EXCESS_S: f64 = 0.1;

/// A finding for each slow rank, about the region in which it lost the most, or else about its whole trace.
pub(super) fn stragglers(summary: &Summary) -> Vec<Finding> {
    // The ranks of different runs have nothing in common but their numbers.
    let [run] = &summary.runs[..] else { return Vec::new() };
    let least_excess_s = (SHARE_OF_RUN * run.elapsed_s).max(LEAST_EXCESS_S);
    let in_regions = summary.regions.iter().flat_map(|region| {
        slow(&region.by_rank, least_excess_s).into_iter().map(|slow| (slow, Some(&region.name)))
    });
    let mut found: Vec<_> = in_regions.collect();
    found.sort_by(|a, b| b.0.excess_s().total_cmp(&a.0.excess_s()));
    // A trace that is missing its end would make the others look slow.
    found.extend(
        slow(&run.by_rank, least_excess_s).into_iter().filter(|_| run.complete).map(|slow| (slow, None)),
    );
    let mut named = BTreeSet::new();
    found.retain(|(slow, _)| named.insert(slow.number));
    found.iter().map(|(slow, region)| slow.finding(*region)).collect()
}

struct Slow<'a> {
    number: u32,
    rank: &'a RankSummary,
    /// The time that the ranks usually take.
    median_s: f64,
}

fn slow(ranks: &BTreeMap<u32, RankSummary>, least_excess_s: f64) -> Vec<Slow<'_>> {
    let mut seconds: Vec<_> = ranks.values().map(|rank| rank.seconds).collect();
    // The slowest rank is left out of the norm. Otherwise, of two ranks, neither could stand out.
    seconds.sort_by(f64::total_cmp);
    seconds.pop();
    let Some(usual) = OutlierTest::of(&mut seconds) else { return Vec::new() };
    let all = ranks.iter().map(|(&number, rank)| Slow { number, rank, median_s: usual.median });
    let is_slow = |slow: &Slow<'_>| {
        let seconds = slow.rank.seconds;
        usual.is_outlier(seconds) && seconds >= SLOW_RATIO * usual.median && slow.excess_s() >= least_excess_s
    };
    all.filter(is_slow).collect()
}

impl Slow<'_> {
    fn excess_s(&self) -> f64 {
        self.rank.seconds - self.median_s
    }

    fn finding(&self, region: Option<&String>) -> Finding {
        let (Self { number, median_s, .. }, RankSummary { host, devices, seconds, .. }) = (self, self.rank);
        let took = match region {
            Some(name) => format!("spent {seconds:.2} s in the region {name}"),
            None => format!("ran for {seconds:.2} s"),
        };
        Finding {
            kind: FindingKind::Straggler,
            host: host.clone(),
            device: devices.first().copied().filter(|_| devices.len() == 1),
            rank: Some(*number),
            text: format!("Rank {number} {took} on {host}; the others' median is {median_s:.2} s."),
        }
    }
}
