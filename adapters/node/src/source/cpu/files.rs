//! Which of the host's energy counters there are, and which of them give each event.

use smitap_core::decode::text;
use smitap_core::{Gap, Key, Metric, Raw};

use super::baseboard::{self, Baseboards};
use crate::os::files::Files;

const POWERCAP: &str = "/sys/class/powercap";
const CRAY: &str = "/sys/cray/pm_counters";
const PLATFORM: &str = "/sys/devices/platform";
/// The size of `struct hsmp_metric_table`, and the place of its five totals: socket, CCD, XCD, AID and HBM.
pub const HSMP_TABLE_BYTES: usize = 1404;
pub const HSMP_TOTALS_AT: usize = 60;
/// The most totals that a file holds.
pub(super) const TOTALS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum CounterFormat {
    /// Microjoules, which start again from 0 at this value.
    Powercap { wraps_at_uj: u64 },
    /// Whole joules, as in `2317 J 1650000000 us`.
    Cray,
    /// A table with totals of 2^-16 J.
    Hsmp,
    /// A baseboard's whole watts.
    Watts,
    /// A baseboard's count.
    Count,
}

impl CounterFormat {
    /// A file's `index`th total in µJ, its power in µW, or its count.
    pub fn total(self, bytes: &[u8], index: usize) -> Raw {
        let number = |digits| text::number(digits, 0).ok().and_then(|number| u64::try_from(number).ok());
        let total = match self {
            Self::Powercap { wraps_at_uj } => number(bytes).filter(|total| *total < wraps_at_uj),
            // The firmware has 0 for a feature that is off, and all ones for a sensor that is not there.
            Self::Watts if number(bytes).is_some_and(|watts| !(1..0xffff).contains(&watts)) => {
                return Err(Gap::Unsupported);
            }
            Self::Watts => number(bytes).map(|watts| watts * 1_000_000),
            Self::Count => number(bytes),
            Self::Cray => {
                let mut words = bytes.split(u8::is_ascii_whitespace);
                let joules = words.next().and_then(number).filter(|_| words.next() == Some(b"J"));
                joules.and_then(|joules| joules.checked_mul(1_000_000))
            }
            Self::Hsmp => {
                let field = bytes.get(HSMP_TOTALS_AT + 8 * index..).and_then(<[u8]>::first_chunk);
                let counts =
                    field.filter(|_| bytes.len() == HSMP_TABLE_BYTES).map(|field| u64::from_ne_bytes(*field));
                counts.and_then(|counts| ((u128::from(counts) * 1_000_000) >> 16).try_into().ok())
            }
        };
        total.and_then(|total| total.try_into().ok()).ok_or(Gap::Malformed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct CounterFile {
    pub path: String,
    pub format: CounterFormat,
}

/// The sum of one total over some files of one format.
pub(super) struct Sum {
    pub files: Vec<CounterFile>,
    pub index: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Zone {
    Package(u16),
    Memory,
    Platform,
}

/// The counters that a node has, whether or not they may be read.
pub(crate) struct HostFiles {
    zones: Vec<(Zone, CounterFile)>,
    /// By socket.
    tables: Vec<(u16, CounterFile)>,
    cray: Vec<String>,
    baseboards: Baseboards,
}

/// Whether these files can give an event on any node.
pub(crate) fn gives(key: Key) -> bool {
    use Metric::*;
    matches!(
        key.metric(),
        CpuEnergy | SocketPartEnergy | AllCpuEnergy | MemoryEnergy | NodeEnergy | PlatformEnergy
    ) || baseboard::gives(key.metric())
}

fn zones(files: &Files) -> Vec<(Zone, CounterFile)> {
    let mut zones = Vec::new();
    // `intel-rapl-mmio` shows the same counters again. AMD's processors are under `intel-rapl` too.
    for folder in files.list(POWERCAP).iter().filter(|folder| folder.starts_with("intel-rapl:")) {
        let path = |file| format!("{POWERCAP}/{folder}/{file}");
        let name = files.line(&path("name")).unwrap_or_default();
        let zone = match name.split('-').collect::<Vec<_>>()[..] {
            ["package", socket, ..] => socket.parse().ok().map(Zone::Package),
            ["dram"] => Some(Zone::Memory),
            ["psys", ..] => Some(Zone::Platform),
            _ => None,
        };
        let highest = files.number(&path("max_energy_range_uj")).filter(|highest| *highest > 0);
        let (Some(zone), Some(highest)) = (zone, highest) else { continue };
        // Each die of Intel's has a counter. Where a kernel lists AMD's dies, each shows the whole package's.
        let is_intel =
            || files.line("/sys/devices/system/cpu/modalias").is_some_and(|cpu| cpu.contains("ven0000"));
        let is_repeat = zone != Zone::Memory && zones.iter().any(|(known, _)| *known == zone);
        if !is_repeat || zone != Zone::Platform && is_intel() {
            let format = CounterFormat::Powercap { wraps_at_uj: highest as u64 + 1 };
            zones.push((zone, CounterFile { path: path("energy_uj"), format }));
        }
    }
    zones
}

/// The driver has a folder for each socket: under its own device, or as a device that ACPI names `ID00` and so on.
fn tables(files: &Files) -> Vec<(u16, CounterFile)> {
    let own = files.list(&format!("{PLATFORM}/amd_hsmp")).into_iter().filter_map(|name| {
        Some((name.strip_prefix("socket")?.parse().ok()?, format!("{PLATFORM}/amd_hsmp/{name}")))
    });
    let by_acpi = (0..8).map_while(|number| {
        let folder = format!("{PLATFORM}/AMDI0097:0{number}");
        Some((files.line(&format!("{folder}/firmware_node/uid"))?.strip_prefix("ID")?.parse().ok()?, folder))
    });
    let table = |(socket, folder)| {
        (socket, CounterFile { path: format!("{folder}/metrics_bin"), format: CounterFormat::Hsmp })
    };
    let is_there =
        |(_, table): &(u16, CounterFile)| !matches!(files.open(&table.path), Err(rustix::io::Errno::NOENT));
    own.chain(by_acpi).map(table).filter(is_there).collect()
}

impl HostFiles {
    pub fn find(files: &Files) -> Self {
        Self {
            zones: zones(files),
            tables: tables(files),
            cray: files.list(CRAY),
            baseboards: Baseboards::find(files),
        }
    }

    /// The ways to read an event, best first. Those that everyone may read and that never wrap come first.
    pub(super) fn sums(&self, key: Key) -> Vec<Sum> {
        let zones = |wanted: &dyn Fn(Zone) -> bool| Sum {
            files: self
                .zones
                .iter()
                .filter(|(zone, _)| wanted(*zone))
                .map(|(_, file)| file.clone())
                .collect(),
            index: 0,
        };
        let tables = |socket: Option<u16>, index| {
            let wanted = self.tables.iter().filter(|(own, _)| socket.is_none_or(|socket| socket == *own));
            Sum { files: wanted.map(|(_, file)| file.clone()).collect(), index }
        };
        let cray = |name: &str| {
            let found = self.cray.iter().filter(|known| *known == name);
            let file = |name| CounterFile { path: format!("{CRAY}/{name}"), format: CounterFormat::Cray };
            Sum { files: found.map(file).collect(), index: 0 }
        };
        let baseboards = |metric| {
            let format =
                if metric == Metric::NodeThrottling { CounterFormat::Count } else { CounterFormat::Watts };
            let paths = self.baseboards.paths(metric).into_iter();
            Sum { files: paths.map(|path| CounterFile { path, format }).collect(), index: 0 }
        };
        let [first, second, _] = key.indices();
        let mut sums = match key.metric() {
            Metric::CpuEnergy => vec![tables(Some(first), 0), zones(&|zone| zone == Zone::Package(first))],
            Metric::SocketPartEnergy => vec![tables(Some(second), 1 + usize::from(first))],
            Metric::AllCpuEnergy => vec![tables(None, 1), cray("cpu_energy")],
            Metric::MemoryEnergy => {
                vec![tables(None, 4), cray("memory_energy"), zones(&|zone| zone == Zone::Memory)]
            }
            Metric::NodeEnergy if self.baseboards.are_the_nodes => {
                vec![cray("energy"), baseboards(Metric::BaseboardPower), baseboards(Metric::NodePower)]
            }
            Metric::NodeEnergy => vec![cray("energy")],
            // Nothing says what this zone covers, and on many boards it leaves out what the GPUs draw.
            Metric::PlatformEnergy => vec![zones(&|zone| zone == Zone::Platform)],
            metric => vec![baseboards(metric)],
        };
        sums.retain(|sum| !sum.files.is_empty());
        sums
    }
}
