//! The regions of a summary for people: the call tree, or a row for each name.

use std::collections::HashMap;
use std::io::{self, Write};

use smitap::job::{PathSummary, RegionSummary, Summary};
use smitap_core::energy::{Energy, EnergyParts};

use super::figure::rounded;
use super::layout::{digits, joules, margin, only_if, section, verdict};
use crate::render::stacks::OUTSIDE;
use crate::render::svg::shortened;
use crate::render::text::{MAX_NAME_WIDTH, or_dash, plain};

const USUAL_ROWS: usize = 25;
/// Deeper rows are indented no further, and show their depth as a number.
const MAX_INDENTS: usize = 12;
const HEADER: [&str; 14] = [
    "REGION", "CALLS", "RANKS", "MIN S", "MEAN S", "MAX S", "SECONDS", "JOULES", "± %", "% OF RUN", "SELF J",
    "WORK", "J/WORK", "VERDICT",
];

/// How the table shows regions.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct RegionView {
    /// Cut the table's regions to this many of the largest [default: 25, or all with --flat]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// Give the table one row for each name of a region, in place of the call tree
    #[arg(long)]
    flat: bool,
}

/// A row of the tree, with its depth.
pub type Placed<'a> = (usize, &'a PathSummary);

/// Every path, each followed by its descendants.
pub fn in_order(tree: &[PathSummary]) -> Vec<Placed<'_>> {
    let (mut rows, mut waiting) = (Vec::new(), Vec::from_iter(tree.iter().rev().map(|path| (0, path))));
    while let Some((depth, path)) = waiting.pop() {
        rows.push((depth, path));
        waiting.extend(path.children.iter().rev().map(|child| (depth + 1, child)));
    }
    rows
}

/// Splits rows into so many of the largest and the rest, both in their order. A row comes with all its ancestors.
pub fn largest<'a>(rows: &[Placed<'a>], count: usize) -> [Vec<Placed<'a>>; 2] {
    let (mut sizes, mut ranked) = (Vec::<f64>::new(), Vec::new());
    for (place, (depth, path)) in rows.iter().enumerate() {
        sizes.truncate(*depth);
        // Rounding may leave a child a trifle larger than its parent.
        sizes.push(path.share.joules().unwrap_or(0.0).min(sizes.last().copied().unwrap_or(f64::INFINITY)));
        ranked.push((sizes[*depth], place));
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut is_shown = vec![false; rows.len()];
    ranked.into_iter().take(count).for_each(|(_, place)| is_shown[place] = true);
    [true, false].map(|wanted| (0..rows.len()).filter(|n| is_shown[*n] == wanted).map(|n| rows[n]).collect())
}

pub fn render(out: &mut Vec<u8>, summary: &Summary, view: RegionView) -> io::Result<()> {
    let (paths, top) =
        (in_order(if view.flat { &[] } else { &summary.tree }), view.top.map(|top| top as usize));
    // Work and ranks are known by name, so a row has them only if it has all calls of its name.
    let mut by_name = HashMap::<&str, (usize, Option<&RegionSummary>)>::with_capacity(paths.len());
    paths.iter().for_each(|(_, path)| by_name.entry(&path.name).or_default().0 += 1);
    // Ranges in GPU time are in no tree.
    let mut others = Vec::new();
    for region in &summary.regions {
        match by_name.get_mut(&region.name[..]) {
            Some((rows, whole)) => *whole = Some(region).filter(|_| *rows == 1),
            None => others.push(region),
        }
    }
    if !paths.is_empty() {
        tree(out, summary, &paths, |path| by_name[&path.name[..]].1, top.unwrap_or(USUAL_ROWS))?;
    }
    others.sort_by(|a, b| b.energy.joules().unwrap_or(0.0).total_cmp(&a.energy.joules().unwrap_or(0.0)));
    let rest =
        others.split_off(others.len().min(top.unwrap_or(if view.flat { usize::MAX } else { USUAL_ROWS })));
    let columns = Columns::of(summary, others.iter().copied());
    let row = |region: &&RegionSummary| {
        let figures = Row {
            calls: Some(region.calls),
            seconds: Some(region.elapsed_s()),
            energy: region.energy,
            ..Row::default()
        };
        columns.cells(Row { name: region.name.clone(), region: Some(region), ..figures })
    };
    section(out, HEADER, others.iter().map(row))?;
    match rest.len() {
        0 => Ok(()),
        more => writeln!(out, "and {more} smaller regions, which --top or --json shows"),
    }
}

fn tree<'a>(
    out: &mut Vec<u8>,
    summary: &Summary,
    paths: &[Placed],
    region: impl Fn(&PathSummary) -> Option<&'a RegionSummary>,
    top: usize,
) -> io::Result<()> {
    let [shown, cut] = largest(paths, top);
    let columns = Columns::of(summary, shown.iter().filter_map(|(_, path)| region(path)));
    let rows = shown.iter().map(|&(depth, path)| {
        let indent =
            "  ".repeat(depth.min(MAX_INDENTS)) + &only_if(depth > MAX_INDENTS, format_args!("[{depth}] "));
        Row {
            name: format!("{indent}{}", shortened(&plain(&path.name), MAX_NAME_WIDTH - indent.len())),
            calls: Some(path.calls),
            seconds: Some(path.elapsed_s()),
            energy: path.share,
            own_joules: path.self_joules(),
            is_allocated: path.is_allocated,
            region: region(path),
        }
    });
    let outside = Row {
        name: OUTSIDE.into(),
        energy: outside(summary),
        own_joules: summary.outside_joules(),
        ..Row::default()
    };
    section(out, HEADER, rows.chain([outside]).map(|row| columns.cells(row)))?;
    if shown.iter().any(|(_, path)| path.is_allocated) {
        writeln!(
            out,
            "allocated: calls ran at the same time, and each moment's joules went to them in equal parts"
        )?;
    }
    if !cut.is_empty() {
        let joules = cut.iter().filter_map(|(_, path)| path.self_joules()).reduce(|a, b| a + b);
        let (count, amount, part) = (cut.len(), or_dash(joules.map(digits)), columns.percent(joules));
        writeln!(
            out,
            "and {count} more rows with {amount} J, {part} % of the run, which --top or --json shows"
        )?;
    }
    Ok(())
}

/// What lay outside any region, with the bounds that the run's and the roots' leave it.
fn outside(summary: &Summary) -> Energy {
    let roots: Energy = summary.tree.iter().map(|path| path.share).sum();
    let (run, roots) = (EnergyParts::from(summary.energy), EnergyParts::from(roots));
    let estimate = summary.outside_joules().map(|joules| joules * 1e6);
    EnergyParts { estimate, low: run.low - roots.high, high: run.high - roots.low, ..run }.into()
}

#[derive(Default)]
struct Row<'a> {
    name: String,
    calls: Option<u64>,
    seconds: Option<f64>,
    energy: Energy,
    own_joules: Option<f64>,
    is_allocated: bool,
    region: Option<&'a RegionSummary>,
}

/// What all rows of one table have in common.
struct Columns {
    run_joules: Option<f64>,
    has_ranks: bool,
    has_work: bool,
}

impl Columns {
    fn of<'a>(summary: &Summary, mut regions: impl Iterator<Item = &'a RegionSummary> + Clone) -> Self {
        Self {
            run_joules: summary.energy.joules().filter(|joules| *joules > 0.0),
            has_ranks: regions.clone().any(|region| region.rank_seconds.count() > 1),
            has_work: regions.any(|region| region.work.is_some()),
        }
    }

    fn percent(&self, joules: Option<f64>) -> String {
        or_dash(joules.zip(self.run_joules).map(|(part, whole)| format!("{:.1}", 100.0 * part / whole)))
    }

    fn cells(&self, row: Row) -> [String; HEADER.len()] {
        let ranks = row.region.map(|region| region.rank_seconds);
        let number =
            |applies, value: Option<f64>| only_if(applies && row.calls.is_some(), or_dash(value.map(digits)));
        let work = row.region.and_then(|region| region.work);
        let notes = [
            (row.is_allocated, "; allocated"),
            (row.region.is_some_and(|region| region.unfinished), "; never ended"),
        ];
        [
            row.name.clone(),
            row.calls.map(|calls| calls.to_string()).unwrap_or_default(),
            only_if(self.has_ranks && row.calls.is_some(), or_dash(ranks.map(|ranks| ranks.count()))),
            number(self.has_ranks, ranks.and_then(|ranks| ranks.min())),
            number(self.has_ranks, ranks.and_then(|ranks| ranks.mean())),
            number(self.has_ranks, ranks.and_then(|ranks| ranks.max())),
            number(true, row.seconds),
            joules(row.energy),
            margin(row.energy),
            self.percent(row.energy.joules()),
            // What is left of a parent whose children have all its joules is only rounding.
            row.own_joules.map(|joules| digits(rounded(joules))).unwrap_or_default(),
            number(self.has_work, work),
            number(
                self.has_work,
                row.energy.joules().zip(work.filter(|work| *work > 0.0)).map(|(joules, work)| joules / work),
            ),
            verdict(row.energy) + &notes.map(|(applies, note)| only_if(applies, note)).concat(),
        ]
    }
}
