//! The backend that reads through AMD's `libamd_smi.so`, in any release from ROCm 6.3.
//!
//! `rows` binds a metric to one of the `functions` and to a member of its struct, which `structs` places
//! for the library's `release`. A `LibraryCall` runs it, behind one of the `guards`, through `library`.

mod call;
mod counting;
mod functions;
mod gpu;
mod guards;
mod library;
mod load;
mod locators;
mod metrics;
mod processors;
mod release;
mod rows;
mod search;
mod structs;
mod subject;
mod timed_lock;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use call::CallKind;
pub(crate) use call::{CallBuffers, LibraryCall};
use functions::Function;
use gpu::GpuHandle;
use load::Library;
pub(crate) use load::LoadError;
use rows::{Arguments, Method, ROWS, Take};
use smitap_core::decode::Place;
use smitap_core::{Extractor, Key, Locator, Scale, Scope, TableTraits, table_extractors, violation};
use structs::RECORDS;
use subject::Subject;

use crate::device::Device;
use crate::os::files::Files;

/// The AMD SMI library in use.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LibraryInfo {
    /// The file that was loaded.
    pub path: PathBuf,
    /// Its major, minor and release numbers.
    pub version: [u32; 3],
    /// The ROCm versions that shipped it, such as `7.13`; for a later minor version, the newest that
    /// smitap knows. None for a version that smitap does not know, on
    /// which it makes only the calls whose types have never changed.
    pub release: Option<&'static str>,
}

/// What this source does for an event.
pub(crate) enum Binding {
    Call(LibraryCall),
    /// It reads this file of the driver, because the library's own reading of it aborts or drops the value.
    File(&'static str),
}

/// How the library knows one device.
struct GpuHandles {
    own: Arc<GpuHandle>,
    /// That of its first partition, which alone has the PCI device's files. A cgroup may withhold it.
    whole: Option<Arc<GpuHandle>>,
}

pub struct Amdsmi {
    library: &'static Library,
    /// By device number; none for a device that the library does not see.
    devices: Vec<Option<GpuHandles>>,
}

/// Whether any binding exists for an event, on some GPU and in some release.
pub(crate) fn serves(key: Key) -> bool {
    let traits = TableTraits { place: Place::default(), xcds: u8::MAX, counts_energy: true };
    ROWS.iter().any(|row| row.0 == key.metric())
        || [true, false].iter().any(|&counts_energy| {
            table_extractors(key, TableTraits { counts_energy, ..traits }).next().is_some()
        })
        || violation::extractor(key).is_some()
}

impl Amdsmi {
    /// Loads and starts the library unless that was done before, and finds the devices in it.
    pub(crate) fn open(library: Option<&Path>, files: &Files, devices: &[Device]) -> Result<Self, LoadError> {
        let library = Library::get(library)?;
        let target = |device: &Device| {
            let (subject, abi) = (Subject::Gpu(device.bdf_id()), library.symbols.release().abi);
            library.may_know(subject).then(|| Arc::new(GpuHandle::new(subject, files, device, abi)))
        };
        let targets: Vec<_> = devices.iter().map(target).collect();
        let both = |(device, own): (&Device, &Option<Arc<GpuHandle>>)| {
            let first = devices.iter().position(|other| other.pci == device.pci)?;
            Some(GpuHandles { own: own.clone()?, whole: targets[first].clone() })
        };
        Ok(Self { library, devices: devices.iter().zip(&targets).map(both).collect() })
    }

    pub(crate) fn info(&self) -> LibraryInfo {
        let release = self.library.symbols.release();
        LibraryInfo { path: self.library.path.clone(), version: release.version, release: release.rocm }
    }

    fn targets(&self, device: usize) -> Option<&GpuHandles> {
        self.devices.get(device)?.as_ref()
    }

    /// The call that gives a GPU's table.
    pub(crate) fn table(&self, device: &Device) -> Option<LibraryCall> {
        let whole = self.targets(device.index)?.whole.as_ref()?;
        self.library.symbols.find(Function::Metrics)?;
        Some(LibraryCall::new(self.library, Some(whole.clone()), whole.subject, CallKind::Table))
    }

    /// The other ways to read an event, best first.
    pub(crate) fn bindings(&self, key: Key, device: Option<&Device>) -> Vec<(Binding, Extractor)> {
        let rows = ROWS.iter().filter(|row| row.0 == key.metric());
        rows.filter_map(|row| self.bind(key, device, row.1, row.2, row.3)).collect()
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
        query: Method,
        take: Take,
        scale: Scale,
    ) -> Option<(Binding, Extractor)> {
        let (symbols, indices) = (&self.library.symbols, key.indices());
        let first = usize::from(indices[0]);
        let target = match key.row().scope {
            Scope::Node => None,
            Scope::Partition => Some(&self.targets(device?.index)?.own),
            Scope::Device | Scope::Package => Some(self.targets(device?.index)?.whole.as_ref()?),
        };
        let subject = match (target, query) {
            (Some(target), _) => target.subject,
            (None, Method::Known(_)) => Subject::Nothing,
            (None, _) => self.processor(key)?,
        };
        let call =
            |operation| Binding::Call(LibraryCall::new(self.library, target.cloned(), subject, operation));
        let (binding, needs): (Binding, &[Function]) = match &query {
            Method::Ask(function) => {
                (call(CallKind::Function(*function, [0; 2])), std::slice::from_ref(function))
            }
            Method::With(function, numbers) => (
                call(CallKind::Function(*function, numbers(&self.arguments(key, device))?)),
                std::slice::from_ref(function),
            ),
            Method::Peer(function) => {
                let peer = Some(self.targets(first)?.own.subject).filter(|peer| *peer != subject)?;
                (call(CallKind::Peer(*function, peer)), std::slice::from_ref(function))
            }
            Method::File(name) => (Binding::File(name), &[]),
            Method::Files(from, names) => {
                (Binding::File(names.get(first.checked_sub(*from)?).filter(|name| !name.is_empty())?), &[])
            }
            Method::Known(number) => {
                let number = number(symbols.release().version, device.map_or(0, Device::bdf_id), first);
                (call(CallKind::Known(number)), &[])
            }
            Method::Neighbours => (call(CallKind::Nearest), &[Function::PeerLink]),
            Method::Counter => {
                (call(CallKind::Counter(u64::from(indices[1] * 4 + indices[0]))), &counting::COUNTER_CALLS)
            }
        };
        let size = needs.iter().try_fold(0, |_, function| symbols.find(*function).map(|(_, size)| size))?;
        let place = |member, beyond| {
            let (offset, width): (u16, u16) = symbols.release().select(member)?;
            Some(locators::place(usize::from(offset) + beyond, width))
        };
        let locator = match take {
            Take::At(locator, member) => Locator::Number(locator, place(member, 0)?),
            Take::Among(locator, members) => {
                let axes = key.row().axes.iter().zip(indices);
                let variant = axes.fold(0, |variant, (axis, index)| variant * axis.count + index);
                Locator::Number(locator, place(members[usize::from(variant) % members.len()], 0)?)
            }
            Take::Record(member) => Locator::Number(locators::number, place(member, RECORDS + first * size)?),
            Take::Worked(locator) => Locator::Number(locator, locators::pack(indices)),
            Take::Levels(locator) => {
                Locator::Number(locator, crate::source::sysfs::levels::argument(key, device?))
            }
            Take::Text(member) => Locator::Text(locators::string, place(member, 0)?),
            Take::Name(locator, member) => Locator::Text(locator, place(member, 0)?),
            Take::Joules => {
                let extractor =
                    table_extractors(key, Some(device?.traits()).filter(|traits| traits.counts_energy)?)
                        .next()?;
                return Some((binding, extractor));
            }
        };
        Some((binding, Extractor::new(key, locator, scale)))
    }

    fn arguments(&self, key: Key, device: Option<&Device>) -> Arguments {
        Arguments {
            indices: key.indices().map(u64::from),
            unverified: self.library.symbols.release().rocm.is_none(),
            instinct: device.is_some_and(|device| device.instinct),
        }
    }
}

#[cfg(test)]
mod tests;
