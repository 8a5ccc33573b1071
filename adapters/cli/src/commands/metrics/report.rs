//! What `smitap metrics` prints, as text and as JSON.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write, stdout};
use std::rc::Rc;

use serde::Serialize;
use serde_json::Value;

use super::check::UndefinedName;
use super::counters::{Architecture, CounterDefinitions, CounterOrigin, has_any_spelling};
use super::eval::{Evaluated, Notes};
use super::names::{DISPATCH_COLUMNS, Normalisation};
use crate::render::text::{plain, print_json, table};

#[derive(Serialize)]
struct UndefinedRecord<'a> {
    file: Cow<'a, str>,
    table: Option<&'a str>,
    metric: &'a str,
    name: &'a str,
    suggestion: Option<&'a str>,
    defined_on: Vec<&'a str>,
}

#[derive(Serialize)]
struct CounterRecord<'a> {
    name: &'a str,
    block: Option<&'a str>,
    event: Option<HardwareEvent<'a>>,
    expression: Option<&'a str>,
    description: &'a str,
}

/// Most definitions give a number here, and some a name.
#[derive(Serialize)]
#[serde(untagged)]
enum HardwareEvent<'a> {
    Number(u64),
    Name(&'a str),
}

#[derive(Serialize)]
struct OutcomeRecord<'a> {
    table: &'a str,
    table_id: Option<u64>,
    metric: &'a str,
    /// By the names of the metric's columns, which its panel chooses.
    values: serde_json::Map<String, Value>,
    unit: Option<String>,
    missing: &'a BTreeSet<String>,
    renamed: &'a BTreeMap<String, String>,
    note: Option<String>,
}

pub fn undefined_names(
    uses: &[UndefinedName],
    definitions: &CounterDefinitions,
    arch: &str,
    json: bool,
) -> io::Result<()> {
    if json {
        let records = uses.iter().map(|found| UndefinedRecord {
            file: found.file.to_string_lossy(),
            table: found.table,
            metric: found.metric,
            name: found.name,
            suggestion: found.suggestion.as_deref(),
            defined_on: definitions.defining(found.name),
        });
        return print_json(&Vec::from_iter(records));
    }
    let mut out = stdout().lock();
    for UndefinedName { file, table, metric, name, is_function, suggestion } in uses {
        let advice = match (suggestion, definitions.defining(name)) {
            (Some(other), _) => format!("; it has {other}"),
            (None, others) if !others.is_empty() => format!("; it is defined on {}", others.join(", ")),
            _ => String::new(),
        };
        let table = table.map(|table| format!("{table}: ")).unwrap_or_default();
        let lack =
            if *is_function { "smitap has no function".into() } else { format!("{arch} does not define") };
        let line = format!("{}: {table}{metric}: {lack} {name}{advice}", file.display());
        writeln!(out, "{}", plain(&line))?;
    }
    match uses.iter().map(|found| found.name).collect::<BTreeSet<_>>().len() {
        0 => writeln!(out, "{arch} defines every name that the formulas use")?,
        1 => writeln!(out, "1 undefined name")?,
        count => writeln!(out, "{count} undefined names")?,
    }
    Ok(())
}

pub fn counters(counters: &Architecture, json: bool) -> io::Result<()> {
    let (mut entries, mut rows) = (Vec::new(), Vec::new());
    for (name, counter) in counters {
        let (block, event, expression, source) = match &counter.source {
            CounterOrigin::Hardware { block, event } => {
                let number = event.parse::<u64>().map_or(HardwareEvent::Name(event), HardwareEvent::Number);
                (Some(&block[..]), Some(number), None, format!("{block} {event}"))
            }
            CounterOrigin::Derived(formula) => (None, None, Some(&formula.text[..]), "derived".into()),
        };
        let description = &*counter.description;
        entries.push(CounterRecord { name, block, event, expression, description });
        let formula = expression.map(|text| format!("= {text}"));
        let words: Vec<_> = description.split_whitespace().chain(formula.as_deref()).collect();
        rows.push(vec![name.to_string(), source, words.join(" ")]);
    }
    if json {
        print_json(&entries)
    } else {
        table(&mut stdout(), &["COUNTER", "SOURCE", "DESCRIPTION"], rows)
    }
}

/// The missing names that no recording of this architecture could have had.
fn undefined<'a>(notes: &'a Notes, counters: Option<&Architecture>) -> Vec<&'a str> {
    let is_counter = |name: &&str| !name.starts_with('$') && !DISPATCH_COLUMNS.contains(name);
    let missing = notes.missing.iter().map(String::as_str).filter(is_counter);
    missing.filter(|name| counters.is_some_and(|counters| !has_any_spelling(counters, name))).collect()
}

/// Why values are missing.
fn reason(notes: &Notes, counters: Option<&Architecture>) -> String {
    let lists = [
        ("not recorded", notes.missing.iter().map(String::as_str).collect()),
        ("unknown function", notes.unknown_functions.iter().map(String::as_str).collect()),
        ("no such file", notes.missing_file.as_deref().into_iter().collect()),
        ("not defined on this architecture", undefined(notes, counters)),
        (
            "needs AVG or another aggregate",
            notes.not_aggregated.iter().map(String::as_str).collect::<Vec<_>>(),
        ),
    ];
    let filled = lists.iter().filter(|(_, names)| !names.is_empty());
    filled.map(|(what, names)| format!("{what}: {}", names.join(", "))).collect::<Vec<_>>().join("; ")
}

fn cell(value: &Value) -> String {
    match (value, value.as_f64().filter(|_| value.is_f64())) {
        (_, Some(x)) if x != 0.0 && x.abs() < 0.001 => format!("{x:.3e}"),
        (_, Some(x)) => format!("{x:.4}").trim_end_matches('0').trim_end_matches('.').into(),
        (Value::Null, _) => "-".into(),
        (Value::String(text), _) => text.clone(),
        _ => value.to_string(),
    }
}

pub fn outcomes(
    outcomes: &[Evaluated],
    counters: Option<&Architecture>,
    normalisation: Normalisation,
    json: bool,
) -> io::Result<()> {
    let unit = |outcome: &Evaluated| outcome.metric.unit.as_ref().map(|unit| normalisation.unit(unit));
    let values = |Evaluated { metric, values, .. }: &Evaluated| -> serde_json::Map<_, _> {
        metric.formulas.iter().map(|(key, _)| key.clone()).zip(values.iter().cloned()).collect()
    };
    if json {
        let records = outcomes.iter().map(|outcome @ Evaluated { metric, notes, .. }| OutcomeRecord {
            table: &metric.table.title,
            table_id: metric.table.id,
            metric: &metric.name,
            values: values(outcome),
            unit: unit(outcome),
            missing: &notes.missing,
            renamed: &notes.renamed,
            note: Some(reason(notes, counters)).filter(|note| !note.is_empty()),
        });
        return print_json(&Vec::from_iter(records));
    }
    for group in outcomes.chunk_by(|a, b| Rc::ptr_eq(&a.metric.table, &b.metric.table)) {
        let mut seen = BTreeSet::new();
        let keys = group.iter().flat_map(|outcome| &outcome.metric.formulas).map(|(key, _)| key);
        let keys: Vec<_> = keys.filter(|key| seen.insert(*key)).collect();
        let row = |outcome: &Evaluated| {
            let values = values(outcome);
            let cells = keys.iter().map(|key| values.get(*key).map(cell).unwrap_or_default());
            let rest = [unit(outcome).unwrap_or_default(), reason(&outcome.notes, counters)];
            [outcome.metric.name.clone()].into_iter().chain(cells).chain(rest).collect()
        };
        let titles: Vec<_> = keys.iter().map(|key| key.to_uppercase()).collect();
        let header: Vec<_> =
            ["METRIC"].into_iter().chain(titles.iter().map(String::as_str)).chain(["UNIT", ""]).collect();
        writeln!(stdout(), "{}", plain(&group[0].metric.table.title))?;
        table(&mut stdout(), &header, group.iter().map(row))?;
        writeln!(stdout())?;
    }
    for (written, recorded) in
        outcomes.iter().flat_map(|outcome| &outcome.notes.renamed).collect::<BTreeSet<_>>()
    {
        writeln!(stdout(), "{written} was read from {recorded}, the same counter")?;
    }
    Ok(())
}
