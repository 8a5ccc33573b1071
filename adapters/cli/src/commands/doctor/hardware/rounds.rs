//! The reads behind the checks of the caches and of freshness. Each round is a quiet time, one read such as a region's
//! edge causes, and then reads in quick succession.

use std::time::Duration;

use smitap_core::energy::CACHE_NS;

use super::load::Load;
use super::outcome::{Judgement, Outcome};
use super::probe::{GpuReader, TableRead};

const ROUNDS: usize = 40;
/// Every cache has expired after this long.
const QUIET: Duration = Duration::from_nanos(CACHE_NS + 5_000_000);
/// The quick reads go on for long enough to see a table outlast what smitap assumes.
const QUICK_NS: i64 = 3 * CACHE_NS as i64;
const QUICK_PAUSE: Duration = Duration::from_micros(150);
/// A pass needs this many observations.
pub(super) const ENOUGH: usize = 20;

/// The looks of each round, of which there is at least one, or why there is nothing to judge.
pub(super) type Rounds = Result<Vec<Vec<TableRead>>, Judgement>;

pub(super) fn measure(probe: &mut GpuReader, load: &Load) -> Rounds {
    let unknown = |cause: String| (Outcome::CannotTell, cause);
    load.busy().map_err(unknown)?;
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        probe.pause(QUIET);
        let mut looks: Vec<TableRead> = Vec::new();
        while looks.last().is_none_or(|last| last.began_ns < looks[0].ended_ns + QUICK_NS) {
            looks.push(probe.look().ok_or_else(|| unknown("a read of the table failed".into()))?);
            probe.pause(QUICK_PAUSE);
        }
        rounds.push(looks);
    }
    Load::watch(std::slice::from_mut(probe), QUIET).iter().try_for_each(Load::still_busy).map_err(unknown)?;
    if rounds[0][0].sample() == (None, None) {
        return Err((Outcome::Skipped, "its table has neither the firmware's clock nor a counter".into()));
    }
    Ok(rounds)
}
