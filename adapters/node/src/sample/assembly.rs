//! Puts the groups' readings together into frames.

use smitap_core::schedule::Collect;
use smitap_core::{Gap, Reading};

use super::group::ReadGroup;
use super::history::HistoryWriter;
use crate::event::derived::Program;

/// A placeholder for the frame's own time, which is not known until the frame is complete.
const CURRENT: u64 = u64::MAX;

struct GroupReadings {
    slots: Vec<usize>,
    /// The readings of the group's last completed read.
    readings: Vec<Reading>,
}

/// The formulas of a sampler that has derived events.
struct Derived {
    program: Box<Program>,
    input_columns: Vec<usize>,
    register_times: Vec<u64>,
    result_times: Vec<u64>,
}

pub(super) struct Assembly {
    parts: Vec<GroupReadings>,
    inputs: Vec<Reading>,
    /// When each group's values were read. One more entry, the last, is for the readings that never change.
    times_ns: Vec<u64>,
    derived: Option<Derived>,
}

impl Assembly {
    /// An assembly of these groups, and for each event the index of its time in a frame. Events that are read together
    /// share one time.
    pub fn new(
        groups: &[ReadGroup],
        inputs: Vec<Reading>,
        program: Option<Box<Program>>,
    ) -> (Self, Vec<usize>) {
        let mut columns = vec![groups.len(); inputs.len()];
        for (number, group) in groups.iter().enumerate() {
            group.slots.iter().for_each(|slot| columns[*slot] = number);
        }
        let derived = program.map(|program| {
            let events = program.results().len();
            let input_columns = std::mem::replace(&mut columns, (0..events).collect());
            let register_times = vec![0; program.register_count()];
            Derived { program, input_columns, register_times, result_times: vec![0; events] }
        });
        let part = |group: &ReadGroup| GroupReadings {
            slots: group.slots.clone(),
            readings: group.readings.clone(),
        };
        let parts = groups.iter().map(part).collect();
        (Self { parts, inputs, times_ns: vec![CURRENT; groups.len() + 1], derived }, columns)
    }

    /// Keeps the readings of a read that has just ended.
    #[inline]
    pub fn keep(&mut self, group: usize, readings: &[Reading]) {
        self.parts[group].readings.copy_from_slice(readings);
    }

    /// Puts the readings that were last kept into the frame, as the schedule has decided.
    #[inline]
    pub fn place(&mut self, group: usize, decision: Collect) {
        let GroupReadings { slots, readings } = &self.parts[group];
        for (slot, reading) in slots.iter().zip(readings) {
            self.inputs[*slot] = match decision {
                Collect::Current | Collect::Earlier(_) => *reading,
                Collect::Outdated(_) => reading.value().map_or(*reading, Reading::estimated),
                Collect::Stuck | Collect::WaitUntil(_) => Reading::missing(Gap::Busy),
            };
        }
        self.times_ns[group] = match decision {
            Collect::Earlier(time_ns) | Collect::Outdated(time_ns) => time_ns,
            _ => CURRENT,
        };
    }

    /// Publishes the frame, once every group has been placed.
    #[inline]
    pub fn publish(&mut self, time_ns: u64, writer: &mut HistoryWriter) {
        self.times_ns.iter_mut().for_each(|ns| *ns = time_ns.min(*ns));
        match &mut self.derived {
            None => writer.publish(time_ns, &self.inputs, &self.times_ns),
            Some(Derived { program, input_columns, register_times, result_times }) => {
                let input_time = |input: usize| self.times_ns[input_columns[input]];
                program.date_results(time_ns, input_time, register_times, result_times);
                let results = program.update(&self.inputs, time_ns);
                writer.publish(time_ns, results, result_times);
            }
        }
        self.times_ns.fill(CURRENT);
    }
}
