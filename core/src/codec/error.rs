//! Why a name was refused.

use core::fmt;

/// Longer names are refused unread.
pub const MAX_NAME_BYTES: usize = 256;

/// What is wrong with an event name. Each variant holds the part at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum NameError<'a> {
    /// Longer than [`MAX_NAME_BYTES`]; holds the length.
    TooLong(usize),
    /// Nothing stands before the qualifier.
    Empty,
    /// No row of the catalog matches.
    Unknown(&'a str),
    /// A row matches, but this index is not below the limit.
    Index(&'a str, u16),
    /// The prefix names another component than `amd_smi`.
    Component(&'a str),
    /// The qualifier is not `device`, `pci` or `visible`.
    Qualifier(&'a str),
    /// The qualifier's value is not a plain number.
    Number(&'a str),
    /// The qualifier's value is not a PCI address.
    Address(&'a str),
    /// A second qualifier follows the first.
    Repeated(&'a str),
}

impl fmt::Display for NameError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLong(bytes) => {
                write!(f, "the name has {bytes} bytes, and the limit is {MAX_NAME_BYTES}")
            }
            Self::Empty => f.write_str("the name is empty"),
            Self::Unknown(name) => write!(f, "no event is called {name:?}"),
            Self::Index(index, limit) => write!(f, "the index {index} must be below {limit}"),
            Self::Component(prefix) => write!(f, "the prefix {prefix:?} is not \"amd_smi\""),
            Self::Qualifier(part) => {
                write!(f, "the qualifier {part:?} is not device=N, pci=ADDRESS or visible=N")
            }
            Self::Number(part) => write!(f, "the qualifier {part:?} needs a whole number, in digits only"),
            Self::Address(part) => write!(f, "the qualifier {part:?} needs an address such as 0000:05:00.0"),
            Self::Repeated(part) => {
                write!(f, "the qualifier {part:?} follows another, and only one is allowed")
            }
        }
    }
}

impl core::error::Error for NameError<'_> {}
