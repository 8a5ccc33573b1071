//! The result of one check.

/// How a check came out, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Pass,
    /// The GPU or its driver does not give what the check needs.
    Unknown,
    Warn,
    Fail,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Unknown => "unknown",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }
}

/// A verdict, and the words that give its figures.
pub type Judgement = (Verdict, String);

pub struct Check {
    /// None for a check of the whole node.
    pub device: Option<usize>,
    pub name: &'static str,
    pub verdict: Verdict,
    pub text: String,
}

impl Check {
    pub fn new(device: Option<usize>, name: &'static str, (verdict, text): Judgement) -> Self {
        Self { device, name, verdict, text }
    }
}
