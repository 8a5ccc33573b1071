//! One thing that is wrong.

/// The rule that a finding comes from, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum FindingKind {
    /// A GPU counted new errors, failed or was lost.
    Errors,
    /// A GPU's firmware held its clock down.
    Throttled,
    /// One rank took much longer than the others.
    Straggler,
    /// A GPU did next to nothing.
    Idle,
    /// A GPU's memory was nearly full.
    MemoryFull,
}

impl FindingKind {
    /// The word that outputs use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Errors => "errors",
            Self::Throttled => "throttled",
            Self::Straggler => "straggler",
            Self::Idle => "idle",
            Self::MemoryFull => "memory_full",
        }
    }
}

/// One thing that is wrong, and where.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// Which rule found it.
    pub kind: FindingKind,
    /// The node.
    pub host: String,
    /// The device, unless it is about a rank that has several.
    pub device: Option<usize>,
    /// The rank that it is about, or the only one that has the device.
    pub rank: Option<u32>,
    /// A sentence with its figures. It may hold names that a user chose, unescaped.
    pub text: String,
}
