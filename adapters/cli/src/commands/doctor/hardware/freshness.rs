//! How old a table is that is read after a quiet time, as at the edge of a region.
//!
//! The firmware stamps its samples by a clock of its own, so an age shows only against other samples. The youngest among
//! the quick reads that follow counts as new. A delay that all samples share cannot be seen.

use serde::Serialize;
use serde_json::json;
use smitap_core::energy::{CACHE_NS, DRIFT, FRESH_NS, LEAST_DOUBT_NS};

use super::caches::Lives;
use super::outcome::{Checked, Judgement, Outcome, ms, quantile};
use super::probe::TableRead;
use super::rounds::{ENOUGH, Rounds};

const ALLOWED_NS: i64 = (FRESH_NS + LEAST_DOUBT_NS) as i64;
/// A driver's stamp that is further back than this is on another clock, as in a time namespace.
const SAME_CLOCK_NS: i64 = 1_000_000_000;

#[derive(Serialize)]
struct Figures {
    /// The least that each table can have been old.
    ages_ms: Vec<f64>,
    /// What nine in ten of those do not exceed.
    usual_ms: f64,
    oldest_ms: f64,
    /// The age that a cache could explain, if another program had filled it.
    cache_ms: f64,
    /// The reads that the driver answered with a table that it had built for another program.
    cached: usize,
    /// The time from the first round to the last by each clock, and by how much the two may differ.
    host_ms: f64,
    firmware_ms: f64,
    clock_doubt_ms: f64,
}

/// The age of a round's first table. None if the other reads of the round were too few to show it.
fn age_ns(looks: &[TableRead]) -> Option<i64> {
    let (edge, edge_ns) = (looks[0], looks[0].firmware_ns?);
    let against = |later: &TableRead| {
        let (by_host, by_firmware) = (later.ended_ns - edge.began_ns, later.firmware_ns? - edge_ns);
        Some(by_firmware - by_host - by_host / DRIFT as i64)
    };
    looks.iter().filter_map(against).max().filter(|_| looks.len() >= ENOUGH).map(|ns| ns.max(0))
}

/// None if the table does not have the firmware's clock.
fn figures(rounds: &[Vec<TableRead>]) -> Option<Figures> {
    let is_cached = |looks: &&Vec<TableRead>| {
        looks[0].driver_ns.is_some_and(|ns| (1..SAME_CLOCK_NS).contains(&(looks[0].began_ns - ns)))
    };
    let (cached, own): (Vec<_>, Vec<_>) = rounds.iter().partition(is_cached);
    let ages: Vec<_> = own.iter().filter_map(|looks| age_ns(looks)).collect();
    let (first, last) = (rounds.first()?.last()?, rounds.last()?.last()?);
    let host_ns = last.ended_ns - first.began_ns;
    let reads_ns = (first.ended_ns - first.began_ns) + (last.ended_ns - last.began_ns);
    Some(Figures {
        ages_ms: ages.iter().copied().map(ms).collect(),
        usual_ms: ms(quantile(&ages, 0.9).unwrap_or(0)),
        oldest_ms: ms(quantile(&ages, 1.0).unwrap_or(0)),
        cache_ms: ms(Lives::of(rounds).usual_limit_ns()),
        cached: cached.len(),
        host_ms: ms(host_ns),
        firmware_ms: ms(last.firmware_ns? - first.firmware_ns?),
        clock_doubt_ms: ms(2 * CACHE_NS as i64 + host_ns / DRIFT as i64 + reads_ns),
    })
}

fn judge(figures: &Figures) -> Judgement {
    let Figures { usual_ms, oldest_ms, cache_ms, cached, host_ms, firmware_ms, clock_doubt_ms, .. } =
        *figures;
    let seen = format!(
        "nine in ten reads at an edge were at most {usual_ms:.1} ms old, and the oldest {oldest_ms:.1} ms; assumed {} ms",
        ms(FRESH_NS as i64)
    );
    let (allowed_ms, ages) = (ms(ALLOWED_NS), figures.ages_ms.len());
    if (firmware_ms - host_ms).abs() > clock_doubt_ms {
        let clocks = format!("the firmware's clock ran for {firmware_ms:.0} ms in {host_ms:.0} ms");
        (Outcome::Fail, format!("{clocks}; assumed to keep pace"))
    } else if oldest_ms > ms(CACHE_NS as i64) + allowed_ms || usual_ms > cache_ms + allowed_ms {
        (Outcome::Fail, seen)
    } else if ages < ENOUGH && cached >= ENOUGH / 2 {
        (Outcome::CannotTell, "another program keeps the driver's cache filled; stop other monitors".into())
    } else if ages < ENOUGH {
        (Outcome::CannotTell, "the reads were held up too often; free a CPU core".into())
    } else if usual_ms > allowed_ms {
        let causes = "either another monitor reads this GPU, or its firmware samples less often";
        (Outcome::CannotTell, format!("{seen}; {causes}"))
    } else {
        (Outcome::Pass, seen)
    }
}

pub(super) fn check(device: usize, rounds: &Rounds) -> Checked {
    let no_clock = || (Outcome::Skipped, "its table does not have the firmware's clock".into());
    let figures =
        rounds.as_deref().map_err(Clone::clone).and_then(|rounds| figures(rounds).ok_or_else(no_clock));
    let judgement = figures.as_ref().map_or_else(Clone::clone, judge);
    Checked::new(
        "freshness",
        device,
        judgement,
        json!({"usual_ms": ms(FRESH_NS as i64)}),
        json!(figures.ok()),
    )
}
