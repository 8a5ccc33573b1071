//! Chooses each event's source and request, by trying them and never from a list of what ought to work.
//!
//! An event has one ordered list of sources. The first that has the event serves it, and the next is its fallback:
//! for good if the first cannot give it, and for a single read while the library is busy or has lost the GPU.

use smitap_core::decode::levels;
use smitap_core::{Extractor, Gap, Key, Kind, Metric, Reading, Response, Status};

use super::aliases::{canonical, known, on_package_owner};
use super::candidates::{Candidate, Candidates};
use super::cpu::{self, HostFiles};
use super::node::{Node, Source};
use super::probe::Probes;
use super::request::Request;
use super::sysfs::{Binder, FileRequest, Form, TopologyReader, is_per_engine};
use super::{amdsmi, kfd, library_faults};
use crate::device::Device;

/// How an event will be read.
pub struct Route {
    pub device: Option<usize>,
    /// The result of the trial read. If `live` is None, every later read gives this too.
    pub reading: Reading,
    pub live: Option<(Request, Extractor)>,
    /// The request that is run instead while the one in `live` gives `busy` or `lost`.
    pub fallback: Option<Request>,
    /// The backend that serves it, which is never `Auto`.
    pub source: Source,
    /// Set if the event is to be routed again, once the library is not busy and can be started without waking a GPU.
    pub deferred: Option<Key>,
}

impl Route {
    /// A route whose reading never changes, so that it needs no request.
    pub fn fixed(gpu: Option<&Device>, reading: Reading, source: Source) -> Self {
        Self { device: gpu.map(|gpu| gpu.index), reading, live: None, fallback: None, source, deferred: None }
    }

    /// Whether a listing shows the event.
    pub fn exists(&self, key: Key) -> bool {
        // A file that cannot be read now does not tell how long its list is, so only the first entry is shown.
        let first_entry =
            key.row().axes.iter().zip(key.indices()).all(|(axis, index)| !axis.dense || index == 0);
        match (self.reading.status(), &self.live) {
            (Status::Ok | Status::Estimated | Status::Pending, _) => true,
            (Status::Denied, _) => first_entry,
            // A clock that is at none of its levels can still be set to one.
            (Status::Unsupported, Some(_)) => key.metric() == Metric::ClockLevelSelected,
            (Status::Asleep | Status::Busy | Status::Failed, Some((request, _))) => {
                first_entry && request.is_text_file()
            }
            _ => false,
        }
    }
}

/// Finds the routes of events. It keeps what its trial reads gave, so it serves one listing or one new set.
pub(crate) struct Router<'a> {
    node: &'a Node,
    binder: Binder<'a>,
    probes: Probes<'a>,
    topology: TopologyReader<'a>,
    library_delay: Option<Option<Gap>>,
    host: Option<HostFiles>,
}

impl<'a> Router<'a> {
    pub fn new(node: &'a Node) -> Self {
        let probes = Probes::new(node);
        let topology = TopologyReader::new(&node.files, &node.devices);
        Self { node, binder: Binder::new(&node.files), probes, topology, library_delay: None, host: None }
    }

    /// Finds the event's source, and takes one reading.
    pub fn route(&mut self, key: Key, device: Option<usize>) -> Route {
        self.choose(key, device, false)
    }

    /// As `route`, for a set or a sampler. A constant that the probe gave needs no file held open.
    pub fn route_for_reading(&mut self, key: Key, device: Option<usize>) -> Route {
        let mut route = self.choose(key, device, true);
        let constant = matches!(key.row().kind, Kind::Constant | Kind::Text) && !key.metric().sleeps();
        if route.live.is_none() && matches!(route.reading.status(), Status::Asleep | Status::Busy) {
            route.deferred = Some(on_package_owner(&self.node.devices, key, device).0);
        } else if constant && route.reading.value().is_some() {
            (route.live, route.fallback) = (None, None);
        }
        route
    }

    /// The text behind a `*_hash` event.
    pub fn text(&mut self, key: Key, device: Option<usize>) -> Result<String, Status> {
        let route = self.route(key, device);
        route.reading.value().ok_or(route.reading.status())?;
        let (request, extractor) = route.live.ok_or(Status::Unsupported)?;
        let text =
            self.probes.response(&request, None).and_then(|response| extractor.locator().text(&response));
        text.map(|text| String::from_utf8_lossy(text).into()).map_err(Gap::status)
    }

    /// Whether the driver's files hold this kind of event.
    pub fn is_in_files(&mut self, key: Key, gpu: &Device) -> bool {
        self.constant(key, gpu).is_some() || Candidates::in_files(&mut self.binder, key, gpu).is_some()
    }

    /// An event of the driver's files that is worked out once, and has nothing to run.
    fn constant(&mut self, key: Key, gpu: &Device) -> Option<Route> {
        let reading =
            self.binder.known(key, gpu).map(Reading::ok).or_else(|| self.topology.read(key, gpu))?;
        Some(Route::fixed(Some(gpu), reading, Source::Sysfs))
    }

    /// One value from the driver's files, whatever the node's source is.
    pub fn value_in_files(&mut self, key: Key, gpu: &Device) -> Option<i64> {
        self.by(Source::Sysfs, key, Some(gpu))?.reading.value()
    }

    /// The sources to try, in order.
    fn sources(&mut self, key: Key, gpu: Option<&Device>) -> &'static [Source] {
        let source = self.node.source;
        // One GPU that sleeps must not cost the others the events that their files hold.
        let library_first = source == Source::Amdsmi
            && self.library_delay().is_none()
            && !gpu.is_some_and(|gpu| library_faults::misleads(&self.binder, key, gpu));
        match source {
            Source::Sysfs => &[Source::Sysfs],
            _ if library_first => &[Source::Amdsmi, Source::Sysfs],
            _ => &[Source::Sysfs, Source::Amdsmi],
        }
    }

    fn choose(&mut self, key: Key, device: Option<usize>, for_reading: bool) -> Route {
        let devices = &self.node.devices;
        let (key, device) = on_package_owner(devices, key, device);
        let gpu = device.map(|device| &devices[device]);
        let key = canonical(key, gpu);
        let sources = self.sources(key.unwrap_or(Key::FIRST), gpu);
        let Some(key) = key.filter(|key| !gpu.is_some_and(|gpu| self.pools_engines(*key, gpu))) else {
            return Route::fixed(gpu, Reading::missing(Gap::Unsupported), sources[0]);
        };
        // The steps are functions of their own, so that their frames are not on a caller's small stack together.
        if let Some(route) = self.without_choice(key, gpu, sources) {
            return route;
        }
        let mut first = self.by(sources[0], key, gpu);
        if first.is_none() && sources.get(1) == Some(&Source::Amdsmi) {
            first = self.by(Source::Amdsmi, key, gpu);
        }
        self.or_second(first, key, gpu, sources, for_reading)
    }

    /// The route of an event that does not go through the list of sources.
    fn without_choice(&mut self, key: Key, gpu: Option<&Device>, sources: &[Source]) -> Option<Route> {
        if let Some(reading) = known(&self.node.devices, key, gpu) {
            Some(Route::fixed(gpu, reading, sources[0]))
        } else if cpu::gives(key) {
            Some(self.by_host(key, sources))
        } else {
            self.by_compute_driver(key, gpu?)
        }
    }

    /// The route that was found first, or the second source's where that has to stand in.
    fn or_second(
        &mut self,
        first: Option<Route>,
        key: Key,
        gpu: Option<&Device>,
        sources: &[Source],
        for_reading: bool,
    ) -> Route {
        let devices = &self.node.devices;
        let unsupported = Route::fixed(gpu, Reading::missing(Gap::Unsupported), sources[0]);
        let Some(&second) = sources.get(1) else { return first.unwrap_or(unsupported) };
        let route = match (first, gpu) {
            (Some(first), Some(gpu))
                if second == Source::Amdsmi && self.table_is_newer_than_ours(&first, gpu) =>
            {
                self.by(second, key, Some(gpu)).filter(|route| route.exists(key)).or(Some(first))
            }
            (first, Some(gpu)) if second == Source::Sysfs => {
                let status = first.as_ref().map_or(Status::Unsupported, |first| first.reading.status());
                let is_explained = library_faults::explains(status, key, gpu, devices);
                if is_explained { self.by(second, key, Some(gpu)).or(first) } else { first }
            }
            (first, _) => first,
        };
        match (route.unwrap_or(unsupported), gpu) {
            (route, Some(gpu)) if route.source == Source::Amdsmi => {
                self.backed_by_files(route, key, gpu, for_reading)
            }
            (route, _) => route,
        }
    }

    /// The best route through one source. None if that source does not hold this kind of event.
    fn by(&mut self, source: Source, key: Key, gpu: Option<&Device>) -> Option<Route> {
        let Candidates { tables, others } = if source == Source::Sysfs {
            if let Some(route) = self.constant(key, gpu?) {
                return Some(route);
            }
            Candidates::in_files(&mut self.binder, key, gpu?)?
        } else if self.node.is_simulated() || !amdsmi::serves(key) {
            return None;
        } else if let Some(gap) = self.library_delay() {
            return Some(Route::fixed(gpu, Reading::missing(gap), source));
        } else {
            self.node.library().map(|library| Candidates::in_library(library, key, gpu)).unwrap_or_default()
        };
        let ordered = match tables.first().filter(|_| gpu.is_some_and(|gpu| gpu.prefers_table(key))) {
            // The driver fills its files of text from this table, so they have no value that the table lacks.
            Some(table) if self.probes.response(&table.request, gpu).is_ok() => tables,
            Some(_) => [tables, others].concat(),
            None => [others, tables].concat(),
        };
        Some(self.best(key, ordered, gpu, source))
    }

    /// The host's energy comes from the first source that may be read.
    fn by_host(&mut self, key: Key, sources: &[Source]) -> Route {
        let host = self.host.get_or_insert_with(|| HostFiles::find(&self.node.files));
        let candidate = |(query, extractor)| Candidate { request: Request::Host(query), extractor };
        let candidates = host.bind(key).map(candidate).collect();
        let in_files = self.best(key, candidates, None, Source::Sysfs);
        let has_value = |route: &Route| route.reading.value().is_some();
        if has_value(&in_files) && sources[0] == Source::Sysfs || !sources.contains(&Source::Amdsmi) {
            return in_files;
        }
        let by_library = self.by(Source::Amdsmi, key, None);
        let files_lack_it = in_files.reading.status() == Status::Unsupported;
        by_library.filter(|route| files_lack_it || has_value(route)).unwrap_or(in_files)
    }

    fn by_compute_driver(&mut self, key: Key, gpu: &Device) -> Option<Route> {
        Some(match kfd::bind(&self.node.files, key, gpu, &self.node.devices)? {
            Ok((query, extractor)) => self.best(
                key,
                vec![Candidate { request: Request::Kfd(query), extractor }],
                Some(gpu),
                Source::Sysfs,
            ),
            Err(gap) => Route::fixed(Some(gpu), Reading::missing(gap), Source::Sysfs),
        })
    }

    /// Adds the driver's files as the fallback of a route through the library. If the library's trial read has failed,
    /// the files give the first reading.
    fn backed_by_files(&mut self, mut route: Route, key: Key, gpu: &Device, for_reading: bool) -> Route {
        let has_failed = matches!(route.reading.status(), Status::Busy | Status::Lost);
        // The library counts every way over XGMI as one hop, and the GPUs that a cgroup withholds among HIP's.
        let miscounts =
            matches!(key.metric(), Metric::LinkHops | Metric::HipId) && route.reading.value().is_some();
        if (has_failed || miscounts)
            && let Some(in_files) = self.constant(key, gpu).filter(|files| files.reading.value().is_some())
            && in_files.reading != route.reading
        {
            return in_files;
        }
        let Some((request, extractor)) = route.live.as_mut().filter(|_| for_reading || has_failed) else {
            return route;
        };
        let (fallback, joined) = match request {
            Request::Throttling(_) => (Request::Throttling(Request::table(gpu).into()), *extractor),
            Request::Call(call) if call.is_table() => (Request::table(gpu), *extractor),
            Request::Call(_) => {
                let by_files = self.by(Source::Sysfs, key, Some(gpu));
                let usable = by_files
                    .filter(|files| !matches!(files.reading.status(), Status::Unsupported | Status::Denied));
                let joined = usable
                    .and_then(|files| files.live)
                    .and_then(|(file, other)| Some((file, extractor.or(&other)?)));
                let Some(joined) = joined else { return route };
                joined
            }
            Request::File(_) | Request::Kfd(_) | Request::Host(_) => return route,
        };
        request.rely_on_fallback();
        *extractor = joined;
        if has_failed {
            route.reading = joined.probe_fallback(self.probes.response(&fallback, Some(gpu)));
        }
        Route { fallback: Some(fallback), ..route }
    }

    /// Whether the event is about a partition's video engines, and the table lists those without saying which
    /// partition has which, as 1.4 and 1.5 do.
    fn pools_engines(&mut self, key: Key, gpu: &Device) -> bool {
        gpu.partitions > 1
            && is_per_engine(key)
            && self
                .probes
                .response(&Request::table(gpu), Some(gpu))
                .is_ok_and(|table| matches!(table.bytes(), [_, _, 1, 4 | 5, ..]))
    }

    /// The library knows tables newer than ours. One that is cut or garbled is not passed on to it, since it would
    /// read that as zeros.
    fn table_is_newer_than_ours(&mut self, route: &Route, gpu: &Device) -> bool {
        let as_bytes = Request::File(FileRequest { path: gpu.path("gpu_metrics"), form: Form::Text });
        matches!(route.reading.status(), Status::Malformed | Status::Estimated)
            && self.probes.response(&as_bytes, Some(gpu)).is_ok_and(|table| match *table.bytes() {
                [low, high, 1, 10..=255, ..] => {
                    usize::from(u16::from_ne_bytes([low, high])) == table.bytes().len()
                }
                _ => false,
            })
    }

    fn library_delay(&mut self) -> Option<Gap> {
        *self.library_delay.get_or_insert_with(|| self.node.library_delay())
    }

    /// The first candidate that gives a value, or that cannot be judged now. Failing that, one that may
    /// yet give a value: a garbled file, a table in which the field is all ones, or a list that is too short.
    fn best(&mut self, key: Key, candidates: Vec<Candidate>, gpu: Option<&Device>, source: Source) -> Route {
        let unsupported = Reading::missing(Gap::Unsupported);
        let mut best = Route::fixed(gpu, unsupported, source);
        let is_list = key.row().axes.iter().any(|axis| axis.dense);
        for Candidate { request, extractor } in candidates {
            let response = self.probes.response(&request, gpu);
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
}
