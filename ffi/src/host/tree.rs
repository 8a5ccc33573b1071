//! The call tree, and a call's share.

use std::ffi::c_char;

use smitap::{Call, PathSummary, RegionError};

use super::node::{Node, opened};
use super::region::{CallTimes, started};
use super::totals::CallEnergy;
use super::{Strings, entry};
use crate::boundary::{borrow, fail, guard, hand_out, store, take_back};
use crate::result::*;

/// A row of the call tree: all calls of one region that have the same ancestors. The library hands it out, so it may
/// gain fields at its end.
#[repr(C)]
pub struct PathInfo {
    /// The region's name.
    pub name: *const c_char,
    /// The index of its parent in the list, or -1.
    pub parent: i64,
    /// How many ancestors it has.
    pub depth: u32,
    /// `SMITAP_DOUBT_*` bits of its share.
    pub doubts: u32,
    /// How often it was begun here.
    pub calls: u64,
    /// The time during which at least one of those calls was open.
    pub elapsed_s: f64,
    /// Their own parts of the packages' energy, and their descendants'; NaN if no sample had a value.
    pub share_j: f64,
    /// Their own parts alone.
    pub self_j: f64,
    /// The least that the share can be; NaN if there are no bounds.
    pub share_low_j: f64,
    /// The most that it can be.
    pub share_high_j: f64,
    /// `measured`, `unavailable`, or the gravest doubt in lower case.
    pub quality: [c_char; 20],
    /// Whether other calls ran at the same time, so that the share is an allocation and no measurement.
    pub allocated: bool,
}

/// The call tree at one moment.
#[derive(Default)]
pub struct PathList {
    paths: Vec<PathInfo>,
    strings: Strings,
}

impl PathList {
    fn add(&mut self, level: &[PathSummary], parent: i64, depth: u32) {
        for path in level {
            let share = CallEnergy::new(path.elapsed_s(), path.share, None);
            self.paths.push(PathInfo {
                name: self.strings.keep(&path.name),
                parent,
                depth,
                doubts: share.doubts,
                calls: path.calls,
                elapsed_s: share.elapsed_s,
                share_j: share.energy_j,
                self_j: path.self_joules().unwrap_or(f64::NAN),
                share_low_j: share.energy_low_j,
                share_high_j: share.energy_high_j,
                quality: share.quality,
                allocated: path.is_allocated,
            });
            self.add(&path.children, self.paths.len() as i64 - 1, depth + 1);
        }
    }
}

/// Takes a sample, and lists this process's call tree up to it. Each row is followed by its descendants, and siblings
/// come with the largest share first. The list is empty before the first region has begun.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_tree_create(node: *const Node, out: *mut *mut PathList) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        hand_out(out, || {
            let mut list = PathList::default();
            list.add(
                &opened(node)?.started_regions().map_or(Ok(Vec::new()), |regions| regions.tree())?,
                -1,
                0,
            );
            Ok(list)
        })
    })
}

/// How many rows a tree has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_tree_count(tree: *const PathList, count: *mut usize) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { store(count, "count", || Ok(borrow(tree, "tree")?.paths.len())) })
}

/// A row of a tree. It lasts until `smitap_tree_destroy`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_tree_get(
    tree: *const PathList,
    index: usize,
    path: *mut *const PathInfo,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe { store(path, "path", || Ok(entry(&borrow(tree, "tree")?.paths, index)?)) })
}

/// Frees a tree, or does nothing for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_tree_destroy(tree: *mut PathList) {
    // SAFETY: the header's terms.
    unsafe { take_back(tree) }
}

/// Gives the joules of a call's share, which add up over this process's calls that overlap. It takes a sample if none
/// has followed the call. It gives NaN and `SMITAP_PARTIAL` for a call that a flood has folded, once 4,096 later calls
/// have ended, and if no sample had a value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_call_share(
    node: *const Node,
    call: *const CallTimes,
    share_j: *mut f64,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        let mut share = None;
        store(share_j, "share_j", || {
            share = started(node, RegionError::NotOpen)?.share(&Call::from(borrow(call, "call")?))?;
            Ok(share.unwrap_or(f64::NAN))
        })?;
        share.map(drop).ok_or_else(|| fail(SMITAP_PARTIAL, "the call's share is not known"))
    })
}
