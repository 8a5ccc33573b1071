//! The most that each counted part can draw, on which the bounds rest.

use smitap_core::energy::{CACHE_NS, MeterSpec, most_watts};
use smitap_node::source::cpu::domains::{Domain, HostCounter};

use crate::frame::{Gpu, Header};

/// The highest power caps, for traces that do not state them.
const RATED_WATTS: [(&str, u16); 7] = [
    ("MI210", 300),
    ("MI250", 560),
    ("MI300A", 760),
    ("MI300X", 750),
    ("MI325", 1000),
    ("MI350", 1000),
    ("MI355", 1400),
];

/// The host's counters state no limit. These are for a socket, for the cores of an APU, and for a counter of memory.
const SOCKET_WATTS: u32 = 750;
const APU_CORES_WATTS: u32 = 400;
const MEMORY_WATTS: u32 = 300;
/// A whole node may have this many GPU packages of the job's kind, and draw this much beside them.
const NODE_PACKAGES: u32 = 8;
const NODE_REST_WATTS: u32 = 2000;

fn package_watts(gpu: &Gpu) -> u32 {
    let by_name = RATED_WATTS.iter().find(|(name, _)| gpu.name.contains(name)).map_or(0, |(_, watts)| *watts);
    most_watts(if gpu.rated_watts > 0 { gpu.rated_watts } else { by_name })
}

/// `is_dated` tells whether the recording has the driver's stamps for this package.
pub fn of_package(header: &Header, owner: &Gpu, is_dated: bool) -> MeterSpec {
    let cache_ns = if header.simulated && !is_dated { 0 } else { CACHE_NS };
    MeterSpec { most_watts: package_watts(owner), cache_ns, period_ns: header.period_ns }
}

/// For one of the host's counters, on a node whose GPU packages can each draw `package_watts`.
pub fn of_host(counter: &HostCounter, package_watts: u32) -> MeterSpec {
    let most_watts = match counter.domain {
        Some(Domain::Node) => NODE_PACKAGES * package_watts + NODE_REST_WATTS,
        Some(Domain::Memory) => MEMORY_WATTS,
        _ if counter.in_packages => APU_CORES_WATTS,
        _ => SOCKET_WATTS,
    };
    MeterSpec { most_watts, cache_ns: counter.refresh_ns, period_ns: counter.refresh_ns }
}

/// The same for a counter of a recording.
pub fn of_recorded_host(header: &Header, counter: &HostCounter) -> MeterSpec {
    let spec = of_host(counter, header.owners().map(package_watts).max().unwrap_or(0));
    MeterSpec { period_ns: header.period_ns, ..spec }
}
