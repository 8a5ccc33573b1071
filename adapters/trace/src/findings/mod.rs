//! What the figures of some GPUs mean, in sentences. The rules are the same for a finished run and a live node.
//!
//! ```
//! use smitap_trace::findings::{FindingKind, GpuFigures, of_gpus};
//!
//! let mut gpu = GpuFigures::new("node1", 3);
//! gpu.add_change("accumulation_counter", 1000);
//! gpu.add_change("hbm_thrm_violation_acc", 900);
//! // The firmware's word counts only if a second sensor agrees.
//! assert_eq!(of_gpus(&[gpu.clone()]), []);
//! let mut degrees = smitap_core::stats::Running::default();
//! degrees.push(93.0);
//! gpu.add_values("temp_current_sensor=2", &degrees);
//! let found = of_gpus(&[gpu]);
//! assert_eq!(found[0].kind, FindingKind::Throttled);
//! assert_eq!(found[0].text, "GPU 3 was throttled by the memory's temperature 90 % of the time.");
//! ```

mod finding;
mod gpus;
mod ranks;
mod run;

pub use finding::{Finding, FindingKind};
pub use gpus::of_gpus;
pub use run::{gpu_figures, judge, of_summary};

pub use crate::rules::{Cause, GpuFigures};

pub use smitap_node::event::evidence::{CYCLES, ERROR_EVENTS, THROTTLE_FLAGS, is_throttle_event};
