//! AMD GPU telemetry as named events, read inside your own process.
//!
//! ```
//! # fn main() -> smitap::Result<()> {
//! # let simulated = smitap::Options::default().simulation("mi300x".parse()?);
//! # let node = smitap::Smitap::open_with(&simulated)?;
//! // `node` is from `smitap::Smitap::open()`.
//! let mut set = node.set(&["power:device=0", "temperature:device=0"])?;
//! if let Some(microwatts) = set.read()[0].value() {
//!     println!("{} W", microwatts / 1_000_000);
//! }
//! # assert_eq!(set.read()[1].status(), smitap::Status::Ok);
//! # Ok(())
//! # }
//! ```
//!
//! An [`EventSet`] asks the driver on the caller's thread. A [`Sampler`] asks it on a thread of its own, and
//! a read of its latest frame takes no lock or system call. Either gives a [`Reading`] for each event: a
//! number, or a [`Status`] that says why there is none. A [`Simulation`] stands in for GPUs when asked to.

// A part that only a feature uses is unused without that feature.
#![cfg_attr(
    not(all(feature = "derived", feature = "record", feature = "sim")),
    allow(dead_code, unused_imports)
)]

// These are the layers. Each imports only from those before it.
mod limits;
mod order;
mod storage;

mod error;

mod os;

mod device;

mod source;

mod event;

mod read;

mod sample;

#[cfg(feature = "record")]
mod record;

#[cfg(feature = "record")]
pub mod findings;

mod options;

mod front;

pub use device::Device;
pub use error::{Error, ErrorKind, RegionError, Result};
pub use event::listing::Sample;
pub use event::{Event, Listing};
pub use front::Smitap;
pub use limits::{MAX_EVENTS, MAX_REGION_NAME_BYTES};
pub use options::Options;
pub use os::clock::now_ns;
pub use read::control::DEFAULT;
pub use read::guard::{Settings, SettingsGuard};
pub use read::set::{Access, EventSet};
#[cfg(feature = "record")]
pub use record::job::{self, CallPackage, CallSummary, RankSummary, RegionSummary, Summary};
#[cfg(feature = "record")]
#[doc(hidden)]
pub use record::region::stack;
#[cfg(feature = "record")]
pub use record::region::{Call, Region, RegionId, RegionOptions, Regions};
pub use sample::{Frame, FrameError, FrameReader, Frames, PERIODS, Sampler};
pub use smitap_core::decode::Field;
pub use smitap_core::energy::{Energy, Verdict};
pub use smitap_core::ring::Stamp;
pub use smitap_core::stats::Running;
pub use smitap_core::{
    Category, Code, Gap, Key, Kind, Metric, NO_VALUE, PciAddress, Reading, Scope, Status, Unit,
};
pub use source::amdsmi::LibraryInfo;
pub use source::cpu::domains::{Domain, HostCounter, HostCounters};
pub use source::kfd::{Owner, Process};
pub use source::node::Source;
#[cfg(feature = "sim")]
pub use source::sim::{Fault, Simulation};

/// The graph that joins formulas. It is for the command, and no stable interface.
#[doc(hidden)]
pub mod formula {
    pub use crate::event::derived::graph::{Graph, Part};
}

/// Traces, and the recordings that write them. They are for the command, and no stable interface.
#[cfg(feature = "record")]
#[doc(hidden)]
pub mod trace {
    pub use crate::record::output::content::Content;
    pub use crate::record::output::file::PendingFile;
    pub use crate::record::plan::{Depth, RecordingPlan, USUAL_GAUGES};
    pub use crate::record::recorder::{Destination, Recorder};
    pub use crate::record::trace::*;

    /// The two kinds of shared memory of a recording, for the fuzzer.
    #[doc(hidden)]
    pub mod shared {
        pub use crate::os::memfd::Memory;
        pub use crate::record::edges::{Action, Log, LogReader, Merger};
        pub use crate::record::feed::{Feed, Follower};
    }
}
