//! Finds the bins of a plot in which each of its rows of the call tree was active.

use std::collections::HashMap;

use smitap_regions::frame::{CallMark, Frame, MarkKind};
use smitap_regions::path_table::OTHER_PATHS;

#[derive(Clone)]
pub struct RegionRow {
    pub name: String,
    pub depth: usize,
    pub parent: Option<usize>,
    /// Whether it was active in each bin.
    pub active: Vec<bool>,
}

/// Follows the marks of one trace.
#[derive(Default)]
pub struct Shading {
    names: Vec<String>,
    has_calls: bool,
    /// The row of each path, if the plot has it.
    rows: Vec<Option<usize>>,
    /// The row and the first bin of each open call. A trace without calls has its open stretches here, by their tracks.
    calls: HashMap<u64, (usize, usize)>,
    stretches: HashMap<u32, (usize, usize)>,
}

fn shade(rows: &mut [RegionRow], span: Option<(usize, usize)>, to: usize) {
    span.into_iter().for_each(|(row, from)| rows[row].active[from.min(to)..=to].fill(true));
}

impl Shading {
    /// `before` is the bin of the previous sample.
    pub fn take(
        &mut self,
        frame: &Frame,
        bin_of: impl Fn(u64) -> usize,
        before: usize,
        rows: &mut [RegionRow],
    ) {
        self.names.extend(frame.new_regions.iter().map(|track| track.name.clone()));
        for mark in frame.marks {
            let (name, at) = (&self.names[mark.region as usize][..], bin_of(mark.time_ns));
            let row_of = |path: u32| self.rows.get(path as usize).copied().flatten();
            let stretch_row = || {
                let is_open = |parent| self.stretches.values().any(|(row, _)| *row == parent);
                let named = (0..rows.len()).filter(|row| rows[*row].name == name);
                named.max_by_key(|row| (rows[*row].parent.is_none_or(is_open), rows[*row].depth))
            };
            match mark.kind {
                MarkKind::Call(CallMark::Path { parent, is_rest }) => {
                    let (name, above) = (if is_rest { OTHER_PATHS } else { name }, parent.and_then(row_of));
                    let row = rows.iter().position(|row| row.parent == above && row.name == name);
                    self.rows.push(row.filter(|_| above.is_some() == parent.is_some()));
                }
                MarkKind::Call(CallMark::Enter { call, path, .. }) => {
                    self.calls.extend(row_of(path).map(|row| (call, (row, at))))
                }
                MarkKind::Call(CallMark::Exit { call, .. }) => shade(rows, self.calls.remove(&call), at),
                MarkKind::Call(CallMark::Crowd(crowd)) => {
                    let from = bin_of(mark.time_ns.saturating_sub(crowd.span_ns));
                    shade(rows, row_of(crowd.path).map(|row| (row, from)), at);
                }
                MarkKind::End | MarkKind::Gone => shade(rows, self.stretches.remove(&mark.region), at),
                MarkKind::Call(CallMark::Announce) => self.has_calls = true,
                _ if self.has_calls => {}
                MarkKind::Begin => self.stretches.extend(stretch_row().map(|row| (mark.region, (row, at)))),
                MarkKind::Folded { .. } => {
                    let row = stretch_row();
                    shade(rows, row.map(|row| (row, before)), at);
                }
                MarkKind::Joined(_) | MarkKind::Work(_) => {}
            }
        }
    }

    /// Shades what is still open up to the trace's last bin.
    pub fn finish(self, last: usize, rows: &mut [RegionRow]) {
        self.calls
            .into_values()
            .chain(self.stretches.into_values())
            .for_each(|span| shade(rows, Some(span), last));
    }
}
