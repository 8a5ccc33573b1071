//! The packages that a trace watches, and how much of each a process has.

use std::collections::BTreeSet;

use smitap_regions::frame::{Gpu, Header, RegionTrack};

/// A package that a trace watches.
pub struct Watched {
    /// Its number in the job.
    pub package: usize,
    /// Its devices, and those of them that are not the rank's.
    pub members: BTreeSet<usize>,
    pub outsiders: BTreeSet<usize>,
}

impl Watched {
    pub fn new(header: &Header, owner: &Gpu, package: usize) -> Self {
        let members = || header.gpus.iter().filter(|gpu| gpu.package_owner == owner.device);
        let outsiders = members().filter(|gpu| !gpu.in_job).map(|gpu| gpu.device).collect();
        Self { package, members: members().map(|gpu| gpu.device).collect(), outsiders }
    }

    /// The packages of a trace that stands alone.
    pub fn all(header: &Header) -> Vec<Self> {
        header.owners().enumerate().map(|(package, owner)| Self::new(header, owner, package)).collect()
    }

    /// Its devices that a track's process does not have, unless that is all of them.
    pub fn outsiders_of(&self, track: &RegionTrack) -> Option<BTreeSet<usize>> {
        let Some(process) = &track.process else { return Some(self.outsiders.clone()) };
        let outsiders = self.members.iter().copied().filter(|n| !process.devices.contains(n));
        Some(BTreeSet::from_iter(outsiders)).filter(|outsiders| outsiders.len() < self.members.len())
    }
}

/// What a process has of each watched package: nothing, or all but these devices.
pub type View = Vec<Option<BTreeSet<usize>>>;
