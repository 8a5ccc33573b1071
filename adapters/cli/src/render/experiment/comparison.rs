//! A comparison, for people and for programs.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use super::notes::{Note, notes};
use super::table::{count_of_runs, shown};
use crate::experiment::comparison::{Comparison, Pair};
use crate::experiment::gate::{Excess, Limit};
use crate::experiment::statistics::{Difference, Ratio};
use crate::render::summary::layout::section;
use crate::render::text::{or_dash, plain};

/// So many regions with work get a line above the table, which has them all.
const MAX_LEADING_REGIONS: usize = 5;

#[derive(Serialize)]
pub struct ComparisonRecord<'a> {
    #[serde(flatten)]
    total: PairRecord<'a>,
    regions: Vec<PairRecord<'a>>,
    notes: Vec<Note>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gate: Option<&'a GateRecord>,
}

/// What `--fail-above` has found.
#[derive(Serialize)]
pub struct GateRecord {
    limit_percent: f64,
    result: &'static str,
    pub text: String,
}

impl GateRecord {
    pub fn new(Limit(limit): Limit, outcome: &Result<Vec<Excess>, String>) -> Self {
        let sentence = |Excess { region, lowest_ratio }: &Excess| {
            let subject = region.as_ref().map_or("B's energy is".into(), |name| {
                format!("B's joules for each unit of work in {name:?} are")
            });
            format!("{subject} at least {:.2} % above A's", 100.0 * (lowest_ratio - 1.0))
        };
        let (result, text) = match outcome.as_deref() {
            Ok([]) => ("passed", format!("nothing of B's is surely more than {limit} % above A's")),
            Ok(excesses) => {
                let sentences: Vec<_> = excesses.iter().map(sentence).collect();
                ("failed", format!("{}; the limit is {limit} %", sentences.join("; ")))
            }
            Err(obstacle) => ("not_judged", format!("--fail-above cannot judge, as {obstacle}")),
        };
        Self { limit_percent: limit, result, text }
    }
}

impl<'a> ComparisonRecord<'a> {
    pub fn new(comparison: &'a Comparison, gate: Option<&'a GateRecord>) -> Self {
        let regions = comparison.regions.iter().map(|(name, pair)| PairRecord::new(Some(name), pair));
        Self {
            total: PairRecord::new(None, &comparison.total),
            regions: regions.collect(),
            notes: notes(comparison),
            gate,
        }
    }
}

#[derive(Serialize)]
struct PairRecord<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    energy_j: RatioRecord,
    elapsed_s: RatioRecord,
    #[serde(skip_serializing_if = "Option::is_none")]
    joules_per_work: Option<RatioRecord>,
    quality: Sides<Option<&'a str>>,
}

impl<'a> PairRecord<'a> {
    fn new(name: Option<&'a str>, pair: &'a Pair) -> Self {
        let [a, b] = pair.qualities.each_ref().map(Option::as_deref);
        Self {
            name,
            energy_j: (&pair.joules).into(),
            elapsed_s: (&pair.seconds).into(),
            joules_per_work: pair.per_work.as_ref().map(Into::into),
            quality: Sides { a, b },
        }
    }
}

#[derive(Serialize)]
struct Sides<T> {
    a: T,
    b: T,
}

#[derive(Serialize)]
struct RatioRecord {
    #[serde(flatten)]
    means: Sides<Option<f64>>,
    ratio: Option<f64>,
    interval: Option<[f64; 2]>,
    difference: &'static str,
    counts: [u64; 2],
}

impl From<&Ratio> for RatioRecord {
    fn from(ratio: &Ratio) -> Self {
        let [a, b] = [ratio.a, ratio.b].map(|side| side.map(|side| side.mean));
        let counts = [ratio.a, ratio.b].map(|side| side.map_or(0, |side| side.count));
        Self {
            means: Sides { a, b },
            ratio: ratio.value,
            interval: ratio.interval,
            difference: ratio.difference().name(),
            counts,
        }
    }
}

/// B against A, in words.
fn judgement(ratio: &Ratio) -> String {
    let change = ratio.value.map_or(0.0, |value| 100.0 * (value - 1.0));
    let places = if change.abs() < 1.0 { 2 } else { 1 };
    let amount = match change {
        0.0 => "the same".into(),
        _ => format!("{:.places$} % {}", change.abs(), if change < 0.0 { "less" } else { "more" }),
    };
    match ratio.difference() {
        Difference::Lower | Difference::Higher => amount,
        Difference::WithinNoise => format!("within the noise ({amount})"),
        Difference::OneRun => format!("{amount}, but this rests on one run"),
        Difference::Failed => "no verdict".into(),
        Difference::Unknown => match (ratio.a, ratio.b) {
            (Some(_), Some(_)) => "no ratio, as A is zero",
            (Some(_), None) => "only A has it",
            (None, Some(_)) => "only B has it",
            (None, None) => "neither has it",
        }
        .into(),
    }
}

pub fn table(comparison: &Comparison, names: [String; 2], gate: Option<&GateRecord>) -> Result<String> {
    let (mut out, total) = (Vec::new(), &comparison.total);
    for ((letter, name), seconds) in ["A", "B"].into_iter().zip(names).zip([total.seconds.a, total.seconds.b])
    {
        writeln!(
            out,
            "{letter}: {}, {}",
            plain(&name),
            count_of_runs(seconds.map_or(0, |seconds| seconds.count as usize))
        )?;
    }
    writeln!(out, "\nB's energy: {}\nB's time: {}", judgement(&total.joules), judgement(&total.seconds))?;
    let per_work = comparison.regions.iter().filter_map(|(name, pair)| Some((name, pair.per_work.as_ref()?)));
    for (name, ratio) in per_work.take(MAX_LEADING_REGIONS) {
        writeln!(out, "B's joules for each unit of work in {}: {}", plain(name), judgement(ratio))?;
    }
    gate.iter().try_for_each(|gate| {
        writeln!(out, "Gate {}: {}", gate.result.replace('_', " "), plain(&gate.text))
    })?;
    notes(comparison).iter().try_for_each(|note| writeln!(out, "note: {}", plain(&note.text)))?;
    let regions = comparison.regions.iter().map(|(name, pair)| (name.as_str(), pair));
    let rows = [("(whole run)", total)].into_iter().chain(regions).flat_map(|(name, pair)| {
        let per_work = pair.per_work.iter().map(|ratio| ("J/work", ratio));
        [("J", &pair.joules), ("s", &pair.seconds)].into_iter().chain(per_work).map(move |(unit, ratio)| {
            let value = or_dash(ratio.value.map(|value| format!("{value:.4}")));
            let interval = or_dash(ratio.interval.map(|[low, high]| format!("{low:.4} to {high:.4}")));
            [name.into(), unit.into(), shown(ratio.a), shown(ratio.b), value, interval, judgement(ratio)]
        })
    });
    section(&mut out, ["REGION", "UNIT", "A", "B", "B / A", "95 % INTERVAL", "B AGAINST A"], rows)?;
    Ok(String::from_utf8(out)?)
}
