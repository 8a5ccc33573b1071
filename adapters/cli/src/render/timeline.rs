//! Traces reduced to one bin for each pixel of a plot, so that its size does not depend on theirs.

use std::collections::{BTreeMap, HashMap};

use smitap::Reading;
use smitap::findings;
use smitap::job::Summary;
use smitap_core::scale;
use smitap_core::stats::{Running, RunningParts};
use smitap_regions::frame::{ColumnDigest, Header};
use smitap_trace::job::{DecodedFrames, Placement, TraceFile, each_trace};

use super::shading::{RegionRow, Shading};
use super::summary::regions::{in_order, largest};
use super::throttling::Throttling;

pub const BINS: usize = 840;
/// With more GPUs than this, a panel shows their mean and range.
pub const MAX_LINES: usize = 8;
/// The GPUs that get a line of their own beside that mean, because they stand out.
const MAX_SINGLED_OUT: usize = 4;
pub const MAX_REGIONS: usize = 12;

/// Event, title and unit.
pub const PANELS: [(&str, &str, &str); 5] = [
    ("power", "Power", "W"),
    ("activity", "GFX activity", "%"),
    ("temperature", "Temperature", "°C"),
    ("clk_sys_current", "GFX clock", "MHz"),
    ("", "Throttled, by the greatest cause", "%"),
];
/// The panel that is worked out from several events.
const THROTTLED: usize = 4;

/// The panel of an event. A recording without `activity` has the whole GPU's in its place.
fn panel_of(event: &str, has_activity: bool) -> Option<usize> {
    let event = if event == "gfx_activity" && !has_activity { "activity" } else { event };
    PANELS[..THROTTLED].iter().position(|(shown, ..)| *shown == event)
}

#[derive(Clone, Copy, Default)]
pub struct Bin {
    pub values: Running,
    /// Whether a sample here had no value, or a trace has just ended.
    pub broken: bool,
}

/// What one GPU of a trace adds to one panel: a column, or else its throttling.
struct Series {
    panel: usize,
    lines: Vec<usize>,
    column: usize,
    throttling: Option<Throttling>,
    /// How many of the column's units make one of the panel's.
    divisor: f64,
}

impl Series {
    fn next(&mut self, readings: &[Reading]) -> Option<Reading> {
        self.throttling
            .as_mut()
            .map_or_else(|| Some(readings[self.column]), |throttling| throttling.next(readings))
    }
}

/// A host, and a device of it.
type Place = (String, Option<usize>);

/// The findings, and then the packages whose power stands apart for no reason that a finding gives.
fn notes(summary: &Summary) -> Vec<(String, Place)> {
    let found = findings::of_summary(summary).into_iter();
    let mut notes: Vec<_> = found.map(|finding| (finding.text, (finding.host, finding.device))).collect();
    let Some(spread) = summary.spread() else { return notes };
    for package in spread.outliers.iter().take(MAX_SINGLED_OUT) {
        let (place, watts) =
            ((package.host.clone(), Some(package.owner)), package.mean_watts().unwrap_or(0.0));
        if notes.iter().all(|(_, noted)| *noted != place) {
            let (device, host, median) = (package.owner, &package.host, spread.median_watts);
            notes.push((
                format!("GPU {device} of {host} drew {watts:.0} W, and the median is {median:.0} W."),
                place,
            ));
        }
    }
    notes
}

pub struct Timeline {
    pub seconds: f64,
    /// The legend: a name for each line.
    pub gpus: Vec<String>,
    /// Whether line 0 is the mean and range of all GPUs, and the others are those that stand out.
    pub is_pooled: bool,
    /// What stands out, each with its GPU's line.
    pub notes: Vec<(String, Option<usize>)>,
    /// For each panel, the bins of each line.
    pub panels: [BTreeMap<usize, Vec<Bin>>; PANELS.len()],
    /// The largest rows of the call tree, each before its descendants.
    pub regions: Vec<RegionRow>,
    pub regions_left_out: usize,
    span_ns: (u64, u64),
    lines: HashMap<Place, usize>,
}

/// The same values in a unit that is `divisor` times as large.
fn divided(values: Running, divisor: f64) -> Running {
    let RunningParts { count, mean, squared_deviations, min, max } = values.parts();
    let [mean, min, max] = [mean, min, max].map(|value| value / divisor);
    RunningParts { count, mean, squared_deviations: squared_deviations / (divisor * divisor), min, max }
        .into()
}

impl Timeline {
    pub fn new(summary: &Summary) -> Self {
        let plotted = summary.events.iter().filter(|event| panel_of(&event.column.event, false).is_some());
        let mut gpus: Vec<_> = plotted.map(|event| (event.host.clone(), event.column.device)).collect();
        gpus.dedup();
        let (notes, is_pooled) = (notes(summary), gpus.len() > MAX_LINES);
        if is_pooled {
            gpus.clear();
            for (_, gpu) in notes.iter().filter(|(_, gpu)| gpu.1.is_some()) {
                if gpus.len() < MAX_SINGLED_OUT && !gpus.contains(gpu) {
                    gpus.push(gpu.clone());
                }
            }
        }
        let lines: HashMap<_, _> = gpus.iter().cloned().zip(usize::from(is_pooled)..).collect();
        let label = |(host, device): &(String, Option<usize>)| match summary.nodes().count() {
            1 => format!("GPU {}", device.unwrap_or(0)),
            _ => format!("{host}:{}", device.unwrap_or(0)),
        };
        let ([shown, cut], mut regions) =
            (largest(&in_order(&summary.tree), MAX_REGIONS), Vec::<RegionRow>::new());
        for (depth, path) in shown {
            let parent = regions.iter().rposition(|row| row.depth + 1 == depth);
            regions.push(RegionRow { name: path.name.clone(), depth, parent, active: vec![false; BINS] });
        }
        Self {
            seconds: summary.span_ns.1.saturating_sub(summary.span_ns.0) as f64 / 1e9,
            gpus: is_pooled.then(|| "All GPUs".into()).into_iter().chain(gpus.iter().map(label)).collect(),
            is_pooled,
            notes: notes.into_iter().map(|(text, gpu)| (text, lines.get(&gpu).copied())).collect(),
            panels: Default::default(),
            regions_left_out: cut.len(),
            regions,
            span_ns: summary.span_ns,
            lines,
        }
    }

    /// Adds the traces of the files that the summary was made from.
    pub fn add(&mut self, files: &[impl TraceFile + Sync], threads: usize) {
        let mut all = self.blank();
        each_trace(
            files,
            threads,
            |header, placement, frames| self.draw(header, placement, frames),
            |more| all.add(more),
        );
        self.panels = all.panels;
        self.regions = all.regions;
    }

    fn blank(&self) -> Drawn {
        Drawn { panels: Default::default(), regions: self.regions.clone() }
    }

    fn draw(&self, header: &Header, placement: &Placement, frames: &mut dyn DecodedFrames) -> Drawn {
        let has_activity = header.columns.iter().any(|column| column.event == "activity");
        let columns = header.columns.iter().enumerate().filter(|_| !header.regions_only);
        let lines = |device| {
            let own = self.lines.get(&(placement.host.clone(), device)).copied();
            own.into_iter().chain(self.is_pooled.then_some(0)).collect()
        };
        let plain = columns.filter_map(|(index, column)| {
            let panel = panel_of(&column.event, has_activity)?;
            let divisor = scale::per(&column.unit, PANELS[panel].2)?;
            Some(Series { panel, lines: lines(column.device), throttling: None, column: index, divisor })
        });
        let throttled = header.gpus.iter().filter(|_| !header.regions_only).filter_map(|gpu| {
            let throttling = Some(Throttling::of(header, gpu)?);
            Some(Series {
                panel: THROTTLED,
                lines: lines(Some(gpu.device)),
                throttling,
                column: 0,
                divisor: 1.0,
            })
        });
        let mut series: Vec<_> = plain.chain(throttled).collect();
        self.draw_frames(frames, placement.shift_ns, &mut series)
    }

    fn draw_frames(&self, frames: &mut dyn DecodedFrames, shift_ns: u64, series: &mut [Series]) -> Drawn {
        let mut drawn = self.blank();
        let (start_ns, end_ns) = self.span_ns;
        let bins_per_ns = BINS as f64 / end_ns.saturating_sub(start_ns).max(1) as f64;
        let bin_of = |time_ns: u64| {
            ((time_ns.wrapping_add(shift_ns).saturating_sub(start_ns) as f64 * bins_per_ns) as usize)
                .min(BINS - 1)
        };
        let mut shading = Shading::default();
        let mut bin = BINS - 1;
        while let Some(frame) = frames.advance().and_then(|_| frames.current()) {
            shading.take(&frame, bin_of, bin, &mut drawn.regions);
            if frame.trailing {
                continue;
            }
            // A thinned frame stands for all the bins since the frame before it.
            let before = std::mem::replace(&mut bin, bin_of(frame.time_ns));
            let first = if frame.digest.is_some() { (before + 1).min(bin) } else { bin };
            for series in &mut *series {
                let (Some(reading), panel) = (series.next(frame.readings), series.panel) else { continue };
                let mut own = ColumnDigest::empty(0);
                own.add(reading, 1);
                let digest = frame.digest.filter(|_| series.throttling.is_none());
                let values = digest.map_or(own, |digest| digest.column(series.column, reading)).values;
                let (values, samples) =
                    (divided(values, series.divisor), digest.map_or(1, |digest| digest.samples));
                for line in &series.lines {
                    let bins = drawn.panels[panel].entry(*line).or_insert_with(|| vec![Bin::default(); BINS]);
                    bins[first..=bin].iter_mut().for_each(|bin| bin.values.merge(&values));
                    bins[bin].broken |= values.count() < samples;
                }
            }
        }
        shading.finish(bin, &mut drawn.regions);
        for (panel, line) in
            series.iter().flat_map(|series| series.lines.iter().map(|line| (series.panel, *line)))
        {
            if let Some(after) = drawn.panels[panel].get_mut(&line).and_then(|bins| bins.get_mut(bin + 1)) {
                after.broken = true;
            }
        }
        drawn
    }
}

/// The bins and the regions' rows of a [`Timeline`], as far as some traces fill them.
struct Drawn {
    panels: [BTreeMap<usize, Vec<Bin>>; PANELS.len()],
    regions: Vec<RegionRow>,
}

impl Drawn {
    fn add(&mut self, more: Self) {
        for (panel, lines) in self.panels.iter_mut().zip(more.panels) {
            for (line, more) in lines {
                let bins = panel.entry(line).or_insert_with(|| vec![Bin::default(); BINS]);
                for (bin, more) in bins.iter_mut().zip(more) {
                    bin.values.merge(&more.values);
                    bin.broken |= more.broken;
                }
            }
        }
        let rows = self
            .regions
            .iter_mut()
            .zip(more.regions)
            .flat_map(|(own, more)| own.active.iter_mut().zip(more.active));
        rows.for_each(|(active, more)| *active |= more);
    }
}
