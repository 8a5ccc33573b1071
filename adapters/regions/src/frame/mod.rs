//! What a recording consists of, in memory: a [`Header`], any number of [`Frame`]s and an [`Ending`].

mod calls;
mod column;
mod digest;
mod header;

use std::sync::Arc;

pub use calls::{CallMark, Crowd, fold_calls};
pub use column::{Column, METERED_EVENTS};
pub use digest::{ColumnDigest, Digest, PathDigest, RegionDigest, TrackSums};
pub use header::{Gpu, Header, Setting};
use smitap_core::Reading;

use crate::limits::Limits;

/// One sample of every column, and what regions did since the previous one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame<'a> {
    /// When it was taken, by `CLOCK_BOOTTIME`.
    pub time_ns: u64,
    /// One reading for each of the header's columns.
    pub readings: &'a [Reading],
    /// Regions that appear for the first time. They are numbered from 0 in order of appearance.
    pub new_regions: &'a [RegionTrack],
    /// Each region's marks are in order, and none is later than the frame.
    pub marks: &'a [Mark],
    /// Whether it is there only to show the energy up to the frames before it. It does not count as a sample.
    pub trailing: bool,
    /// In a thinned trace, what the recorder made of all samples since the previous frame, this one included.
    pub digest: Option<&'a Digest>,
}

/// One region of one process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RegionTrack {
    /// The region's name.
    pub name: String,
    /// `None` stands for the header's own process, rank and GPUs.
    pub process: Option<Arc<RegionProcess>>,
}

impl From<&str> for RegionTrack {
    fn from(name: &str) -> Self {
        Self { name: name.into(), process: None }
    }
}

/// A process whose regions another process has recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RegionProcess {
    /// Its id.
    pub pid: u32,
    /// Its rank, if a launcher started it.
    pub rank: Option<u32>,
    /// Its GPUs, by [`Gpu::device`].
    pub devices: Vec<usize>,
    /// Whether other ranks of the node evidently have some of them.
    pub shares_gpus: bool,
}

/// Something that a region did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    /// When, by `CLOCK_BOOTTIME`.
    pub time_ns: u64,
    /// The region's number.
    pub region: u32,
    /// What it did.
    pub kind: MarkKind,
}

/// A region is active while at least one call of it is open. Marks bound those stretches, and tell of each call.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// This much work was added since the last such mark.
    Work(f64),
    /// Its process has ended. An open stretch ends here, and counts as unfinished.
    Gone,
    /// Something about a single call. Traces before format 3 have none.
    Call(CallMark),
}

/// What a recorder writes last. A trace without it was cut short.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ending {
    /// Samples that were due and not taken.
    pub missed: u64,
    /// Processes whose regions are lacking.
    pub lost_processes: u64,
    /// The limits that have cost it something.
    pub limits: Limits,
    /// The devices that another user's process was using at the end, as [`device_bits`].
    pub strangers: u128,
    /// How the measured command ended, with 128 added for a signal.
    pub exit_status: Option<u8>,
}

/// A bit for each of some devices. A node has no more devices than there are bits.
pub fn device_bits(devices: impl IntoIterator<Item = usize>) -> u128 {
    devices.into_iter().fold(0, |bits, device| bits | 1 << (device % 128))
}

/// The devices of such bits.
pub fn devices_of(bits: u128) -> Vec<usize> {
    (bits.trailing_zeros() as usize..128 - bits.leading_zeros() as usize)
        .filter(|device| bits >> device & 1 == 1)
        .collect()
}
