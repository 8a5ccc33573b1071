//! The environment.

use std::env;
use std::ffi::OsString;

/// The variables that a privileged program takes from its caller. None names a file, a library, a simulation or a
/// recorder, and any variable that is not listed is left out.
const HARMLESS: [&str; 5] =
    ["SMITAP_CPUS", "SMITAP_GPUS", "SMITAP_INTERVAL", "SMITAP_SHARE", "SMITAP_SOURCE"];

/// Whether this program has rights that its caller lacks, as through setuid, setgid or file capabilities.
fn is_privileged() -> bool {
    // SAFETY: the call takes only a number.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// A variable that is set. An empty one counts as unset, and so do most in a privileged program.
pub fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty() && (HARMLESS.contains(&name) || !is_privileged()))
}
