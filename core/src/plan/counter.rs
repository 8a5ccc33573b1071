//! The total of a hardware counter, which only rises, and never by more than time allows.

use crate::clock::Moment;
use crate::{Gap, Status};

/// A counter may rise by this much more than the time since its last reading allows. It covers the driver's caches
/// and a read that waited for a lock.
const SLACK_MS: u64 = 250;

/// A total that starts at the counter's first value, and goes on through wraps, restarts and jumps.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct MonotonicCounter {
    total: u64,
    last: Option<u64>,
    last_ns: u64,
    /// Just after a fall, the value to go on from if the fall proves to be one bad reading. At other times it is 0.
    fell_from: u64,
}

impl MonotonicCounter {
    /// Takes the counter's next value. The reading that sees a restart or an impossible step is estimated, because
    /// what was really counted in that step is unknown.
    #[inline]
    pub fn add(&mut self, raw: i64, moment: &Moment, rise_per_ms: u64) -> Result<(i64, Status), Gap> {
        let raw = u64::try_from(raw).map_err(|_| Gap::Malformed)?;
        let possible =
            (moment.ns.saturating_sub(self.last_ns) / 1_000_000 + SLACK_MS).saturating_mul(rise_per_ms);
        let fell_from = core::mem::take(&mut self.fell_from);
        let (rise, status) = match self.last.replace(raw) {
            None => (raw, Status::Ok),
            // The fall was one bad reading, not a restart.
            Some(_) if fell_from > 0 && raw >= fell_from && raw - fell_from <= possible => {
                (raw - fell_from, Status::Ok)
            }
            Some(last) if raw < last => self.fall(last, raw, possible),
            Some(last) if raw - last <= possible => (raw - last, Status::Ok),
            Some(_) => (0, Status::Estimated),
        };
        (self.total, self.last_ns) = (self.total.saturating_add(rise), moment.ns);
        Ok((i64::try_from(self.total).map_err(|_| Gap::Malformed)?, status))
    }

    #[cold]
    fn fall(&mut self, last: u64, raw: u64, possible: u64) -> (u64, Status) {
        match u32::try_from(last).map(|last| u64::from((raw as u32).wrapping_sub(last))) {
            Ok(wrapped) if wrapped <= possible && wrapped < 1 << 31 => (wrapped, Status::Ok),
            _ => {
                // A restarted counter holds what was counted since, if that much was possible.
                let rise = if raw <= possible && raw < last / 2 { raw } else { 0 };
                self.fell_from = last.saturating_add(rise);
                (rise, Status::Estimated)
            }
        }
    }
}
