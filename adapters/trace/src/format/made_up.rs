//! The header of a made-up trace, for this crate's tests and for those in `tests/`, which include this file.

use smitap_node::literal;
use smitap_node::os::launch::Launch;
use smitap_regions::frame::{Column, Gpu, Header};

/// A millisecond, in nanoseconds.
pub const MS: u64 = 1_000_000;

/// A rank on `host` that has `devices` of a node whose packages have two dies each.
pub fn header(host: &str, rank: u32, devices: &[usize]) -> Header {
    let mut owners: Vec<_> = devices.iter().map(|device| device & !1).collect();
    owners.dedup();
    let gpu = |device: usize| {
        literal!(Gpu {
            device,
            pci: format!("0000:{device:02x}:00.0"),
            package_owner: device & !1,
            in_job: devices.contains(&device)
        })
    };
    let column = |event: &str, device| literal!(Column { event: event.into(), device: Some(device) });
    literal!(Header {
        launch: literal!(Launch { host: host.into(), pid: 100 + rank, rank: Some(rank) }),
        machine: format!("boot of {host}"),
        period_ns: 10 * MS,
        realtime_ns: 1_700_000_000_000 * MS,
        gpus: owners.iter().flat_map(|&owner| [gpu(owner), gpu(owner + 1)]).collect(),
        columns: owners.iter().flat_map(|&owner| [column("energy", owner), column("power", owner)]).collect()
    })
}
