//! A summary as CSV: the JSON's records, one to a row.

use anyhow::Result;
use serde_json::Value;

/// The kind of row, and the JSON array that holds such records.
const KINDS: [(&str, &str); 8] = [
    ("run", "runs"),
    ("node", "nodes"),
    ("package", "packages"),
    ("domain", "domains"),
    ("region", "regions"),
    ("kernel", "kernels"),
    ("gauge", "gauges"),
    ("counter", "counters"),
];

/// Each column, and the keys of a record that fill it.
const COLUMNS: [(&str, &[&str]); 14] = [
    ("host", &["host"]),
    ("devices", &["devices", "device"]),
    ("name", &["name", "event", "domain"]),
    ("elapsed_s", &["elapsed_s"]),
    ("energy_j", &["energy_j"]),
    ("quality", &["quality", "status"]),
    ("count", &["count"]),
    ("unit", &["unit"]),
    ("scope", &["scope"]),
    ("mean", &["mean"]),
    ("min", &["min"]),
    ("max", &["max"]),
    ("stddev", &["stddev"]),
    ("change", &["change"]),
];
/// Facts about the whole summary, on every row so that no filter loses them.
const FLAGS: [&str; 2] = ["simulated", "complete"];
/// A region's own columns. They come last, so that the others keep their places.
const WORK: [&str; 2] = ["work", "joules_per_work"];

pub fn render(summary: &Value) -> Result<String> {
    render_with(summary, &[], &[])
}

/// With further records, each after its kind, and a further column for each of `keys`.
pub fn render_with(summary: &Value, more: &[(&str, Value)], keys: &[&str]) -> Result<String> {
    let own_keys = || WORK.iter().chain(keys).copied();
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(
        ["kind"].into_iter().chain(COLUMNS.map(|(name, _)| name)).chain(FLAGS).chain(own_keys()),
    )?;
    // A lone run would only repeat the total.
    let kinds = KINDS.iter().filter(|(kind, _)| *kind != "run" || summary["runs"].get(1).is_some());
    let records = kinds.flat_map(|&(kind, key)| {
        summary[key].as_array().into_iter().flatten().map(move |record| (kind, record))
    });
    for (kind, record) in [("total", summary)]
        .into_iter()
        .chain(records)
        .chain(more.iter().map(|(kind, record)| (*kind, record)))
    {
        let name = (kind == "run").then(|| Value::from([record["job"].clone(), record["step"].clone()]));
        let values = COLUMNS.map(|(column, keys)| {
            let own = name.as_ref().filter(|_| column == "name");
            own.or_else(|| keys.iter().find_map(|key| record.get(key))).unwrap_or(&Value::Null)
        });
        let flags = FLAGS.map(|flag| record.get(flag).unwrap_or(&summary[flag]));
        let cells = values.into_iter().chain(flags).chain(own_keys().map(|key| &record[key])).map(cell);
        csv.write_record([kind.to_owned()].into_iter().chain(cells))?;
    }
    Ok(String::from_utf8(csv.into_inner()?)?)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Array(items) => {
            items.iter().filter(|item| !item.is_null()).map(cell).collect::<Vec<_>>().join(" ")
        }
        Value::String(text) => crate::render::text::spreadsheet_text(text),
        number => number.to_string(),
    }
}
