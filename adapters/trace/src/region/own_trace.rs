//! The trace that a program writes by itself.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use crate::output::file::PendingFile;
use crate::recorder::{Destination, Recorder};
use smitap_node::error::Result;
use smitap_node::os::thread::lock_briefly;
use smitap_regions::frame::Header;

/// What the process as a whole has written. A forked child may find it locked for good, and does without.
static TRACES: Mutex<Traces> = Mutex::new(Traces { inherited: Vec::new(), unfinished: None });

struct Traces {
    /// The file of each trace that `SMITAP_OUTPUT` asked for. Nodes that are opened later add to it.
    inherited: Vec<PathBuf>,
    /// `None` until the exit handler is registered.
    unfinished: Option<Vec<Weak<Recorder>>>,
}

/// The file that the program or else the environment names.
pub fn destination(
    header: &Header,
    own: Option<&PathBuf>,
    inherited: Option<&PathBuf>,
) -> Result<Option<Destination>> {
    let Some(pattern) = own.or(inherited) else { return Ok(None) };
    let file = PendingFile::for_trace(&header.launch, pattern)?;
    let traces = if own.is_some() { 0 } else { earlier_traces(file.path()) };
    Ok(Some(Destination { file, traces }))
}

fn earlier_traces(path: &Path) -> u32 {
    let Some(mut traces) = lock_briefly(&TRACES) else { return 0 };
    traces.inherited.push(path.into());
    traces.inherited.iter().filter(|earlier| *earlier == path).count() as u32 - 1
}

/// Most C programs exit without closing, and their traces must be whole too.
pub fn finish_at_exit(recorder: &Arc<Recorder>) {
    extern "C" fn finish_all() {
        let unfinished = lock_briefly(&TRACES).and_then(|mut traces| traces.unfinished.take());
        for recorder in unfinished.iter().flatten().filter_map(Weak::upgrade) {
            recorder.finish().ok();
        }
    }
    let Some(mut traces) = lock_briefly(&TRACES) else { return };
    let unfinished = traces.unfinished.get_or_insert_with(|| {
        // SAFETY: the handler takes no argument, and the C library runs it before it unloads this code.
        unsafe { libc::atexit(finish_all) };
        Vec::new()
    });
    unfinished.retain(|recorder| recorder.strong_count() > 0);
    unfinished.push(Arc::downgrade(recorder));
}
