//! What a rule says.

/// How a check came out, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// Nothing is wrong.
    Pass,
    /// The GPU or its driver does not give what the check needs.
    Unknown,
    /// The GPU can run jobs, but somebody should look at it.
    Warn,
    /// The GPU is not fit for a job.
    Fail,
}

impl Grade {
    /// The word that outputs use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Unknown => "unknown",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }
}

/// A grade with the words that give its figures, or else the name of an event that the rule needs and lacks.
pub type Judgement = Result<(Grade, String), &'static str>;
