//! Whether the driver's files and AMD SMI say the same on this machine.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::json;
use smitap::{Event, Kind, Options, Smitap, Source};

use super::Section;
use crate::human;

/// A gauge moves between two reads, so one that differs is read again this often.
const TRIES: usize = 5;
/// A gauge that the two take from different files may differ by this share.
const GAUGE_TOLERANCE: i64 = 20;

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

/// The comparison, and whether it found nothing wrong.
pub(super) fn backends(node: &Smitap, options: &Options) -> Result<(Section, bool)> {
    if node.library().is_err() {
        let lines = vec!["not compared, as the library is not there".into()];
        return Ok((
            Section { key: "backends", json: json!({"compared": 0, "differences": []}), lines },
            true,
        ));
    }
    let open = |source| Smitap::open_with(&options.clone().source(source));
    let (files, library) = (open(Source::Sysfs)?, open(Source::Amdsmi)?);
    let by_files: HashMap<_, _> =
        files.read_all()?.into_iter().map(|sample| (sample.event, sample.reading.value())).collect();
    let (mut compared, mut differences) = (0, Vec::new());
    for sample in library.read_all()? {
        let Some((first, second)) =
            by_files.get(&sample.event).and_then(|value| value.zip(sample.reading.value()))
        else {
            continue;
        };
        compared += 1;
        if first != second {
            differences
                .extend(difference(&files, &library, &sample.event)?.map(|values| (sample.event, values)));
        }
    }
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
    let json = json!({"compared": compared, "differences": listed.collect::<Vec<_>>()});
    Ok((
        Section { key: "backends", json, lines: std::iter::once(summary).chain(lines).collect() },
        differences.is_empty(),
    ))
}
