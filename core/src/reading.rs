//! A value with its status. A missing value has a reason and is never a number.

use core::fmt;

/// What stands in a value's place in flat arrays when its status has no value.
pub const NO_VALUE: i64 = i64::MIN;

/// A number as its source gives it, or the reason that there is none.
pub type Raw = Result<i64, Gap>;

/// How a reading came about. The numbers are part of the C ABI and of stored traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(u8)]
#[non_exhaustive]
pub enum Status {
    /// Read from the device.
    Ok = 0,
    /// Worked out, not measured.
    Estimated = 1,
    /// This GPU, driver or library does not report it.
    Unsupported = 2,
    /// Another device of the package reports it.
    Shared = 3,
    /// It needs a permission.
    Denied = 4,
    /// The GPU is runtime-suspended and was left so.
    Asleep = 5,
    /// A passing state, such as a reset.
    Busy = 6,
    /// The device or its file is gone.
    Lost = 7,
    /// The source gave something that cannot be decoded.
    Malformed = 8,
    /// Not sampled yet.
    Pending = 9,
    /// A derived event's formula gives `None`, divides by zero or is out of range.
    Undefined = 10,
    /// The GPU is there, but its firmware has stopped answering or has met a fatal error.
    Failed = 11,
}

impl Status {
    /// Every status, in the order of its number.
    pub const ALL: [Self; 12] = [
        Self::Ok,
        Self::Estimated,
        Self::Unsupported,
        Self::Shared,
        Self::Denied,
        Self::Asleep,
        Self::Busy,
        Self::Lost,
        Self::Malformed,
        Self::Pending,
        Self::Undefined,
        Self::Failed,
    ];

    /// The status with this number.
    #[inline]
    pub fn from_number(number: u8) -> Option<Self> {
        Self::ALL.get(usize::from(number)).copied()
    }

    /// Whether a reading with this status holds a number.
    #[inline]
    pub const fn has_value(self) -> bool {
        matches!(self, Self::Ok | Self::Estimated)
    }

    /// The word that outputs use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Estimated => "estimated",
            Self::Unsupported => "unsupported",
            Self::Shared => "shared",
            Self::Denied => "denied",
            Self::Asleep => "asleep",
            Self::Busy => "busy",
            Self::Lost => "lost",
            Self::Malformed => "malformed",
            Self::Pending => "pending",
            Self::Undefined => "undefined",
            Self::Failed => "failed",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Why there is no value: the statuses that hold none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[allow(missing_docs, reason = "each is described at `Status`")]
pub enum Gap {
    Unsupported,
    Shared,
    Denied,
    Asleep,
    Busy,
    Lost,
    Malformed,
    Pending,
    Undefined,
    Failed,
}

impl Gap {
    /// The status that reports this gap.
    #[inline]
    pub const fn status(self) -> Status {
        match self {
            Self::Unsupported => Status::Unsupported,
            Self::Shared => Status::Shared,
            Self::Denied => Status::Denied,
            Self::Asleep => Status::Asleep,
            Self::Busy => Status::Busy,
            Self::Lost => Status::Lost,
            Self::Malformed => Status::Malformed,
            Self::Pending => Status::Pending,
            Self::Undefined => Status::Undefined,
            Self::Failed => Status::Failed,
        }
    }
}

/// One event's value at one moment, or the reason that it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Reading {
    value: i64,
    status: Status,
}

impl Reading {
    /// The reading of an event that has not been sampled yet.
    pub const PENDING: Self = Self::missing(Gap::Pending);

    /// A measured value.
    #[inline]
    pub const fn ok(value: i64) -> Self {
        Self { value, status: Status::Ok }
    }

    /// A value that was worked out.
    #[inline]
    pub const fn estimated(value: i64) -> Self {
        Self { value, status: Status::Estimated }
    }

    /// No value, for this reason.
    #[inline]
    pub const fn missing(gap: Gap) -> Self {
        Self { value: NO_VALUE, status: gap.status() }
    }

    /// Joins a value and a status that were stored apart. The value counts only if the status has one.
    #[inline]
    pub const fn from_parts(value: i64, status: Status) -> Self {
        Self { value: if status.has_value() { value } else { NO_VALUE }, status }
    }

    /// The number, if there is one.
    #[inline]
    pub const fn value(self) -> Option<i64> {
        if self.status.has_value() { Some(self.value) } else { None }
    }

    /// The number, or [`NO_VALUE`].
    #[inline]
    pub const fn value_or_marker(self) -> i64 {
        self.value
    }

    /// How the reading came about.
    #[inline]
    pub const fn status(self) -> Status {
        self.status
    }
}

impl From<Raw> for Reading {
    #[inline]
    fn from(raw: Raw) -> Self {
        raw.map_or_else(Self::missing, Self::ok)
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Status::Ok => self.value.fmt(f),
            Status::Estimated => write!(f, "{} (estimated)", self.value),
            gap => gap.fmt(f),
        }
    }
}
