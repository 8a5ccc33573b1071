//! The backend that reads through AMD's `libamd_smi.so`, in any release from ROCm 6.3.
//!
//! `rows` binds a metric to one of the `functions` and to a member of its struct, which `structs` places
//! for the library's `release`. A [`Call`] runs it, behind one of the `guards`, through `library`.

mod call;
mod counting;
mod functions;
mod gate;
mod guards;
mod library;
mod load;
mod metrics;
mod overdrive;
mod picks;
mod processors;
mod release;
mod rows;
mod search;
mod site;
mod structs;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use smitap_core::decode::Place;
use smitap_core::{Key, Pick, Scale, Scope, TableTraits, Tap, table_taps, violation};

use crate::Device;
use call::Work;
pub(crate) use call::{Call, Scratch};
use functions::Function;
use library::RECORDS;
use load::Library;
pub(crate) use load::Refusal;
use processors::Subject;
use rows::{Asked, Query, ROWS, Take};
use site::Site;

/// The AMD SMI library in use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LibraryInfo {
    /// The file that was loaded.
    pub path: PathBuf,
    /// Its major, minor and release numbers.
    pub version: [u32; 3],
    /// The ROCm versions that shipped it, such as `7.13`. None for a version that smitap does not know, on
    /// which it makes only the calls whose types have never changed.
    pub release: Option<&'static str>,
}

/// How the library knows one device.
struct Sites {
    own: Arc<Site>,
    /// That of its first partition, which alone has the PCI device's files. A cgroup may withhold it.
    whole: Option<Arc<Site>>,
}

pub(crate) struct Amdsmi {
    library: &'static Library,
    /// By device number; none for a device that the library does not see.
    devices: Vec<Option<Sites>>,
}

/// Whether any binding exists for an event, on some GPU and in some release.
pub(crate) fn serves(key: Key) -> bool {
    let traits = TableTraits { place: Place::default(), xcds: u8::MAX, counts_energy: true };
    ROWS.iter().any(|row| row.0 == key.metric())
        || [true, false]
            .iter()
            .any(|&counts_energy| table_taps(key, TableTraits { counts_energy, ..traits }).next().is_some())
        || violation::tap(key).is_some()
}

impl Amdsmi {
    /// Loads and starts the library unless that was done before, and finds the devices in it.
    pub(crate) fn open(library: Option<&Path>, devices: &[Device]) -> Result<Self, Refusal> {
        let library = Library::get(library)?;
        let site = |device: &Device| {
            let (subject, abi) = (Subject::Gpu(device.bdf_id()), library.symbols.release().abi);
            library
                .may_know(subject)
                .then(|| Arc::new(Site::new(subject, &device.folder, device.render_minor, abi)))
        };
        let sites: Vec<_> = devices.iter().map(site).collect();
        let both = |(device, own): (&Device, &Option<Arc<Site>>)| {
            let first = devices.iter().position(|other| other.pci == device.pci)?;
            Some(Sites { own: own.clone()?, whole: sites[first].clone() })
        };
        Ok(Self { library, devices: devices.iter().zip(&sites).map(both).collect() })
    }

    pub(crate) fn info(&self) -> LibraryInfo {
        let release = self.library.symbols.release();
        LibraryInfo { path: self.library.path.clone(), version: release.version, release: release.rocm }
    }

    fn sites(&self, device: usize) -> Option<&Sites> {
        self.devices.get(device)?.as_ref()
    }

    /// The ways to read an event, best first.
    pub(crate) fn bindings(&self, key: Key, device: Option<&Device>) -> Vec<(Call, Tap)> {
        let rows = ROWS.iter().filter(|row| row.0 == key.metric());
        let mut found: Vec<_> = rows.filter_map(|row| self.bind(key, device, row.1, row.2, row.3)).collect();
        let whole = device.and_then(|device| self.sites(device.index)?.whole.as_ref());
        if let (Some(device), Some(whole), Some(_)) =
            (device, whole, self.library.symbols.find(Function::Metrics))
        {
            let call = |work| Call::new(self.library, Some(whole.clone()), whole.subject, work);
            let table: Vec<_> =
                table_taps(key, device.traits()).map(|tap| (call(Work::Table), tap)).collect();
            let table_first = !table.is_empty() && device.prefers_table(key);
            found.iter_mut().for_each(|(call, _)| call.twin_of_table = table_first);
            let at = if table_first { 0 } else { found.len() };
            found.splice(at..at, table);
            found.extend(violation::tap(key).map(|tap| (call(Work::Violation), tap)));
        }
        found
    }

    /// The CPU socket or core that a name gives. Without CPUs there is none even for a name
    /// that gives neither, since the library prints when it is asked then.
    fn processor(&self, key: Key) -> Option<Subject> {
        let index =
            |label| key.row().axes.iter().position(|axis| axis.label == label).map(|at| key.indices()[at]);
        let socket = index("socket").unwrap_or(0);
        let subject = index("core").map_or(Subject::Socket(socket), |core| Subject::Core(socket, core));
        self.library.may_know(subject).then_some(subject)
    }

    fn bind(
        &self,
        key: Key,
        device: Option<&Device>,
        query: Query,
        take: Take,
        scale: Scale,
    ) -> Option<(Call, Tap)> {
        let (symbols, indices) = (&self.library.symbols, key.indices());
        let first = usize::from(indices[0]);
        let site = match key.row().scope {
            Scope::Node => None,
            Scope::Partition => Some(&self.sites(device?.index)?.own),
            Scope::Device | Scope::Package => Some(self.sites(device?.index)?.whole.as_ref()?),
        };
        let subject = match (site, query) {
            (Some(site), _) => site.subject,
            (None, Query::Known(_)) => Subject::Nothing,
            (None, _) => self.processor(key)?,
        };
        let (work, needs): (Work, &[Function]) = match &query {
            Query::Ask(function) => (Work::Function(*function, [0; 2]), std::slice::from_ref(function)),
            Query::With(function, numbers) => (
                Work::Function(*function, numbers(&self.asked(key, device))?),
                std::slice::from_ref(function),
            ),
            Query::Peer(function) => {
                let peer = Some(self.sites(first)?.own.subject).filter(|peer| *peer != subject)?;
                (Work::Peer(*function, peer), std::slice::from_ref(function))
            }
            Query::File(name) => (Work::File(name), &[]),
            Query::Files(from, names) => {
                (Work::File(names.get(first.checked_sub(*from)?).filter(|name| !name.is_empty())?), &[])
            }
            Query::Known(number) => {
                (Work::Known(number(symbols.release().version, device.map_or(0, Device::bdf_id), first)), &[])
            }
            Query::Neighbours => (Work::Nearest, &[Function::PeerLink]),
            Query::Counter => {
                (Work::Counter(u64::from(indices[1] * 4 + indices[0])), &counting::COUNTER_CALLS)
            }
        };
        let size = needs.iter().try_fold(0, |_, function| symbols.find(*function).map(|(_, size)| size))?;
        let place = |member, beyond| {
            let (offset, width): (u16, u16) = symbols.release().select(member)?;
            Some(picks::place(usize::from(offset) + beyond, width))
        };
        let pick = match take {
            Take::At(pick, member) => Pick::Number(pick, place(member, 0)?),
            Take::Among(pick, members) => {
                let axes = key.row().axes.iter().zip(indices);
                let variant = axes.fold(0, |variant, (axis, index)| variant * axis.count + index);
                Pick::Number(pick, place(members[usize::from(variant) % members.len()], 0)?)
            }
            Take::Record(member) => Pick::Number(picks::number, place(member, RECORDS + first * size)?),
            Take::Worked(pick) => Pick::Number(pick, picks::pack(indices)),
            Take::Levels(pick) => Pick::Number(pick, crate::sysfs::levels::argument(key, device?)),
            Take::Text(member) => Pick::Text(picks::string, place(member, 0)?),
            Take::Name(pick, member) => Pick::Text(pick, place(member, 0)?),
            Take::Joules => {
                let tap =
                    table_taps(key, Some(device?.traits()).filter(|traits| traits.counts_energy)?).next()?;
                return Some((Call::new(self.library, site.cloned(), subject, work), tap));
            }
        };
        Some((Call::new(self.library, site.cloned(), subject, work), Tap::new(key, pick, scale)))
    }

    fn asked(&self, key: Key, device: Option<&Device>) -> Asked {
        Asked {
            indices: key.indices().map(u64::from),
            unverified: self.library.symbols.release().rocm.is_none(),
            instinct: device.is_some_and(|device| device.instinct),
        }
    }
}

#[cfg(test)]
mod tests;
