//! What the profilers' files hold, in one form.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use smitap::MAX_REGION_NAME_BYTES;

use super::spool::{Merge, Run, Spool, SpooledCall};

const MAX_NAMES: usize = 1 << 18;
const MAX_BYTES_OF_NAMES: usize = 256 << 20;
const MAX_LANES: usize = 1 << 16;
const MAX_KERNEL_NAME_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Kernel,
    /// A copy or a fill of memory.
    Copy,
    /// A part of the program, from its first kernel's begin to its last one's end.
    Range,
}

/// The spans of one kind on one stream.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Lane {
    pub profile: usize,
    /// The profiler's own number for the GPU.
    pub gpu: u64,
    pub stream: u64,
    pub kind: Kind,
}

/// What a reader has found.
pub struct ProfiledCall {
    pub kind: Kind,
    pub name: String,
    pub gpu: u64,
    pub stream: u64,
    pub begin_ns: u64,
    pub end_ns: u64,
}

/// One file.
#[derive(Default)]
pub struct Profile {
    pub path: PathBuf,
    /// What its times count from, in nanoseconds since 1970. Without it they are of `CLOCK_BOOTTIME`.
    pub base_ns: Option<u64>,
    /// Its process's rank, and the number of ranks.
    pub rank: Option<(u64, u64)>,
    /// The numbers that its kernels and ranges have. A copy to the host may have the CPU's number, so copies do not count.
    pub gpus: BTreeSet<u64>,
    /// Each GPU that a number may stand for, if the profiler has listed them.
    pub agents: Vec<Agent>,
    pub calls: u64,
    /// Its first begin and its last end.
    pub extent: (u64, u64),
    pub runs: Vec<Run>,
}

/// A GPU's number in a profile, with its PCI address as the compute driver gives it.
#[derive(Clone, Copy)]
pub struct Agent {
    pub gpu: u64,
    pub domain: u64,
    pub location: u64,
}

/// The files that have been read.
#[derive(Default)]
pub struct Profiles {
    /// One for each file, in the order in which they were read.
    pub files: Vec<Profile>,
    /// The names that calls refer to by number.
    pub names: IndexSet<(Kind, String)>,
    /// The lanes that calls refer to by number.
    pub lanes: IndexSet<Lane>,
    name_bytes: usize,
    spool: Spool,
}

impl Profiles {
    /// Begins a file. The calls that follow are its own.
    pub fn begin(&mut self, path: &Path) {
        self.files.push(Profile { path: path.into(), extent: (u64::MAX, 0), ..Profile::default() });
    }

    pub(crate) fn current(&mut self) -> &mut Profile {
        self.files.last_mut().expect("a file has been begun")
    }

    pub(crate) fn add(
        &mut self,
        ProfiledCall { kind, name, gpu, stream, begin_ns, end_ns }: ProfiledCall,
    ) -> Result<()> {
        ensure!(begin_ns <= end_ns, "a call ends before it begins");
        let limit = if kind == Kind::Range { MAX_REGION_NAME_BYTES } else { MAX_KERNEL_NAME_BYTES };
        let name = shortened(name, limit);
        let bytes = name.len();
        let (name, is_new) = self.names.insert_full((kind, name));
        self.name_bytes += if is_new { bytes } else { 0 };
        let (lane, _) = self.lanes.insert_full(Lane { profile: self.files.len() - 1, gpu, stream, kind });
        ensure!(
            name < MAX_NAMES && self.name_bytes <= MAX_BYTES_OF_NAMES && lane < MAX_LANES,
            "it is past the limit of {MAX_NAMES} different names, {} MiB of them, or {MAX_LANES} streams",
            MAX_BYTES_OF_NAMES >> 20
        );
        let file = self.current();
        file.gpus.extend((kind != Kind::Copy).then_some(gpu));
        (file.calls, file.extent) =
            (file.calls + 1, (file.extent.0.min(begin_ns), file.extent.1.max(end_ns)));
        Ok(self.spool.push(SpooledCall { begin_ns, end_ns, name: name as u32, lane: lane as u32 })?)
    }

    pub(crate) fn end(&mut self) -> io::Result<()> {
        self.current().runs = self.spool.take_runs()?;
        Ok(())
    }

    /// In order of time, the spans of each file for which `shift_ns` gives what to add to its times.
    pub fn spans(&self, shift_ns: impl Fn(usize) -> Option<i64>) -> io::Result<Merge<'_>> {
        let chosen = self.files.iter().enumerate().filter_map(|(index, file)| Some((file, shift_ns(index)?)));
        self.spool
            .merge(chosen.flat_map(|(file, ns)| file.runs.iter().map(move |run| (run.clone(), ns))).collect())
    }

    /// For each lane, the number of its GPU. Copies with a number that no kernel has belong to their file's only GPU,
    /// or else to the only one that has kernels on their stream.
    pub fn gpus_of_lanes(&self) -> Vec<Option<u64>> {
        let mut of_streams = HashMap::new();
        for lane in self.lanes.iter().filter(|lane| lane.kind == Kind::Kernel) {
            of_streams
                .entry((lane.profile, lane.stream))
                .and_modify(|gpu| *gpu = None)
                .or_insert(Some(lane.gpu));
        }
        let gpu = |lane: &Lane| match &self.files[lane.profile].gpus {
            gpus if gpus.contains(&lane.gpu) => Some(lane.gpu),
            gpus if gpus.len() == 1 => gpus.first().copied(),
            _ => *of_streams.get(&(lane.profile, lane.stream))?,
        };
        self.lanes.iter().map(gpu).collect()
    }

    /// The lane that a call ran on.
    pub fn lane(&self, span: &SpooledCall) -> Lane {
        self.lanes[span.lane as usize]
    }

    pub(crate) fn name(&self, number: u32) -> &str {
        &self.names[number as usize].1
    }
}

/// A name that is too long ends in a hash of the whole, so that it stays distinct.
fn shortened(mut name: String, limit: usize) -> String {
    if name.len() > limit {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        let tail = format!("~{:016x}", hasher.finish());
        name.truncate((0..=limit - tail.len()).rfind(|&at| name.is_char_boundary(at)).unwrap_or(0));
        name += &tail;
        name.shrink_to_fit();
    }
    name
}

/// The number in `4`, `Agent 4` or `stream 4`.
pub fn labelled_number(text: &str) -> Option<u64> {
    text.trim_start_matches(|c: char| c.is_alphabetic() || c.is_whitespace()).trim_end().parse().ok()
}
