//! The ways in which the driver's files and AMD SMI may give an event.

use smitap_core::{Extractor, Key, Metric, apu_watts_extractor, table_extractors, violation};

use super::amdsmi::{Amdsmi, Binding};
use super::request::Request;
use super::sysfs::{Binder, FileRequest, is_in_tables};
use crate::device::Device;

/// One way to read an event.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub request: Request,
    pub extractor: Extractor,
}

/// What one source has for an event, each list best first.
#[derive(Default)]
pub(crate) struct Candidates {
    pub tables: Vec<Candidate>,
    /// Files of text, or calls that each give a few values.
    pub others: Vec<Candidate>,
}

fn in_table(key: Key, gpu: &Device, table: impl Fn() -> Request) -> Vec<Candidate> {
    if let Some(extractor) = apu_watts_extractor(key).filter(|_| gpu.may_have_watts_in_table()) {
        return vec![Candidate { request: table(), extractor }];
    }
    match violation::extractor(key) {
        Some(extractor) => vec![Candidate { request: Request::Throttling(table().into()), extractor }],
        None => table_extractors(key, gpu.traits())
            .map(|extractor| Candidate { request: table(), extractor })
            .collect(),
    }
}

impl Candidates {
    /// None when the files do not hold this kind of event on any GPU.
    pub fn in_files(binder: &mut Binder<'_>, key: Key, gpu: &Device) -> Option<Self> {
        let candidate = |(file, extractor)| Candidate { request: Request::File(file), extractor };
        let mut tables = Vec::new();
        if !binder.only_partition_table_tells(key, gpu) {
            tables = in_table(key, gpu, || Request::table(gpu));
        }
        tables.extend(Binder::in_partition_table(key, gpu).into_iter().map(candidate));
        let others: Vec<_> = binder.in_text_files(key, gpu).into_iter().map(candidate).collect();
        let per_sensor = matches!(key.metric(), Metric::TempLimit | Metric::Voltage | Metric::EnergyConsumed);
        (!tables.is_empty() || !others.is_empty() || per_sensor || is_in_tables(key))
            .then_some(Self { tables, others })
    }

    pub fn in_library(library: &Amdsmi, key: Key, gpu: Option<&Device>) -> Self {
        let candidate = |(binding, extractor)| {
            let request = match binding {
                Binding::Call(call) => Request::Call(call),
                Binding::File(name) => Request::File(FileRequest::of(gpu?, name)),
            };
            Some(Candidate { request, extractor })
        };
        let table = gpu.and_then(|gpu| Some((gpu, library.table(gpu)?)));
        let tables = table.map(|(gpu, call)| in_table(key, gpu, || Request::Call(call.clone())));
        Self {
            tables: tables.unwrap_or_default(),
            others: library.bindings(key, gpu).into_iter().filter_map(candidate).collect(),
        }
    }
}
