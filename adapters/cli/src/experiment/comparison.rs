//! B against A, in all and for each region.

use std::collections::{HashMap, HashSet};

use super::side::{Figures, Side};
use super::statistics::Ratio;

/// The whole run or one region, on both sides.
pub struct Pair {
    pub joules: Ratio,
    pub seconds: Ratio,
    pub qualities: [Option<String>; 2],
}

impl Pair {
    fn new(a: &Figures, b: &Figures) -> Self {
        let (joules, seconds) = (Ratio::new(a.joules, b.joules), Ratio::new(a.seconds, b.seconds));
        Self { joules, seconds, qualities: [a.quality.clone(), b.quality.clone()] }
    }
}

pub struct Comparison {
    pub sides: [Side; 2],
    pub total: Pair,
    /// A's regions, and then those that only B has.
    pub regions: Vec<(String, Pair)>,
}

impl Comparison {
    pub fn new(sides: [Side; 2]) -> Self {
        let by_name = sides.each_ref().map(|side| {
            side.regions.iter().map(|(name, figures)| (name, figures)).collect::<HashMap<_, _>>()
        });
        let (mut seen, absent) = (HashSet::new(), Figures::default());
        let names = sides
            .iter()
            .flat_map(|side| &side.regions)
            .map(|(name, _)| name)
            .filter(|name| seen.insert(*name));
        let pair = |name: &String| {
            let [a, b] = by_name.each_ref().map(|regions| regions.get(name).copied().unwrap_or(&absent));
            (name.clone(), Pair::new(a, b))
        };
        let regions = names.map(pair).collect();
        Self { total: Pair::new(&sides[0].total, &sides[1].total), regions, sides }
    }
}
