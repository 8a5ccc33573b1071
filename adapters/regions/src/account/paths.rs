//! The call tree as plain data, which adds up over accounts and nodes.

use std::collections::HashMap;

use smitap_core::energy::Energy;
use smitap_node::order::Order;

/// All calls of one region that have the same ancestors: a row of the call tree.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PathSummary {
    /// The region's name.
    pub name: String,
    /// How often it was begun here.
    pub calls: u64,
    /// The time during which at least one of those calls was open, on the node where that was longest.
    pub active_ns: u64,
    /// The calls' own parts of the packages' energy, and their descendants'.
    pub share: Energy,
    /// Whether other calls ran at the same time on its packages. Its share is then an allocation and no measurement.
    pub is_allocated: bool,
    /// The paths below it, the largest share first.
    pub children: Vec<PathSummary>,
}

impl PathSummary {
    /// [`active_ns`](Self::active_ns) in seconds.
    pub fn elapsed_s(&self) -> f64 {
        self.active_ns as f64 / 1e9
    }

    /// The part of its share that is none of its children's.
    pub fn self_joules(&self) -> Option<f64> {
        Some(remainder(self.share, &self.children)?.max(0.0))
    }
}

/// The joules of a figure that none of these paths has.
pub fn remainder(whole: Energy, paths: &[PathSummary]) -> Option<f64> {
    Some(whole.joules()? - paths.iter().filter_map(|path| path.share.joules()).sum::<f64>())
}

/// Adds one tree to another. `times` joins a path's two times: those of one node add up, and of two nodes the longer
/// counts.
pub fn add_tree(sum: &mut Vec<PathSummary>, more: Vec<PathSummary>, times: fn(u64, u64) -> u64) {
    let places: HashMap<&str, usize> = sum.iter().map(|path| &path.name[..]).zip(0..).collect();
    let places: Vec<_> = more.iter().map(|path| places.get(&path.name[..]).copied()).collect();
    for (more, place) in more.into_iter().zip(places) {
        let Some(known) = place.map(|place| &mut sum[place]) else {
            sum.push(more);
            continue;
        };
        known.calls = known.calls.saturating_add(more.calls);
        known.active_ns = times(known.active_ns, more.active_ns);
        known.share.add(more.share);
        known.is_allocated |= more.is_allocated;
        add_tree(&mut known.children, more.children, times);
    }
}

/// Puts the largest share first on every level, and passes each share through `judge`.
pub fn finish_tree(tree: &mut [PathSummary], judge: &impl Fn(Energy) -> Energy) {
    let joules = |path: &PathSummary| path.share.joules().unwrap_or(0.0);
    tree.order_with(|a, b| joules(b).total_cmp(&joules(a)).then_with(|| a.name.cmp(&b.name)));
    for path in tree {
        path.share = judge(path.share);
        finish_tree(&mut path.children, judge);
    }
}
