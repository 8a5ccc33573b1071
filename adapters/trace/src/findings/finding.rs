//! One thing that is wrong.

/// The rule that a finding comes from, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum FindingKind {
    /// A GPU counted new errors, failed or was lost.
    Errors,
    /// A GPU's PCIe or XGMI link was narrow or down.
    Link,
    /// A GPU's firmware held its clock down.
    Throttled,
    /// A GPU was busy at a fraction of its clock, and reported no cause.
    SlowClock,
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
            Self::Link => "link",
            Self::Throttled => "throttled",
            Self::SlowClock => "slow_clock",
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
