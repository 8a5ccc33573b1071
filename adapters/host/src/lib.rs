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

mod front;
mod options;

pub use front::Smitap;
pub use options::Options;
pub use smitap_core::decode::Field;
pub use smitap_core::energy::{Energy, EnergyParts, Verdict};
pub use smitap_core::ring::Stamp;
pub use smitap_core::stats::{Running, RunningParts, Sparkline};
pub use smitap_core::{
    Axis, Category, Code, Expansion, Gap, Key, Kind, Metric, NO_VALUE, NameError, PciAddress, Raw, Reading,
    Row, Scope, Status, Unit,
};
pub use smitap_node::device::Device;
pub use smitap_node::error::{Error, ErrorKind, RegionError, Result};
pub use smitap_node::event::listing::Sample;
pub use smitap_node::event::{Event, Listing};
pub use smitap_node::gpus::Gpus;
pub use smitap_node::limits::{MAX_EVENTS, MAX_REGION_NAME_BYTES};
pub use smitap_node::os::clock::now_ns;
pub use smitap_node::read::control::DEFAULT;
pub use smitap_node::read::guard::{Settings, SettingsGuard};
pub use smitap_node::read::set::{Access, EventSet};
pub use smitap_node::sample::{Frame, FrameError, FrameReader, Frames, PERIODS, Sampler};
pub use smitap_node::source::amdsmi::LibraryInfo;
pub use smitap_node::source::cpu::domains::{Domain, HostCounter, HostCounters};
pub use smitap_node::source::kfd::{Owner, Process};
pub use smitap_node::source::node::Source;
#[cfg(feature = "sim")]
pub use smitap_sim::{Fault, Simulation};
#[cfg(feature = "record")]
pub use smitap_trace::findings;
#[cfg(feature = "record")]
pub use smitap_trace::job::{CallPackage, CallSummary, PathSummary, RankSummary, RegionSummary, Summary};
#[cfg(feature = "record")]
pub use smitap_trace::region::{BenchOptions, BenchSummary, Call, Region, RegionId, RegionOptions, Regions};

/// A job's energy and statistics, and the rows of its traces.
#[cfg(feature = "record")]
pub mod job {
    pub use smitap_node::os::launch::Launch;
    pub use smitap_regions::frame::{Column, Gpu, Header, Setting};
    pub use smitap_trace::format::ReadError;
    pub use smitap_trace::job::{
        CallPackage, CallRow, CallSummary, DomainSummary, EventSummary, NodeSummary, PackageSummary,
        PathSummary, RankSummary, RegionSummary, Rows, RunSummary, SampleRow, Spread, Summary, TraceFile,
    };
}
