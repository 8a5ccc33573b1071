//! Whether the driver's files and AMD SMI say the same on this machine.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use serde_json::{Value, json};
use smitap::{Category, Event, Kind, Options, Smitap, Source};

use super::Section;
use crate::render::human;

/// A gauge moves between two reads, so one that differs is read again this often.
const TRIES: usize = 5;
/// A gauge that the two take from different files may differ by this share.
const GAUGE_TOLERANCE: i64 = 20;

/// Releases of the library group the caches, and word the version of the kernel's own driver, each in their way.
fn depends_on_release(event: &Event) -> bool {
    event.category() == Category::Cache || event.name() == "driver_version_hash"
}

/// The two values, if the library's never lies between one from the files before it and one after.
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
fn one_sided(events: &[(Source, Event)]) -> (Vec<Value>, Vec<String>) {
    let (mut names, mut patterns) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (source, event) in events {
        names.entry((source.name(), event.name())).or_default().extend(event.device());
        let pattern = event.key().map_or(event.name().into(), |key| key.row().pattern.replace("{}", "*"));
        patterns.entry(source.name()).or_default().insert(pattern);
    }
    let json = names
        .iter()
        .map(|((source, event), devices)| json!({"event": event, "devices": devices, "source": source}));
    let mut lines = Vec::new();
    for (source, patterns) in patterns {
        lines.push(format!("only {source} gives"));
        lines.extend(
            Vec::from_iter(patterns).chunks(4).map(|patterns| format!("    {}", patterns.join(", "))),
        );
    }
    (json.collect(), lines)
}

/// The comparison, and whether it found nothing wrong.
pub(super) fn backends(node: &Smitap, options: &Options) -> Result<(Section, bool)> {
    if node.library().is_err() {
        let lines = vec!["not compared, as the library is not there".into()];
        return Ok((
            Section { key: "backends", json: json!({"compared": 0, "differences": [], "only": []}), lines },
            true,
        ));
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
    let (only_json, only_lines) = one_sided(&only);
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
    let listed = differences.iter().map(|(event, (by_files, by_library))| {
        json!({"event": event.name(), "device": event.device(), "sysfs": by_files, "amdsmi": by_library})
    });
    let json = json!({"compared": compared, "differences": listed.collect::<Vec<_>>(), "only": only_json});
    Ok((
        Section {
            key: "backends",
            json,
            lines: std::iter::once(summary).chain(lines).chain(only_lines).collect(),
        },
        differences.is_empty(),
    ))
}
