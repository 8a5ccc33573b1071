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
mod release;
mod rows;
mod site;
mod structs;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use smitap_core::decode::Place;
use smitap_core::{Gap, Key, Metric, Pick, Scale, Scope, TableTraits, Tap, table_taps, violation};

use crate::Device;
use call::Work;
pub(crate) use call::{Call, Scratch};
use functions::{Function, status};
use library::{Buffer, Handle, PATIENT, RECORDS};
use load::Library;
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
    /// That of its first partition, which alone has the PCI device's files.
    whole: Arc<Site>,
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
    pub(crate) fn open(library: Option<&Path>, devices: &[Device]) -> Result<Self, String> {
        let library = Library::get(library)?;
        let site = |device: &Device| {
            // Later drivers put the partition in the function's bits, and the library passes that on.
            let (id, partition) = (device.bdf_id(), i64::from(device.partition));
            let forms = [id, id | partition, id & !(0xf << 28) | partition];
            let gpu = library.gpus.iter().find(|gpu| forms.contains(&gpu.id))?;
            let abi = library.symbols.release.abi;
            Some(Arc::new(Site::new(gpu.handle, gpu.address, &device.folder, device.render_minor, abi)))
        };
        let sites: Vec<_> = devices.iter().map(site).collect();
        let both = |(device, own): (&Device, &Option<Arc<Site>>)| {
            let first = devices.iter().position(|other| other.pci == device.pci)?;
            Some(Sites { own: own.clone()?, whole: sites[first].clone()? })
        };
        Ok(Self { library, devices: devices.iter().zip(&sites).map(both).collect() })
    }

    pub(crate) fn info(&self) -> LibraryInfo {
        let release = self.library.symbols.release;
        LibraryInfo { path: self.library.path.clone(), version: release.version, release: release.rocm }
    }

    fn sites(&self, device: usize) -> Option<&Sites> {
        self.devices.get(device)?.as_ref()
    }

    /// The ways to read an event, best first.
    pub(crate) fn bindings(&self, key: Key, device: Option<&Device>) -> Vec<(Call, Tap)> {
        let rows = ROWS.iter().filter(|row| row.0 == key.metric());
        let mut found: Vec<_> = rows.filter_map(|row| self.bind(key, device, row.1, row.2, row.3)).collect();
        let sites = device.and_then(|device| self.sites(device.index));
        if let (Some(device), Some(sites), Some(_)) =
            (device, sites, self.library.symbols.find(Function::Metrics))
        {
            let call = |work| Call::new(self.library, Some(sites.whole.clone()), sites.whole.handle, work);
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

    /// The handle of the CPU socket or core that a name gives. Without CPUs there is none even for a name
    /// that gives neither, since the library prints when it is asked then.
    fn processor(&self, key: Key) -> Option<Handle> {
        let index =
            |label| key.row().axes.iter().position(|axis| axis.label == label).map(|at| key.indices()[at]);
        let socket = self.library.sockets.get(usize::from(index("socket").unwrap_or(0)))?;
        index("core").map_or(Some(socket.handle), |core| *socket.cores.get(usize::from(core))?)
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
            Scope::Device | Scope::Package => Some(&self.sites(device?.index)?.whole),
        };
        let subject = match (site, query) {
            (Some(site), _) => site.handle,
            (None, Query::Known(_)) => 0,
            (None, _) => self.processor(key)?,
        };
        let (work, needs): (Work, &[Function]) = match &query {
            Query::Ask(function) => (Work::Function(*function, [0; 2]), std::slice::from_ref(function)),
            Query::With(function, numbers) => (
                Work::Function(*function, numbers(&self.asked(key, device))?),
                std::slice::from_ref(function),
            ),
            Query::Peer(function) => {
                let peer = Some(self.sites(first)?.own.handle).filter(|peer| *peer != subject)?;
                (Work::Function(*function, [peer as u64, 0]), std::slice::from_ref(function))
            }
            Query::File(name) => (Work::File(name), &[]),
            Query::Files(from, names) => (Work::File(names.get(first.checked_sub(*from)?)?), &[]),
            Query::Known(number) => {
                (Work::Known(number(symbols.release.version, device.map_or(0, Device::bdf_id), first)), &[])
            }
            Query::Neighbours => (Work::Nearest, &[Function::PeerLink]),
            Query::Counter => {
                (Work::Counter(u64::from(indices[1] * 4 + indices[0])), &counting::COUNTER_CALLS)
            }
            Query::Notices => (Work::Notices, &counting::NOTICE_CALLS),
        };
        let size = needs.iter().try_fold(0, |_, function| symbols.find(*function).map(|(_, size)| size))?;
        let place = |member, beyond| {
            let (offset, width): (u16, u16) = symbols.release.select(member)?;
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
            unverified: self.library.symbols.release.rocm.is_none(),
            instinct: device.is_some_and(|device| device.instinct),
        }
    }

    /// Sets a control. A library of an unknown version is never asked to, as its units may have changed.
    pub(crate) fn write(&self, key: Key, device: &Device, value: i64) -> Result<(), Gap> {
        let site = &self.sites(device.index).ok_or(Gap::Unsupported)?.whole;
        self.library.symbols.release.rocm.ok_or(Gap::Unsupported)?;
        let value = u64::try_from(value).map_err(|_| Gap::Malformed)?;
        let (function, numbers) = match key.metric() {
            Metric::PowerCap => (Function::SetPowerCap, [value, 0]),
            Metric::FanSpeed => (Function::SetFanDuty, [value, 0]),
            Metric::PerfLevel => (Function::SetPerformance, [value, 0]),
            Metric::ClockLevelSelected => {
                let [clock, _] = rows::ANY_CLOCK(&self.asked(key, Some(device))).ok_or(Gap::Unsupported)?;
                (Function::SetClockLevels, [clock, (value < 64).then(|| 1 << value).ok_or(Gap::Malformed)?])
            }
            _ => return Err(Gap::Unsupported),
        };
        let buffer = &mut Buffer::default();
        site.card.has("")?;
        let mut turn = self.library.symbols.turn(Some(site), PATIENT, buffer)?;
        let written = turn.attempt(function, site.handle, numbers, buffer)?;
        written.map(drop).map_err(|code| match code {
            status::INVAL | status::INPUT_OUT_OF_BOUNDS => Gap::Malformed,
            code => functions::gap(code),
        })
    }
}

#[cfg(test)]
mod tests;
