//! The load of a simulated node.

use super::node::{Node, opened};
use crate::boundary::{Fallible, guard, store};
use crate::result::Outcome;

#[cfg(feature = "sim")]
fn simulation(node: &smitap::Smitap) -> Fallible<&smitap::Simulation> {
    let real = || smitap::Error::Option("only a simulated node has a load to set; see SMITAP_SIM".into());
    Ok(node.simulation().ok_or_else(real)?)
}

/// Runs one method of the node's simulation.
macro_rules! simulated {
    ($node:expr, $($call:tt)*) => {{
        #[cfg(feature = "sim")]
        let result = simulation($node)?.$($call)*;
        #[cfg(not(feature = "sim"))]
        let result = Err(smitap::Error::MissingFeature { what: "a simulated load".into(), feature: "sim" });
        Fallible::Ok(result?)
    }};
}

/// Makes the package of a simulated device draw a steady power from now on. It is refused on a real node.
#[unsafe(no_mangle)]
#[cfg_attr(not(feature = "sim"), allow(unused))]
pub unsafe extern "C" fn smitap_simulate_load(node: *const Node, device: usize, watts: f64) -> Outcome {
    guard(|| {
        // SAFETY: the header's terms.
        let node = unsafe { opened(node) }?;
        simulated!(node, set_load(device, watts))
    })
}

/// The joules that the package of a simulated device has truly used since boot.
#[unsafe(no_mangle)]
#[cfg_attr(not(feature = "sim"), allow(unused))]
pub unsafe extern "C" fn smitap_true_joules(node: *const Node, device: usize, joules: *mut f64) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        store(joules, "joules", || {
            let node = opened(node)?;
            simulated!(node, true_joules(device))
        })
    })
}
