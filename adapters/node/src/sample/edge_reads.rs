//! The extra reads that a recorder's sampler makes near the edges of regions. This module tells the schedule of each
//! edge that rings the bell, and of the age of each frame's tables.

use std::sync::Arc;

use smitap_core::schedule::{Audits, CounterReading, EdgePace, EdgeStep, Pace, Suspicion};
use smitap_core::{Reading, Status};

use super::history::FrameReader;
use crate::event::Event;
use crate::os::doorbell::Doorbell;

/// A driver's stamp that is further than this from the frame is on another clock, as in a time namespace or a dump.
const SAME_CLOCK_NS: u64 = 2_000_000_000;

/// One package's columns, and what its last table was.
struct Package {
    energy: usize,
    power: Option<usize>,
    stamp: Option<usize>,
    last_energy: Option<i64>,
    table_ns: u64,
    suspicion: Suspicion,
}

/// The state of those reads, which only the leader uses.
pub(super) struct EdgeReads {
    doorbell: Arc<Doorbell>,
    pace: EdgePace,
    audits: Audits,
    packages: Vec<Package>,
    reader: FrameReader,
    readings: Vec<Reading>,
}

impl EdgeReads {
    pub fn new(doorbell: Arc<Doorbell>, reader: FrameReader) -> Box<Self> {
        let events = reader.events();
        let package = |(energy, event): (usize, &Event)| {
            let column = |name| {
                events.iter().position(|other| other.name() == name && other.device() == event.device())
            };
            let (power, stamp) = (column("power"), column("energy_timestamp"));
            Package { energy, power, stamp, last_energy: None, table_ns: 0, suspicion: Suspicion::default() }
        };
        let packages =
            events.iter().enumerate().filter(|(_, event)| event.name() == "energy").map(package).collect();
        let readings = vec![Reading::PENDING; events.len()];
        Box::new(Self {
            doorbell,
            pace: EdgePace::default(),
            audits: Audits::default(),
            packages,
            reader,
            readings,
        })
    }

    /// Takes any edge from the bell, and gives what to do now.
    pub fn step(&mut self, now_ns: u64, ticks: &Pace, reads_often: bool) -> EdgeStep {
        if let Some(edge_ns) = self.doorbell.bell().take() {
            self.pace.edge(edge_ns.min(now_ns));
        }
        self.pace.step(now_ns, ticks, reads_often || self.audits.is_running())
    }

    /// Looks at the frame that has just been published, which was begun at `began_ns`.
    pub fn note_frame(&mut self, began_ns: u64) {
        let Ok(frame) = self.reader.latest(&mut self.readings) else { return };
        let value = |column: Option<usize>| u64::try_from(self.readings[column?].value()?).ok();
        let mut is_suspect = false;
        for package in &mut self.packages {
            let energy = self.readings[package.energy];
            // Some drivers give a cached table a new stamp, so only a counter that has moved shows a new table.
            if std::mem::replace(&mut package.last_energy, energy.value()) != energy.value() {
                let stamp_ns = value(package.stamp).filter(|ns| ns.abs_diff(frame.time_ns) <= SAME_CLOCK_NS);
                package.table_ns = stamp_ns.unwrap_or(frame.time_ns).min(began_ns);
            }
            let measured = value(Some(package.energy))
                .filter(|_| energy.status() == Status::Ok)
                .zip(value(package.power));
            let reading = measured.map(|(energy_uj, power_uw)| CounterReading {
                table_ns: package.table_ns,
                energy_uj,
                power_uw,
            });
            is_suspect |= package.suspicion.add(reading, self.audits.is_running());
        }
        self.audits.update(began_ns, is_suspect);
        // Only the newest table of any package counts, so that one GPU which is stuck does not cause all others to be
        // read again.
        let table_ns = self.packages.iter().map(|package| package.table_ns).max().unwrap_or(0);
        self.pace.frame(began_ns, frame.time_ns, table_ns);
    }
}
