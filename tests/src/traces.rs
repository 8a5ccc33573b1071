//! Made-up traces of a cluster.

// It is a link to the file of the trace crate's own tests, which `cargo package` then copies.
#[path = "made_up.rs"]
mod made_up;

use std::fs::File;
use std::io::Write;
use std::path::Path;

pub use made_up::{MS, header};
use smitap::Reading;
use smitap::job::Launch;
use smitap_node::literal;
use smitap_regions::frame::{Column, Ending, Frame, Gpu, Header, Mark, MarkKind};
use smitap_trace::format::Writer;

const PERIOD_NS: u64 = 10_000_000;

/// Writes the trace of one rank, with a frame every 10 ms and the region `solve` over its middle half.
///
/// A host has eight ranks, and each pair of them a package that draws `watts`. The hosts booted an hour
/// apart, and all begin to record at the same time of day.
pub fn write_steady_trace(path: &Path, rank: u32, frames: u64, watts: i64) {
    let (node, device) = (u64::from(rank / 8), rank as usize % 8);
    let (owner, start_ns) = (device & !1, (node + 1) * 3_600_000_000_000);
    let gpu = |die: usize| {
        literal!(Gpu {
            device: die,
            pci: format!("0000:{die:02x}:00.0"),
            package_owner: owner,
            in_job: die == device
        })
    };
    let column = |(event, unit, device): (&str, &str, usize)| {
        literal!(Column { event: event.into(), unit: unit.into(), device: Some(device) })
    };
    let columns = [
        ("energy", "uJ", owner),
        ("power", "uW", owner),
        ("gfx_activity", "%", device),
        ("temperature", "mdegC", device),
    ];
    let header = literal!(Header {
        launch: literal!(Launch { host: format!("node{node}"), pid: 1000 + rank, rank: Some(rank) }),
        machine: format!("boot{node}"),
        simulated: true,
        period_ns: PERIOD_NS,
        start_ns,
        realtime_ns: 1_800_000_000_000_000_000,
        gpus: vec![gpu(owner), gpu(owner + 1)],
        columns: columns.map(column).into()
    });
    let (mut file, mut writer) = (File::create(path).expect("a new trace"), Writer::new(&header, 0, 0));
    let mut new_regions = vec!["solve".into()];
    for n in 0..frames {
        let time_ns = start_ns + n * PERIOD_NS;
        let readings =
            [watts * 10_000 * n as i64, watts * 1_000_000, n as i64 % 100, 60_000].map(Reading::ok);
        let edges = [(frames / 4, MarkKind::Begin), (frames * 3 / 4, MarkKind::End)];
        let mark = edges.iter().find(|(at, _)| *at == n).map(|&(_, kind)| Mark { time_ns, region: 0, kind });
        writer.frame(&Frame {
            time_ns,
            readings: &readings,
            new_regions: &new_regions,
            marks: mark.as_slice(),
            ..Frame::default()
        });
        new_regions.clear();
        if n + 1 == frames {
            writer.end(Ending::default());
        }
        if n + 1 == frames || n % 1024 == 0 {
            file.write_all(writer.bytes().drain(..).as_slice()).expect("room for the trace");
        }
    }
}
