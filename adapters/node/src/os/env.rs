//! The environment.

use std::env;

/// A variable that is set. An empty one counts as unset.
pub fn variable(name: &str) -> Option<std::ffi::OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
