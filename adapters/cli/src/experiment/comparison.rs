//! B against A, in all and for each region.

use std::collections::{HashMap, HashSet};

use super::side::{Figures, Side};
use super::statistics::Ratio;

/// The whole run or one region, on both sides.
pub struct Pair {
    pub joules: Ratio,
    pub seconds: Ratio,
    /// The joules for each unit of work, if either side has them.
    pub per_work: Option<Ratio>,
    pub work: [Option<f64>; 2],
    pub qualities: [Option<String>; 2],
}

impl Pair {
    fn new(a: &Figures, b: &Figures, has_failed: bool) -> Self {
        let ratio = |a, b, slack| if has_failed { Ratio::failed(a, b) } else { Ratio::within(a, b, slack) };
        Self {
            joules: ratio(a.joules, b.joules, [a.slack, b.slack]),
            seconds: ratio(a.seconds, b.seconds, Default::default()),
            per_work: a.per_work.or(b.per_work).map(|_| ratio(a.per_work, b.per_work, [a.slack, b.slack])),
            work: [a.work, b.work],
            qualities: [a.quality.clone(), b.quality.clone()],
        }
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
        let has_failed = sides.iter().any(|side| side.failure.is_some());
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
            (name.clone(), Pair::new(a, b, has_failed))
        };
        let regions = names.map(pair).collect();
        Self { total: Pair::new(&sides[0].total, &sides[1].total, has_failed), regions, sides }
    }
}
