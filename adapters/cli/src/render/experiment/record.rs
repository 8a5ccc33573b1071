//! What an experiment adds to a summary for programs.

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;
use smitap::job::Summary;
use smitap_core::stats::Running;

use crate::experiment::repeats::{Idle, Repeats, RunStatistics};
use crate::experiment::statistics::Estimate;
use crate::experiment::sweep::{Experiment, GOALS, Point};
use crate::render::summary::figure::Figure;
use crate::render::summary::record::SummaryRecord;
use crate::render::summary::spreadsheet::{Bounds, Row, csv_text, rows};
use crate::render::text::spreadsheet_text;

/// The summary of the last run, with the figures of all.
#[derive(Serialize)]
pub struct ExperimentRecord<'a> {
    #[serde(flatten)]
    last: SummaryRecord<'a>,
    #[serde(flatten)]
    baseline: Option<Baseline>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repeats: Option<RepeatsRecord<'a>>,
    #[serde(flatten)]
    sweep: Option<Sweep<'a>>,
}

impl<'a> ExperimentRecord<'a> {
    pub fn new(record: SummaryRecord<'a>, last: &Summary, experiment: &'a Experiment) -> Self {
        let baseline = |idle: &Idle| Baseline {
            idle: IdleRecord::new(idle),
            above_idle_j: idle.joules_above(last, None),
        };
        Self {
            last: record,
            baseline: experiment.idle.as_ref().map(baseline),
            repeats: experiment.repeats().map(|repeats| RepeatsRecord::new(repeats, experiment)),
            sweep: experiment.is_sweep().then(|| Sweep::new(experiment)),
        }
    }
}

#[derive(Serialize)]
struct Baseline {
    idle: IdleRecord,
    above_idle_j: Option<f64>,
}

#[derive(Serialize)]
struct IdleRecord {
    elapsed_s: f64,
    mean_power_w: Option<f64>,
    #[serde(flatten)]
    figure: Figure,
    domains: Vec<IdleDomain>,
}

#[derive(Serialize)]
struct IdleDomain {
    domain: &'static str,
    mean_power_w: Option<f64>,
    #[serde(flatten)]
    figure: Figure,
}

impl IdleRecord {
    fn new(idle: &Idle) -> Self {
        let domains = idle.0.domains.iter().map(|part| IdleDomain {
            domain: part.domain.name(),
            mean_power_w: idle.watts(Some(part.domain)),
            figure: part.energy.into(),
        });
        Self {
            elapsed_s: idle.0.elapsed_s,
            mean_power_w: idle.watts(None),
            figure: idle.0.energy.into(),
            domains: domains.collect(),
        }
    }
}

/// One figure over several runs, with the 95 % interval of its mean.
#[derive(Serialize)]
struct Mean {
    count: u64,
    mean: Option<f64>,
    stddev: Option<f64>,
    interval: Option<[f64; 2]>,
    min: Option<f64>,
    max: Option<f64>,
}

impl From<&Running> for Mean {
    fn from(values: &Running) -> Self {
        let estimate = Estimate::of(values);
        let (stddev, interval) =
            (estimate.and_then(|estimate| estimate.stddev), estimate.and_then(Estimate::interval));
        Self {
            count: values.count(),
            mean: values.mean(),
            stddev,
            interval,
            min: values.min(),
            max: values.max(),
        }
    }
}

#[derive(Serialize)]
struct SeriesRecord {
    count: u64,
    energy_j: Mean,
    /// The means of the runs' bounds.
    energy_bounds_j: Option<[f64; 2]>,
    quality: &'static str,
    doubts: Vec<&'static str>,
    elapsed_s: Mean,
}

impl From<&RunStatistics> for SeriesRecord {
    fn from(series: &RunStatistics) -> Self {
        let Figure { energy_bounds_j, quality, doubts, .. } = series.mean_energy().into();
        let (energy_j, elapsed_s) = ((&series.joules).into(), (&series.seconds).into());
        Self { count: series.seconds.count(), energy_j, energy_bounds_j, quality, doubts, elapsed_s }
    }
}

#[derive(Serialize)]
struct RepeatsRecord<'a> {
    #[serde(flatten)]
    total: SeriesRecord,
    energy_delay_js: Mean,
    above_idle_j: Option<Mean>,
    planned: u32,
    complete: bool,
    warmup: u32,
    domains: Vec<DomainMeans>,
    regions: Vec<RegionMeans<'a>>,
    runs: Vec<SingleRun>,
}

#[derive(Serialize)]
struct DomainMeans {
    domain: &'static str,
    #[serde(flatten)]
    series: SeriesRecord,
    above_idle_j: Option<Mean>,
}

#[derive(Serialize)]
struct RegionMeans<'a> {
    name: &'a str,
    #[serde(flatten)]
    series: SeriesRecord,
    work: Option<Mean>,
    joules_per_work: Option<Mean>,
}

impl<'a> RegionMeans<'a> {
    fn new((name, series): &'a (String, RunStatistics)) -> Self {
        let [work, joules_per_work] =
            [&series.work, &series.per_work].map(|values| (values.count() > 0).then(|| values.into()));
        Self { name, series: series.into(), work, joules_per_work }
    }
}

#[derive(Serialize)]
struct SingleRun {
    elapsed_s: f64,
    #[serde(flatten)]
    figure: Figure,
}

impl<'a> RepeatsRecord<'a> {
    fn new(repeats: &'a Repeats, experiment: &Experiment) -> Self {
        let above_idle = |joules: &Running| experiment.idle.as_ref().map(|_| joules.into());
        let domains = repeats.domains.iter().map(|(domain, (series, above))| DomainMeans {
            domain: domain.name(),
            series: series.into(),
            above_idle_j: above_idle(above),
        });
        let planned = experiment.planned.unwrap_or(1);
        Self {
            total: (&repeats.total).into(),
            energy_delay_js: (&repeats.product).into(),
            above_idle_j: above_idle(&repeats.above_idle),
            planned,
            complete: repeats.runs.len() == planned as usize,
            warmup: experiment.warmup,
            domains: domains.collect(),
            regions: repeats.regions.iter().map(RegionMeans::new).collect(),
            runs: repeats
                .runs
                .iter()
                .map(|&(energy, elapsed_s)| SingleRun { elapsed_s, figure: energy.into() })
                .collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum SettingValue {
    Number(i64),
    Word(&'static str),
}

type Settings<'a> = IndexMap<&'a str, SettingValue>;

fn settings(point: &Point) -> Settings<'_> {
    let value = |value: Option<i64>| value.map_or(SettingValue::Word("default"), SettingValue::Number);
    point.settings.iter().map(|(name, own)| (&name[..], value(*own))).collect()
}

#[derive(Serialize)]
struct Sweep<'a> {
    sweep: Vec<PointRecord<'a>>,
    best: IndexMap<&'static str, Option<BestRecord<'a>>>,
}

#[derive(Serialize)]
struct PointRecord<'a> {
    settings: Settings<'a>,
    energy_j: Option<f64>,
    energy_bounds_j: Option<[f64; 2]>,
    elapsed_s: Option<f64>,
    energy_delay_js: Option<f64>,
    quality: &'static str,
    repeats: RepeatsRecord<'a>,
}

#[derive(Serialize)]
struct BestRecord<'a> {
    settings: Settings<'a>,
    within_noise: Vec<Settings<'a>>,
    one_run: bool,
}

impl<'a> Sweep<'a> {
    fn new(experiment: &'a Experiment) -> Self {
        let point = |point: &'a Point| {
            let repeats = RepeatsRecord::new(&point.repeats, experiment);
            PointRecord {
                settings: settings(point),
                energy_j: repeats.total.energy_j.mean,
                energy_bounds_j: repeats.total.energy_bounds_j,
                elapsed_s: repeats.total.elapsed_s.mean,
                energy_delay_js: repeats.energy_delay_js.mean,
                quality: repeats.total.quality,
                repeats,
            }
        };
        let best = GOALS.map(|goal| {
            let best = experiment.best(goal).map(|best| BestRecord {
                settings: settings(best.point),
                within_noise: best.ties.iter().copied().map(settings).collect(),
                one_run: best.rests_on_one_run,
            });
            (goal.key, best)
        });
        Self { sweep: experiment.points.iter().map(point).collect(), best: best.into() }
    }
}

/// The columns that an experiment adds to a run's. In a row of means, the low and the high are the 95 % interval.
#[derive(Default, Serialize)]
struct MoreColumns {
    point: String,
    energy_stddev_j: Option<f64>,
    energy_low_j: Option<f64>,
    energy_high_j: Option<f64>,
    elapsed_stddev_s: Option<f64>,
    elapsed_low_s: Option<f64>,
    elapsed_high_s: Option<f64>,
    energy_delay_js: Option<f64>,
    above_idle_j: Option<f64>,
}

/// The same figures as rows for a spreadsheet.
pub fn csv(summary: &SummaryRecord, last: &Summary, experiment: &Experiment) -> Result<String> {
    let above_idle_j = experiment.idle.as_ref().and_then(|idle| idle.joules_above(last, None));
    let idle = experiment
        .idle
        .iter()
        .map(|idle| Row::new(summary, "idle", "").with(Some(idle.0.elapsed_s), &idle.0.energy.into()));
    let single = |row: Row| {
        let (Bounds { energy_low_j, energy_high_j }, above_idle_j) =
            (row.bounds, above_idle_j.filter(|_| row.kind == "total"));
        (row, MoreColumns { energy_low_j, energy_high_j, above_idle_j, ..MoreColumns::default() })
    };
    let mut all: Vec<_> = rows(summary).into_iter().chain(idle).map(single).collect();
    for Point { label, repeats, .. } in &experiment.points {
        let means = |kind, name: &str, series: &RunStatistics, above_idle_j| {
            let SeriesRecord { count, energy_j: joules, elapsed_s: seconds, quality, .. } = series.into();
            let mut row = Row::new(summary, kind, name);
            (row.count, row.quality, row.energy_j, row.elapsed_s) =
                (Some(count), quality, joules.mean, seconds.mean);
            (row.work, row.joules_per_work) = (series.work.mean(), series.per_work.mean());
            let more = MoreColumns {
                point: spreadsheet_text(label).into(),
                energy_stddev_j: joules.stddev,
                energy_low_j: joules.interval.map(|[low, _]| low),
                energy_high_j: joules.interval.map(|[_, high]| high),
                elapsed_stddev_s: seconds.stddev,
                elapsed_low_s: seconds.interval.map(|[low, _]| low),
                elapsed_high_s: seconds.interval.map(|[_, high]| high),
                energy_delay_js: None,
                above_idle_j,
            };
            (row, more)
        };
        let (mut row, mut more) = means("mean", "", &repeats.total, repeats.above_idle.mean());
        (row.complete, more.energy_delay_js) = (experiment.stopped.is_none(), repeats.product.mean());
        all.push((row, more));
        all.extend(
            repeats
                .domains
                .iter()
                .map(|(domain, (own, above))| means("domain_mean", domain.name(), own, above.mean())),
        );
        all.extend(repeats.regions.iter().map(|(name, own)| means("region_mean", name, own, None)));
    }
    csv_text(all.iter())
}
