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

mod amdsmi;
mod control;
mod derived;
mod descriptor;
mod device;
mod error;
mod event;
mod files;
pub mod job;
mod kfd;
mod names;
mod options;
mod process;
mod query;
mod region;
mod reserve;
mod route;
mod sampler;
mod session;
mod set;
mod sim;
mod suggest;
mod sysfs;
pub mod trace;
mod visible;

pub use amdsmi::LibraryInfo;
pub use control::DEFAULT;
pub use device::Device;
pub use error::{Error, Result};
pub use event::{Event, Listing};
pub use kfd::Process;
pub use names::Sample;
pub use options::{Options, Source};
pub use process::now_ns;
pub use query::MAX_EVENTS;
pub use region::{MAX_REGION_NAME_BYTES, REGIONS_DIR, Region, RegionError, RegionOptions, Regions};
pub use sampler::{FrameError, FrameReader, PERIODS, Sampler};
pub use session::Smitap;
pub use set::{Access, EventSet};
pub use sim::{Fault, Simulation};
pub use smitap_core::decode::Field;
pub use smitap_core::ring::Stamp;
pub use smitap_core::{Category, Code, Gap, Kind, NO_VALUE, PciAddress, Reading, Scope, Status};
