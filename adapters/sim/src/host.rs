//! The host's energy counters on a simulated node. Each counts a steady power from boot, but for those of the node and
//! the baseboard, which follow the GPUs' load.

use std::io::Write;

use rustix::io::Errno;

use super::gpu::SimulatedGpu;
use super::models::{Family, Linux};
use super::spec::{HostKind, Spec};
use super::{FileContent, NodeState, text};
use smitap_node::os::files::PAGE;
use smitap_node::source::cpu::{HSMP_TABLE_BYTES, HSMP_TOTALS_AT};

const SOCKET_WATTS: [u64; 2] = [200, 180];
const MEMORY_WATTS: u64 = 30;
const BOARD_WATTS: u64 = 150;
const BASEBOARD_WATTS: u64 = 100;
/// `max_energy_range_uj` of an EPYC.
const HIGHEST_UJ: u64 = 65_532_610_987;
/// The percentages of an MI300A's energy: all of it, its CPU cores, its compute dies, its I/O dies and its memory.
const PARTS: [u64; 5] = [100, 20, 50, 18, 12];

#[derive(Clone, Copy)]
pub(super) enum HostFile {
    /// A powercap counter and a counter of Cray's, each with its steady watts.
    Powercap(u64),
    Cray(u64),
    /// Cray's counter of the node: the GPUs, and this many watts more.
    CrayNode(u64),
    /// The table of this GPU's socket.
    Hsmp(usize),
    /// The watts of all GPUs, and this many more.
    Baseboard(u64),
    /// How long the node has been held at its power limit.
    NodeThrottling,
}

impl HostFile {
    pub fn render<'a>(self, gpus: &[SimulatedGpu], now_ns: u64, page: &'a mut [u8; PAGE]) -> &'a [u8] {
        let mut rest = &mut page[..];
        // Any of these fits the page.
        let _ = match self {
            Self::Powercap(watts) => {
                writeln!(rest, "{}", now_ns / 1_000_000 * watts * 1000 % (HIGHEST_UJ + 1))
            }
            Self::Cray(watts) | Self::CrayNode(watts) => {
                let scans = now_ns / 100_000_000;
                let packages =
                    gpus.iter().filter(|gpu| gpu.has_power_sensor() && matches!(self, Self::CrayNode(_)));
                let joules: f64 = packages.map(|gpu| gpu.joules_in_node(scans * 100_000_000)).sum();
                writeln!(rest, "{} J {} us", ((scans * watts) as f64 / 10.0 + joules) as u64, scans * 100_000)
            }
            Self::Baseboard(watts) => {
                writeln!(
                    rest,
                    "{}",
                    watts + gpus.iter().map(|gpu| gpu.watts(now_ns)).sum::<f64>().round() as u64
                )
            }
            Self::NodeThrottling => writeln!(rest, "{}", now_ns / 1_000_000_000 / 20),
            Self::Hsmp(gpu) => {
                let counts = gpus[gpu].energy_counts(now_ns);
                page.fill(0);
                for (field, percent) in page[HSMP_TOTALS_AT..].chunks_mut(8).zip(PARTS) {
                    field.copy_from_slice(&(counts / 100 * percent).to_ne_bytes());
                }
                return &page[..HSMP_TABLE_BYTES];
            }
        };
        let length = PAGE - rest.len();
        &page[..length]
    }
}

/// MI350's driver gives the board's files to its first GPU, and that of SMU 15.0.8 gives some of them to every GPU.
fn put_baseboard(state: &mut NodeState, spec: Spec) {
    let is_mi400 = spec.model.family == Family::Mi400;
    let limit = spec.gpus as u64 * spec.model.cap_watts;
    for gpu in 0..if is_mi400 { spec.gpus } else { 1 } {
        let files = [
            ("node_power", FileContent::Host(HostFile::Baseboard(0))),
            ("cur_node_power_limit", text(limit - 200)),
            ("max_node_power_limit", text(if is_mi400 { 0 } else { limit })),
            ("global_ppt_resid", FileContent::Host(HostFile::NodeThrottling)),
            ("baseboard_power", FileContent::Host(HostFile::Baseboard(BASEBOARD_WATTS))),
            ("baseboard_power_limit", text(limit + 1000)),
        ];
        for (name, content) in
            files.into_iter().filter(|(name, _)| !(is_mi400 && name.starts_with("baseboard")))
        {
            state.put(format!("{}/board/{name}", state.gpus[gpu].folder()), Some(gpu), content);
        }
    }
}

pub(super) fn build(state: &mut NodeState, spec: Spec) {
    if spec.model.since == Linux::V7_2 {
        put_baseboard(state, spec);
    }
    let mut put = |path: String, content| state.put(path, None, content);
    let is_mi300a = spec.model.family == Family::Mi300A;
    for socket in (0..spec.gpus.min(8)).filter(|_| is_mi300a) {
        put(
            format!("/sys/devices/platform/amd_hsmp/socket{socket}/metrics_bin"),
            FileContent::Host(HostFile::Hsmp(socket)),
        );
    }
    match spec.host {
        HostKind::Bare => {}
        HostKind::Powercap | HostKind::Denied => {
            for (socket, watts) in SOCKET_WATTS.into_iter().enumerate() {
                for (below, name, watts) in
                    [("", format!("package-{socket}"), watts), (":0", "dram".into(), MEMORY_WATTS)]
                {
                    let folder = format!("/sys/class/powercap/intel-rapl:{socket}{below}");
                    put(format!("{folder}/name"), text(name));
                    put(format!("{folder}/max_energy_range_uj"), text(HIGHEST_UJ));
                    let counter = FileContent::Host(HostFile::Powercap(watts));
                    put(
                        format!("{folder}/energy_uj"),
                        if spec.host == HostKind::Denied {
                            FileContent::Error(Errno::ACCESS)
                        } else {
                            counter
                        },
                    );
                }
            }
        }
        HostKind::Cray => {
            let own = [("cpu_energy", SOCKET_WATTS.iter().sum()), ("memory_energy", 2 * MEMORY_WATTS)];
            let own = &own[..if is_mi300a { 0 } else { own.len() }];
            let rest = BOARD_WATTS + own.iter().map(|(_, watts)| watts).sum::<u64>();
            put("/sys/cray/pm_counters/energy".into(), FileContent::Host(HostFile::CrayNode(rest)));
            for &(name, watts) in own {
                put(format!("/sys/cray/pm_counters/{name}"), FileContent::Host(HostFile::Cray(watts)));
            }
        }
    }
}
