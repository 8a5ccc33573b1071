//! `smitap.open`, and the node that it gives.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use smitap::job::Launch;
use smitap::{Kind, Options, Reading, Smitap};
use smitap_core::{Selector, split_name};

use crate::errors::{InvalidError, closed, detached, wrong_type};
use crate::event::{Event, Lookup, event_names, name_of, setting_of};
use crate::fork::lock;
use crate::guard::Guard;
use crate::records::{self, record};
use crate::sampler::Sampler;
use crate::session::{self, Choice, Session};
use crate::set::EventSet;

/// The time over which a single reading of `delta` or `rate` is taken.
const SPAN: Duration = Duration::from_millis(100);

/// A list of devices as the library takes it, from that text, a number or numbers.
pub struct DeviceList(String);

impl FromPyObject<'_, '_> for DeviceList {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if given.is_instance_of::<PyString>() {
            return given.extract().map(Self);
        }
        let numbers = given.extract::<i64>().map(|one| vec![one]).or_else(|_| given.extract::<Vec<i64>>());
        let numbers = numbers.map_err(|_| wrong_type("gpus is a str, an int or a list of ints", &given))?;
        Ok(Self(numbers.iter().map(i64::to_string).collect::<Vec<_>>().join(",")))
    }
}

fn duration(what: &str, seconds: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(seconds).map_err(|_| {
        InvalidError::new_err(format!("the {what} is a number of seconds, and cannot be {seconds}"))
    })
}

fn period_of(seconds: f64) -> PyResult<Duration> {
    Some(duration("period", seconds)?).filter(|period| smitap::PERIODS.contains(period)).ok_or_else(|| {
        InvalidError::new_err(format!(
            "the period is in seconds, within {:?}, not {seconds}",
            smitap::PERIODS
        ))
    })
}

/// Whether a list is `local` in a Lightning script that has no rank yet. Such a script becomes local rank 0 when its
/// trainer starts the other ranks.
fn precedes_its_launch(py: Python<'_>, list: &str) -> bool {
    let modules = py.import("sys").and_then(|sys| sys.getattr("modules"));
    let is_imported = |name: &&str| modules.as_ref().is_ok_and(|all| all.contains(*name).unwrap_or(false));
    list.trim().eq_ignore_ascii_case("local")
        && Launch::current().local_rank.is_none()
        && ["lightning", "pytorch_lightning", "lightning_fabric"].iter().any(is_imported)
}

/// Finds the GPUs. What is not given comes from the environment.
///
/// `source` is auto, sysfs or amdsmi, and `library` the file of AMD SMI. `sim` is a simulated node, such as "mi300x:2",
/// or a dump. `gpus`, such as "0,2-3", [0, 1] or "local", picks the devices for regions, controls and names without a
/// qualifier. `define` maps the names of derived events to formulas, and `definitions` is a TOML file of them.
/// `period` is the seconds between the samples of regions, and `output` a file for their trace.
///
/// `smitap.region` measures the node that was last opened with any argument but `define` and `definitions`.
#[pyfunction]
#[pyo3(signature = (
    *, source = None, sim = None, gpus = None, library = None, define = None, definitions = None, period = None, output = None
))]
#[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn open(
    py: Python<'_>,
    source: Option<String>,
    sim: Option<PathBuf>,
    gpus: Option<DeviceList>,
    library: Option<PathBuf>,
    define: Option<Bound<'_, PyDict>>,
    definitions: Option<PathBuf>,
    period: Option<f64>,
    output: Option<PathBuf>,
) -> PyResult<Node> {
    let (gpus, period) = (gpus.map(|list| list.0), period.map(period_of).transpose()?);
    let mut choice = Choice { source, sim, library, gpus, period, output, first_local: None };
    let mut options = Options::default();
    (options.library, options.definitions) = (choice.library.clone(), definitions);
    // The trace belongs to the regions, which outlive any node.
    options.ignore_output = true;
    for definition in define.iter().flat_map(PyDictMethods::items) {
        let (name, formula): (String, String) = definition.extract()?;
        options.defines.push(format!("{name}={formula}"));
    }
    let is_first_rank = choice.gpus.as_deref().is_some_and(|list| precedes_its_launch(py, list));
    let lookup = detached(py, || {
        options.source = choice.source.as_deref().map(str::parse).transpose()?;
        options.simulation = choice.sim.as_ref().map(|sim| sim.to_string_lossy().parse()).transpose()?;
        let node = Smitap::open_with(&options)?;
        // The regions then measure this very node, also where `SMITAP_SIM` named it.
        options.simulation = node.simulation().cloned();
        let devices = match &choice.gpus {
            Some(_) if is_first_rank => Some(node.visible()?.into_iter().take(1).collect()),
            list => list.as_deref().map(|list| node.listed(list)).transpose()?,
        };
        Ok(Lookup { devices, node })
    })?;
    let first = lookup.devices.as_ref().and_then(|devices| devices.first()).filter(|_| is_first_rank);
    choice.first_local = first.copied();
    let gpus = first.map(usize::to_string).or(choice.gpus.clone());
    Ok(Node { lookup: Some(lookup).into(), gpus, trace: session::choose(py, choice, options)? })
}

/// The GPUs of this machine, or of a simulated one. `smitap.open` makes one, and any thread may use it.
#[pyclass(module = "smitap", frozen)]
pub struct Node {
    lookup: Mutex<Option<Lookup>>,
    gpus: Option<String>,
    /// The regions that write its `output`.
    trace: Option<Arc<Session>>,
}

/// A reading with what there is to say about it.
struct Described {
    event: smitap::Event,
    reading: Reading,
    text: Option<String>,
    reason: Option<String>,
}

impl Described {
    fn new(node: &Smitap, event: smitap::Event, reading: Reading) -> Self {
        let has_value = reading.value().is_some();
        let text = if has_value && event.kind() == Kind::Text { node.text(&event).ok() } else { None };
        Self { text, reason: (!has_value).then(|| node.reason(&event, reading.status())), event, reading }
    }

    fn of_set(node: &Smitap, mut set: smitap::EventSet) -> Vec<Self> {
        let readings = set.read().to_vec();
        set.events()
            .iter()
            .zip(readings)
            .map(|(event, reading)| Self::new(node, event.clone(), reading))
            .collect()
    }

    fn record<'py>(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        record!(
            py,
            Reading {
                event: self.event.name(),
                device: self.event.device(),
                value: self.reading.value(),
                unit: self.event.unit(),
                status: self.reading.status().name(),
                text: self.text,
                reason: self.reason,
            }
        )
    }
}

type Records<'py> = PyResult<Vec<Bound<'py, PyAny>>>;

impl Node {
    fn lookup(&self) -> PyResult<Lookup> {
        lock(&self.lookup).clone().ok_or_else(|| closed("node"))
    }

    fn with<T: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&Lookup) -> smitap::Result<T> + Send,
    ) -> PyResult<T> {
        let lookup = self.lookup()?;
        detached(py, move || call(&lookup))
    }

    fn readings<'py>(
        &self,
        py: Python<'py>,
        read: impl FnOnce(&Lookup) -> smitap::Result<Vec<Described>> + Send,
    ) -> Records<'py> {
        self.with(py, read)?.into_iter().map(|described| described.record(py)).collect()
    }

    /// The devices of a control: those given, or else the node's, unless the name has a device of its own.
    fn controlled(&self, name: &str, gpus: Option<DeviceList>) -> Option<String> {
        let is_qualified = split_name(name).is_ok_and(|(_, selector)| selector != Selector::Any);
        gpus.map(|list| list.0).or_else(|| self.gpus.clone().filter(|_| !is_qualified))
    }
}

#[pymethods]
impl Node {
    /// Every device of the node, by its number.
    #[getter]
    fn devices<'py>(&self, py: Python<'py>) -> Records<'py> {
        self.lookup()?.node.devices().iter().map(|device| records::device(py, device)).collect()
    }

    /// The numbers of the job's devices, in HIP's order. They follow `ROCR_VISIBLE_DEVICES` and the like.
    #[getter]
    fn visible(&self, py: Python<'_>) -> PyResult<Vec<usize>> {
        self.with(py, |lookup| lookup.node.visible())
    }

    /// Whether the values are made up or replayed.
    #[getter]
    fn simulated(&self) -> PyResult<bool> {
        Ok(self.lookup()?.node.is_simulated())
    }

    /// Every event that exists here, on each device that has it. `containing` keeps the names that have this text.
    #[pyo3(signature = (containing = ""))]
    fn list(&self, py: Python<'_>, containing: &str) -> PyResult<Vec<Event>> {
        let wanted = containing.to_lowercase();
        self.with(py, |lookup| {
            let listed = lookup.node.list_where(|event| event.name().to_lowercase().contains(&wanted))?;
            let events = listed.iter().flat_map(smitap::Listing::events);
            Ok(events.filter(|event| lookup.includes(event.device())).map(Event).collect())
        })
    }

    /// The events that a name stands for. Without a qualifier, there is one for each device.
    fn events(&self, name: &Bound<'_, PyAny>) -> PyResult<Vec<Event>> {
        let text = name_of(name)?;
        Ok(self.with(name.py(), |lookup| lookup.every(&text))?.into_iter().map(Event).collect())
    }

    /// Reads events once. A name without a qualifier gives a reading for each device.
    #[pyo3(signature = (*names))]
    fn read<'py>(&self, names: &Bound<'py, PyTuple>) -> Records<'py> {
        let texts = names.iter().map(|name| event_names(&name)).collect::<PyResult<Vec<_>>>()?.concat();
        self.readings(names.py(), |lookup| {
            let events = texts.iter().map(|name| lookup.every(name)).collect::<smitap::Result<Vec<_>>>()?;
            let set = lookup.node.set_of(events.concat())?;
            if set.events().iter().any(smitap::Event::spans_readings) {
                std::thread::sleep(SPAN);
            }
            Ok(Described::of_set(&lookup.node, set))
        })
    }

    /// Reads every event that can be read at once and without effect.
    fn read_all<'py>(&self, py: Python<'py>) -> Records<'py> {
        self.readings(py, |lookup| {
            let samples = lookup.node.read_all()?.into_iter().filter(|s| lookup.includes(s.event.device()));
            Ok(samples.map(|sample| Described::new(&lookup.node, sample.event, sample.reading)).collect())
        })
    }

    /// A set for repeated reads, with one value for each name. Without a qualifier, that is the job's first GPU's.
    fn set(&self, names: &Bound<'_, PyAny>) -> PyResult<EventSet> {
        let texts = event_names(names)?;
        self.with(names.py(), |lookup| lookup.node.set_of(lookup.each_first(&texts)?)).map(EventSet::new)
    }

    /// Starts sampling names, as `set` takes them, every `period` seconds, and returns once there is a frame.
    ///
    /// It keeps the frames of the last `history` seconds, or as many as fit in 16 MB.
    #[pyo3(signature = (names, period = 0.01, *, history = 60.0))]
    fn sampler(&self, names: &Bound<'_, PyAny>, period: f64, history: f64) -> PyResult<Sampler> {
        let (texts, period, history) =
            (event_names(names)?, period_of(period)?, duration("history", history)?);
        let start =
            |lookup: &Lookup| lookup.node.sampler_with_history(lookup.each_first(&texts)?, period, history);
        self.with(names.py(), start).map(Sampler::new)
    }

    /// The processes that use the devices now.
    fn processes<'py>(&self, py: Python<'py>) -> Records<'py> {
        let found = self.with(py, |lookup| {
            let Lookup { node, .. } = lookup;
            let devices = (0..node.devices().len()).filter(|device| lookup.includes(Some(*device)));
            let processes =
                devices.map(|device| node.processes(device)).collect::<smitap::Result<Vec<_>>>()?;
            let owned =
                processes.into_iter().flatten().map(|process| (node.process_owner(&process), process));
            Ok(owned.collect::<Vec<_>>())
        })?;
        let each =
            found.iter().map(|(owner, process)| (process, owner.as_ref().map(|owner| &*owner.command)));
        each.map(|(process, command)| records::process(py, process, command)).collect()
    }

    /// The lowest and the highest value that a control takes, in its unit.
    fn range(&self, name: &Bound<'_, PyAny>) -> PyResult<(i64, i64)> {
        let text = name_of(name)?;
        Ok(self.with(name.py(), |lookup| lookup.node.range(&lookup.first(&text)?))?.into_inner())
    }

    /// Sets a control on the job's GPUs, or on `gpus`, and reads it back. The setting outlasts the process.
    ///
    /// The value is a whole number in the event's unit, or a text such as "400W", "min", "max" or "default". It is checked
    /// against every device before any is written.
    #[pyo3(signature = (name, value, *, gpus = None))]
    fn write<'py>(
        &self,
        name: &Bound<'py, PyAny>,
        value: &Bound<'py, PyAny>,
        gpus: Option<DeviceList>,
    ) -> Records<'py> {
        let (text, value) = (name_of(name)?, setting_of(value)?);
        let gpus = self.controlled(&text, gpus);
        self.readings(name.py(), |Lookup { node, .. }| {
            let events = node.controls(&text, gpus.as_deref())?;
            let values =
                events.iter().map(|event| node.setting(event, &value)).collect::<smitap::Result<Vec<_>>>()?;
            let mut set = node.set_of(events)?;
            values.into_iter().enumerate().try_for_each(|(index, value)| set.write(index, value))?;
            Ok(Described::of_set(node, set))
        })
    }

    /// Sets controls until the end of a `with` block, as in `node.guard(power_cap="400W")`.
    ///
    /// The old settings come back even if the process is killed. Names that are no keywords go in a dict.
    #[pyo3(signature = (settings = None, /, *, gpus = None, **more))]
    fn guard(
        &self,
        py: Python<'_>,
        settings: Option<Bound<'_, PyDict>>,
        gpus: Option<DeviceList>,
        more: Option<Bound<'_, PyDict>>,
    ) -> PyResult<Guard> {
        let mut texts = Vec::new();
        for item in settings.iter().chain(&more).flat_map(PyDictMethods::items) {
            let (name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item.extract()?;
            texts.push((name_of(&name)?, setting_of(&value)?));
        }
        let Some((first, _)) = texts.first() else {
            return Err(InvalidError::new_err("a guard needs a setting, such as power_cap=\"400W\""));
        };
        let gpus = self.controlled(first, gpus);
        let pairs: Vec<_> = texts.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        self.with(py, |lookup| lookup.node.guard(&pairs, gpus.as_deref())).map(Guard::new)
    }

    /// Closes it, and completes the trace of its `output`. Its sets and samplers go on until they are closed.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let lookup = lock(&self.lookup).take();
        py.detach(|| drop(lookup));
        self.trace.as_ref().map_or(Ok(()), |session| session::finish_own(py, session))
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(_exception.py())
    }

    fn __repr__(&self) -> String {
        let Ok(Lookup { node, .. }) = self.lookup() else { return "<Node, closed>".into() };
        format!(
            "<Node of {} {}devices>",
            node.devices().len(),
            if node.is_simulated() { "simulated " } else { "" }
        )
    }
}
