//! Which traces a job has, on which nodes, and how their clocks relate.

use std::collections::{HashMap, HashSet};

use smitap_regions::frame::Header;

/// Where a trace belongs in the job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// Its node's name. Containers on one node go by the first name seen.
    pub host: String,
    /// What to add to its times, wrapping, to get the job's common clock: nanoseconds since 1970.
    pub shift_ns: u64,
}

impl Placement {
    /// That of a trace which is the first of its node.
    pub fn of_first(header: &Header) -> Self {
        Self { host: header.launch.host.clone(), shift_ns: header.realtime_ns.wrapping_sub(header.start_ns) }
    }
}

/// The traces seen so far.
#[derive(Debug, Default)]
pub struct TraceIndex {
    seen: HashSet<(String, u32, u64, u64)>,
    machines: HashMap<String, Placement>,
}

impl TraceIndex {
    /// Enters a trace, unless it has been entered before.
    pub fn admit(&mut self, header: &Header) -> Option<Placement> {
        let launch = &header.launch;
        if !self.seen.insert((launch.host.clone(), launch.pid, header.start_ns, header.realtime_ns)) {
            return None;
        }
        let own = Placement::of_first(header);
        // Without the boot's id, the host's name and the minute in which it was booted stand for it.
        let machine = match &header.machine[..] {
            "" => format!("{} {}", launch.host, own.shift_ns / 60_000_000_000),
            machine => machine.into(),
        };
        // Traces of one boot share a clock exactly, whatever has been done to the time of day.
        Some(self.machines.entry(machine).or_insert(own).clone())
    }
}
