//! Starts this process's regions, and says so if a trace that the user asked for cannot be had.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use smitap::{Options, Regions, Smitap};
use smitap_node::os::env::variable;
use smitap_node::os::signals::BlockedSignals;
use smitap_regions::handover::{Address, tell_of_failure};
use smitap_trace::region::start_for_recorders;

/// The regions and the name of their trace, if they write one.
static TRACED: OnceLock<(&'static Regions, PathBuf)> = OnceLock::new();

/// Gives nothing if nobody would see the regions, or if they cannot start.
pub fn regions() -> Option<&'static Regions> {
    let _signals = BlockedSignals::new();
    let (output, recorders) = (variable("SMITAP_OUTPUT").map(PathBuf::from), Address::inherited());
    if let Some(output) = output {
        match start(Some(&output)) {
            Ok(regions) => {
                TRACED.set((regions, output)).ok();
                // SAFETY: the handler takes no argument, and this library is never unloaded.
                unsafe { libc::atexit(finish_trace) };
                return Some(regions);
            }
            Err(error) => complain("no trace will be written to", &output, &error),
        }
    }
    if recorders.is_empty() {
        return None;
    }
    start(None).inspect_err(|_| tell_of_failure(&recorders)).ok()
}

fn start(output: Option<&PathBuf>) -> smitap::Result<&'static Regions> {
    let mut options = Options::default();
    options.ignore_definitions = true;
    Ok(Box::leak(Box::new(start_for_recorders(&*Smitap::open_with(&options)?, output)?)))
}

extern "C" fn finish_trace() {
    if let Some((regions, output)) = TRACED.get()
        && let Ok(Err(error)) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| regions.finish()))
    {
        complain("the trace is cut short in", output, &error);
    }
}

/// Writes one line to standard error, with a single call so that the lines of several ranks do not mix.
fn complain(what: &str, output: &Path, error: &smitap::Error) {
    let line = format!("smitap: {what} {} (SMITAP_OUTPUT): {error}", output.display());
    let line = line.replace(char::is_control, " ") + "\n";
    let mut stream = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: the pointers are to live locals of the lengths given.
    unsafe {
        // Writing to a pipe without a reader would raise SIGPIPE.
        if libc::poll(&mut stream, 1, 0) >= 0 && stream.revents & (libc::POLLERR | libc::POLLHUP) == 0 {
            libc::write(stream.fd, line.as_ptr().cast(), line.len());
        }
    }
}
