//! Perfetto traces, smitap's only stored format: what one holds, and how it is written and read.
//!
//! A trace is a header, any number of frames and an ending. A file may hold several in a row.

mod blocks;
mod counters;
mod decoder;
pub(crate) mod deflation;
mod digest;
mod header;
mod host;
mod lanes;
#[cfg(test)]
mod made_up;
mod marks;
mod packets;
pub(crate) mod proto;
mod reader;
mod slices;
#[cfg(test)]
pub(crate) mod tests;
mod timelines;
pub(crate) mod totals;
pub(crate) mod tracks;
mod values;
mod writer;

pub use reader::Reader;
pub use writer::Writer;

/// The version of the format that this build writes, and the newest that it reads.
pub const FORMAT_VERSION: u64 = 3;

/// Why a file, or the rest of it, cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The system refused.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It does not begin with a header of smitap's.
    #[error("not a trace that smitap wrote, or cut or damaged before its first sample")]
    Foreign,
    /// It has this version of the format.
    #[error("written in trace format {0} by a newer smitap; this one reads formats 1 to {FORMAT_VERSION}")]
    Newer(u64),
    /// It stops before its ending.
    #[error("cut short, so it counts up to its last whole sample")]
    Cut,
    /// A checksum is wrong, or it holds something that smitap does not write.
    #[error("damaged, so it counts up to its last whole sample before the damage")]
    Damaged,
}
