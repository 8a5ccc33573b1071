//! The regions of the process: which node they measure, and when they start and finish.

use std::ffi::{CString, OsString};
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use smitap::job::Launch;
use smitap::{Options, RegionOptions, Regions, Smitap};
use smitap_node::os::env::variable;

use crate::errors::{StateError, detached, exception, message};
use crate::fork::{PerProcess, generation, lock};
use crate::{records, settler};

/// The arguments of `open` that bear on regions.
#[derive(Clone, Default, PartialEq)]
pub struct Choice {
    pub source: Option<String>,
    pub sim: Option<PathBuf>,
    pub library: Option<PathBuf>,
    pub gpus: Option<String>,
    pub period: Option<Duration>,
    pub output: Option<PathBuf>,
    /// What `local` stands for as long as the process has no rank, if it is about to become local rank 0.
    pub first_local: Option<usize>,
}

/// Regions that have been started, or have failed to.
pub struct Session {
    /// None if they could not start, and then every call is `unavailable`.
    node: Option<Smitap>,
    /// The last generation in which they were used.
    attached: AtomicU32,
    /// Tells it from the process's other sessions.
    pub number: u32,
}

impl Session {
    pub fn node(&self) -> Option<&Smitap> {
        self.node.as_ref()
    }

    pub fn regions(&self) -> Option<&Regions> {
        self.node.as_ref()?.started_regions()
    }

    /// A forked child starts threads and reads the GPUs at its first use, which should not hold the GIL.
    fn attach(&self, py: Python<'_>) {
        if self.attached.load(Relaxed) != generation() {
            self.attached.store(generation(), Relaxed);
            py.detach(|| self.regions().map(smitap_trace::region::get_ready));
        }
    }
}

#[derive(Clone, Default)]
struct Setup {
    choice: Choice,
    options: Options,
    /// The devices that this rank trains on, which count if the choice names none.
    own_gpus: Option<Vec<usize>>,
    /// The variables that pick the node and its GPUs, as they were at the `open` or the start.
    variables: Vec<(OsString, OsString)>,
}

struct State {
    setup: Option<Setup>,
    running: Option<Arc<Session>>,
    /// It keeps its totals until the next region begins.
    finished: Option<Arc<Session>>,
}

/// Locked only briefly, under the GIL, and nothing that can wait is dropped meanwhile.
static STATE: Mutex<State> = Mutex::new(State { setup: None, running: None, finished: None });

/// Runs `change` while no other thread starts or finishes the regions.
fn exclusively<T>(py: Python<'_>, change: impl FnOnce() -> T) -> T {
    static CHANGING: PerProcess<Mutex<()>> = PerProcess::new();
    let _turn = pyo3::sync::MutexExt::lock_py_attached(CHANGING.get(py), py);
    change()
}

fn variables() -> Vec<(OsString, OsString)> {
    let matters = |name: &str| name.starts_with("SMITAP_") || name.ends_with("_VISIBLE_DEVICES");
    let mut found: Vec<_> =
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(matters)).collect();
    found.sort();
    found
}

impl Setup {
    fn start(&self, traced: bool) -> smitap::Result<Smitap> {
        smitap_trace::region::sample_gauges();
        let mut options = self.options.clone();
        options.ignore_output = !traced || self.choice.output.is_some();
        let node = Smitap::open_with(&options)?;
        let Choice { gpus, period, output, .. } = self.choice.clone();
        let listed =
            |devices: &Vec<usize>| devices.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        let first = self.choice.first_local.filter(|_| Launch::current().local_rank.is_none());
        let gpus = first.map(|device| device.to_string()).or(gpus).or(self.own_gpus.as_ref().map(listed));
        if (&gpus, period, &output) == (&None, None, &None) {
            node.regions()?;
        } else {
            let period = period.unwrap_or(RegionOptions::default().period);
            node.regions_with(&RegionOptions { gpus, period, output, ..RegionOptions::default() })?;
        }
        Ok(node)
    }
}

fn install(py: Python<'_>, setup: Setup, node: Option<Smitap>) -> Arc<Session> {
    static SESSIONS: AtomicU32 = AtomicU32::new(0);
    let session =
        Arc::new(Session { node, attached: generation().into(), number: SESSIONS.fetch_add(1, Relaxed) });
    let new = State { setup: Some(setup), running: Some(session.clone()), finished: None };
    let old = std::mem::replace(&mut *lock(&STATE), new);
    py.detach(|| drop(old));
    session
}

/// The running session, which is started if there is none.
#[inline]
pub fn current(py: Python<'_>) -> PyResult<Arc<Session>> {
    let running = lock(&STATE).running.clone();
    running.map_or_else(|| start(py), Ok).inspect(|session| session.attach(py))
}

/// What keeps regions from being measured or stored is a warning, because the program's own work must go on.
#[cold]
fn start(py: Python<'_>) -> PyResult<Arc<Session>> {
    let (session, warning) = exclusively(py, || {
        let (running, setup) = {
            let state = lock(&STATE);
            (state.running.clone(), state.setup.clone())
        };
        if let Some(session) = running {
            return (session, None);
        }
        let setup = Setup { variables: variables(), ..setup.unwrap_or_default() };
        let (node, warning) = py.detach(|| match setup.start(true) {
            Ok(node) => (Some(node), None),
            Err(error) => match setup.start(false) {
                Ok(node) => (Some(node), Some(format!("smitap writes no trace: {}", message(&error)))),
                Err(error) => (None, Some(format!("smitap's regions have no joules: {}", message(&error)))),
            },
        });
        (install(py, setup, node), warning)
    });
    prepare_workers(py)?;
    if let Some(text) = warning {
        PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &CString::new(text)?, 1)?;
    }
    Ok(session)
}

/// Points the regions at a node that has just been opened, and gives their session if it writes that node's `output`.
///
/// An `open` without arguments leaves an earlier choice alone, so a library that only reads does not move a program's regions.
pub fn choose(py: Python<'_>, choice: Choice, options: Options) -> PyResult<Option<Arc<Session>>> {
    let mut setup = Setup { choice, options, own_gpus: None, variables: variables() };
    let session = exclusively(py, || {
        let (old, has_failed) = {
            let state = lock(&STATE);
            (state.setup.clone(), state.running.as_ref().is_some_and(|session| session.node.is_none()))
        };
        let stays = old.is_some_and(|old| match old.choice == setup.choice {
            true => old.variables == setup.variables,
            false => setup.choice == Choice::default(),
        });
        if stays && !has_failed {
            return PyResult::Ok(None);
        }
        if setup.choice.output.is_none() {
            finish_running(py)?;
            lock(&STATE).setup = Some(setup);
            let earlier = lock(&STATE).finished.take();
            py.detach(|| drop(earlier));
            return Ok(None);
        }
        // The new trace may have the old one's file. Otherwise, a refusal leaves the regions as they were.
        if recorder_variable(py).is_some() {
            finish_running(py)?;
        }
        let node = detached(py, || setup.start(true))?;
        finish_running(py)?;
        // Regions that start again after a finish must not replace the trace.
        setup.choice.output = None;
        Ok(Some(install(py, setup, Some(node))))
    })?;
    prepare_workers(py).map(|()| session)
}

/// Whether the program or its environment has said which GPUs regions measure.
pub fn has_chosen_gpus() -> bool {
    lock(&STATE).setup.as_ref().is_some_and(|setup| setup.choice.gpus.is_some())
        || variable("SMITAP_GPUS").is_some()
}

/// Has regions that have not started measure the devices that `pick` takes from the job's, if it takes any.
pub fn narrow(py: Python<'_>, pick: impl FnOnce(&Smitap) -> Option<Vec<usize>> + Send) {
    exclusively(py, || {
        let state = lock(&STATE);
        let (is_running, mut setup) = (state.running.is_some(), state.setup.clone().unwrap_or_default());
        drop(state);
        if is_running {
            return;
        }
        setup.own_gpus = py.detach(|| pick(&Smitap::open_with(&setup.options).ok()?));
        lock(&STATE).setup = Some(setup);
    });
}

/// The session that is running, or else the one that has finished last, or else a new one.
pub fn latest(py: Python<'_>) -> PyResult<Arc<Session>> {
    let finished = lock(&STATE).finished.clone();
    finished.map_or_else(|| current(py), Ok)
}

/// Why the regions could not start.
pub fn failure(py: Python<'_>) -> PyErr {
    let setup = lock(&STATE).setup.clone().unwrap_or_default();
    let failure = detached(py, || setup.start(false).map(drop)).err();
    failure
        .unwrap_or_else(|| StateError::new_err("the regions could not start; smitap.open() starts them anew"))
}

fn prepare_workers(py: Python<'_>) -> PyResult<()> {
    let is_traced = recorder_variable(py).is_some();
    py.import("smitap._workers")?.call_method1("prepare", (is_traced,)).map(drop)
}

fn recorder_variable(py: Python<'_>) -> Option<(&'static str, String)> {
    let running = lock(&STATE).running.clone()?;
    py.detach(|| running.regions()?.recorder_variable())
}

/// The variables with which a new interpreter measures the same GPUs as this one, and adds to its trace.
#[pyfunction]
pub fn worker_variables(py: Python<'_>) -> Vec<(&'static str, OsString)> {
    let Choice { source, sim, library, gpus, period, .. } =
        lock(&STATE).setup.as_ref().map(|setup| setup.choice.clone()).unwrap_or_default();
    let chosen = [
        ("SMITAP_SOURCE", source.map(OsString::from)),
        ("SMITAP_SIM", sim.map(OsString::from)),
        ("SMITAP_AMDSMI_LIB", library.map(OsString::from)),
        ("SMITAP_GPUS", gpus.map(OsString::from)),
        ("SMITAP_INTERVAL", period.map(|period| format!("{}ns", period.as_nanos()).into())),
    ];
    let mut variables: Vec<_> = chosen.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    if let Some((name, value)) = recorder_variable(py) {
        variables.extend([(name, value.into()), ("SMITAP_OUTPUT", OsString::new())]);
    }
    variables
}

fn finish_running(py: Python<'_>) -> PyResult<()> {
    let Some(session) = lock(&STATE).running.take() else { return Ok(()) };
    lock(&STATE).finished = Some(session.clone());
    let finished = detached(py, || session.regions().map_or(Ok(()), Regions::finish));
    settler::stop(py);
    finished
}

/// Finishes this session, unless that has been done.
pub fn finish_own(py: Python<'_>, session: &Arc<Session>) -> PyResult<()> {
    exclusively(py, || {
        let is_running = lock(&STATE).running.as_ref().is_some_and(|running| Arc::ptr_eq(running, session));
        if is_running { finish_running(py) } else { Ok(()) }
    })
}

/// Stops measuring regions and completes their trace, as the interpreter's exit would.
///
/// It raises OSError if the trace was not written in full. The totals remain until another region starts anew.
#[pyfunction]
pub fn finish(py: Python<'_>) -> PyResult<()> {
    exclusively(py, || finish_running(py))
}

/// All calls of each of this process's regions so far, by name. It takes a sample and waits for it.
#[pyfunction]
pub fn totals(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    let (session, setup) = {
        let state = lock(&STATE);
        (state.running.clone().or(state.finished.clone()), state.setup.clone())
    };
    let regions = py.detach(|| match session.as_deref().map(Session::regions) {
        Some(Some(regions)) => regions.totals(),
        // This gives the reason why they did not start.
        Some(None) => setup.unwrap_or_default().start(false).map(|_| Vec::new()),
        None => Ok(Vec::new()),
    });
    let totals = PyDict::new(py);
    for region in regions.map_err(exception)? {
        totals.set_item(&region.name, records::total(py, &region)?)?;
    }
    Ok(totals)
}
