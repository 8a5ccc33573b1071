//! Lays calls out on a viewer's tracks, each of which can only show slices that nest.
//!
//! A call goes under its parent if that is innermost on its lane. Any other call takes the first free lane of its own
//! region, and the region's own track is the first of those.

use std::collections::{BTreeSet, HashMap};

/// Deeper calls go on in another lane, which limits the work for a call that ends before those within it.
const MAX_DEPTH: usize = 128;

/// A region's track, and the number of one of its lanes. Lane 0 is that track itself.
pub type Lane = (u32, u32);

#[derive(Clone, Default)]
pub struct Lanes {
    /// The open calls of each lane that has any, the outermost first, each with its region.
    stacks: HashMap<Lane, Vec<(u64, u32)>>,
    of_call: HashMap<u64, Lane>,
    /// How many lanes each region has had, and those that are free.
    counts: HashMap<u32, u32>,
    // The lane's number is widened, so that this shares its code with the account's sets of the same type.
    free: BTreeSet<(u32, u64)>,
}

impl Lanes {
    pub fn enter(&mut self, call: u64, region: u32, parent: Option<u64>) -> Lane {
        let is_innermost = |lane: &Lane| {
            let stack = self.stacks.get(lane).filter(|stack| stack.len() < MAX_DEPTH);
            stack.and_then(|stack| stack.last()).map(|top| top.0) == parent
        };
        let under = parent.and_then(|parent| self.of_call.get(&parent).copied()).filter(is_innermost);
        let lane = under.unwrap_or_else(|| {
            let free = self.free.range((region, 0)..=(region, u64::MAX)).next().copied();
            free.inspect(|lane| _ = self.free.remove(lane))
                .map(|(_, lane)| (region, lane as u32))
                .unwrap_or_else(|| {
                    let count = self.counts.entry(region).and_modify(|count| *count += 1).or_insert(1);
                    (region, *count - 1)
                })
        });
        self.stacks.entry(lane).or_default().push((call, region));
        self.of_call.insert(call, lane);
        lane
    }

    /// Gives the call's lane, and the regions of the calls within it there that outlive it.
    pub fn exit(&mut self, call: u64) -> Option<(Lane, Vec<u32>)> {
        let lane = self.of_call.remove(&call)?;
        let stack = self.stacks.get_mut(&lane)?;
        let place = stack.iter().rposition(|(open, _)| *open == call)?;
        stack.remove(place);
        let outliving = stack[place..].iter().map(|(_, region)| *region).collect();
        if stack.is_empty() {
            self.stacks.remove(&lane);
            self.free.insert((lane.0, lane.1.into()));
        }
        Some((lane, outliving))
    }
}
