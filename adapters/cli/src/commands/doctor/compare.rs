//! Whether the driver's files and AMD SMI say the same on this machine.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use serde::Serialize;
use smitap::{Category, Event, Kind, Options, Smitap, Source};

use super::section::Section;
use crate::render::human;

/// A gauge moves between two reads, so one that differs is read again this often.
const TRIES: usize = 5;
/// A gauge that the two take from different files may differ by this share.
const GAUGE_TOLERANCE: i64 = 20;

#[derive(Default, Serialize)]
pub(super) struct Backends {
    compared: usize,
    pub differences: Vec<Difference>,
    only: Vec<OneSided>,
}

#[derive(Serialize)]
pub(super) struct Difference {
    event: String,
    device: Option<usize>,
    sysfs: i64,
    amdsmi: i64,
}

/// An event that only one backend gives.
#[derive(Serialize)]
struct OneSided {
    event: String,
    devices: BTreeSet<usize>,
    source: &'static str,
}

/// Each release of the library has its own grouping of the caches, and its own text for the version of the kernel's driver.
fn depends_on_release(event: &Event) -> bool {
    event.category() == Category::Cache || event.name() == "driver_version_hash"
}

/// Reads the library between two reads of the files, several times. If its value never lies between theirs, the
/// backends differ, and the result is the last value of each.
fn difference(files: &Smitap, library: &Smitap, event: &Event) -> Result<Option<(i64, i64)>> {
    let (mut by_files, mut by_library) =
        (files.set_of(vec![event.clone()])?, library.set_of(vec![event.clone()])?);
    let mut last = None;
    for _ in 0..TRIES {
        let values =
            [by_files.read()[0], by_library.read()[0], by_files.read()[0]].map(|reading| reading.value());
        let [Some(before), Some(between), Some(after)] = values else { continue };
        let slack = if event.kind() == Kind::Gauge { before.saturating_abs() / GAUGE_TOLERANCE } else { 0 };
        if (before.min(after).saturating_sub(slack)..=before.max(after).saturating_add(slack))
            .contains(&between)
        {
            return Ok(None);
        }
        last = Some((after, between));
    }
    Ok(last)
}

/// The events that only one backend gives: by name for JSON, and by pattern for people.
fn one_sided(events: &[(Source, Event)]) -> (Vec<OneSided>, Vec<String>) {
    let (mut names, mut patterns) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (source, event) in events {
        names.entry((source.name(), event.name())).or_default().extend(event.device());
        let pattern =
            event.key().map_or(event.name().into(), |key| key.metric().pattern().replace("{}", "*"));
        patterns.entry(source.name()).or_default().insert(pattern);
    }
    let records =
        names.into_iter().map(|((source, event), devices)| OneSided { event: event.into(), devices, source });
    let mut lines = Vec::new();
    for (source, patterns) in patterns {
        lines.push(format!("only {source} gives"));
        lines.extend(
            Vec::from_iter(patterns).chunks(4).map(|patterns| format!("    {}", patterns.join(", "))),
        );
    }
    (records.collect(), lines)
}

pub(super) fn backends(node: &Smitap, options: &Options) -> Result<Section<Backends>> {
    if node.library().is_err() {
        let lines = vec!["not compared, as the library is not there".into()];
        return Ok(Section { record: Backends::default(), lines });
    }
    let open = |source| Smitap::open_with(&options.clone().source(source));
    let (files, library) = (open(Source::Sysfs)?, open(Source::Amdsmi)?);
    let values = |node: &Smitap| -> Result<Vec<(Event, i64)>> {
        Ok(node
            .read_all()?
            .into_iter()
            .filter_map(|sample| Some((sample.event, sample.reading.value()?)))
            .collect())
    };
    let mut by_files: HashMap<_, _> = values(&files)?.into_iter().collect();
    let (mut compared, mut differences, mut only) = (0, Vec::new(), Vec::new());
    for (event, second) in values(&library)? {
        let Some(first) = by_files.remove(&event) else {
            only.push((Source::Amdsmi, event));
            continue;
        };
        if depends_on_release(&event) {
            continue;
        }
        compared += 1;
        if first != second {
            differences.extend(difference(&files, &library, &event)?.map(|values| (event, values)));
        }
    }
    only.extend(by_files.into_keys().map(|event| (Source::Sysfs, event)));
    let (only, only_lines) = one_sided(&only);
    let summary = format!(
        "sysfs and amdsmi agree on {} of the {compared} values that both give",
        compared - differences.len()
    );
    let lines = differences.iter().map(|(event, (by_files, by_library))| {
        format!(
            "{event}: sysfs {}, amdsmi {}",
            human::value(*by_files, event.unit()),
            human::value(*by_library, event.unit())
        )
    });
    let listed = differences.iter().map(|&(ref event, (sysfs, amdsmi))| Difference {
        event: event.name().into(),
        device: event.device(),
        sysfs,
        amdsmi,
    });
    Ok(Section {
        record: Backends { compared, differences: listed.collect(), only },
        lines: std::iter::once(summary).chain(lines).chain(only_lines).collect(),
    })
}
