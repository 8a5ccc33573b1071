//! `compare --fail-above`: whether B surely uses more than a given share above A.

use std::str::FromStr;

use super::comparison::Comparison;
use super::statistics::{Ratio, TAIL};

/// The chance that a B which lies exactly at the limit fails, however many figures are judged.
const FALSE_ALARMS: f64 = 0.05;
/// Amounts of work that differ by less than this share are the same but for rounding.
const SAME_WORK: f64 = 1e-6;

/// How far B may lie above A, in percent.
#[derive(Clone, Copy)]
pub struct Limit(pub f64);

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Without the sign, 0.05 could mean 5 % or 0.05 %.
        let percent = text.trim().strip_suffix('%').and_then(|number| number.trim_end().parse().ok());
        let percent = percent.filter(|percent| (0.0..f64::INFINITY).contains(percent));
        percent.map(Self).ok_or("write a percentage from 0 up with its sign, such as 1% or 2.5%")
    }
}

/// A figure of B's that is surely above the limit.
pub struct Excess {
    /// The region whose joules for each unit of work it is. None stands for the energy of the whole run.
    pub region: Option<String>,
    /// The least that B over A can be.
    pub lowest_ratio: f64,
}

/// The figures that are above the limit, or why the sides cannot be judged.
///
/// The whole run's energy is judged unless the sides did different amounts of work, and so are the joules for each unit of
/// work of every region that has work on both sides.
pub fn judge(comparison: &Comparison, Limit(percent): Limit) -> Result<Vec<Excess>, String> {
    for (letter, side) in ["A", "B"].iter().zip(&comparison.sides) {
        let runs = side.total.joules.map(|joules| joules.count);
        let obstacles = [
            (side.failure.is_some(), "failed"),
            (!side.complete, "is incomplete"),
            (runs.is_none(), "has no energy"),
            (runs == Some(1), "rests on one run; repeat it, as with smitap stat -r 10"),
        ];
        if let Some((_, obstacle)) = obstacles.iter().find(|(applies, _)| *applies) {
            return Err(format!("{letter} {obstacle}"));
        }
    }
    let differs = |[a, b]: [Option<f64>; 2]| a.zip(b).is_some_and(|(a, b)| (a - b).abs() > SAME_WORK * a);
    let mut figures: Vec<(Option<&String>, &Ratio)> = Vec::new();
    for (name, pair) in &comparison.regions {
        match pair.per_work.as_ref().filter(|ratio| ratio.interval.is_some()) {
            Some(ratio) => figures.push((Some(name), ratio)),
            None if differs(pair.work) => {
                return Err(format!(
                    "the work of the region {name:?} differs, and a side has no repeats of its joules for each unit"
                ));
            }
            None => {}
        }
    }
    if !comparison.regions.iter().any(|(_, pair)| differs(pair.work)) {
        figures.insert(0, (None, &comparison.total.joules));
    }
    // Each further figure would be another chance to fail by noise, so they share that chance.
    let tail = TAIL.min(FALSE_ALARMS / figures.len() as f64);
    let mut excesses = Vec::new();
    for (region, ratio) in figures {
        let [lowest_ratio, _] =
            ratio.interval_with(tail).ok_or("the energies have no ratio with an interval")?;
        if lowest_ratio > 1.0 + percent / 100.0 {
            excesses.push(Excess { region: region.cloned(), lowest_ratio });
        }
    }
    Ok(excesses)
}
