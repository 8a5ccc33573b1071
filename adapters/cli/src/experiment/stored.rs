//! The parts of a stored JSON summary that a comparison reads. A key that an earlier release lacked has a default.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::statistics::Estimate;

/// A summary, its repeats, or a region of either. `F` is one run's [`Number`] or the [`Mean`] of several.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "a summary or a region")]
pub struct Record<F: Default> {
    pub name: Option<String>,
    pub count: Number,
    pub energy_j: F,
    pub energy_bounds_j: Option<[f64; 2]>,
    pub elapsed_s: F,
    pub work: F,
    pub joules_per_work: F,
    pub quality: Option<String>,
    pub complete: Option<bool>,
    pub regions: Option<Vec<Self>>,
    // Only a whole summary has the rest.
    pub exit_status: Number,
    pub simulated: bool,
    pub repeats: Option<Box<Record<Option<Mean>>>>,
    pub sweep: Option<IgnoredAny>,
    pub runs: Option<Vec<IgnoredAny>>,
    pub packages: Option<Vec<Package>>,
    pub settings: Option<Vec<BTreeMap<String, Number>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a package")]
pub struct Package {
    pub host: Option<String>,
    pub pci: Option<String>,
    pub name: Option<String>,
    pub devices: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a figure with a mean and a stddev")]
pub struct Mean {
    count: Number,
    mean: Number,
    stddev: Number,
}

/// What stands where a number belongs, or nothing if the key is absent. It is checked later, so that a message can name the key.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
pub struct Number(Option<Value>);

impl From<Value> for Number {
    fn from(value: Value) -> Self {
        Self(Some(value))
    }
}

impl Number {
    /// It may be null, and is never negative.
    fn amount(&self, key: &str) -> Result<Option<f64>> {
        match self.0.as_ref().with_context(|| format!("it has no {key}"))? {
            Value::Null => Ok(None),
            value => value.as_f64().filter(|number| *number >= 0.0).map(Some).ok_or_else(|| {
                anyhow!("{key} is {:.40}, where a number that is not negative belongs", value.to_string())
            }),
        }
    }

    /// Some tools write 3 as 3.0.
    pub fn whole(&self) -> Option<u64> {
        let number = self.0.as_ref()?.as_f64()?;
        (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
    }

    /// An exit status, which a summary need not have.
    pub fn status(&self) -> Result<Option<u64>> {
        match (&self.0, self.whole()) {
            (Some(value), None) if !value.is_null() => {
                bail!("exit_status is {:.40}, where a number from 0 to 255 belongs", value.to_string())
            }
            (_, status) => Ok(status),
        }
    }
}

/// A stored figure, of one run or of several.
pub trait StoredFigure: Default {
    fn is_absent(&self) -> bool;
    /// `count` is that of the record which has the figure under `key`.
    fn estimate(&self, key: &str, count: &Number) -> Result<Option<Estimate>>;
}

impl StoredFigure for Number {
    fn is_absent(&self) -> bool {
        self.0.is_none()
    }

    fn estimate(&self, key: &str, _: &Number) -> Result<Option<Estimate>> {
        Ok(self.amount(key)?.map(Estimate::of_one_run))
    }
}

impl StoredFigure for Option<Mean> {
    fn is_absent(&self) -> bool {
        self.is_none()
    }

    fn estimate(&self, key: &str, count: &Number) -> Result<Option<Estimate>> {
        let own = self.as_ref().with_context(|| format!("its repeats have no {key}"))?;
        let count = if own.count.is_absent() { count } else { &own.count }.whole();
        let count = count.context("its repeats have no count that is a whole number")?;
        let within = || format!("in the repeats' {key}");
        let stddev = own.stddev.amount("stddev").with_context(within)?;
        let mean = own.mean.amount("mean").with_context(within)?;
        Ok(mean.filter(|_| count > 0).map(|mean| Estimate { count, mean, stddev }))
    }
}
