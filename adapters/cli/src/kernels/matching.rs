//! Finds the recording and the GPUs that a profile is of, and refuses to guess.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use smitap::PciAddress;
use smitap_node::literal;
use smitap_regions::frame::{Gpu, Header};
use smitap_trace::format::Reader;
use smitap_trace::job::TraceIndex;

use super::profiles::{Agent, Profile};

/// A message lists no more GPUs or recordings than this.
const MAX_LISTED: usize = 64;

/// How the user says which device each of a profile's GPUs is.
#[derive(Clone, Debug)]
pub enum GpuMap {
    /// The profile's numbers are the compute driver's nodes.
    Kfd,
    Listed(BTreeMap<u64, usize>),
}

impl FromStr for GpuMap {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().eq_ignore_ascii_case("kfd") {
            return Ok(Self::Kfd);
        }
        let pair = |pair: &str| {
            let (theirs, ours) = pair.split_once('=')?;
            Some((theirs.trim().parse().ok()?, ours.trim().parse().ok()?))
        };
        let pairs: Option<Vec<(u64, usize)>> = text.split(',').map(pair).collect();
        let pairs = pairs.ok_or("write the file's number and then smitap's, as in 2=0,3=1, or write kfd")?;
        let map = BTreeMap::from_iter(pairs.iter().copied());
        let is_one_to_one = BTreeSet::from_iter(map.values()).len() == pairs.len();
        is_one_to_one.then_some(Self::Listed(map)).ok_or("a GPU is named twice")
    }
}

/// What the user has said about one profile.
#[derive(Clone, Copy, Default)]
pub struct Hints<'a> {
    pub gpus: Option<&'a GpuMap>,
    pub rank: Option<u32>,
}

/// One trace of smitap's.
pub struct MatchedTrace {
    pub path: PathBuf,
    pub header: Header,
    pub host: String,
    /// Its first and its last sample, by its host's `CLOCK_BOOTTIME`.
    pub extent: (u64, u64),
}

impl MatchedTrace {
    /// Those that can be read. The summary names the others.
    pub fn all(files: &[PathBuf]) -> Vec<Self> {
        let (mut recordings, mut index) = (Vec::new(), TraceIndex::default());
        for (path, file) in files.iter().filter_map(|path| Some((path, File::open(path).ok()?))) {
            let mut reader = Reader::new(file);
            while let Ok(Some(header)) = reader.next_trace() {
                let mut extent = None;
                while let Some(frame) = reader.next_frame() {
                    if !frame.trailing {
                        extent.get_or_insert((frame.time_ns, 0)).1 = frame.time_ns;
                    }
                }
                let placement = index.admit(&header).filter(|_| !header.regions_only);
                if let Some((placement, extent)) = placement.zip(extent) {
                    let header = literal!(Header { columns: Vec::new(), ..header });
                    recordings.push(Self { path: path.clone(), header, host: placement.host, extent });
                }
            }
        }
        recordings
    }

    pub fn has_header(&self, other: &Header) -> bool {
        let own = &self.header;
        (&own.launch, own.start_ns, own.realtime_ns) == (&other.launch, other.start_ns, other.realtime_ns)
    }

    /// What leads from a profile's clock to this one's.
    fn shift_ns(&self, profile: &Profile) -> i64 {
        let boot_ns = self.header.realtime_ns.wrapping_sub(self.header.start_ns);
        profile.base_ns.map_or(0, |base_ns| base_ns.wrapping_sub(boot_ns) as i64)
    }

    /// How long after this one's end the profile begins, and how long before this one's begin it ends.
    fn gaps_ns(&self, profile: &Profile) -> [i128; 2] {
        let shifted = |ns| i128::from(ns) + i128::from(self.shift_ns(profile));
        [
            shifted(profile.extent.0) - i128::from(self.extent.1),
            i128::from(self.extent.0) - shifted(profile.extent.1),
        ]
    }

    fn distance_ns(&self, profile: &Profile) -> i128 {
        let [after, before] = self.gaps_ns(profile);
        after.max(before)
    }

    fn job_gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.header.gpus.iter().filter(|gpu| gpu.in_job)
    }

    /// The partitions of a GPU share its address, and the compute driver puts their numbers in place of the function.
    fn gpu_at(&self, agent: Agent) -> Option<&Gpu> {
        let address =
            |gpu: &Gpu| PciAddress::parse(&gpu.pci).map(|pci| (pci.domain.into(), pci.location().into()));
        let at = |location: u64| {
            self.header.gpus.iter().filter(move |gpu| address(gpu) == Some((agent.domain, location)))
        };
        at(agent.location).next().or_else(|| at(agent.location & !7).nth(agent.location as usize & 7))
    }

    /// The job's GPU that a profile's number stands for, by the user's word or by its address.
    fn gpu_named(&self, number: u64, profile: &Profile, map: Option<&GpuMap>) -> Option<&Gpu> {
        match map {
            Some(GpuMap::Listed(map)) => self.job_gpus().find(|gpu| map.get(&number) == Some(&gpu.device)),
            Some(GpuMap::Kfd) => self.job_gpus().find(|gpu| gpu.kfd_node.map(u64::from) == Some(number)),
            None => {
                let agents = profile.agents.iter().filter(|agent| agent.gpu == number);
                let mut gpus = agents.filter_map(|agent| self.gpu_at(*agent)).filter(|gpu| gpu.in_job);
                gpus.next().filter(|first| gpus.all(|gpu| gpu.device == first.device))
            }
        }
    }

    fn gpus_named(&self, profile: &Profile, map: Option<&GpuMap>) -> Option<BTreeMap<u64, Gpu>> {
        profile
            .gpus
            .iter()
            .map(|&number| Some((number, self.gpu_named(number, profile, map)?.clone())))
            .collect()
    }

    /// If the job has one GPU and the profile has one, they are the same.
    fn only_gpu(&self, profile: &Profile) -> Option<BTreeMap<u64, Gpu>> {
        let is_single = profile.gpus.len() == 1 && self.job_gpus().count() == 1;
        is_single.then(|| profile.gpus.iter().copied().zip(self.job_gpus().cloned()).collect())
    }
}

/// Where a profile belongs.
pub struct Match {
    pub recording: usize,
    /// What to add to its times for the recording's clock.
    pub shift_ns: i64,
    /// The GPU that each of its numbers stands for.
    pub gpus: BTreeMap<u64, Gpu>,
    /// Whether that follows only from there being no other.
    pub is_inferred: bool,
}

pub fn find(profile: &Profile, recordings: &[MatchedTrace], hints: Hints) -> Result<Match> {
    let candidates = candidates(profile, recordings, hints.rank)?;
    let found = |recording: usize, gpus, is_inferred| {
        Ok(Match { recording, shift_ns: recordings[recording].shift_ns(profile), gpus, is_inferred })
    };
    let is_told = hints.gpus.is_some() || !profile.agents.is_empty();
    if let ([only], false) = (&candidates[..], is_told)
        && let Some(gpus) = recordings[*only].only_gpu(profile)
    {
        return found(*only, gpus, true);
    }
    let named = |&index: &usize| Some((index, recordings[index].gpus_named(profile, hints.gpus)?));
    let named: Vec<_> = candidates.iter().filter_map(named).collect();
    // Ranks that watched the same GPUs are as good as each other, except in how much of the time they cover.
    let length_ns = i128::from(profile.extent.1 - profile.extent.0);
    let uncovered_ns = |index: usize| -> i128 {
        recordings[index].gaps_ns(profile).iter().map(|gap_ns| (gap_ns + length_ns).max(0)).sum()
    };
    let best = named.iter().min_by_key(|(index, _)| uncovered_ns(*index));
    if let Some((best, gpus)) = best
        && named.iter().all(|(other, same)| recordings[*other].host == recordings[*best].host && same == gpus)
    {
        return found(*best, gpus.clone(), false);
    }
    if candidates.len() > 1 && (!is_told || best.is_some()) {
        let traces = listed(candidates.iter().map(|&index| recordings[index].header.launch.to_string()));
        bail!(
            "it could belong to any of {traces}; give its rank with --kernel-ranks, or report on its own trace alone"
        );
    }
    bail!(unmatched(profile, &recordings[candidates[0]], hints.gpus.is_some()))
}

/// The recordings of the profile's time and rank. There is at least one.
fn candidates(profile: &Profile, recordings: &[MatchedTrace], rank: Option<u32>) -> Result<Vec<usize>> {
    let has_rank = |recording: &MatchedTrace| {
        let launch = &recording.header.launch;
        match (rank, profile.rank, launch.rank.zip(launch.ranks)) {
            (Some(rank), ..) => launch.rank == Some(rank),
            // Where one launcher starts another on each node, the two number different things.
            (None, Some((rank, ranks)), Some(own)) if ranks == u64::from(own.1) => rank == u64::from(own.0),
            _ => true,
        }
    };
    let of_rank = || (0..recordings.len()).filter(|&index| has_rank(&recordings[index]));
    let Some(nearest) = of_rank().map(|index| &recordings[index]).min_by_key(|own| own.distance_ns(profile))
    else {
        match rank.map(u64::from).or(profile.rank.map(|(rank, _)| rank)).filter(|_| !recordings.is_empty()) {
            Some(rank) => {
                bail!("it is of rank {rank}, which has no trace here; --kernel-ranks gives another rank")
            }
            None => bail!("there is no sample to put it beside"),
        }
    };
    let [after_ns, before_ns] = nearest.gaps_ns(profile);
    let gap = Duration::from_millis((after_ns.max(before_ns).max(0) as u128).div_ceil(1_000_000) as u64);
    ensure!(
        nearest.distance_ns(profile) <= 0,
        "it is from another time: its kernels ran {} {} the recording in {}{}; profile and record the same run, as in \
        smitap record -- {}",
        humantime::format_duration(gap),
        if after_ns > 0 { "after" } else { "before" },
        nearest.path.display(),
        if profile.base_ns.is_some() { "" } else { ", or on another node or boot" },
        if profile.base_ns.is_some() { "python train.py" } else { "rocprofv3 --kernel-trace -- ./app" },
    );
    Ok(of_rank().filter(|&index| recordings[index].distance_ns(profile) <= 0).collect())
}

fn unmatched(profile: &Profile, recording: &MatchedTrace, has_map: bool) -> String {
    let describe = |gpu: &Gpu| {
        let node = gpu.kfd_node.map(|node| format!(", KFD node {node}")).unwrap_or_default();
        format!("{} ({}{node})", gpu.device, gpu.pci)
    };
    let cause = match (has_map, profile.agents.is_empty()) {
        (true, _) => "--kernel-gpus does not give a recorded device for each of its GPUs",
        (_, false) => "its agent_info.csv does not lead to one recorded device for each of its GPUs",
        (_, true) => "its GPUs cannot be matched for certain",
    };
    let by_node = recording.gpus_named(profile, Some(&GpuMap::Kfd));
    let advice = if by_node.is_some() { ", or --kernel-gpus kfd if its numbers are KFD nodes" } else { "" };
    format!(
        "{cause}: it numbers them {}, and {} has the devices {}; say which is which with --kernel-gpus {}{advice}",
        listed(profile.gpus.iter().map(u64::to_string)),
        recording.path.display(),
        listed(recording.job_gpus().map(describe)),
        profile
            .gpus
            .iter()
            .take(MAX_LISTED)
            .map(|number| format!("{number}=DEVICE"))
            .collect::<Vec<_>>()
            .join(","),
    )
}

fn listed(items: impl Iterator<Item = String>) -> String {
    let mut items: Vec<_> = items.take(MAX_LISTED + 1).collect();
    items.iter_mut().skip(MAX_LISTED).for_each(|item| *item = "and more".into());
    items.join(", ")
}
