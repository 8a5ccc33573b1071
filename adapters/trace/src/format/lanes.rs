//! Lays calls out on a viewer's tracks, each of which can only show slices that nest.
//!
//! A call goes under its parent if that is innermost on its lane. Any other call takes the first free lane of its own
//! region, and the region's own track is the first of those.

use smitap_regions::ordered::Ordered;

/// Deeper calls go on in another lane, which limits the work for a call that ends before those within it.
const MAX_DEPTH: usize = 128;

/// A region's track, and the number of one of its lanes. Lane 0 is that track itself.
pub type Lane = (u32, u32);

#[derive(Clone, Default)]
pub struct Lanes {
    /// The open calls of each lane that has any, the outermost first, each with its region.
    stacks: Ordered<Lane, Vec<(u64, u32)>>,
    of_call: Ordered<u64, Lane>,
    /// How many lanes each region has had, and those that are free.
    counts: Ordered<u32, u32>,
    free: Ordered<Lane>,
}

impl Lanes {
    pub fn enter(&mut self, call: u64, region: u32, parent: Option<u64>) -> Lane {
        let is_innermost = |lane: &Lane| {
            let stack = self.stacks.get(*lane).filter(|stack| stack.len() < MAX_DEPTH);
            stack.and_then(|stack| stack.last()).map(|top| top.0) == parent
        };
        let under = parent.and_then(|parent| self.of_call.get(parent).copied()).filter(is_innermost);
        let lane = under.unwrap_or_else(|| {
            let free = self.free.range((region, 0)..=(region, u32::MAX)).next().map(|(lane, ())| lane);
            free.inspect(|lane| _ = self.free.remove(*lane)).unwrap_or_else(|| {
                let count = self.counts.or_default(region);
                *count += 1;
                (region, *count - 1)
            })
        });
        self.stacks.or_default(lane).push((call, region));
        self.of_call.insert(call, lane);
        lane
    }

    /// Gives the call's lane, and the regions of the calls within it there that outlive it.
    pub fn exit(&mut self, call: u64) -> Option<(Lane, Vec<u32>)> {
        let lane = self.of_call.remove(call)?;
        let stack = self.stacks.get_mut(lane)?;
        let place = stack.iter().rposition(|(open, _)| *open == call)?;
        stack.remove(place);
        let outliving = stack[place..].iter().map(|(_, region)| *region).collect();
        if stack.is_empty() {
            self.stacks.remove(lane);
            self.free.insert(lane, ());
        }
        Some((lane, outliving))
    }
}
