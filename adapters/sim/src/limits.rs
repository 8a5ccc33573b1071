//! A simulated GPU's power cap and clock limit, and what they do to its speed and power.
//!
//! A quarter of its usual power does not depend on the clock, and the rest goes with the clock's cube. So a fixed
//! amount of work takes the least energy at 3/8 of the usual power, and has the least product of energy and time at 3/4.

const STATIC_SHARE: f64 = 0.25;
/// No cap slows it by more than this.
const LOWEST_SPEED: f64 = 0.25;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct GpuLimits {
    pub cap_watts: Option<f64>,
    pub mhz: Option<u64>,
}

/// How a GPU runs.
#[derive(Clone, Copy)]
pub(super) struct OperatingPoint {
    pub watts: f64,
    /// The amplitude of the power's sine.
    pub swing: f64,
    /// The clock, as a share of the usual one.
    pub speed: f64,
}

impl GpuLimits {
    /// What becomes of the usual pace at this clock. A GPU that is held back draws a steady power.
    pub fn pace(&self, usual: OperatingPoint, usual_mhz: f64) -> OperatingPoint {
        let cap = self.cap_watts.unwrap_or(f64::MAX);
        let by_cap = libm::cbrt((cap / usual.watts - STATIC_SHARE) / (1.0 - STATIC_SHARE)).max(LOWEST_SPEED);
        let speed = by_cap.min(self.mhz.map_or(1.0, |mhz| mhz as f64 / usual_mhz));
        if speed >= 1.0 {
            return OperatingPoint { swing: usual.swing.min(cap - usual.watts), ..usual };
        }
        OperatingPoint {
            watts: usual.watts * (STATIC_SHARE + (1.0 - STATIC_SHARE) * speed * speed * speed),
            swing: 0.0,
            speed,
        }
    }
}
