//! From an event on a device to the files that may hold it, best first.

use std::collections::HashMap;

use smitap_core::decode::{Place, TableFile, text};
use smitap_core::{
    EnergyMode, Extractor, Key, Locator, Metric, PciAddress, Scope, TableTraits, table_extractors, violation,
};

use super::rows::{ERROR_FILES, File, Parse, ROWS};
use super::{FileRequest, Form};
use crate::device::Device;
use crate::os::files::Files;

/// One way to read an event.
pub(crate) struct Candidate {
    pub request: FileRequest,
    pub extractor: Extractor,
    /// Whether the driver makes this file from the table, so that it knows nothing that a sound table lacks.
    pub twin_of_table: bool,
}

pub(crate) struct Binder<'a> {
    files: &'a Files,
    /// For each GPU and kind of hwmon channel, the labels by channel number.
    labels: HashMap<(PciAddress, &'static str), [Option<String>; 4]>,
}

impl<'a> Binder<'a> {
    pub fn new(files: &'a Files) -> Self {
        Self { files, labels: HashMap::new() }
    }

    /// What discovery has already found out.
    pub fn known(key: Key, device: &Device) -> Option<i64> {
        let pci = device.pci;
        Some(match key.metric() {
            Metric::GpuAddress => device.bdf_id(),
            Metric::GpuAddressPart => [pci.domain, pci.bus.into(), pci.device.into(), pci.function.into()]
                [usize::from(key.indices()[0])]
            .into(),
            Metric::KfdNode | Metric::HsaId => device.kfd_node?.into(),
            Metric::KfdPartition => device.partition.into(),
            Metric::RenderMinor => device.render_minor?.into(),
            _ => return None,
        })
    }

    /// None when the files do not hold this kind of event at all, so that the library may be asked.
    pub fn candidates(&mut self, key: Key, device: &Device) -> Option<Vec<Candidate>> {
        let (tables, files) = (self.in_tables(key, device), self.in_files(key, device));
        let per_sensor = matches!(key.metric(), Metric::TempLimit | Metric::Voltage | Metric::EnergyConsumed);
        if tables.is_empty() && files.is_empty() && !per_sensor && !is_in_tables(key) {
            return None;
        }
        let table_first = !tables.is_empty() && device.prefers_table(key);
        let files = files.into_iter().map(|file| Candidate { twin_of_table: table_first, ..file });
        Some(if table_first {
            tables.into_iter().chain(files).collect()
        } else {
            files.chain(tables).collect()
        })
    }

    /// Whether the driver gives error counts as `ras/aca_BLOCK`.
    pub fn has_aca_files(&self, device: &Device) -> bool {
        self.files.list(&device.path("ras")).iter().any(|name| name.starts_with("aca_"))
    }

    fn in_tables(&self, key: Key, device: &Device) -> Vec<Candidate> {
        let candidate = |path, form, extractor| Candidate {
            request: FileRequest { path, form },
            extractor,
            twin_of_table: false,
        };
        if let Some(extractor) = violation::extractor(key) {
            return vec![candidate(device.path("gpu_metrics"), Form::Throttling, extractor)];
        }
        let whole = table_extractors(key, device.traits());
        let mut candidates: Vec<_> = whole
            .map(|extractor| candidate(device.path("gpu_metrics"), Form::Table(TableFile::Device), extractor))
            .collect();
        // A tagged table does not say which partition has which engine; the partition's own table does.
        if let (Scope::Partition, Some(path)) = (key.row().scope, device.partition_table()) {
            let own = table_extractors(key, TableTraits { place: Place::default(), ..device.traits() });
            let own =
                own.map(|extractor| candidate(path.clone(), Form::Table(TableFile::Partition), extractor));
            if is_per_engine(key) && self.files.open(&path).is_ok() {
                candidates.clear();
            }
            candidates.extend(own);
        }
        candidates
    }

    fn in_files(&mut self, key: Key, device: &Device) -> Vec<Candidate> {
        let energy = key.metric() == Metric::Energy;
        let metric = if energy { Metric::Power } else { key.metric() };
        let rows = ROWS.iter().filter(|row| row.0 == metric);
        rows.filter_map(|&(_, file, parse, scale)| {
            let name = self.name(file, key, device)?;
            // MI300A shares the host's memory, of which these files know nothing.
            if device.instinct && device.vram_bytes.is_none() && name.starts_with("mem_info_vram_") {
                return None;
            }
            let locator = match parse {
                _ if is_never_zero(metric, device) => Locator::Number(text::nonzero, 0),
                Parse::Number(parse, argument) => Locator::Number(parse, argument),
                Parse::Indexed(parse, argument) => Locator::Number(parse, argument(key.indices()).into()),
                Parse::Levels(parse) => Locator::Number(parse, super::levels::argument(key, device)),
                Parse::Text(parse) => Locator::Text(parse, 0),
            };
            let form = match name.as_str() {
                "pcie_bw" => Form::SlowText,
                "ras/gpu_vram_bad_pages" => Form::LongText,
                ERROR_FILES => Form::Joined,
                _ => Form::Text,
            };
            let extractor = Extractor::new(key, locator, scale);
            let extractor = if energy { extractor.into_energy(EnergyMode::Integral) } else { extractor };
            Some(Candidate {
                request: FileRequest { path: device.path(&name), form },
                extractor,
                twin_of_table: false,
            })
        })
        .collect()
    }

    fn name(&mut self, file: File, key: Key, device: &Device) -> Option<String> {
        match file {
            File::At(name) => Some(name.into()),
            File::Among(names) => names
                .get(usize::from(key.indices()[0]))
                .filter(|name| !name.is_empty())
                .map(|name| (*name).into()),
            File::ByWord(names) => names
                .iter()
                .find(|(word, _)| *word == key.word(0))
                .map(|(_, name)| format!("fw_version/{name}_fw_version")),
            File::Around(before, after) => {
                Some(format!("{before}{}{after}", key.word(0).to_ascii_lowercase()))
            }
            File::Channel(kind, choose) => {
                let (label, attribute) = choose(key)?;
                Some(format!("hwmon/*/{kind}{}_{attribute}", self.channel(device, kind, label)?))
            }
        }
    }

    fn channel(&mut self, device: &Device, kind: &'static str, label: &str) -> Option<usize> {
        let labels = self.labels.entry((device.pci, kind)).or_insert_with(|| {
            let hwmon = self.files.list(&device.path("hwmon")).into_iter().next().unwrap_or_default();
            std::array::from_fn(|number| {
                self.files.line(&device.path(&format!("hwmon/{hwmon}/{kind}{number}_label")))
            })
        });
        // The oldest cards have one temperature, without a label.
        let unlabelled = (label == "edge" && labels[1].is_none()).then_some(1);
        labels.iter().position(|known| known.as_deref() == Some(label)).or(unlabelled)
    }
}

/// Whether a table can hold the event on some GPU, if not on this one.
fn is_in_tables(key: Key) -> bool {
    let any = |counts_energy| TableTraits { place: Place::default(), xcds: 8, counts_energy };
    table_extractors(key, any(false)).next().is_some()
}

/// Whether a file's 0 is no value on this GPU, although it is on a Radeon, whose idle power is rounded to whole
/// watts and whose graphics rail is switched off. The driver writes 0 for the rails of a recent APU.
fn is_never_zero(metric: Metric, device: &Device) -> bool {
    match metric {
        Metric::Power | Metric::PowerCurrent | Metric::PowerAverage => device.instinct,
        Metric::Voltage => device.ryzen,
        _ => false,
    }
}

/// Whether the event is about video engines.
pub(crate) fn is_per_engine(key: Key) -> bool {
    matches!(key.metric(), Metric::VcnActivity | Metric::JpegActivity | Metric::DecoderActivity)
}
