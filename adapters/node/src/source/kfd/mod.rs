//! What the compute driver tells without any library: who uses a GPU, and its thermal notices.

mod fdinfo;
mod notices;
mod owner;
mod processes;

use std::hash::{Hash, Hasher};

use notices::Subscription;
pub use owner::Owner;
pub(crate) use owner::owner;
pub use processes::Process;
use processes::{Detail, from_compute_driver, list, shares_the_hosts_pids};
use smitap_core::{Extractor, Gap, Key, Locator, Metric, Raw, Response, Scale};

use crate::device::Device;
use crate::device::topology::KFD;
use crate::os::errno::gap_of;
use crate::os::files::{Files, with_path};

/// The size of a number in a response. A negative number stands for a missing value: with its bits inverted, it is an
/// index into `GAPS`.
const WORD: usize = size_of::<i64>();
const GAPS: [Gap; 4] = [Gap::Busy, Gap::Unsupported, Gap::Denied, Gap::Malformed];
/// The processes that a read can hold without allocating.
const ROOM: usize = 256;
/// How many of a GPU's processes an event's name can refer to.
const SLOTS: usize = 64;

/// One figure of a process. A response holds the number of processes, and then every column for each process.
type ProcessFigure = (Metric, fn(&Process) -> Raw);
const COLUMNS: [ProcessFigure; 8] = [
    (Metric::ProcessPid, |process| Ok(process.host_pid.into())),
    (Metric::ProcessMemory, |process| {
        [process.vram_bytes, process.gtt_bytes, process.host_bytes]
            .into_iter()
            .try_fold(0i64, |sum, part| sum.checked_add(part?).ok_or(Gap::Malformed))
    }),
    (Metric::ProcessGfxTime, |process| process.gfx_ns),
    (Metric::ProcessEncodeTime, |process| process.encode_ns),
    (Metric::ProcessGtt, |process| process.gtt_bytes),
    (Metric::ProcessHostMemory, |process| process.host_bytes),
    (Metric::ProcessVram, |process| process.vram_bytes),
    (Metric::ProcessUnits, |process| process.cu_occupancy),
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Topic {
    Processes(Detail),
    Notices,
}

/// A query. Equal ones give equal answers; a clone has not been started.
pub struct KfdQuery {
    device: Box<Device>,
    gpu_id: i64,
    topic: Topic,
    processes: Vec<Process>,
    subscription: Result<Subscription, Gap>,
    /// The notices that it has had, over all of its starts.
    notices: i64,
    response: Vec<u8>,
}

/// The compute driver's id of a device, which names its files and its notices.
fn gpu_id(files: &Files, device: &Device) -> Result<i64, Gap> {
    let node = device.kfd_node.ok_or(Gap::Unsupported)?;
    let file = files.read(&format!("{KFD}/topology/nodes/{node}/gpu_id")).map_err(|errno| match errno {
        // A device cgroup withholds this GPU.
        rustix::io::Errno::PERM => Gap::Denied,
        errno => gap_of(errno),
    })?;
    smitap_core::decode::text::number(&file, 0)
}

/// The processes that use a device now, by rising pid.
pub(crate) fn processes(files: &Files, device: &Device) -> Result<Vec<Process>, Gap> {
    let mut found = Vec::new();
    list(files, device, gpu_id(files, device)?, Detail::All, &mut found)?;
    // A simulated node has a `/proc` of its own. A dump has none.
    for process in found.iter_mut().filter(|_| files.simulation.is_some()) {
        process.pid = Some(process.host_pid).filter(|pid| files.open(&format!("/proc/{pid}/comm")).is_ok());
    }
    Ok(found)
}

/// See [`crate::gpus::devices_in_use`]. A recorder asks this all the time, so it reads as little as it can.
pub(crate) fn devices_in_use(files: &Files, devices: &[Device], among: u128, but_user: Option<u32>) -> u128 {
    let mut used = 0;
    if among == 0 || but_user.is_some() && !shares_the_hosts_pids() {
        return used;
    }
    with_path(format_args!("{KFD}/proc"), |all| {
        files.visit(all, |name| {
            let is_wanted =
                |pid: &u32| but_user.is_none_or(|own| owner::uid(files, *pid).is_some_and(|uid| uid != own));
            let Some(pid) = name.parse().ok().filter(is_wanted) else { return };
            for device in devices.iter().filter(|device| among >> device.index & 1 == 1) {
                let found = |id| {
                    with_path(format_args!("{all}/{name}"), |folder| {
                        from_compute_driver(files, folder, pid, device, id, Detail::Vram)
                    })
                };
                used |= u128::from(gpu_id(files, device).ok().and_then(found).is_some()) << device.index;
            }
        });
    });
    used
}

pub(crate) fn has_processes(files: &Files) -> bool {
    !files.list(&format!("{KFD}/proc")).is_empty()
}

/// The query for an event on one of the devices. None for an event that is not the compute driver's.
pub(crate) fn bind(
    files: &Files,
    key: Key,
    device: &Device,
    devices: &[Device],
) -> Option<Result<(KfdQuery, Extractor), Gap>> {
    let (topic, word, device) = match key.metric() {
        // The driver sends a GPU's notices to its first partition alone.
        Metric::ThermalEvents => (Topic::Notices, 0, devices.iter().find(|first| first.pci == device.pci)?),
        Metric::Processes => (Topic::Processes(Detail::Vram), 0, device),
        metric => {
            let column = COLUMNS.iter().position(|column| column.0 == metric)?;
            let word = 1 + usize::from(key.indices()[0]) * COLUMNS.len() + column;
            (Topic::Processes(Detail::All), word, device)
        }
    };
    let extractor = Extractor::new(key, Locator::Number(locator, word as u32), Scale::One);
    Some(gpu_id(files, device).map(|gpu_id| (KfdQuery::new(device.clone().into(), gpu_id, topic), extractor)))
}

/// A response ends with its last process, so a slot beyond that has no value.
fn locator(response: &[u8], word: u32) -> Raw {
    let bytes = response.get(word as usize * WORD..).and_then(<[u8]>::first_chunk).ok_or(Gap::Unsupported)?;
    match i64::from_ne_bytes(*bytes) {
        gap @ ..0 => Err(GAPS[!gap as usize % GAPS.len()]),
        value => Ok(value),
    }
}

fn word(value: Raw) -> [u8; WORD] {
    value
        .unwrap_or_else(|gap| !(GAPS.iter().position(|known| *known == gap).unwrap_or(0) as i64))
        .to_ne_bytes()
}

impl KfdQuery {
    fn new(device: Box<Device>, gpu_id: i64, topic: Topic) -> Self {
        let (processes, response) = (Vec::new(), Vec::new());
        Self { device, gpu_id, topic, processes, subscription: Err(Gap::Pending), notices: 0, response }
    }

    /// Finds out whether the query has a response, without subscribing.
    pub fn probe(&mut self, files: &Files) -> Result<Response<'_>, Gap> {
        match self.topic {
            Topic::Notices if files.simulation.is_some() => Err(Gap::Unsupported),
            Topic::Notices => notices::available().map(|()| Response::Bytes(&[0; WORD])),
            Topic::Processes(_) => self.fetch(files),
        }
    }

    /// Subscribes to notices, or makes the room that reads will need. A failure shows in the readings.
    pub fn start(&mut self) {
        self.response.reserve(WORD * (1 + SLOTS * COLUMNS.len()));
        match self.topic {
            Topic::Notices => self.subscription = Subscription::open(self.gpu_id),
            Topic::Processes(_) => self.processes.reserve(ROOM),
        }
    }

    pub fn stop(&mut self) {
        self.subscription = Err(Gap::Pending);
    }

    #[inline(never)]
    pub fn fetch(&mut self, files: &Files) -> Result<Response<'_>, Gap> {
        self.response.clear();
        match self.topic {
            Topic::Notices => {
                self.notices += self.subscription.as_ref().map_err(|gap| *gap)?.drain()?;
                self.response.extend(word(Ok(self.notices)));
            }
            Topic::Processes(detail) => {
                list(files, &self.device, self.gpu_id, detail, &mut self.processes)?;
                self.response.extend(word(Ok(self.processes.len() as i64)));
                for process in self.processes.iter().take(SLOTS) {
                    self.response.extend(COLUMNS.iter().flat_map(|column| word(column.1(process))));
                }
            }
        }
        Ok(Response::Bytes(&self.response))
    }
}

impl Clone for KfdQuery {
    fn clone(&self) -> Self {
        Self::new(self.device.clone(), self.gpu_id, self.topic)
    }
}

impl PartialEq for KfdQuery {
    fn eq(&self, other: &Self) -> bool {
        (self.device.index, self.topic) == (other.device.index, other.topic)
    }
}

impl Eq for KfdQuery {}

impl Hash for KfdQuery {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.device.index, self.topic).hash(hasher);
    }
}
