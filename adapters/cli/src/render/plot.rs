//! A timeline as SVG: a row for each region, above a panel for each quantity.

use std::fmt::{self, Write};

use smitap::job::Summary;
use smitap_core::stats::Running;

use super::shading::RegionRow;
use super::svg::{Svg, escaped, shortened, tick_step};
use super::timeline::{BINS, Bin, MAX_LINES, PANELS, Timeline};

const LEFT: f64 = 180.0;
const RIGHT: f64 = LEFT + BINS as f64;
const PANEL_HEIGHT: f64 = 130.0;
const PANEL_GAP: f64 = 36.0;
const ROW_HEIGHT: f64 = 18.0;
const REGIONS_TOP: f64 = 62.0;
const MAX_INDENTS: usize = 8;
const MAX_NOTES: usize = 4;

/// Okabe and Ito's colours, which stay apart with any colour vision, and a grey in place of their yellow.
const COLOURS: [&str; MAX_LINES] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888"];

pub fn render(summary: &Summary, timeline: &Timeline) -> Result<String, fmt::Error> {
    let rows = timeline.regions.len() + usize::from(timeline.regions_left_out > 0);
    let regions_top = REGIONS_TOP + timeline.notes.len().min(MAX_NOTES + 1) as f64 * ROW_HEIGHT;
    // Every recording has the first three. Not every GPU reports its clock and its throttling.
    let panels: Vec<_> = (0..PANELS.len()).filter(|n| *n < 3 || !timeline.panels[*n].is_empty()).collect();
    let panel_top =
        |n: usize| regions_top + rows as f64 * ROW_HEIGHT + 26.0 + n as f64 * (PANEL_HEIGHT + PANEL_GAP);
    let bottom = panel_top(panels.len()) - PANEL_GAP;
    let (width, height) = (RIGHT + 24.0, bottom + 46.0);
    let mut svg = Svg::new(width, height)?;
    svg.text(LEFT, 24.0, r#"font-size="15" font-weight="bold""#, &super::summary::table::headline(summary))?;
    svg.legend(timeline)?;
    svg.notes(&timeline.notes)?;
    svg.regions(timeline, regions_top, bottom)?;
    for (place, panel) in panels.into_iter().enumerate() {
        svg.panel(panel, panel_top(place), timeline)?;
    }
    let (step, decimals) = tick_step(timeline.seconds / 8.0);
    for tick in (0..=20).map(|n| f64::from(n) * step).filter(|&tick| tick <= timeline.seconds) {
        let x = LEFT + BINS as f64 * tick / timeline.seconds.max(1e-9);
        writeln!(svg.0, r##"<path d="M{x:.1} {bottom}v5" stroke="#888"/>"##)?;
        svg.text(x, bottom + 18.0, r#"text-anchor="middle""#, &format!("{tick:.decimals$}"))?;
    }
    svg.text(LEFT.midpoint(RIGHT), bottom + 36.0, r#"text-anchor="middle""#, "Time (s)")?;
    Ok(svg.finish())
}

impl Svg {
    fn legend(&mut self, timeline: &Timeline) -> fmt::Result {
        if timeline.is_pooled {
            self.text(RIGHT, 46.0, r#"text-anchor="end""#, "Mean and range of all GPUs")?;
        }
        for (n, (gpu, colour)) in timeline.gpus.iter().zip(COLOURS).enumerate() {
            let x = LEFT + (n * BINS / MAX_LINES) as f64;
            writeln!(self.0, r#"<path d="M{x} 42h14" stroke="{colour}" stroke-width="3"/>"#)?;
            self.text(x + 18.0, 46.0, "", &shortened(gpu, 12))?;
        }
        Ok(())
    }

    /// Each sentence follows a mark in the colour of its GPU's line.
    fn notes(&mut self, notes: &[(String, Option<usize>)]) -> fmt::Result {
        let y_of = |row: usize| REGIONS_TOP + 6.0 + row as f64 * ROW_HEIGHT;
        for (row, (text, line)) in notes.iter().take(MAX_NOTES).enumerate() {
            let (x, y, colour) = (LEFT + 7.0, y_of(row) - 4.0, line.map_or("#ccc", |line| COLOURS[line]));
            writeln!(self.0, r#"<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>"#)?;
            self.text(LEFT + 18.0, y_of(row), "", &shortened(text, 125))?;
        }
        match notes.len().saturating_sub(MAX_NOTES) {
            0 => Ok(()),
            more => self.text(LEFT + 18.0, y_of(MAX_NOTES), "", &format!("and {more} more")),
        }
    }

    /// Each path is a row of bars under its parent's, continued faintly behind the panels.
    fn regions(&mut self, timeline: &Timeline, top: f64, bottom: f64) -> fmt::Result {
        let mut y = top;
        for RegionRow { name, depth, active, .. } in &timeline.regions {
            writeln!(self.0, r##"<g fill="#4a5a70"><title>{}</title>"##, escaped(name))?;
            let indents = *depth.min(&MAX_INDENTS);
            self.text(12.0 + 7.0 * indents as f64, y + 11.0, "", &shortened(name, 22 - indents))?;
            let mut x = LEFT;
            for run in active.chunk_by(bool::eq) {
                let (width, depth) = (run.len(), bottom - y);
                if run[0] {
                    writeln!(self.0, r#"<rect x="{x}" y="{y}" width="{width}" height="13"/>"#)?;
                    writeln!(
                        self.0,
                        r#"<rect x="{x}" y="{y}" width="{width}" height="{depth}" opacity="0.06"/>"#
                    )?;
                }
                x += width as f64;
            }
            self.0 += "</g>\n";
            y += ROW_HEIGHT;
        }
        match timeline.regions_left_out {
            0 => Ok(()),
            more => self.text(LEFT, y + 11.0, "", &format!("and {more} smaller regions")),
        }
    }

    fn panel(&mut self, panel: usize, top: f64, timeline: &Timeline) -> fmt::Result {
        let ((_, title, unit), lines) = (PANELS[panel], &timeline.panels[panel]);
        self.text(LEFT, top - 8.0, r#"font-weight="bold""#, &format!("{title} ({unit})"))?;
        let mut all = Running::default();
        lines.values().flatten().for_each(|bin| all.merge(&bin.values));
        let Some((min, max)) = all.min().zip(all.max()) else {
            return self.text(LEFT, top + 20.0, "", "no values");
        };
        // Zero means something for power and activity, but not for degrees Celsius.
        let min = if title.contains('°') { min } else { min.min(0.0) };
        let (step, decimals) = tick_step(((max - min) / 5.0).max(1.0));
        let low = (min / step).floor();
        let high = (max / step).ceil().max(low + 1.0);
        let y_of = |value: f64| top + PANEL_HEIGHT * (high - value / step) / (high - low);
        for tick in (0..=(high - low) as i32).map(|n| (low + f64::from(n)) * step) {
            writeln!(self.0, r##"<path d="M{LEFT} {:.1}H{RIGHT}" stroke="#ddd"/>"##, y_of(tick))?;
            self.text(LEFT - 8.0, y_of(tick) + 4.0, r#"text-anchor="end""#, &format!("{tick:.decimals$}"))?;
        }
        for (&line, bins) in lines {
            let stands_out = timeline.notes.iter().any(|(_, noted)| *noted == Some(line));
            let stroke = if stands_out { 2.6 } else { 1.4 };
            let known: Vec<_> =
                bins.iter().enumerate().filter(|(_, bin)| bin.broken || bin.values.count() > 0).collect();
            for piece in known.split(|(_, bin)| bin.values.count() == 0).filter(|piece| !piece.is_empty()) {
                let points = |value: fn(&Running) -> Option<f64>| {
                    let point = move |&(x, bin): &(usize, &Bin)| {
                        Some(format!("{:.1},{:.1} ", LEFT + x as f64 + 0.5, y_of(value(&bin.values)?)))
                    };
                    piece.iter().filter_map(point)
                };
                let colour = COLOURS[line];
                if timeline.is_pooled && line == 0 {
                    let outline: String = points(Running::max).chain(points(Running::min).rev()).collect();
                    writeln!(self.0, r#"<polygon points="{outline}" fill="{colour}" opacity="0.25"/>"#)?;
                }
                // The first point comes twice, so that a lone sample still shows as a dot.
                let means: String = points(Running::mean).take(1).chain(points(Running::mean)).collect();
                writeln!(
                    self.0,
                    r#"<polyline points="{means}" fill="none" stroke="{colour}" stroke-width="{stroke}" stroke-linecap="round" stroke-linejoin="round"/>"#
                )?;
            }
        }
        Ok(())
    }
}
