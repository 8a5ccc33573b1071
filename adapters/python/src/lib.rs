//! `smitap._native`, the compiled part of the Python package. The doc comments of its classes are their docstrings.

#![cfg(feature = "module")]

mod arrow;
mod columns;
mod errors;
mod fork;
mod records;

mod event;
mod guard;
mod sampler;
mod set;

mod ended;
mod scope;
mod session;
mod settler;
mod wait;

mod bench;
mod load;
mod node;
mod region;
mod summary;
mod trace;
mod training;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use pyo3::prelude::*;

/// Runs the `smitap` command in this process, and gives its exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let code = py.detach(|| smitap_cli::main(arguments));
    // Python's exit does not know of this buffer.
    std::io::stdout().flush().ok();
    (0..=u8::MAX).find(|status| ExitCode::from(*status) == code).unwrap_or(1)
}

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::{
        arrow::{array_capsules, stream_capsule},
        bench::{Bench, bench},
        command,
        event::Event,
        fork::after_fork,
        guard::Guard,
        load::{simulate_load, true_joules},
        node::{Node, open},
        region::{Region, region},
        sampler::Sampler,
        session::{finish, totals, worker_variables},
        set::EventSet,
        summary::summary_json,
        trace::TraceFiles,
        training::{packages_used, start_on_gpus},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
