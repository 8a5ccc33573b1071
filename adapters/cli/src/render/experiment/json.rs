//! What an experiment adds to a summary for programs.

use serde_json::{Value, json};
use smitap::job::Summary;
use smitap_core::stats::Running;

use crate::experiment::repeats::{Idle, Repeats, Series};
use crate::experiment::statistics::Estimate;
use crate::experiment::sweep::{Experiment, GOALS, Point};
use crate::render::summary::json::{self, figure, object};

/// The summary of the `last` run, with the figures of all.
pub fn render(last: &Summary, experiment: &Experiment) -> Value {
    let mut summary = json::render(last);
    if let Some(baseline) = &experiment.idle {
        (summary["idle"], summary["above_idle_j"]) =
            (idle(baseline), baseline.joules_above(last, None).into());
    }
    if let Some(own) = experiment.repeats() {
        summary["repeats"] = repeats(own, experiment);
    }
    if experiment.is_sweep() {
        summary["sweep"] = experiment.points.iter().map(|own| point(own, experiment)).collect();
        for goal in GOALS {
            let best = experiment.best(goal).map(|best| {
                let ties: Value = best.ties.iter().copied().map(settings).collect();
                json!({"settings": settings(best.point), "within_noise": ties, "one_run": best.rests_on_one_run})
            });
            summary["best"][goal.key] = best.into();
        }
    }
    summary
}

fn idle(idle: &Idle) -> Value {
    let domains = idle.0.domains.iter().map(|part| {
        object([
            json!({"domain": part.domain.name(), "mean_power_w": idle.watts(Some(part.domain))}),
            figure(part.energy),
        ])
    });
    let own = json!({"elapsed_s": idle.0.elapsed_s, "mean_power_w": idle.watts(None)});
    object([own, figure(idle.0.energy), json!({"domains": domains.collect::<Value>()})])
}

fn statistics(values: &Running) -> Value {
    let estimate = Estimate::of(values);
    json!({
        "count": values.count(),
        "mean": values.mean(),
        "stddev": estimate.and_then(|estimate| estimate.stddev),
        "interval": estimate.and_then(Estimate::interval),
        "min": values.min(),
        "max": values.max(),
    })
}

fn series(series: &Series) -> Value {
    let own = json!({"energy_j": statistics(&series.joules), "elapsed_s": statistics(&series.seconds)});
    object([json!({"count": series.seconds.count()}), figure(series.energy), own])
}

fn repeats(repeats: &Repeats, experiment: &Experiment) -> Value {
    let regions = repeats.regions.iter().map(|(name, own)| object([json!({"name": name}), series(own)]));
    let runs =
        repeats.runs.iter().map(|(energy, seconds)| object([json!({"elapsed_s": seconds}), figure(*energy)]));
    let above_idle = |joules| experiment.idle.as_ref().map(|_| statistics(joules));
    let domains = repeats.domains.iter().map(|(domain, (own, above))| {
        object([json!({"domain": domain.name()}), series(own), json!({"above_idle_j": above_idle(above)})])
    });
    let planned = experiment.planned.unwrap_or(1);
    let rest = json!({
        "energy_delay_js": statistics(&repeats.product),
        "above_idle_j": above_idle(&repeats.above_idle),
        "planned": planned,
        "complete": repeats.runs.len() == planned as usize,
        "warmup": experiment.warmup,
        "domains": domains.collect::<Value>(),
        "regions": regions.collect::<Value>(),
        "runs": runs.collect::<Value>(),
    });
    object([series(&repeats.total), rest])
}

fn settings(point: &Point) -> Value {
    point.settings.iter().map(|(name, value)| (name, value.map_or("default".into(), Value::from))).collect()
}

fn point(point: &Point, experiment: &Experiment) -> Value {
    let own = &point.repeats;
    json!({
        "settings": settings(point),
        "energy_j": own.total.joules.mean(),
        "elapsed_s": own.total.seconds.mean(),
        "energy_delay_js": own.product.mean(),
        "quality": own.total.energy.quality(),
        "repeats": repeats(own, experiment),
    })
}

/// The columns that [`records`] fill beyond those of a run.
pub const COLUMNS: [&str; 9] = [
    "point",
    "energy_stddev_j",
    "energy_low_j",
    "energy_high_j",
    "elapsed_stddev_s",
    "elapsed_low_s",
    "elapsed_high_s",
    "energy_delay_js",
    "above_idle_j",
];

/// The same figures as flat records for a spreadsheet, each with its kind.
pub fn records(experiment: &Experiment) -> Vec<(&'static str, Value)> {
    let mut records = Vec::from_iter(experiment.idle.iter().map(|baseline| ("idle", idle(baseline))));
    for Point { label, repeats, .. } in &experiment.points {
        let record = |series: &Series, own: Value| {
            let (joules, seconds) = (statistics(&series.joules), statistics(&series.seconds));
            let figures = json!({
                "point": label,
                "count": series.seconds.count(),
                "quality": series.energy.quality(),
                "energy_j": joules["mean"],
                "energy_stddev_j": joules["stddev"],
                "energy_low_j": joules["interval"][0],
                "energy_high_j": joules["interval"][1],
                "elapsed_s": seconds["mean"],
                "elapsed_stddev_s": seconds["stddev"],
                "elapsed_low_s": seconds["interval"][0],
                "elapsed_high_s": seconds["interval"][1],
            });
            object([figures, own])
        };
        let own = json!({
            "energy_delay_js": repeats.product.mean(),
            "above_idle_j": repeats.above_idle.mean(),
            "complete": experiment.stopped.is_none(),
        });
        records.push(("mean", record(&repeats.total, own)));
        records.extend(repeats.domains.iter().map(|(domain, (own, above))| {
            ("domain_mean", record(own, json!({"name": domain.name(), "above_idle_j": above.mean()})))
        }));
        records.extend(
            repeats.regions.iter().map(|(name, own)| ("region_mean", record(own, json!({"name": name})))),
        );
    }
    records
}
