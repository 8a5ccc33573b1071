//! What else differs between two sides, or weakens their comparison.

use std::collections::BTreeSet;

use smitap_core::Key;

use crate::experiment::comparison::Comparison;
use crate::experiment::side::Side;
use crate::render::human;

const LETTERS: [&str; 2] = ["A", "B"];
const MAX_NAMED: usize = 4;

#[derive(serde::Serialize)]
pub struct Note {
    pub kind: &'static str,
    pub text: String,
}

fn some_of(items: impl Iterator<Item = String>) -> String {
    let items: Vec<_> = items.collect();
    match items.len().saturating_sub(MAX_NAMED) {
        0 => items.join(", "),
        more => format!("{} and {more} more", items[..MAX_NAMED].join(", ")),
    }
}

/// The sides of which something is true, as the subject of a sentence.
fn those(sides: &[Side; 2], applies: fn(&Side) -> bool) -> Option<&'static str> {
    match sides.each_ref().map(applies) {
        [true, true] => Some("each side"),
        [false, false] => None,
        [is_first, _] => Some(LETTERS[usize::from(!is_first)]),
    }
}

fn hardware(sides: &[Side; 2]) -> Option<String> {
    let [a, b] = sides;
    if a.models.is_empty() || b.models.is_empty() {
        None
    } else if a.models != b.models {
        let [a, b] =
            [a, b].map(|side| some_of(side.models.iter().map(|(name, count)| format!("{count} × {name}"))));
        Some(format!("the hardware differs: A has {a}, and B has {b}"))
    } else {
        let (host, pci) = a.packages.symmetric_difference(&b.packages).next()?;
        Some(format!(
            "the hardware differs: the GPUs are of the same model, but only one side has {pci} of {host}"
        ))
    }
}

fn settings(sides: &[Side; 2]) -> Vec<String> {
    let [a, b] = sides;
    if let Some(subject) = those(sides, |side| side.settings.is_empty()) {
        return vec![format!(
            "{subject} has no record of its power cap and clock limits, so the settings may differ"
        )];
    }
    let differing = a
        .settings
        .iter()
        .filter_map(|(name, own)| Some((name, [own, b.settings.get(name).filter(|other| *other != own)?])));
    let text = |(name, values): (&String, [&BTreeSet<u64>; 2])| {
        let unit = Key::parse(name).map_or("", |key| key.row().unit.name());
        let [a, b] =
            values.map(|values| some_of(values.iter().map(|value| human::value(*value as i64, unit))));
        format!("the settings differ: {name} is {a} in A, and {b} in B")
    };
    differing.map(text).collect()
}

fn verdicts(comparison: &Comparison) -> Vec<String> {
    let differs = |qualities: &[Option<String>; 2]| matches!(qualities, [Some(a), Some(b)] if a != b);
    let total = match comparison
        .total
        .qualities
        .each_ref()
        .map(|quality| Some(quality.as_ref()?.replace('_', " ")))
    {
        [Some(a), Some(b)] if a != b => {
            Some(format!("the verdicts differ: A's energy is {a}, and B's is {b}"))
        }
        [Some(both), Some(_)] if both != "measured" => {
            Some(format!("the verdict on the energy of both sides is {both}"))
        }
        _ => None,
    };
    let regions = some_of(
        comparison
            .regions
            .iter()
            .filter(|(_, pair)| differs(&pair.qualities))
            .map(|(name, _)| format!("{name:?}")),
    );
    total
        .into_iter()
        .chain((!regions.is_empty()).then(|| format!("the verdicts differ in the regions {regions}")))
        .collect()
}

pub fn notes(comparison: &Comparison) -> Vec<Note> {
    let sides = &comparison.sides;
    let about = |applies, predicate: &str| {
        Vec::from_iter(those(sides, applies).map(|subject| format!("{subject} {predicate}")))
    };
    let has_one_run = |side: &Side| side.total.seconds.is_some_and(|seconds| seconds.count == 1);
    let failure = |(letter, side): (&&str, &Side)| {
        Some(format!("{letter} failed with exit status {}, so there is no verdict", side.failure?))
    };
    let kinds = [
        ("failed", LETTERS.iter().zip(sides).filter_map(failure).collect()),
        (
            "one_run",
            about(
                has_one_run,
                "rests on one run, so a difference may be noise; smitap stat -r 5 measures that",
            ),
        ),
        ("hardware", Vec::from_iter(hardware(sides))),
        ("settings", settings(sides)),
        ("verdicts", verdicts(comparison)),
        (
            "incomplete",
            about(
                |side| !side.complete,
                "is incomplete: a trace is cut or missing, or its repeats stopped early",
            ),
        ),
        ("several_runs", about(|side| side.launches > 1, "is the sum of several runs, and not their mean")),
        ("simulated", about(|side| side.simulated, "comes from simulated GPUs")),
    ];
    kinds
        .into_iter()
        .flat_map(|(kind, texts)| texts.into_iter().map(move |text| Note { kind, text }))
        .collect()
}
