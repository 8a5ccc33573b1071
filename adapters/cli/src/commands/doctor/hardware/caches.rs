//! How long the driver gives out one sample of the firmware, against the limit that the bounds allow for.

use serde::Serialize;
use serde_json::json;
use smitap_core::energy::CACHE_NS;

use super::outcome::{Checked, Judgement, Outcome, ms, quantile};
use super::probe::TableRead;
use super::rounds::{ENOUGH, Rounds};

const LIMIT_NS: i64 = CACHE_NS as i64;

/// For how long the samples were given out. The reads give only a lowest and a highest value for each.
pub(super) struct Lives {
    /// From the first read that showed a sample to the last.
    at_least_ns: Vec<i64>,
    /// From the read before those to the read after them.
    at_most_ns: Vec<i64>,
}

impl Lives {
    pub fn of(rounds: &[Vec<TableRead>]) -> Self {
        let (mut at_least_ns, mut at_most_ns) = (Vec::new(), Vec::new());
        for looks in rounds {
            let runs = looks.chunk_by(|a, b| a.sample() == b.sample());
            let ends: Vec<_> = runs.map(|run| (run[0], run[run.len() - 1])).collect();
            at_least_ns.extend(ends.iter().map(|(first, last)| (last.began_ns - first.ended_ns).max(0)));
            at_most_ns.extend(ends.windows(3).map(|three| three[2].0.ended_ns - three[0].1.began_ns));
        }
        Self { at_least_ns, at_most_ns }
    }

    /// What a sample's life does not usually exceed.
    pub fn usual_limit_ns(&self) -> i64 {
        quantile(&self.at_most_ns, 0.9).map_or(LIMIT_NS, |ns| ns.min(LIMIT_NS))
    }
}

#[derive(Serialize)]
struct Figures {
    reads: usize,
    samples: usize,
    /// The samples that were surely renewed in time, those that surely were not, and those that may have been either.
    in_time: usize,
    too_long: usize,
    unsure: usize,
    median_ms: f64,
    longest_ms: f64,
    /// The reads in which the driver put a new stamp on an old sample.
    restamped: usize,
}

fn figures(rounds: &[Vec<TableRead>]) -> Figures {
    let Lives { at_least_ns, at_most_ns } = Lives::of(rounds);
    let in_time = at_most_ns.iter().filter(|ns| **ns <= LIMIT_NS).count();
    let is_restamped =
        |pair: &&[TableRead]| pair[0].sample() == pair[1].sample() && pair[0].driver_ns != pair[1].driver_ns;
    Figures {
        reads: rounds.iter().map(Vec::len).sum(),
        samples: at_least_ns.len(),
        in_time,
        too_long: at_least_ns.iter().filter(|ns| **ns > LIMIT_NS).count(),
        unsure: at_most_ns.len() - in_time,
        median_ms: ms(quantile(&at_least_ns, 0.5).unwrap_or(0)),
        longest_ms: ms(quantile(&at_least_ns, 1.0).unwrap_or(0)),
        restamped: rounds.iter().flat_map(|looks| looks.windows(2)).filter(is_restamped).count(),
    }
}

fn judge(&Figures { in_time, too_long, unsure, median_ms, longest_ms, .. }: &Figures) -> Judgement {
    let seen = format!(
        "a table was reused for {median_ms:.1} ms, and for {longest_ms:.1} ms at the longest; assumed at most {} ms",
        ms(LIMIT_NS)
    );
    if too_long > 0 {
        (Outcome::Fail, seen)
    } else if in_time < ENOUGH.max(4 * unsure) {
        (Outcome::CannotTell, format!("{seen}, but the reads were held up too often; free a CPU core"))
    } else {
        (Outcome::Pass, seen)
    }
}

pub(super) fn check(device: usize, rounds: &Rounds) -> Checked {
    let figures = rounds.as_deref().map(figures);
    let judgement = figures.as_ref().map_or_else(|cause| (*cause).clone(), judge);
    Checked::new("caches", device, judgement, json!({"longest_ms": ms(LIMIT_NS)}), json!(figures.ok()))
}
