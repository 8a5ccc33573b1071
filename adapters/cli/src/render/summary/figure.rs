//! An amount of energy and a gauge's statistics, as every record for programs has them.

use serde::Serialize;
use smitap_core::energy::Energy;
use smitap_core::stats::Running;

/// Drops the digits below a microjoule, which come from adding floats and not from the sensor.
pub fn rounded(joules: f64) -> f64 {
    (joules * 1e6).round() / 1e6
}

/// An amount of energy, with its bounds and its verdict.
#[derive(Clone, Serialize)]
pub struct Figure {
    pub energy_j: Option<f64>,
    pub energy_bounds_j: Option<[f64; 2]>,
    pub quality: &'static str,
    pub doubts: Vec<&'static str>,
}

impl From<Energy> for Figure {
    fn from(energy: Energy) -> Self {
        Self {
            energy_j: energy.joules().map(rounded),
            energy_bounds_j: energy.bounds().map(|bounds| <[f64; 2]>::from(bounds).map(rounded)),
            quality: energy.quality(),
            doubts: energy.verdict().doubts().collect(),
        }
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Statistics {
    pub count: u64,
    pub mean: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub stddev: Option<f64>,
}

impl From<&Running> for Statistics {
    fn from(values: &Running) -> Self {
        let stddev = values.variance().map(f64::sqrt);
        Self { count: values.count(), mean: values.mean(), min: values.min(), max: values.max(), stddev }
    }
}
