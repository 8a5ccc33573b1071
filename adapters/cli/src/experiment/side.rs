//! What a comparison needs of a summary. It is read from the JSON, so that a trace and its summary agree.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;

use super::statistics::Estimate;

/// The whole run or one region.
#[derive(Clone, Default)]
pub struct Figures {
    pub joules: Option<Estimate>,
    pub seconds: Option<Estimate>,
    pub quality: Option<String>,
}

#[derive(Default)]
pub struct Side {
    pub total: Figures,
    pub regions: Vec<(String, Figures)>,
    /// How many devices of each model the job had.
    pub models: BTreeMap<String, usize>,
    /// Each package's host and PCI address.
    pub packages: BTreeSet<(String, String)>,
    /// For each control or limit, the values that it had on any GPU.
    pub settings: BTreeMap<String, BTreeSet<u64>>,
    pub simulated: bool,
    pub complete: bool,
    /// How many launches its total is the sum of.
    pub launches: usize,
}

/// A figure that may be null, and is never negative.
fn amount(record: &Value, key: &str) -> Result<Option<f64>> {
    match record.get(key).with_context(|| format!("it has no {key}"))? {
        Value::Null => Ok(None),
        value => value.as_f64().filter(|number| *number >= 0.0).map(Some).ok_or_else(|| {
            anyhow!("{key} is {:.40}, where a number that is not negative belongs", value.to_string())
        }),
    }
}

/// Some tools write 3 as 3.0.
fn whole_number(value: &Value) -> Option<u64> {
    value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as u64)
}

fn list<'a>(record: &'a Value, key: &str) -> Result<&'a [Value]> {
    match &record[key] {
        Value::Null => Ok(&[]),
        value => value.as_array().map(Vec::as_slice).with_context(|| format!("{key} is no list")),
    }
}

fn estimate(record: &Value, key: &str, is_repeated: bool) -> Result<Option<Estimate>> {
    if !is_repeated {
        return Ok(amount(record, key)?.map(Estimate::of_one_run));
    }
    let figures = record.get(key).with_context(|| format!("its repeats have no {key}"))?;
    let count = figures.get("count").or(record.get("count")).and_then(whole_number);
    let count = count.context("its repeats have no count that is a whole number")?;
    let [mean, stddev] = ["mean", "stddev"]
        .map(|name| amount(figures, name).with_context(|| format!("in the repeats' {key}")));
    let stddev = stddev?;
    Ok(mean?.filter(|_| count > 0).map(|mean| Estimate { count, mean, stddev }))
}

impl Figures {
    fn read(record: &Value, is_repeated: bool) -> Result<Self> {
        Ok(Self {
            joules: estimate(record, "energy_j", is_repeated)?,
            seconds: estimate(record, "elapsed_s", is_repeated)?,
            quality: record["quality"].as_str().map(String::from),
        })
    }
}

impl Side {
    pub fn read(summary: &Value) -> Result<Self> {
        if !summary["sweep"].is_null() {
            bail!("it holds a sweep; give the summary of one setting, or a trace of one point");
        }
        let is_repeated = !summary["repeats"].is_null();
        let figures = if is_repeated { &summary["repeats"] } else { summary };
        let mut side = Self {
            total: Figures::read(figures, is_repeated)?,
            simulated: summary["simulated"] == true,
            complete: summary["complete"] != false && figures["complete"] != false,
            launches: list(summary, "runs")?.len(),
            ..Self::default()
        };
        if side.total.seconds.is_none() {
            bail!("it holds no finished run");
        }
        for region in list(figures, "regions")? {
            let name = region["name"].as_str().context("a region has no name")?;
            let figures =
                Figures::read(region, is_repeated).with_context(|| format!("in the region {name:?}"))?;
            side.regions.push((name.into(), figures));
        }
        for package in list(summary, "packages")? {
            let text = |key| package[key].as_str().unwrap_or("unknown").to_owned();
            *side.models.entry(text("name")).or_default() += list(package, "devices")?.len();
            side.packages.insert((text("host"), text("pci")));
        }
        let settings = list(summary, "settings")?.iter().filter_map(Value::as_object).flatten();
        for (name, value) in settings.filter(|(name, _)| *name != "device") {
            whole_number(value)
                .into_iter()
                .for_each(|value| _ = side.settings.entry(name.clone()).or_default().insert(value));
        }
        Ok(side)
    }
}
