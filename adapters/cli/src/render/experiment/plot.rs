//! A sweep as SVG: energy against time, with each point's 95 % intervals.

use std::fmt::{self, Write};

use super::table::{best_points, sweep_headline};
use crate::experiment::statistics::Estimate;
use crate::experiment::sweep::{Experiment, GOALS};
use crate::render::svg::{Svg, shortened, tick_step};

const LEFT: f64 = 90.0;
const RIGHT: f64 = 690.0;
const TOP: f64 = 130.0;
const BOTTOM: f64 = 510.0;
/// The room to the right is for the label of the slowest point.
const WIDTH: f64 = 900.0;
const LINE_HEIGHT: f64 = 18.0;
const PLAIN: &str = "#0072b2";
const BEST: &str = "#d55e00";

/// Whole ticks that take in some intervals. It need not reach zero, since the differences are what matters.
struct Axis {
    step: f64,
    decimals: usize,
    ticks: [f64; 2],
    pixels: [f64; 2],
}

impl Axis {
    fn new(estimates: impl Iterator<Item = Estimate>, pixels: [f64; 2]) -> Self {
        let ends = estimates.flat_map(ends);
        let (min, max) = ends.fold((f64::MAX, 0.0f64), |(min, max), end| (min.min(end), max.max(end)));
        let (min, margin) = (min.min(max), ((max - min) / 20.0).max(max / 200.0).max(1e-6));
        let (step, decimals) = tick_step((max - min + 2.0 * margin) / 7.0);
        Self {
            step,
            decimals,
            ticks: [((min - margin).max(0.0) / step).floor(), ((max + margin) / step).ceil()],
            pixels,
        }
    }

    fn place(&self, value: f64) -> f64 {
        let ([low, high], [from, to]) = (self.ticks, self.pixels);
        from + (to - from) * (value / self.step - low) / (high - low)
    }

    fn labels(&self) -> impl Iterator<Item = (f64, String)> {
        let values = (self.ticks[0] as i64..=self.ticks[1] as i64).map(|tick| tick as f64 * self.step);
        values.map(|value| (self.place(value), format!("{value:.0$}", self.decimals)))
    }
}

fn ends(estimate: Estimate) -> [f64; 2] {
    estimate.interval().unwrap_or([estimate.mean; 2]).map(|end| end.max(0.0))
}

pub fn render(experiment: &Experiment, simulated: bool) -> Result<String, fmt::Error> {
    let measured = experiment.points.iter().filter_map(|point| {
        let total = &point.repeats.total;
        Some((point, Estimate::of(&total.seconds)?, Estimate::of(&total.joules)?))
    });
    let mut points: Vec<_> = measured.collect();
    let x = Axis::new(points.iter().map(|point| point.1), [LEFT, RIGHT]);
    let y = Axis::new(points.iter().map(|point| point.2), [BOTTOM, TOP]);
    let mut svg = Svg::new(WIDTH, BOTTOM + 50.0)?;
    svg.text(LEFT, 26.0, r#"font-size="15" font-weight="bold""#, &sweep_headline(experiment, simulated))?;
    for (row, line) in best_points(experiment).enumerate() {
        svg.text(
            LEFT,
            50.0 + row as f64 * LINE_HEIGHT,
            &format!(r#"fill="{BEST}""#),
            &shortened(&line, 120),
        )?;
    }
    svg.text(LEFT, TOP - 12.0, r#"font-weight="bold""#, "Energy (J)")?;
    svg.text(RIGHT, TOP - 12.0, r#"text-anchor="end""#, "Means, with their 95 % intervals")?;
    svg.text(LEFT.midpoint(RIGHT), BOTTOM + 38.0, r#"text-anchor="middle" font-weight="bold""#, "Time (s)")?;
    for (place, label) in x.labels() {
        writeln!(svg.0, r##"<path d="M{place:.1} {TOP}V{BOTTOM}" stroke="#ddd"/>"##)?;
        svg.text(place, BOTTOM + 18.0, r#"text-anchor="middle""#, &label)?;
    }
    for (place, label) in y.labels() {
        writeln!(svg.0, r##"<path d="M{LEFT} {place:.1}H{RIGHT}" stroke="#ddd"/>"##)?;
        svg.text(LEFT - 8.0, place + 4.0, r#"text-anchor="end""#, &label)?;
    }

    let best: Vec<_> = GOALS.into_iter().filter_map(|goal| experiment.best(goal)).collect();
    let mut labelled = Vec::<[f64; 3]>::new();
    points.sort_by(|a, b| b.2.mean.total_cmp(&a.2.mean));
    for (point, seconds, joules) in points {
        let colour = if best.iter().any(|best| std::ptr::eq(best.point, point)) { BEST } else { PLAIN };
        let (cx, cy) = (x.place(seconds.mean), y.place(joules.mean));
        let ([left, right], [low, high]) =
            (ends(seconds).map(|end| x.place(end)), ends(joules).map(|end| y.place(end)));
        writeln!(
            svg.0,
            r#"<path d="M{left:.1} {cy:.1}H{right:.1}M{cx:.1} {low:.1}V{high:.1}" stroke="{colour}"/>"#
        )?;
        writeln!(svg.0, r#"<circle cx="{cx:.1}" cy="{cy:.1}" r="4.5" fill="{colour}"/>"#)?;
        // A label moves down until it is clear of those above it.
        let label = shortened(&point.label, 44);
        let (end, mut top) = (cx + 7.0 * label.chars().count() as f64, cy - 7.0);
        while labelled.iter().any(|&[from, to, other]| cx < to && from < end && (top - other).abs() < 13.0) {
            top += 4.0;
        }
        labelled.push([cx, end, top]);
        svg.text(cx + 8.0, top, &format!(r#"fill="{colour}""#), &label)?;
    }
    Ok(svg.finish())
}
