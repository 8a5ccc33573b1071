//! Reads the call tree and single calls' shares out of an account. Asking changes nothing.

use super::counter::Counter;
use super::division::{Division, PathParts};
use super::intake::Account;
use super::paths::{PathSummary, remainder};
use super::tree::Share;
use crate::frame::PathDigest;
use crate::ordered::Ordered;
use crate::path_table::{MAX_DEPTH, MAX_PATHS, OTHER_PATHS, escaped};

impl Account {
    fn path_name(&self, path: u32) -> &str {
        self.tree.paths.paths[path as usize].name.map_or(OTHER_PATHS, |region| self.name(region as usize))
    }

    /// A path's names from the root on, joined by `;`.
    pub fn path(&self, path: u32) -> String {
        let mut names: Vec<_> =
            self.tree.paths.outwards(path).map(|path| escaped(self.path_name(path))).collect();
        names.reverse();
        names.join(";")
    }

    /// Shows the division of each interval that has not been charged, up to a time.
    fn divide_rest(&self, until_ns: u64, mut visit: impl FnMut(&Division)) {
        for package in self.counters.iter().filter(|counter| counter.is_the_jobs_package()) {
            for interval in self.rest_of(package, until_ns, None) {
                Division::new(&self.tree.calls, package, &interval).iter().for_each(&mut visit);
            }
        }
    }

    /// What each path has of the intervals that have not been charged.
    fn pending_shares(&self) -> Ordered<u32, Share> {
        let (mut pending, mut parts) = (Ordered::<_, Share>::default(), PathParts::default());
        self.divide_rest(self.latest_ns(), |division| {
            division.visit_paths((&self.tree.calls, &self.tree.paths), &mut parts, |path, energy, part| {
                pending.or_default(path).add(&Share::of(energy, part));
            });
        });
        pending
    }

    /// The roots of the call tree so far, in no order. An open call counts up to the latest frame.
    pub fn tree(&self) -> Vec<PathSummary> {
        // A thinned trace's recorder has seen every sample, but not the calls of other traces on the same packages.
        let is_alone = |recording: usize| {
            let has_others =
                |counter: &Counter| counter.recordings.len() > 1 && counter.recordings.contains(&recording);
            !self.counters.iter().any(|counter| counter.is_the_jobs_package() && has_others(counter))
        };
        let alone: Vec<_> = (0..self.recordings.len()).map(is_alone).collect();
        let (pending, mut roots) = (self.pending_shares(), Vec::new());
        let mut children = vec![Vec::new(); self.tree.sums.len()];
        for (path, sums) in (0..children.len() as u32).zip(&self.tree.sums).rev() {
            let mut share = pending.get(path).copied().unwrap_or_default();
            let (mut active_ns, mut is_allocated) = (sums.active_ns, false);
            for (recording, counted) in &sums.shares {
                let Some(stored) = self.tree.stored.get((*recording, path)).filter(|_| alone[*recording])
                else {
                    share.add(counted);
                    continue;
                };
                share.energy.add(stored.share);
                is_allocated |= stored.is_allocated;
                active_ns = if self.recordings.len() == 1 { stored.ns } else { active_ns };
            }
            is_allocated |= share.is_allocated();
            let has_outsiders = self.counters.iter().any(|counter| counter.has_outsiders(sums.devices));
            let summary = PathSummary {
                name: self.path_name(path).into(),
                calls: sums.calls,
                active_ns,
                share: share.energy.shared(is_allocated || has_outsiders),
                is_allocated,
                children: std::mem::take(&mut children[path as usize]),
            };
            let parent = self.tree.paths.paths[path as usize].parent;
            parent.map_or(&mut roots, |parent| &mut children[parent as usize]).push(summary);
        }
        roots.iter_mut().for_each(fit_children);
        roots
    }

    /// Says how many calls lie beyond the limits on paths, if any do.
    pub(super) fn paths_warning(&self) -> Option<String> {
        let beyond =
            self.tree.paths.paths.iter().zip(&self.tree.sums).filter(|(path, _)| path.name.is_none());
        let calls = beyond.map(|(_, sums)| sums.calls).reduce(u64::saturating_add)?;
        Some(format!(
            "{calls} calls lie deeper than {MAX_DEPTH} or beyond the first {MAX_PATHS} paths, so the tree has them \
            under their parents as {OTHER_PATHS:?}"
        ))
    }

    /// The first recording's paths that have changed since [`clear_path_changes`](Self::clear_path_changes), or before
    /// its first call all of them, with their figures so far.
    pub fn path_changes(&self) -> Vec<PathDigest> {
        let (pending, own) = (self.pending_shares(), self.tree.paths_of(0));
        let mut changed = self.tree.changed.clone().unwrap_or_default();
        own.iter().take_while(|_| self.tree.changed.is_none()).for_each(|path| changed.insert(*path, ()));
        pending.iter().for_each(|(path, _)| changed.insert(path, ()));
        // An account of one recording numbers the paths as that does, unless it has made some up.
        let digest = |path: u32| {
            let (sums, mut share) =
                (&self.tree.sums[path as usize], pending.get(path).copied().unwrap_or_default());
            sums.shares.iter().for_each(|(_, counted)| share.add(counted));
            let path = own.binary_search(&path).ok()? as u32;
            Some(PathDigest {
                path,
                ns: sums.active_ns,
                share: share.energy,
                is_allocated: share.is_allocated(),
            })
        };
        changed.iter().filter_map(|(path, ())| digest(path)).collect()
    }

    pub fn clear_path_changes(&mut self) {
        self.tree.changed = Some(Ordered::default());
    }

    /// The joules of a call's share, if the call is listed and recent. It needs [`keep_history`](Self::keep_history).
    /// The call is given by its track in the first recording and its two times, and its recorded begin may be a little later.
    pub fn share(&self, track: u32, begin_ns: u64, end_ns: u64) -> Option<f64> {
        let wanted = *self.recordings.first()?.regions.get(track as usize)? as usize;
        let delay_ns =
            |region: usize, ns: u64| ns.checked_sub(begin_ns).filter(|_| region == wanted && ns <= end_ns);
        let live = self
            .tree
            .calls
            .live
            .iter()
            .filter_map(|(key, call)| Some((delay_ns(call.row.region, call.row.span.0)?, key)))
            .min();
        if live.is_none_or(|(delay_ns, _)| delay_ns > 0) {
            let retired = self
                .recent_shares
                .iter()
                .rev()
                .filter_map(|past| Some((delay_ns(past.region as usize, past.begin_ns)?, past.joules)));
            let nearest =
                retired.clone().find(|past| past.0 == 0).or_else(|| retired.min_by_key(|past| past.0));
            if let Some((_, joules)) = nearest.filter(|past| live.is_none_or(|live| past.0 < live.0)) {
                return Some(joules);
            }
        }
        // The keys come in rising order, so `family` stays sorted.
        let (first, mut family, mut parts) = (live?.1, Vec::new(), Vec::new());
        for (key, call) in self.tree.calls.live.range(first..=(first.0, u64::MAX)) {
            if key == first || call.heir.is_some_and(|heir| family.binary_search(&heir).is_ok()) {
                family.push(key);
                parts.push(call.row.share);
            }
        }
        self.divide_rest(self.latest_ns(), |division| {
            parts.extend(
                division
                    .own_parts()
                    .filter(|(key, _)| family.binary_search(key).is_ok())
                    .map(|(_, part)| part),
            );
        });
        parts.into_iter().flatten().reduce(|a, b| a + b).map(|microjoules| microjoules / 1e6)
    }
}

/// Folded calls that have overlapped or outlived their parents can be given more than those have. That is taken back.
fn fit_children(path: &mut PathSummary) {
    let excess = -remainder(path.share, &path.children).unwrap_or(0.0);
    let joules = path.share.joules().unwrap_or(0.0);
    for child in &mut path.children {
        if excess > 1e-9 * joules {
            let mut parts = smitap_core::energy::EnergyParts::from(child.share);
            parts.estimate = parts.estimate.map(|estimate| estimate * joules / (joules + excess));
            child.share = parts.into();
        }
        fit_children(child);
    }
}
