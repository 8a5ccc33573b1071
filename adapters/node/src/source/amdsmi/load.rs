//! Starting the library, and sharing it with a host program that starts and stops it too.
//!
//! The first start decides which processors the library shows, and later ones only count. So smitap starts it
//! with all that it can find, and holds no lasting count on a start of the host's that shows less.

use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::fs::Access;
use smitap_core::Gap;

use super::functions::{Function, gap, status};
use super::library::{Buffer, CALL_LIMIT, LONG_WAIT, LibraryHandle, LibraryLock, Symbols};
use super::processors::Processor;
use super::release::{Abi, Release};
use super::structs::U32;
use super::subject::Subject;
use super::{gpu, library, locators, processors, search};
use crate::device::discover::DRIVER;
use crate::os::files::Files;
use crate::os::thread::lock;

/// How long a start may take before it counts as stuck. It reads some hundred files for each GPU.
const START_LIMIT: Duration = Duration::from_secs(30);
/// After a start that failed, the next waits this many times as long as that took.
const BACKOFF: u32 = 10;
/// Starting and stopping take no lock, so a host that has shut the library down is given this long to
/// finish that, and to start it again itself.
const HOST_RESTART: Duration = Duration::from_millis(250);
/// From this release a shutdown undoes only one start.
const COUNTS_STARTS: Abi = 2604;
const INIT_CPUS: u64 = 1;
const INIT_GPUS: u64 = 2;

/// Why the library cannot be used.
#[derive(Clone)]
pub struct LoadError {
    pub reason: String,
    /// Whether it is only busy, so that a later try may succeed.
    pub passing: bool,
}

/// What the library's present start has made.
#[derive(Default)]
struct StartState {
    processors: Vec<Processor>,
    /// Whether the host program started it, for fewer processors than smitap would.
    borrowed: bool,
    /// The status of a start that failed, and when the next may be tried.
    failed: Option<(u32, Instant)>,
    /// Whether E-SMI starts, once that has been tried.
    has_cpus: Option<bool>,
}

/// A loaded library. smitap never undoes its own start, nor unloads it: older releases would free the
/// handles of every other user in the process.
pub(super) struct Library {
    pub path: PathBuf,
    pub symbols: Symbols,
    esmi_init: Option<unsafe extern "C" fn() -> c_int>,
    /// It is locked only for moments, and never during a call.
    state: Mutex<StartState>,
}

/// Every library that was loaded. It is locked only under the library lock, which a forked child never gets.
static LIBRARIES: Mutex<Vec<&'static Library>> = Mutex::new(Vec::new());

impl Library {
    pub fn get(file: Option<&Path>) -> Result<&'static Self, LoadError> {
        let lasting = |reason| LoadError { reason, passing: false };
        if library::forked() {
            let reason = "AMD SMI was in use before this process forked, and cannot be used in the child";
            return Err(lasting(reason.into()));
        }
        let opened = search::search(file).map_err(lasting)?;
        let symbols = Symbols::of(&opened);
        // The library's own calls go to the first E-SMI in the process, which may be a preloaded one.
        // SAFETY: `esmi_init` has had this type in every release, and neither library is unloaded.
        let esmi_init = [&libloading::os::unix::Library::this(), &opened]
            .iter()
            .find_map(|scope| unsafe { scope.get(b"esmi_init\0") }.ok().map(|entry| *entry));
        opened.into_raw();
        let identity = symbols.identity();
        let path = identity.and_then(search::file_of).unwrap_or_default();
        let refusal = |why: &str, gap| LoadError {
            reason: format!("AMD SMI at {} {why}", path.display()),
            passing: gap == Gap::Busy,
        };

        let pass = library::enter(START_LIMIT, LONG_WAIT)
            .map_err(|gap| refusal(&format!("is {}", gap.status()), gap))?;
        let mut libraries = lock(&LIBRARIES);
        let known = libraries.iter().copied().find(|known| known.symbols.identity() == identity);
        let library = known.unwrap_or_else(|| {
            let new = Self { path: path.clone(), symbols, esmi_init, state: Mutex::default() };
            let new = &*Box::leak(Box::new(new));
            libraries.push(new);
            new
        });
        drop(libraries);
        if !library.symbols.has_release() {
            library.join(&mut LibraryLock::new(&library.symbols, pass), &mut Buffer::default()).map_err(
                |code| {
                    let why = match code {
                        status::DRIVER_NOT_LOADED => "the amdgpu driver is not loaded".into(),
                        status::NO_PERM => "permission denied".into(),
                        code => format!("amdsmi_init gave status {code}"),
                    };
                    refusal(&format!("did not start: {why}"), gap(code))
                },
            )?;
        }
        Ok(library)
    }

    /// Whether a call about this may ever have a response. The host's next start may show more GPUs.
    pub fn may_know(&'static self, subject: Subject) -> bool {
        if library::forked() {
            return true;
        }
        let state = lock(&self.state);
        let lacks_cpus =
            state.borrowed && state.has_cpus == Some(true) && state.processors.iter().all(Processor::is_gpu);
        drop(state);
        if lacks_cpus && !matches!(subject, Subject::Gpu(_)) {
            // The host may have started the library again since, and taking the lock lists the processors anew.
            drop(self.acquire(subject, LONG_WAIT, &mut Buffer::default()));
        }
        let state = lock(&self.state);
        let without_gpus = state.borrowed && !state.processors.iter().any(Processor::is_gpu);
        state.processors.iter().any(|known| known.is(subject))
            || without_gpus && matches!(subject, Subject::Gpu(_))
    }

    /// The handle of the library's `n`th GPU. It holds while the library stays locked for any GPU.
    pub fn gpu(&self, n: usize) -> Option<LibraryHandle> {
        lock(&self.state).processors.iter().filter(|known| known.is_gpu()).nth(n).map(|gpu| gpu.handle)
    }

    /// Waits for the right to call the library, and gives the handle that stands for the subject now.
    pub fn acquire(
        &'static self,
        subject: Subject,
        wait: Duration,
        buffer: &mut Buffer,
    ) -> Result<(LibraryLock, LibraryHandle), Gap> {
        let mut locked = LibraryLock::new(&self.symbols, library::enter(CALL_LIMIT, wait)?);
        let borrowed = lock(&self.state).borrowed;
        if borrowed && self.symbols.release().abi >= COUNTS_STARTS && is_running(&mut locked, buffer) {
            locked.keep_running(buffer);
        }
        let handle = self.handle(&mut locked, subject, buffer)?;
        Ok((locked, handle))
    }

    pub fn handle(
        &self,
        locked: &mut LibraryLock,
        subject: Subject,
        buffer: &mut Buffer,
    ) -> Result<LibraryHandle, Gap> {
        if subject == Subject::Nothing {
            return Ok(0);
        }
        let find = || lock(&self.state).processors.iter().copied().find(|known| known.is(subject));
        if let Some(known) = find().filter(|known| known.is_current(locked, buffer)) {
            return Ok(known.handle);
        }
        if !is_running(locked, buffer) {
            let failed = lock(&self.state).failed;
            if a_gpu_sleeps() {
                return Err(Gap::Lost);
            } else if failed.is_none() {
                std::thread::sleep(HOST_RESTART);
            }
        }
        self.join(locked, buffer).map_err(|_| Gap::Lost)?;
        find().map(|known| known.handle).ok_or(Gap::Lost)
    }

    /// Starts the library unless the host has, and lists its processors. It fails with the library's status.
    #[cold]
    fn join(&self, locked: &mut LibraryLock, buffer: &mut Buffer) -> Result<(), u32> {
        let (was_running, is_first) = (is_running(locked, buffer), !self.symbols.has_release());
        if !was_running {
            self.start(locked, buffer)?;
        }
        let processors = processors::list(locked, buffer);
        let shows_less = || {
            !processors.iter().any(Processor::is_gpu)
                || processors.iter().all(Processor::is_gpu) && self.has_cpus()
        };
        let borrowed = was_running && (!is_first || shows_less());
        if was_running && !borrowed {
            // This count keeps the host's shutdown from freeing what a call is using.
            // SAFETY: the function takes no handle.
            let _ = unsafe { locked.fill(Function::Init, 0, [INIT_GPUS, 0], buffer) };
        }
        let mut state = lock(&self.state);
        (state.processors, state.borrowed) = (processors, borrowed);
        drop(state);
        if is_first {
            // ROCm 6.3 tells its version only once it has started.
            let mut words = [0; 4];
            // SAFETY: the function takes no handle.
            if unsafe { locked.fill(Function::Version, 0, [0; 2], buffer) }.is_ok() {
                words =
                    [0, 1, 2, 3].map(|word| locators::member(buffer.bytes(), U32, word).unwrap_or(0) as u32);
            }
            self.symbols.set_release(Release::reporting(words));
        }
        Ok(())
    }

    /// Asked for CPUs that E-SMI cannot serve, the library prints, and before ROCm 7.14 it also fails. Some
    /// builds hide E-SMI's functions, and then its driver's node must tell.
    fn has_cpus(&self) -> bool {
        let known = lock(&self.state).has_cpus;
        let has_cpus = known.unwrap_or_else(|| match self.esmi_init {
            // SAFETY: it takes no argument, and the library's start calls it in the same way.
            Some(esmi_init) => (unsafe { esmi_init() }) == 0,
            None => gpu::opens(Path::new("/dev/hsmp"), Access::READ_OK).is_ok(),
        });
        *lock(&self.state).has_cpus.insert(has_cpus)
    }

    fn start(&self, locked: &mut LibraryLock, buffer: &mut Buffer) -> Result<(), u32> {
        let began = Instant::now();
        if let Some((code, _)) = lock(&self.state).failed.filter(|(_, retry)| began < *retry) {
            return Err(code);
        }
        let mut init = |flags| {
            // SAFETY: the function takes no handle.
            unsafe { locked.attempt(Function::Init, 0, [flags, 0], buffer) }
                .unwrap_or(Err(status::NOT_SUPPORTED))
                .map(drop)
        };
        let started = match self.has_cpus().then(|| init(INIT_CPUS | INIT_GPUS)) {
            Some(Ok(())) => Ok(()),
            // A start for the GPUs alone would shut the CPUs out for good.
            Some(Err(code)) if gap(code) == Gap::Busy => Err(code),
            _ => init(INIT_GPUS),
        };
        lock(&self.state).failed =
            started.err().map(|code| (code, Instant::now() + began.elapsed() * BACKOFF));
        started
    }
}

fn is_running(locked: &mut LibraryLock, buffer: &mut Buffer) -> bool {
    // SAFETY: the function takes no handle.
    unsafe { locked.fill(Function::Sockets, 0, [0; 2], buffer) }.is_ok()
}

/// Whether any GPU is suspended. Starting the library opens every GPU, which wakes one that sleeps.
fn a_gpu_sleeps() -> bool {
    let files = Files::default();
    let status = |gpu| files.line(&format!("{DRIVER}/{gpu}/power/runtime_status"));
    files.list(DRIVER).into_iter().filter_map(status).any(|status| status.starts_with("suspend"))
}
