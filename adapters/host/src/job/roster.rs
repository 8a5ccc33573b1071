//! Which traces a job has, on which nodes, and how their clocks relate.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::trace::Header;

/// Where a trace belongs in the job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// Its node's name. Containers on one node go by the first name seen.
    pub host: String,
    /// What to add to its times, wrapping, to get the job's common clock: nanoseconds since 1970.
    pub shift_ns: u64,
}

/// The traces seen so far.
#[derive(Debug, Default)]
pub struct Roster {
    seen: HashSet<(String, u32, u64, u64)>,
    machines: HashMap<String, Placement>,
    /// The ranks seen, by job and size.
    ranks: BTreeMap<(Option<String>, u32), BTreeSet<u32>>,
}

impl Roster {
    /// Enters a trace, unless it has been entered before.
    pub fn admit(&mut self, header: &Header) -> Option<Placement> {
        let launch = &header.launch;
        if !self.seen.insert((launch.host.clone(), launch.pid, header.start_ns, header.realtime_ns)) {
            return None;
        }
        if let Some((rank, ranks)) = launch.rank.zip(launch.ranks) {
            self.ranks.entry((launch.job.clone(), ranks)).or_default().insert(rank);
        }
        let shift_ns = header.realtime_ns.wrapping_sub(header.start_ns);
        let own = Placement { host: launch.host.clone(), shift_ns };
        if header.machine.is_empty() {
            return Some(own);
        }
        // Traces of one boot share a clock exactly, whatever has been done to the time of day.
        Some(self.machines.entry(header.machine.clone()).or_insert(own).clone())
    }

    /// A message for each job that several ranks are here of, but not all.
    pub fn absences(&self) -> impl Iterator<Item = String> + '_ {
        const NAMED: usize = 16;
        self.ranks.iter().filter(|(_, seen)| seen.len() > 1).filter_map(|((_, size), seen)| {
            let absent = (0..*size).filter(|rank| !seen.contains(rank));
            let named: Vec<_> = absent.take(NAMED).map(|rank| rank.to_string()).collect();
            let count = *size as usize - seen.range(..size).count();
            let more = if count > NAMED { ", ..." } else { "" };
            (count > 0).then(|| format!("no trace of {count} of {size} ranks: {}{more}", named.join(", ")))
        })
    }
}
