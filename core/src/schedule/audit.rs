//! Decides when a slow sampler reads often for a while, so that an energy counter can be checked against its power
//! sensor.
//!
//! That check judges only short steps, since over a long one the load may have been anything between the sensor's two
//! readings. A slow sampler can only suspect a counter. It then *audits* it: it reads on every grid line, until the
//! check has replaced the counter or the sensor has explained the difference.

/// A counter is suspect once its mean power has been above the sensor's readings, or below them, for this many steps in
/// a row.
const SUSPECT_STEPS: i8 = 2;
/// Steps shorter than this need no audit, because the energy check judges them by itself.
const LONG_STEP_NS: u64 = 30_000_000;
/// The shortest audit, and the longest. The check needs over 5 s for a sensor that gives a moving average.
const AUDIT_NS: (u64, u64) = (50_000_000, 12_000_000_000);
/// After an audit, the next waits this many times its length. So false alarms add under 4 reads a second.
const PAUSE_FACTOR: u64 = 25;

/// A measured reading of a package's energy, with that of its power sensor.
#[derive(Clone, Copy, Debug)]
pub struct CounterReading {
    /// When the table was made.
    pub table_ns: u64,
    /// The counter.
    pub energy_uj: u64,
    /// The sensor.
    pub power_uw: u64,
}

/// What is known about one package's counter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Suspicion {
    last: Option<CounterReading>,
    /// The long steps in a row in which the counter gave more than the sensor, or less if it is negative.
    steps: i8,
    /// In an audit: its first reading, and the lowest and the highest that the sensor has shown since.
    audited: Option<(CounterReading, u64, u64)>,
}

fn mean_uw(from: CounterReading, to: CounterReading) -> u64 {
    let microseconds = to.table_ns.saturating_sub(from.table_ns) / 1000;
    to.energy_uj.saturating_sub(from.energy_uj).saturating_mul(1_000_000) / microseconds.max(1)
}

/// 1 if the counter's power lies above the sensor's range, -1 if below, and 0 if the sensor could explain it. A sensor
/// may be off by 4 %, and by as much as it has moved.
fn side(mean_uw: u64, lowest_uw: u64, highest_uw: u64) -> i8 {
    let allowed_uw = (highest_uw / 25).max(highest_uw - lowest_uw);
    let middle_uw = lowest_uw.midpoint(highest_uw);
    if mean_uw.abs_diff(middle_uw) <= allowed_uw { 0 } else { mean_uw.cmp(&middle_uw) as i8 }
}

impl Suspicion {
    /// Takes a frame's reading, or none if the counter is missing or has been replaced. It tells whether the counter
    /// is suspect. An audit must have been running since the previous frame if `is_audited`.
    pub fn add(&mut self, reading: Option<CounterReading>, is_audited: bool) -> bool {
        let (Some(last), Some(now)) = (self.last, reading) else {
            *self = Self { last: reading, ..Self::default() };
            return false;
        };
        self.last = reading;
        let widen = |(first, lowest, highest): (_, u64, u64)| {
            (first, lowest.min(now.power_uw), highest.max(now.power_uw))
        };
        let step = (last, last.power_uw, last.power_uw);
        let was_suspect = self.steps.abs() >= SUSPECT_STEPS;
        self.audited = (is_audited && was_suspect).then(|| widen(self.audited.unwrap_or(step)));
        let (first, lowest_uw, highest_uw) = self.audited.unwrap_or(widen(step));
        let (length_ns, side) =
            (now.table_ns.saturating_sub(first.table_ns), side(mean_uw(first, now), lowest_uw, highest_uw));
        if self.audited.is_some() {
            if length_ns >= AUDIT_NS.0 && side != self.steps.signum() {
                self.steps = 0;
            }
        } else if length_ns > LONG_STEP_NS {
            self.steps = if side == self.steps.signum() {
                self.steps.saturating_add(side).max(-i8::MAX)
            } else {
                side
            };
        }
        self.steps.abs() >= SUSPECT_STEPS
    }
}

/// The audits of one sampler, which all of its packages share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Audits {
    since_ns: Option<u64>,
    paused_until_ns: u64,
}

impl Audits {
    /// Starts or ends an audit after a frame at this time, given whether any counter is suspect.
    pub fn update(&mut self, now_ns: u64, is_suspect: bool) {
        match self.since_ns.map(|since_ns| now_ns.saturating_sub(since_ns)) {
            None if is_suspect && now_ns >= self.paused_until_ns => self.since_ns = Some(now_ns),
            Some(length_ns) if !is_suspect || length_ns > AUDIT_NS.1 => {
                *self =
                    Self { since_ns: None, paused_until_ns: now_ns.saturating_add(length_ns * PAUSE_FACTOR) };
            }
            _ => {}
        }
    }

    /// Whether the sampler is to read on every grid line.
    pub fn is_running(&self) -> bool {
        self.since_ns.is_some()
    }
}
