//! What an experiment adds to a summary for people.

use std::io::{self, Write};

use anyhow::Result;
use smitap::job::Summary;
use smitap_core::stats::Running;

use crate::experiment::repeats::{Repeats, RunStatistics};
use crate::experiment::statistics::Estimate;
use crate::experiment::sweep::{Best, Experiment, GOALS};
use crate::render::summary::layout::{digits, only_if, section, verdict};
use crate::render::text::{or_dash, plain};

const MAX_TIES: usize = 4;

/// `run` is the table of the `last` run by itself.
pub fn render(last: &Summary, run: &str, experiment: &Experiment) -> Result<String> {
    let mut out = Vec::new();
    let repeats = experiment.repeats().filter(|repeats| !repeats.runs.is_empty());
    if experiment.is_sweep() {
        writeln!(out, "{}", sweep_headline(experiment, last.simulated))?;
        last.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {}", plain(warning)))?;
        idle(&mut out, experiment, None)?;
        sweep(&mut out, experiment)?;
    } else if let Some(repeats) = repeats {
        let RunStatistics { joules, seconds, energy, .. } = &repeats.total;
        let (joules, seconds, runs) =
            (with_margin(joules), with_margin(seconds), count_of_runs(repeats.runs.len()));
        let notes = notes(experiment, last.simulated);
        writeln!(out, "{joules} J in {seconds} s, the mean of {runs}: {}{notes}", verdict(*energy))?;
        idle(&mut out, experiment, Some(with_margin(&repeats.above_idle)))?;
        statistics(&mut out, repeats)?;
        write!(out, "\nThe last of these runs: {run}")?;
    } else {
        let (headline, rest) = run.split_once('\n').unwrap_or((run, ""));
        writeln!(out, "{headline}")?;
        idle(
            &mut out,
            experiment,
            Some(or_dash(
                experiment.idle.as_ref().and_then(|idle| idle.joules_above(last, None)).map(signed),
            )),
        )?;
        write!(out, "{rest}")?;
    }
    Ok(String::from_utf8(out)?)
}

pub fn count_of_runs(count: usize) -> String {
    format!("{count} run{}", only_if(count != 1, "s"))
}

fn signed(value: f64) -> String {
    format!("{}{}", only_if(value < 0.0, "-"), digits(value.abs()))
}

fn notes(experiment: &Experiment, simulated: bool) -> String {
    only_if(experiment.stopped.is_some(), "; STOPPED EARLY") + &only_if(simulated, "; simulated GPUs")
}

pub fn sweep_headline(experiment: &Experiment, simulated: bool) -> String {
    let (points, runs) = (experiment.points.len(), count_of_runs(experiment.planned.unwrap_or(1) as usize));
    format!("A sweep of {points} points with {runs} each{}", notes(experiment, simulated))
}

/// The mean, and half the width of its 95 % interval to the same decimal place.
pub fn shown(estimate: Option<Estimate>) -> String {
    or_dash(estimate.map(|estimate| {
        let mean = signed(estimate.mean);
        let places = mean.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        estimate.margin().map_or(mean.clone(), |margin| format!("{mean} ± {margin:.places$}"))
    }))
}

fn with_margin(values: &Running) -> String {
    shown(Estimate::of(values))
}

fn idle(out: &mut Vec<u8>, experiment: &Experiment, above: Option<String>) -> io::Result<()> {
    let Some(idle) = &experiment.idle else { return Ok(()) };
    let above = above.map(|joules| format!("{joules} J above idle. ")).unwrap_or_default();
    let (watts, seconds) = (or_dash(idle.watts(None).map(digits)), digits(idle.0.elapsed_s));
    writeln!(out, "{above}Idle: {watts} W for {seconds} s, {}", verdict(idle.0.energy))
}

fn statistics(out: &mut Vec<u8>, repeats: &Repeats) -> io::Result<()> {
    let row = |name: &str, unit: &str, values: &Running, verdict: String| {
        let estimate = Estimate::of(values);
        let interval = estimate.and_then(Estimate::interval).map(|ends| ends.map(signed).join(" to "));
        let stddev = estimate.and_then(|estimate| estimate.stddev);
        let [mean, stddev, min, max] =
            [values.mean(), stddev, values.min(), values.max()].map(|value| or_dash(value.map(signed)));
        [
            name.into(),
            unit.into(),
            values.count().to_string(),
            mean,
            or_dash(interval),
            stddev,
            min,
            max,
            verdict,
        ]
    };
    let both = |name: &str, series: &RunStatistics| {
        let per_work =
            (series.per_work.count() > 0).then(|| row(name, "J/work", &series.per_work, String::new()));
        [
            row(name, "J", &series.joules, verdict(series.energy)),
            row(name, "s", &series.seconds, String::new()),
        ]
        .into_iter()
        .chain(per_work)
    };
    let above_idle = (repeats.above_idle.count() > 0)
        .then(|| row("(above idle)", "J", &repeats.above_idle, String::new()));
    let domains = repeats.domains.iter().flat_map(|(domain, (series, above))| {
        let above = (above.count() > 0)
            .then(|| row(&format!("({} above idle)", domain.name()), "J", above, String::new()));
        [row(&format!("({})", domain.name()), "J", &series.joules, verdict(series.energy))]
            .into_iter()
            .chain(above)
    });
    let regions = repeats.regions.iter().flat_map(|(name, series)| both(name, series));
    let rows = both("(whole run)", &repeats.total).chain(above_idle).chain(domains).chain(regions);
    section(out, ["REGION", "UNIT", "RUNS", "MEAN", "95 % INTERVAL", "STDDEV", "MIN", "MAX", "VERDICT"], rows)
}

fn sweep(out: &mut Vec<u8>, experiment: &Experiment) -> io::Result<()> {
    let points = experiment.points.iter().map(|point| {
        let Repeats { total, product, above_idle, .. } = &point.repeats;
        [
            point.label.clone(),
            total.seconds.count().to_string(),
            with_margin(&total.joules),
            only_if(experiment.idle.is_some(), with_margin(above_idle)),
            with_margin(&total.seconds),
            with_margin(product),
            verdict(total.energy),
        ]
    });
    section(
        out,
        ["SETTINGS", "RUNS", "JOULES", "ABOVE IDLE", "SECONDS", "JOULES × SECONDS", "VERDICT"],
        points,
    )?;
    writeln!(out)?;
    best_points(experiment).try_for_each(|line| writeln!(out, "{}", plain(&line)))?;
    let regions = experiment.points.iter().flat_map(|point| {
        point.repeats.regions.iter().map(|(name, RunStatistics { joules, seconds, energy, .. })| {
            let runs = seconds.count().to_string();
            [
                name.clone(),
                point.label.clone(),
                runs,
                with_margin(joules),
                with_margin(seconds),
                verdict(*energy),
            ]
        })
    });
    let mut regions: Vec<_> = regions.collect();
    regions.sort_by(|a, b| a[0].cmp(&b[0]));
    section(out, ["REGION", "SETTINGS", "RUNS", "JOULES", "SECONDS", "VERDICT"], regions.into_iter())
}

/// A line for each goal that some point has a figure for.
pub fn best_points(experiment: &Experiment) -> impl Iterator<Item = String> {
    GOALS.into_iter().filter_map(|goal| {
        let Best { point, ties, rests_on_one_run } = experiment.best(goal)?;
        let named: Vec<_> = ties.iter().take(MAX_TIES).map(|tie| tie.label.as_str()).collect();
        let more = only_if(ties.len() > MAX_TIES, format_args!(" and {} more", ties.len() - named.len()));
        let ties =
            only_if(!ties.is_empty(), format_args!("; within the noise of {}{more}", named.join(", ")));
        let doubt = only_if(rests_on_one_run, "; this rests on one run, and -r 5 would show the noise");
        let energy = point.repeats.total.energy;
        let is_doubtful = goal.key != "elapsed_s" && energy.quality() != "measured";
        let quality = only_if(is_doubtful, format_args!(" ({})", verdict(energy)));
        Some(format!("{}: {}{quality}{ties}{doubt}", goal.name, point.label))
    })
}
