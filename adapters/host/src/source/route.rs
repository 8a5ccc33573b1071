//! Chooses each event's backend and query, by trying the source and never from a list of what ought to work.

use std::collections::HashMap;

use smitap_core::decode::{Layout, Table, TableFile, levels};
use smitap_core::{Extractor, Gap, Key, Kind, Metric, Reading, Response, Scope, Status};

use super::node::{Node, Source};
use super::sysfs::{Binder, Candidate, FileRequest, Form, OpenFile};
use super::{amdsmi, kfd, sysfs};
use crate::device::Device;
use crate::device::discover::is_gone;
use crate::device::sleep::{is_asleep, wakes};
use crate::device::topology::xgmi_hops;

/// One count of the energy counter: 2^-16 J, to the nearest pJ.
const ENERGY_COUNT_PJ: i64 = 15_258_789;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Request {
    File(FileRequest),
    Call(amdsmi::Call),
    Kfd(kfd::Query),
}

impl Request {
    /// Whether it can wake a suspended GPU.
    pub fn wakes(&self) -> bool {
        match self {
            Self::File(request) => wakes(&request.path),
            Self::Call(_) => true,
            Self::Kfd(_) => false,
        }
    }

    fn is_table(&self) -> bool {
        matches!(self, Self::File(FileRequest { form: Form::Table(_) | Form::Throttling, .. }))
    }
}

/// What a read does for an event when the library cannot.
#[derive(Default)]
pub(crate) enum Reserve {
    #[default]
    None,
    /// This file holds it too.
    Standby(FileRequest, Extractor),
    /// It is routed again once the library is not busy, and can be started without waking a GPU.
    Later(Key),
}

/// How an event will be read.
pub(crate) struct Route {
    pub device: Option<usize>,
    /// What the probe gave, which is final when there is nothing to run.
    pub reading: Reading,
    pub live: Option<(Request, Extractor)>,
    /// Never `Auto`.
    pub source: Source,
    pub reserve: Reserve,
}

impl Route {
    /// One with nothing to run.
    pub fn fixed(device: Option<usize>, reading: Reading, source: Source) -> Self {
        Self { device, reading, live: None, source, reserve: Reserve::None }
    }

    /// Whether a listing shows the event.
    pub fn exists(&self, key: Key) -> bool {
        // That a file is there, though it cannot be read now, says nothing about the entries of a list in it.
        let first_entry =
            key.row().axes.iter().zip(key.indices()).all(|(axis, index)| !axis.dense || index == 0);
        match (self.reading.status(), &self.live) {
            (Status::Ok | Status::Estimated | Status::Pending, _) => true,
            (Status::Denied, _) => first_entry,
            // A clock that is at none of its levels can still be set to one.
            (Status::Unsupported, Some(_)) => key.metric() == Metric::ClockLevelSelected,
            (Status::Asleep | Status::Busy | Status::Failed, Some((request @ Request::File(_), _))) => {
                first_entry && !request.is_table()
            }
            _ => false,
        }
    }
}

/// A copy of a response, so that a query is tried once however many events it may feed.
struct CachedResponse(Vec<u8>, Option<Box<Layout>>);

impl CachedResponse {
    fn response(&self) -> Response<'_> {
        self.1
            .as_ref()
            .map_or(Response::Bytes(&self.0), |layout| Response::Table(Table::with_layout(&self.0, layout)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Awake,
    Asleep,
    Gone,
}

/// Routes events as of one moment.
pub(crate) struct Router<'a> {
    node: &'a Node,
    binder: Binder<'a>,
    buffers: Box<Buffers>,
    responses: HashMap<Request, Result<CachedResponse, Gap>>,
    presence: Vec<Option<Presence>>,
    library_delay: Option<Option<Gap>>,
}

impl<'a> Router<'a> {
    pub fn new(node: &'a Node) -> Self {
        let (binder, presence) = (Binder::new(&node.files), vec![None; node.devices.len()]);
        Self {
            node,
            binder,
            buffers: Box::default(),
            responses: HashMap::new(),
            presence,
            library_delay: None,
        }
    }

    pub fn route(&mut self, key: Key, device: Option<usize>) -> Route {
        let (key, device) = self.on_package_owner(key, device);
        // One GPU that sleeps must not cost the others the events that their files hold.
        let by_library = self.node.source == Source::Amdsmi && self.library_delay().is_none();
        let source = if by_library { Source::Amdsmi } else { Source::Sysfs };
        let fixed = |reading| Route::fixed(device, reading, source);
        let gpu = device.map(|device| &self.node.devices[device]);
        let Some(key) = canonical(key, gpu) else { return fixed(Reading::missing(Gap::Unsupported)) };
        if let Some(reading) = self.known(key, gpu) {
            return fixed(reading);
        }
        if gpu.is_some_and(|gpu| gpu.partitions > 1 && sysfs::is_per_engine(key) && self.pools_engines(gpu)) {
            return fixed(Reading::missing(Gap::Unsupported));
        }
        let node = self.node;
        if let Some(bound) = gpu.and_then(|gpu| kfd::bind(&node.files, key, gpu, &node.devices)) {
            return match bound {
                Ok((query, extractor)) => {
                    self.best(key, [(Request::Kfd(query), extractor)].into_iter(), gpu, Source::Sysfs)
                }
                Err(gap) => Route::fixed(device, Reading::missing(gap), Source::Sysfs),
            };
        }
        let mut route = None;
        if let (Some(gpu), Source::Sysfs) = (gpu, source) {
            route = Binder::known(key, gpu)
                .map(|value| fixed(Reading::ok(value)))
                .or_else(|| self.by_files(key, gpu));
        }
        if self.node.source != Source::Sysfs
            && route.as_ref().is_none_or(|route| self.library_may_do_better(route))
        {
            let by_library = self.by_library(key, gpu);
            route = if by_library.as_ref().is_some_and(|route| route.exists(key)) {
                by_library
            } else {
                route.or(by_library)
            };
        }
        let route = route.unwrap_or_else(|| fixed(Reading::missing(Gap::Unsupported)));
        gpu.filter(|_| route.source == Source::Amdsmi)
            .and_then(|gpu| self.mend(key, gpu, &route))
            .unwrap_or(route)
    }

    /// Whether the table lists the video engines without saying which partition has which, as 1.4 and 1.5 do.
    fn pools_engines(&mut self, gpu: &Device) -> bool {
        let table = FileRequest { path: gpu.path("gpu_metrics"), form: Form::Table(TableFile::Device) };
        self.response(&Request::File(table), Some(gpu))
            .is_ok_and(|table| matches!(table.bytes(), [_, _, 1, 4 | 5, ..]))
    }

    /// What the driver's files give in place of the library's answer, where that is known to fall short.
    fn mend(&mut self, key: Key, gpu: &Device, route: &Route) -> Option<Route> {
        let devices = &self.node.devices;
        // The library counts every way over XGMI as one hop.
        if key.metric() == Metric::LinkHops && route.reading.value().is_some() {
            let hops = xgmi_hops(&self.node.files, gpu, devices.get(usize::from(key.indices()[0]))?)?;
            return Some(Route::fixed(route.device, Reading::ok(hops), Source::Sysfs));
        }
        let status = route.reading.status();
        let falls_short = match key.metric() {
            // It knows the ACA files of only some blocks, and leaves one that it cannot read out of a total.
            Metric::EccTotal | Metric::EccCount if self.binder.has_aca_files(gpu) => true,
            // It aborts on the line that an APU adds whenever a clock is between two levels.
            Metric::ClockMin
            | Metric::ClockMax
            | Metric::ClockSleep
            | Metric::ClockLevelCurrent
            | Metric::Clock
                if status == Status::Malformed || gpu.ryzen && key != Key::first_of(Metric::Clock) =>
            {
                true
            }
            // It passes on the 0 that stands for a rail which an APU does not measure.
            Metric::Voltage if gpu.ryzen => true,
            // It gives the first partition all engines of a tagged table.
            _ if sysfs::is_per_engine(key)
                && gpu.partition_table().is_some_and(|path| self.node.files.open(&path).is_ok()) =>
            {
                true
            }
            // It misplaces the later partitions of some tables, and drops an XGMI total that is no array.
            Metric::DeviceActivity | Metric::LinksRead | Metric::LinksWritten => {
                status == Status::Unsupported
            }
            // It does not know the partitions that a cgroup withholds, of which the first has the GPU's files.
            _ => {
                status == Status::Unsupported
                    && devices.iter().any(|other| other.pci == gpu.pci && other.kfd_node.is_none())
            }
        };
        if falls_short { self.by_files(key, gpu) } else { None }
    }

    /// As `route`, for a set or a sampler. A constant that the probe gave needs no file held open.
    pub fn route_for_reading(&mut self, key: Key, device: Option<usize>) -> Route {
        let (key, device) = self.on_package_owner(key, device);
        let mut route = self.route(key, device);
        let constant = matches!(key.row().kind, Kind::Constant | Kind::Text) && !key.metric().sleeps();
        match &mut route.live {
            Some(_) if constant && route.reading.value().is_some() => route.live = None,
            Some((Request::Call(call), extractor))
                if !call.has_standby() && extractor.takes_substitutes() =>
            {
                if let Some((file, extractor)) = device.and_then(|device| self.standby(key, device)) {
                    call.rely_on_standby();
                    route.reserve = Reserve::Standby(file, extractor);
                }
            }
            None if matches!(route.reading.status(), Status::Asleep | Status::Busy) => {
                route.reserve = Reserve::Later(key)
            }
            _ => {}
        }
        route
    }

    /// `package_power` and `package_energy` are `power` and `energy` of the device that reports for the package.
    fn on_package_owner(&self, key: Key, device: Option<usize>) -> (Key, Option<usize>) {
        let metric = match key.metric() {
            Metric::PackagePower => Metric::Power,
            Metric::PackageEnergy => Metric::Energy,
            _ => return (key, device),
        };
        (Key::first_of(metric), device.map(|device| self.node.devices[device].package_owner))
    }

    fn standby(&mut self, key: Key, device: usize) -> Option<(FileRequest, Extractor)> {
        let gpu = &self.node.devices[device];
        let route = self.by_files(canonical(key, Some(gpu))?, gpu)?;
        match (route.reading.status(), route.live?) {
            (Status::Unsupported | Status::Denied, _) | (_, (Request::Call(_) | Request::Kfd(_), _)) => None,
            (_, (Request::File(file), extractor)) => Some((file, extractor.without_state())),
        }
    }

    /// The text behind a `*_hash` event.
    pub fn text(&mut self, key: Key, device: Option<usize>) -> Result<String, Status> {
        let route = self.route(key, device);
        route.reading.value().ok_or(route.reading.status())?;
        let (request, extractor) = route.live.ok_or(Status::Unsupported)?;
        let text = self.response(&request, None).and_then(|response| extractor.locator().text(&response));
        text.map(|text| String::from_utf8_lossy(text).into()).map_err(Gap::status)
    }

    /// What holds whichever backend is used.
    fn known(&self, key: Key, gpu: Option<&Device>) -> Option<Reading> {
        let Some(gpu) = gpu else {
            return (key.metric() == Metric::Devices).then(|| Reading::ok(self.node.devices.len() as i64));
        };
        let of_counter =
            |reading| if gpu.counts_energy { reading } else { Reading::missing(Gap::Unsupported) };
        match key.metric() {
            Metric::Partitions => Some(Reading::ok(gpu.partitions.into())),
            Metric::ComputeMemTotal => gpu.unified_bytes.map(|bytes| Reading::ok(bytes as i64)),
            // MI300A has no such pool, and its files hold 0.
            Metric::MemTotal | Metric::MemUsed if key.word(0) == "VIS_VRAM" && gpu.instinct => {
                gpu.unified_bytes.map(|_| Reading::missing(Gap::Unsupported))
            }
            Metric::EnergyResolution => Some(of_counter(Reading::estimated(ENERGY_COUNT_PJ / 1_000_000))),
            Metric::EnergyResolutionFine => Some(of_counter(Reading::ok(ENERGY_COUNT_PJ))),
            _ => (key.row().scope == Scope::Package && gpu.shares_package())
                .then_some(Reading::missing(Gap::Shared)),
        }
    }

    fn by_files(&mut self, key: Key, gpu: &Device) -> Option<Route> {
        let candidates = self.binder.candidates(key, gpu)?;
        let table = Request::File(FileRequest {
            path: gpu.path("gpu_metrics"),
            form: Form::Table(TableFile::Device),
        });
        let table_is_sound =
            candidates.iter().any(|file| file.twin_of_table) && self.response(&table, Some(gpu)).is_ok();
        let wanted = candidates.into_iter().filter(|file| !(file.twin_of_table && table_is_sound));
        Some(self.best(
            key,
            wanted.map(|Candidate { request, extractor, .. }| (Request::File(request), extractor)),
            Some(gpu),
            Source::Sysfs,
        ))
    }

    /// The library knows tables newer than ours. A table that is cut or garbled is not passed on: the
    /// library would read it as zeros.
    fn library_may_do_better(&mut self, route: &Route) -> bool {
        let status = route.reading.status();
        let Some(gpu) = route.device.map(|device| &self.node.devices[device]) else { return false };
        let request = |form| Request::File(FileRequest { path: gpu.path("gpu_metrics"), form });
        let undecoded = self
            .responses
            .get(&request(Form::Table(TableFile::Device)))
            .is_some_and(|table| matches!(table, Err(Gap::Malformed)));
        matches!(status, Status::Malformed | Status::Estimated)
            && undecoded
            && self.response(&request(Form::Text), Some(gpu)).is_ok_and(|table| match *table.bytes() {
                [low, high, 1, 10..=255, ..] => {
                    usize::from(u16::from_ne_bytes([low, high])) == table.bytes().len()
                }
                _ => false,
            })
    }

    fn by_library(&mut self, key: Key, gpu: Option<&Device>) -> Option<Route> {
        let node = self.node;
        if node.files.simulation.is_some() || !amdsmi::serves(key) {
            return None;
        }
        if let Some(gap) = self.library_delay() {
            return Some(Route::fixed(gpu.map(|gpu| gpu.index), Reading::missing(gap), Source::Amdsmi));
        }
        let bindings = node.library().map(|library| library.bindings(key, gpu)).unwrap_or_default();
        Some(self.best(
            key,
            bindings.into_iter().map(|(call, extractor)| (Request::Call(call), extractor)),
            gpu,
            Source::Amdsmi,
        ))
    }

    fn library_delay(&mut self) -> Option<Gap> {
        *self.library_delay.get_or_insert_with(|| self.node.library_delay())
    }

    /// The first candidate that gives a value, or that cannot be judged now. Failing that, one that may
    /// yet give a value: a garbled file, a table in which the field is all ones, or a list that is too short.
    fn best(
        &mut self,
        key: Key,
        candidates: impl Iterator<Item = (Request, Extractor)>,
        gpu: Option<&Device>,
        source: Source,
    ) -> Route {
        let unsupported = Reading::missing(Gap::Unsupported);
        let mut best = Route::fixed(gpu.map(|gpu| gpu.index), unsupported, source);
        let is_list = key.row().axes.iter().any(|axis| axis.dense);
        for (request, extractor) in candidates {
            let response = self.response(&request, gpu);
            let reading = extractor.probe(response);
            let may_fill = response.is_ok_and(|response| {
                is_list
                    || matches!(response, Response::Table(_))
                    || key.metric() == Metric::ClockLevelSelected
                        && levels::count(response.bytes(), 0).is_ok()
            });
            match reading.status() {
                Status::Unsupported if !may_fill || best.live.is_some() => {}
                Status::Malformed if best.reading != unsupported => {}
                Status::Unsupported | Status::Malformed => {
                    best = Route { reading, live: Some((request, extractor)), ..best }
                }
                _ => return Route { reading, live: Some((request, extractor)), ..best },
            }
        }
        best
    }

    fn presence(&mut self, gpu: &Device) -> Presence {
        *self.presence[gpu.index].get_or_insert_with(|| match &self.node.files {
            files if is_gone(files, gpu) => Presence::Gone,
            files if is_asleep(files, gpu) => Presence::Asleep,
            _ => Presence::Awake,
        })
    }

    fn response(&mut self, request: &Request, gpu: Option<&Device>) -> Result<Response<'_>, Gap> {
        if !self.responses.contains_key(request) {
            let kept = self.try_once(request.clone(), gpu);
            self.responses.insert(request.clone(), kept);
        }
        self.responses[request].as_ref().map(CachedResponse::response).map_err(|gap| *gap)
    }

    fn try_once(&mut self, request: Request, gpu: Option<&Device>) -> Result<CachedResponse, Gap> {
        let asleep =
            gpu.is_some_and(|gpu| gpu.may_sleep && self.presence(gpu) == Presence::Asleep) && request.wakes();
        let node = self.node;
        let files = &node.files;
        let keep = |response: Response<'_>| match response {
            Response::Bytes(bytes) => CachedResponse(bytes.to_vec(), None),
            Response::Table(table) => {
                CachedResponse(table.bytes().to_vec(), Some(Box::new(table.layout().clone())))
            }
        };
        match request {
            Request::Call(_) if asleep => Err(Gap::Asleep),
            Request::Call(mut call) => call.probe(&mut self.buffers.library).map(keep),
            Request::Kfd(mut query) => query.probe(files).map(keep),
            Request::File(request) => {
                let mut file = OpenFile::new(files, request).map_err(|_| Gap::Busy)?;
                match file.closed() {
                    Some(Gap::Unsupported) if gpu.is_some_and(|gpu| self.presence(gpu) == Presence::Gone) => {
                        Err(Gap::Lost)
                    }
                    None if asleep => Err(Gap::Asleep),
                    _ => file.probe(files, &mut self.buffers.files).map(keep),
                }
            }
        }
    }
}

/// The event that a name stands for on this GPU. The portable names choose by the kind of GPU, and PAPI has second
/// names for some events, with a sensor number that the library ignores.
fn canonical(key: Key, gpu: Option<&Device>) -> Option<Key> {
    let is_unified = gpu.is_some_and(|gpu| gpu.unified_bytes.is_some());
    let metric = match key.metric() {
        Metric::DeviceActivity if gpu.is_some_and(|gpu| gpu.partitions == 1) => Metric::GfxActivity,
        Metric::ComputeMemUsed if is_unified => return Key::parse("mem_usage_GTT").ok(),
        Metric::ComputeMemUsed => Metric::MemUsed,
        Metric::ComputeMemTotal if !is_unified => Metric::MemTotal,
        Metric::SensorPowerCurrent => Metric::PowerCurrent,
        Metric::SensorPowerAverage => Metric::PowerAverage,
        Metric::SensorPower => Metric::Power,
        Metric::SensorPowerLimit => Metric::PowerLimit,
        _ => return Some(key),
    };
    (key.indices()[0] == 0).then_some(Key::first_of(metric))
}

/// The buffers of one reading thread.
#[derive(Default)]
pub(crate) struct Buffers {
    pub files: sysfs::FileBuffers,
    pub library: amdsmi::CallBuffers,
}
