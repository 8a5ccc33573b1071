//! The host's energy counters on a simulated node. Each counts a steady power from boot.

use std::io::Write;

use rustix::io::Errno;

use super::gpu::Gpu;
use super::models::Family;
use super::spec::{Host, Spec};
use super::{Content, State, text};
use smitap_node::os::files::PAGE;
use smitap_node::source::cpu::{HSMP_TABLE_BYTES, HSMP_TOTALS_AT};

const SOCKET_WATTS: [u64; 2] = [200, 180];
const MEMORY_WATTS: u64 = 30;
const BOARD_WATTS: u64 = 150;
/// `max_energy_range_uj` of an EPYC.
const HIGHEST_UJ: u64 = 65_532_610_987;
/// The percentages of an MI300A's energy: all of it, its CPU cores, its compute dies, its I/O dies and its memory.
const PARTS: [u64; 5] = [100, 20, 50, 18, 12];

#[derive(Clone, Copy)]
pub(super) enum HostFile {
    /// These two have their watts.
    Powercap(u64),
    Cray(u64),
    /// The table of this GPU's socket.
    Hsmp(usize),
}

impl HostFile {
    pub fn render<'a>(self, gpus: &[Gpu], now_ns: u64, page: &'a mut [u8; PAGE]) -> &'a [u8] {
        let mut rest = &mut page[..];
        // Any of these fits the page.
        let _ = match self {
            Self::Powercap(watts) => {
                writeln!(rest, "{}", now_ns / 1_000_000 * watts * 1000 % (HIGHEST_UJ + 1))
            }
            Self::Cray(watts) => {
                let scans = now_ns / 100_000_000;
                writeln!(rest, "{} J {} us", scans * watts / 10, scans * 100_000)
            }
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

pub(super) fn build(state: &mut State, spec: Spec) {
    let mut put = |path: String, content| state.put(path, None, content);
    let is_mi300a = spec.model.family == Family::Mi300A;
    for socket in (0..spec.gpus.min(8)).filter(|_| is_mi300a) {
        put(
            format!("/sys/devices/platform/amd_hsmp/socket{socket}/metrics_bin"),
            Content::Host(HostFile::Hsmp(socket)),
        );
    }
    match spec.host {
        Host::Bare => {}
        Host::Powercap | Host::Denied => {
            for (socket, watts) in SOCKET_WATTS.into_iter().enumerate() {
                for (below, name, watts) in
                    [("", format!("package-{socket}"), watts), (":0", "dram".into(), MEMORY_WATTS)]
                {
                    let folder = format!("/sys/class/powercap/intel-rapl:{socket}{below}");
                    put(format!("{folder}/name"), text(name));
                    put(format!("{folder}/max_energy_range_uj"), text(HIGHEST_UJ));
                    let counter = Content::Host(HostFile::Powercap(watts));
                    put(
                        format!("{folder}/energy_uj"),
                        if spec.host == Host::Denied { Content::Error(Errno::ACCESS) } else { counter },
                    );
                }
            }
        }
        Host::Cray => {
            let packages = spec.gpus.div_ceil(spec.model.dies) as u64 * spec.model.watts as u64;
            let own = [("cpu_energy", SOCKET_WATTS.iter().sum()), ("memory_energy", 2 * MEMORY_WATTS)];
            let own = &own[..if is_mi300a { 0 } else { own.len() }];
            let node = packages + BOARD_WATTS + own.iter().map(|(_, watts)| watts).sum::<u64>();
            for &(name, watts) in own.iter().chain(&[("energy", node)]) {
                put(format!("/sys/cray/pm_counters/{name}"), Content::Host(HostFile::Cray(watts)));
            }
        }
    }
}
