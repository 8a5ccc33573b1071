//! What the readers of files hand to a job.

use smitap_regions::account::Totals;
use smitap_regions::frame::{Ending, Header};

use super::runs::TraceTotals;

/// What a job learns from its files, in the order in which it is to take it.
pub enum ReplayStep {
    Warning(String),
    /// Something is missing, for this reason.
    Lack(String),
    /// A trace has begun on the node with this name.
    Header(Box<Header>, String),
    Ending(Ending),
    /// The totals of the traces whose headers have come since the last totals.
    Totals(Box<Totals>, Vec<TraceTotals>),
}
