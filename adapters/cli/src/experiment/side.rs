//! What a comparison needs of a summary. It is read from the JSON, so that a trace and its summary agree.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result, bail};

use super::statistics::{Estimate, Slack};
use super::stored::{Number, Record, StoredFigure};

/// The whole run or one region.
#[derive(Clone, Default)]
pub struct Figures {
    pub joules: Option<Estimate>,
    /// The bounds of the joules, and so of the joules for each unit of work.
    pub slack: Slack,
    pub seconds: Option<Estimate>,
    pub work: Option<f64>,
    pub per_work: Option<Estimate>,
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
    /// The command's exit status, if that is not 0.
    pub failure: Option<u64>,
    /// How many launches its total is the sum of.
    pub launches: usize,
}

impl Figures {
    fn read<F: StoredFigure>(record: &Record<F>) -> Result<Self> {
        let optional =
            |figure: &F, key| if figure.is_absent() { Ok(None) } else { figure.estimate(key, &record.count) };
        let joules = record.energy_j.estimate("energy_j", &record.count)?;
        let bounds = record.energy_bounds_j.zip(joules).filter(|(_, joules)| joules.mean > 0.0);
        let relative = |([low, high], joules): ([f64; 2], Estimate)| {
            Slack([(low / joules.mean).clamp(0.0, 1.0), (high / joules.mean).max(1.0)])
        };
        Ok(Self {
            joules,
            slack: bounds.map(relative).unwrap_or_default(),
            seconds: record.elapsed_s.estimate("elapsed_s", &record.count)?,
            work: optional(&record.work, "work")?.map(|work| work.mean),
            per_work: optional(&record.joules_per_work, "joules_per_work")?,
            quality: record.quality.clone(),
        })
    }
}

impl Side {
    /// The figures of the whole and of each region.
    fn of_figures<F: StoredFigure>(record: &Record<F>) -> Result<Self> {
        let mut side = Self { total: Figures::read(record)?, ..Self::default() };
        for region in record.regions.iter().flatten() {
            let name = region.name.clone().context("a region has no name")?;
            let figures = Figures::read(region).with_context(|| format!("in the region {name:?}"))?;
            side.regions.push((name, figures));
        }
        Ok(side)
    }

    pub fn read(summary: &Record<Number>) -> Result<Self> {
        if summary.sweep.is_some() {
            bail!("it holds a sweep; give the summary of one setting, or a trace of one point");
        }
        let mut side =
            summary.repeats.as_deref().map_or_else(|| Self::of_figures(summary), Self::of_figures)?;
        side.failure = summary.exit_status.status()?.filter(|status| *status != 0);
        if side.total.seconds.is_none() && side.failure.is_none() {
            bail!("it holds no finished run");
        }
        let repeats_are_complete = summary.repeats.as_ref().and_then(|repeats| repeats.complete);
        side.complete = summary.complete != Some(false) && repeats_are_complete != Some(false);
        (side.simulated, side.launches) = (summary.simulated, summary.runs.as_ref().map_or(0, Vec::len));
        // The repeats of release 0.1.0 have no work, but their last run has.
        let last_work: HashMap<_, _> = (summary.regions.iter().flatten())
            .filter_map(|region| Some((region.name.as_ref()?, Figures::read(region).ok()?.work?)))
            .collect();
        for (name, figures) in &mut side.regions {
            figures.work = figures.work.or(last_work.get(name).copied());
        }
        for package in summary.packages.iter().flatten() {
            let [name, host, pci] = [&package.name, &package.host, &package.pci]
                .map(|text| text.clone().unwrap_or("unknown".into()));
            *side.models.entry(name).or_default() += package.devices.len();
            side.packages.insert((host, pci));
        }
        for (name, value) in summary.settings.iter().flatten().flatten().filter(|(name, _)| *name != "device")
        {
            if let Some(value) = value.whole() {
                side.settings.entry(name.clone()).or_default().insert(value);
            }
        }
        Ok(side)
    }
}
