//! The result of one check on one GPU.

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pass,
    Fail,
    CannotTell,
    Skipped,
}

/// An outcome, and the sentence that gives its figures or its cause.
pub(super) type Judgement = (Outcome, String);

#[derive(Debug, Serialize)]
pub struct Checked {
    pub check: &'static str,
    pub device: usize,
    pub verdict: Outcome,
    pub message: String,
    pub assumed: Value,
    pub measured: Value,
}

impl Checked {
    pub(super) fn new(
        check: &'static str,
        device: usize,
        (verdict, message): Judgement,
        assumed: Value,
        measured: Value,
    ) -> Self {
        Self { check, device, verdict, message, assumed, measured }
    }
}

impl std::fmt::Display for Checked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verdict = match self.verdict {
            Outcome::Pass => "pass",
            Outcome::Fail => "FAIL",
            Outcome::CannotTell => "cannot tell",
            Outcome::Skipped => "skipped",
        };
        write!(f, "device {} {}: {verdict}: {}", self.device, self.check, self.message)
    }
}

/// Milliseconds, to the microsecond.
pub(super) fn ms(ns: i64) -> f64 {
    (ns / 1000) as f64 / 1e3
}

/// The value that this share of the values does not exceed.
pub(super) fn quantile(values: &[i64], share: f64) -> Option<i64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable();
    sorted.get(((values.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied()
}
