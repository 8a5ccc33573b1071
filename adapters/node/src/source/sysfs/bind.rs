//! From an event on a device to the files that may hold it, best first.

use std::collections::HashMap;

use smitap_core::decode::{Place, TableFile, text};
use smitap_core::{
    EnergyMode, Extractor, Key, Locator, Metric, PciAddress, RowIndex, Scope, TableTraits, row_index,
    table_extractors,
};

use super::file::{FileRequest, Form};
use super::rows::{File, Parse, ROWS, socket_power};
use crate::device::Device;
use crate::os::files::Files;

pub(crate) struct Binder<'a> {
    files: &'a Files,
    /// For each GPU and kind of hwmon channel, the labels by channel number.
    labels: HashMap<(PciAddress, &'static str), [Option<String>; 4]>,
}

impl<'a> Binder<'a> {
    pub fn new(files: &'a Files) -> Self {
        Self { files, labels: HashMap::new() }
    }

    /// What discovery has already found out, and what the names in a folder tell.
    pub fn known(&self, key: Key, device: &Device) -> Option<i64> {
        let pci = device.pci;
        Some(match key.metric() {
            Metric::GpuAddress => device.bdf_id(),
            Metric::GpuAddressPart => [pci.domain, pci.bus.into(), pci.device.into(), pci.function.into()]
                [usize::from(key.indices()[0])]
            .into(),
            Metric::KfdNode | Metric::HsaId => device.kfd_node?.into(),
            Metric::KfdPartition => device.partition.into(),
            Metric::RenderMinor => device.render_minor?.into(),
            Metric::CardMinor => self.card_minor(device)?,
            _ => return None,
        })
    }

    /// A later partition's card is beside its render node, in a folder of its own.
    fn card_minor(&self, device: &Device) -> Option<i64> {
        let folder = match device.partition {
            0 => device.path("drm"),
            _ => format!("/sys/class/drm/renderD{}/device/drm", device.render_minor?),
        };
        self.files.list(&folder).iter().find_map(|name| name.strip_prefix("card")?.parse().ok())
    }

    /// Whether the driver gives error counts as `ras/aca_BLOCK`.
    pub fn has_aca_files(&self, device: &Device) -> bool {
        self.files.list(&device.path("ras")).iter().any(|name| name.starts_with("aca_"))
    }

    /// Whether the event is about video engines, and the partition has a table of its own. The GPU's tagged table
    /// does not say which partition has which engine.
    pub fn only_partition_table_tells(&self, key: Key, device: &Device) -> bool {
        is_per_engine(key) && device.partition_table().is_some_and(|path| self.files.open(&path).is_ok())
    }

    pub fn in_partition_table(key: Key, device: &Device) -> Vec<(FileRequest, Extractor)> {
        let Some(path) = device.partition_table().filter(|_| key.row().scope == Scope::Partition) else {
            return Vec::new();
        };
        let request = FileRequest { path, form: Form::Table(TableFile::Partition) };
        let extractors = table_extractors(key, TableTraits { place: Place::default(), ..device.traits() });
        extractors.map(|extractor| (request.clone(), extractor)).collect()
    }

    pub fn in_text_files(&mut self, key: Key, device: &Device) -> Vec<(FileRequest, Extractor)> {
        let energy = key.metric() == Metric::Energy;
        let metric = if energy { Metric::Power } else { key.metric() };
        static INDEX: RowIndex = row_index!(ROWS);
        let rows = INDEX.around(ROWS, metric).iter().filter(|row| row.0 == metric);
        rows.filter_map(|&(_, file, parse, scale)| {
            let name = self.name(file, key, device)?;
            // MI300A shares the host's memory, of which these files know nothing.
            if device.instinct && device.vram_bytes.is_none() && name.starts_with("mem_info_vram_") {
                return None;
            }
            // An Instinct may be a module, so its link tells nothing about its form.
            if device.instinct && metric == Metric::PcieSlot && name != "board_info" {
                return None;
            }
            // A file's 0 is a value on a Radeon, whose idle power is rounded to whole watts and whose graphics rail is
            // switched off. It is none for an Instinct's power, or for the rails of a recent APU.
            let locator = match parse {
                _ if metric == Metric::Voltage && device.ryzen => Locator::Number(text::nonzero, 0),
                _ if is_power(metric) && device.instinct => {
                    Locator::Number(|file, _| text::nonzero(file, 0).and(socket_power(file, 0)), 0)
                }
                Parse::Number(parse, argument) => Locator::Number(parse, argument),
                Parse::Indexed(parse, argument) => Locator::Number(parse, argument(key.indices()).into()),
                Parse::Levels(parse) => Locator::Number(parse, super::levels::argument(key, device)),
                Parse::OfPartition(parse) => Locator::Number(parse, device.partition.into()),
                Parse::Text(parse) => Locator::Text(parse, 0),
            };
            let extractor = Extractor::new(key, locator, scale);
            let extractor = if energy { extractor.into_energy(EnergyMode::Integral) } else { extractor };
            Some((FileRequest::of(device, &name), extractor))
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
            File::ByWord(names) => {
                let wanted = key.word(0);
                let (_, name) = names.iter().find(|(word, _)| *word == wanted)?;
                Some(format!("fw_version/{name}_fw_version"))
            }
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
pub(crate) fn is_in_tables(key: Key) -> bool {
    let any = |counts_energy| TableTraits { place: Place::default(), xcds: 8, counts_energy };
    table_extractors(key, any(false)).next().is_some()
}

fn is_power(metric: Metric) -> bool {
    matches!(metric, Metric::Power | Metric::PowerCurrent | Metric::PowerAverage)
}

/// Whether the event is about video engines.
pub(crate) fn is_per_engine(key: Key) -> bool {
    matches!(key.metric(), Metric::VcnActivity | Metric::JpegActivity | Metric::DecoderActivity)
}
