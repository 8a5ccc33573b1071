//! A node in memory. It serves the bytes and errors of the driver's files underneath the sysfs backend, so
//! the real discovery and decoders run on it. It is used only when asked for.

mod cache;
mod driver;
pub mod dump;
mod faults;
mod files;
mod gpu;
mod history;
mod host;
mod journal;
mod limits;
mod load;
mod models;
mod overdrive;
mod processes;
mod spec;
mod writes;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::str::FromStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

pub use driver::Firmware;
pub use gpu::Fault;
use gpu::{Live, SimulatedGpu};
use journal::Journal;
pub use load::share_load;
use rustix::io::Errno;
use smitap_core::Claims;
pub use writes::firmware;

use smitap_node::error::{Error, Result};
use smitap_node::os::files::{PAGE, VirtualFile, VirtualFiles};

enum FileContent {
    Bytes(Vec<u8>),
    Live(Live),
    Host(host::HostFile),
    Error(Errno),
    Folder,
}

/// A file of one line.
fn text(value: impl std::fmt::Display) -> FileContent {
    FileContent::Bytes(format!("{value}\n").into_bytes())
}

struct FileEntry {
    content: FileContent,
    /// The GPU whose file it is.
    gpu: Option<usize>,
    /// Whether a read of it asks the firmware.
    sensor: bool,
    /// Whether it belongs to a process that uses the GPU.
    of_process: bool,
    reads: AtomicU64,
}

#[derive(Default)]
struct NodeState {
    paths: BTreeMap<String, usize>,
    entries: Vec<FileEntry>,
    gpus: Vec<SimulatedGpu>,
}

impl NodeState {
    fn put(&mut self, path: String, gpu: Option<usize>, content: FileContent) {
        let sensor =
            ["/gpu_metrics", "_busy_percent", "/hwmon/", "/pp_"].iter().any(|part| path.contains(part));
        let of_process = processes::is_process_file(&path);
        let index = *self.paths.entry(path).or_insert(self.entries.len());
        match self.entries.get_mut(index) {
            Some(entry) => entry.content = content,
            None => {
                self.entries.push(FileEntry { content, gpu, sensor, of_process, reads: AtomicU64::new(0) })
            }
        }
    }

    fn is_present(&self, entry: usize) -> bool {
        let entry = &self.entries[entry];
        match entry.gpu.and_then(|gpu| self.gpus[gpu].fault) {
            Some(Fault::Removed) => false,
            Some(Fault::Idle | Fault::Suspended) => !entry.of_process,
            _ => true,
        }
    }
}

#[derive(Default)]
struct SharedNode {
    state: RwLock<NodeState>,
    /// 0 while the node keeps real time.
    manual_ns: AtomicU64,
    claims: Arc<Claims>,
    /// Where loads are set, if other processes share them.
    journal: OnceLock<Journal>,
}

/// A simulated node: `"mi300x".parse()`, `"mi250x:4,linux=6.1,hz=250".parse()`, or the path of a dump.
///
/// `docs/reference/simulation.md` lists the models and the options. Their values move with the clock, and
/// are the same in every process of a machine. Clones are the same node, so a test can keep one to steer it.
#[derive(Clone, Default)]
pub struct Simulation(Arc<SharedNode>);

impl FromStr for Simulation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (settings, rest): (Vec<_>, Vec<_>) =
            text.split(',').partition(|option| spec::is_named(option, &["cap", "clock"]));
        let (journals, rest): (Vec<_>, Vec<_>) =
            rest.into_iter().partition(|option| spec::is_named(option, &["load"]));
        let Some(spec) = spec::Spec::parse(&rest.join(",")) else { return Self::from_dump_file(text) };
        let refusal = |reason| Error::Option(format!("{text:?}: {reason}"));
        let spec = spec.map_err(refusal)?;
        let simulation = Self::default();
        simulation.change(|state| files::build(state, spec));
        simulation
            .change(|state| settings.iter().try_for_each(|option| state.set(option)))
            .map_err(refusal)?;
        if let Some(option) = journals.last() {
            let path = option.split_once('=').map(|(_, path)| path.trim()).filter(|path| !path.is_empty());
            let path = path.ok_or_else(|| refusal("load is the path of a file".into()))?;
            simulation.0.journal.get_or_init(|| Journal::at(path));
        }
        Ok(simulation)
    }
}

impl std::fmt::Debug for Simulation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Simulation").finish_non_exhaustive()
    }
}

impl Simulation {
    fn state(&self) -> RwLockReadGuard<'_, NodeState> {
        self.0.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut NodeState) -> T) -> T {
        change(&mut self.0.state.write().unwrap_or_else(PoisonError::into_inner))
    }

    /// The node's time in ns.
    #[inline]
    pub fn now_ns(&self) -> u64 {
        Some(self.0.manual_ns.load(Relaxed))
            .filter(|ns| *ns > 0)
            .unwrap_or_else(smitap_node::os::clock::now_ns)
    }

    /// Stops the node's clock at a time after boot, which may be earlier than it showed.
    pub fn set_clock(&self, time: Duration) {
        self.0.manual_ns.store((time.as_nanos() as u64).max(1), Relaxed);
    }

    /// Stops the node's clock this much later than it shows.
    pub fn advance(&self, time: Duration) {
        self.set_clock(Duration::from_nanos(self.now_ns()) + time);
    }

    fn find(&self, path: &str) -> Result<SimulatedFile, Errno> {
        let state = self.state();
        let entry = *state.paths.get(path).filter(|entry| state.is_present(**entry)).ok_or(Errno::NOENT)?;
        let returns = state.entries[entry].gpu.map_or(0, |gpu| state.gpus[gpu].returns);
        match state.entries[entry].content {
            FileContent::Error(Errno::ACCESS) => Err(Errno::ACCESS),
            _ => Ok(SimulatedFile { simulation: self.clone(), entry, returns }),
        }
    }
}

impl VirtualFiles for Simulation {
    fn now_ns(&self) -> u64 {
        self.now_ns()
    }

    fn is_stopped(&self) -> bool {
        self.0.manual_ns.load(Relaxed) > 0
    }

    fn pause(&self, time: Duration) {
        if self.is_stopped() { self.advance(time) } else { std::thread::sleep(time) }
    }

    fn claims(&self) -> Arc<Claims> {
        self.0.claims.clone()
    }

    fn open(&self, path: &str) -> Result<Box<dyn VirtualFile>, Errno> {
        Ok(Box::new(self.find(path)?))
    }

    fn open_and_read(&self, path: &str, buffer: &mut [u8]) -> Result<Result<usize, Errno>, Errno> {
        Ok(self.find(path)?.read_at(buffer, 0))
    }

    fn visit(&self, folder: &str, visit: &mut dyn FnMut(&str)) {
        let (state, mut last) = (self.state(), "");
        let from = state.paths.range::<str, _>((Bound::Included(folder), Bound::Unbounded));
        for (path, entry) in from.take_while(|(path, _)| path.starts_with(folder)) {
            let name =
                path[folder.len()..].strip_prefix('/').and_then(|rest| rest.split('/').next()).unwrap_or("");
            if !name.is_empty() && state.is_present(*entry) && std::mem::replace(&mut last, name) != name {
                visit(name);
            }
        }
    }

    fn write(&self, path: &str, text: &str) -> Result<(), Errno> {
        // Programs make their own files in this folder, and an empty text removes one.
        if path.starts_with("/run/") {
            self.change(|state| match text {
                "" => drop(state.paths.remove(path)),
                _ => state.put(path.into(), None, FileContent::Bytes(text.into())),
            });
            return Ok(());
        }
        let (entry, now_ns) = (self.find(path)?.entry, self.catch_up());
        self.change(|state| state.write(path, entry, text, now_ns))
    }
}

/// An open file of a simulated node.
#[derive(Debug)]
struct SimulatedFile {
    simulation: Simulation,
    entry: usize,
    /// How often its GPU had come back when it was opened. As in sysfs, an older descriptor stays dead.
    returns: u32,
}

impl VirtualFile for SimulatedFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize, Errno> {
        let delay = self.admit()?;
        if !delay.is_zero() {
            std::thread::sleep(delay);
        }
        let moves = matches!(
            self.simulation.state().entries[self.entry].content,
            FileContent::Live(_) | FileContent::Host(_)
        );
        let now_ns = if moves { self.simulation.catch_up() } else { 0 };
        let state = self.simulation.state();
        let mut page = [0; PAGE];
        let entry = &state.entries[self.entry];
        let bytes = match (&entry.content, entry.gpu) {
            (FileContent::Bytes(bytes), _) => bytes,
            (FileContent::Live(live), Some(gpu)) => state.gpus[gpu].render(*live, now_ns, &mut page),
            (FileContent::Host(file), _) => file.render(&state.gpus, now_ns, &mut page),
            (FileContent::Error(errno), _) => return Err(*errno),
            _ => return Err(Errno::ISDIR),
        };
        let bytes = bytes.get(offset as usize..).unwrap_or(&[]);
        let length = bytes.len().min(buffer.len()).min(PAGE);
        buffer[..length].copy_from_slice(&bytes[..length]);
        Ok(length)
    }
}

impl SimulatedFile {
    /// Counts the read and applies its GPU's fault. Returns how long the driver would take.
    fn admit(&self) -> Result<Duration, Errno> {
        let state = self.simulation.state();
        let entry = &state.entries[self.entry];
        entry.reads.fetch_add(1, Relaxed);
        let Some(gpu) = entry.gpu.map(|gpu| &state.gpus[gpu]) else { return Ok(Duration::ZERO) };
        if gpu.returns != self.returns || gpu.fault == Some(Fault::Removed) {
            return Err(Errno::NODEV);
        } else if !entry.sensor {
            return Ok(Duration::ZERO);
        }
        gpu.touched_ns.store(self.simulation.now_ns(), Relaxed);
        match gpu.fault {
            Some(Fault::Resetting { old_driver }) => Err(if old_driver { Errno::PERM } else { Errno::BUSY }),
            Some(Fault::Slow(delay)) => Ok(delay),
            _ => Ok(Duration::ZERO),
        }
    }
}
