//! The rules that say what is wrong with a GPU. Findings, `health`, `top` and `serve` all apply these, so they agree.
//!
//! Firmware reports some conditions that are not there. So a rule believes a report of throttling or of a slow clock
//! only if a second sensor agrees, and it takes each limit from the GPU where the GPU states one.

mod checks;
mod clock;
mod figures;
mod grade;
mod heat;
mod links;
mod states;
mod throttling;

pub use checks::{CHECKS, Rule, inherit};
pub use clock::best_pace;
pub(crate) use clock::slow_clock;
pub use figures::{Cause, GpuFigures, mark_as_instinct};
pub use grade::{Grade, Judgement};
pub(crate) use links::faulty_links;
pub use states::{COSTLY_STATES, LINK_STATES, OTHER_STATES, RUN_LIMITS};
pub use throttling::is_confirmed;
