//! Perfetto traces, smitap's only stored format: what one holds, and how it is written and read.
//!
//! A trace is a [`Header`], any number of [`Frame`]s and an [`Ending`]. A file may hold several in a row.

mod header;
pub(crate) mod proto;
mod reader;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod tracks;
mod writer;

pub use header::{Column, Gpu, Header};
pub use reader::{ReadError, Reader};
use smitap_core::Reading;
pub use writer::Writer;

/// The version of the format that this build writes, and the newest that it reads.
pub const FORMAT_VERSION: u64 = 1;

/// One sample of every column, and what regions did since the previous one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame<'a> {
    /// When it was taken, by `CLOCK_BOOTTIME`.
    pub time_ns: u64,
    /// One reading for each of the header's columns.
    pub readings: &'a [Reading],
    /// Regions that appear for the first time. They are numbered from 0 in order of appearance.
    pub new_regions: &'a [String],
    /// Each region's marks are in order, and none is later than the frame.
    pub marks: &'a [Mark],
}

/// Something that a region did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// When, by `CLOCK_BOOTTIME`.
    pub time_ns: u64,
    /// The region's number.
    pub region: u32,
    /// What it did.
    pub kind: MarkKind,
}

/// A region is active while at least one call of it is open. Marks bound those stretches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkKind {
    /// A call began while no other was open.
    Begin,
    /// The last open call ended.
    End,
    /// This many calls began while another was open.
    Joined(u64),
    /// Stretches that came too fast to be listed one by one.
    Folded {
        /// How many.
        stretches: u32,
        /// Their length together.
        ns: u64,
    },
}

/// What a recorder writes last. A trace without it was cut short.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ending {
    /// Samples that were due and not taken.
    pub missed: u64,
}
