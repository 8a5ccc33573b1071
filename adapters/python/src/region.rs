//! `smitap.region`

use std::sync::Arc;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use smitap::job::CallSummary;
use smitap::{Call, MAX_REGION_NAME_BYTES, RegionError, RegionId, now_ns};

use crate::ended::{Ended, fraction_of};
use crate::errors::{StateError, exception, wrong_type};
use crate::fork::generation;
use crate::scope::Scope;
use crate::session::{self, Session};
use crate::wait::Wait;

/// What the program sees of a call's energy. Python pickles it as a dict.
#[derive(Clone, FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct Figures {
    joules: Option<f64>,
    bounds: Option<(f64, f64)>,
    quality: String,
    per_gpu: Vec<(usize, Option<f64>)>,
    settled: bool,
}

impl From<Option<CallSummary>> for Figures {
    fn from(summary: Option<CallSummary>) -> Self {
        let CallSummary { energy, packages, settled, .. } = summary.unwrap_or_default();
        let shares = packages.iter().filter_map(|one| Some((*one.devices.first()?, one.energy.joules())));
        Self {
            joules: energy.joules(),
            bounds: energy.bounds(),
            quality: energy.quality().into(),
            per_gpu: shares.collect(),
            settled,
        }
    }
}

enum Phase {
    New,
    /// The session is none if the library has not counted the begin.
    Open {
        call: Call,
        session: Option<Arc<Session>>,
        generation: u32,
    },
    /// `shown` is the figure that the program has seen, which stays so that its parts agree.
    Ended {
        call: Call,
        ended: Option<Arc<Ended>>,
        shown: Option<Arc<Figures>>,
    },
}

/// One call of a named part of the program. `smitap.region` makes one.
///
/// Its figures are those so far while it is open. After its end, they stay as they were when first asked for.
#[pyclass(module = "smitap")]
pub struct Region {
    name: Py<PyString>,
    work: Option<f64>,
    wait: Wait,
    phase: Phase,
    /// What makes it the parent of the calls that its task begins while it is open.
    scope: Option<Py<Scope>>,
    /// Its share as a fraction of its joules, once it has ended and that has been asked for.
    fraction: Option<f64>,
    /// The calls of `with` statements that entered it while it was open, each with the address of its Python frame.
    overlapping: Vec<(usize, Py<Region>)>,
}

fn checked_work(work: Option<f64>) -> PyResult<Option<f64>> {
    match work {
        Some(amount) if !(0.0..f64::INFINITY).contains(&amount) => {
            Err(exception(RegionError::BadWork.into()))
        }
        _ => Ok(work),
    }
}

/// Measures a part of the program, as `with smitap.region("step") as step:` or as a decorator.
///
/// `work` is an amount in any unit, such as tokens. With `sync=True`, both edges wait for the GPUs that PyTorch, JAX or
/// CuPy is using; `sync=False` waits for nothing, and a function is called in place of that wait.
#[pyfunction]
#[pyo3(signature = (name, *, work = None, sync = Wait::Frameworks), text_signature = "(name, *, work=None, sync=True)")]
pub fn region<'py>(name: &Bound<'py, PyAny>, work: Option<f64>, sync: Wait) -> PyResult<Bound<'py, PyAny>> {
    let (py, work) = (name.py(), checked_work(work)?);
    let named = |name: Bound<'py, PyString>| Bound::new(py, Region::new(name.unbind(), work, sync));
    match name.cast::<PyString>() {
        Ok(name) => Ok(named(name.clone())?.into_any()),
        Err(_) if name.is_callable() => named(name.getattr("__qualname__")?.cast_into()?)?.call1((name,)),
        Err(_) => Err(wrong_type("a region's name is a str", name)),
    }
}

/// Tells which `with` statement is calling: its enter and its exit come from the same frame.
fn calling_frame(py: Python<'_>) -> usize {
    let frame = py.import("sys").and_then(|sys| sys.call_method0("_getframe"));
    frame.map_or(0, |frame| frame.as_ptr().addr())
}

impl Region {
    fn new(name: Py<PyString>, work: Option<f64>, wait: Wait) -> Self {
        Self { name, work, wait, phase: Phase::New, scope: None, fraction: None, overlapping: Vec::new() }
    }

    /// Only a name that cannot be used is an error. A call that the library refuses for another reason has no joules.
    fn begin(&mut self, py: Python<'_>, session: Arc<Session>) -> PyResult<()> {
        let name = self.name.bind(py).to_cow()?;
        if !(1..=MAX_REGION_NAME_BYTES).contains(&name.len()) {
            return Err(exception(RegionError::BadName.into()));
        }
        let begin = |parent: Option<&Call>| {
            let regions = session.regions()?;
            regions.enter_call_under(regions.id(name.as_bytes()).ok()?, parent).ok()
        };
        (self.scope, self.fraction) = (Scope::enter(py, &session, begin)?, None);
        let (call, session) = match &self.scope {
            Some(scope) => (scope.get().call(), Some(session)),
            None => (Call { id: RegionId::from(0), begin_ns: now_ns(), end_ns: None }, None),
        };
        self.phase = Phase::Open { call, session, generation: generation() };
        Ok(())
    }

    fn end(&mut self, py: Python<'_>) {
        let Phase::Open { call, session, generation: began_in } = &mut self.phase else { return };
        self.scope.take().into_iter().for_each(|scope| scope.into_bound(py).get().leave());
        // A forked child leaves a call that its parent began to the parent.
        let session = session.take().filter(|_| *began_in == generation());
        if let Some(regions) = session.as_deref().and_then(Session::regions) {
            self.work.map(|amount| regions.call_work(call, amount));
            regions.end_call(call).ok();
        }
        let ended = session.filter(|_| call.end_ns.is_some()).map(|session| Ended::new(py, session, *call));
        call.end_ns.get_or_insert_with(now_ns);
        self.phase = Phase::Ended { call: *call, ended, shown: None };
    }

    /// Waits for the GPUs if it `may_wait`, and gives the region and what came of the wait. Other threads can use the
    /// region during the wait.
    #[inline]
    fn after_wait<'py>(this: &Bound<'py, Self>, may_wait: bool) -> (PyRefMut<'py, Self>, PyResult<()>) {
        let (py, region) = (this.py(), this.borrow_mut());
        if !(may_wait && region.wait.is_needed(py)) {
            return (region, Ok(()));
        }
        let wait = region.wait.clone_ref(py);
        drop(region);
        let waited = wait.wait(py);
        (this.borrow_mut(), waited)
    }

    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open { .. })
    }

    /// No borrow is held while the GIL is released, so any thread may ask.
    fn figures(this: &Bound<'_, Self>, settle: bool) -> PyResult<Arc<Figures>> {
        let (py, region) = (this.py(), this.borrow());
        let ended = match &region.phase {
            Phase::New => return Err(not_begun()),
            Phase::Open { call, session, generation: began_in } => {
                let (call, session) = (*call, session.clone().filter(|_| *began_in == generation()));
                drop(region);
                return Ok(Arc::new(py.detach(|| session?.regions()?.measure(&call).ok()).into()));
            }
            Phase::Ended { shown: Some(shown), .. } if shown.settled || !settle => return Ok(shown.clone()),
            Phase::Ended { ended: None, shown, .. } => {
                return Ok(shown.clone().unwrap_or(Arc::new(None.into())));
            }
            Phase::Ended { ended: Some(ended), .. } => ended.clone(),
        };
        drop(region);
        let figures = Arc::new(Figures::from(py.detach(|| ended.measure(settle))));
        if let Phase::Ended { ended: Some(own), shown, .. } = &mut this.borrow_mut().phase
            && Arc::ptr_eq(own, &ended)
        {
            *shown = Some(figures.clone());
        }
        Ok(figures)
    }

    fn fraction(this: &Bound<'_, Self>) -> Option<f64> {
        let (py, region) = (this.py(), this.borrow());
        match (&region.phase, region.fraction) {
            (Phase::Open { call, session: Some(session), generation: began_in }, _)
                if *began_in == generation() =>
            {
                let (call, session) = (*call, session.clone());
                drop(region);
                py.detach(|| fraction_of(session.regions()?, &Call { end_ns: Some(now_ns()), ..call }))
            }
            (Phase::Ended { ended: Some(ended), .. }, None) => {
                let ended = ended.clone();
                drop(region);
                let fraction = py.detach(|| ended.fraction());
                this.borrow_mut().fraction = fraction;
                fraction
            }
            (_, fraction) => fraction,
        }
    }
}

fn not_begun() -> PyErr {
    StateError::new_err("the region has not begun; use it in a `with` statement")
}

#[pymethods]
impl Region {
    fn __enter__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        let py = this.py();
        // The start of the session comes first, or the GPU would idle between the wait and the begin.
        let session = session::current(py)?;
        let (mut region, waited) = Self::after_wait(this, true);
        waited?;
        if !region.is_open() {
            return region.begin(py, session).map(|()| this.clone());
        }
        let another = region.__copy__(py);
        drop(region);
        let (another, frame) = (Bound::new(py, another)?, calling_frame(py));
        another.borrow_mut().begin(py, session)?;
        this.borrow_mut().overlapping.push((frame, another.clone().unbind()));
        Ok(another)
    }

    fn __exit__(
        this: &Bound<'_, Self>,
        _type: &Bound<'_, PyAny>,
        error: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let py = this.py();
        // Ctrl-C must not wait for a GPU that hangs.
        let (mut region, waited) =
            Self::after_wait(this, error.is_none() || error.is_instance_of::<PyException>());
        let frame = if region.overlapping.is_empty() { 0 } else { calling_frame(py) };
        let last = region.overlapping.len().checked_sub(1).filter(|_| !region.is_open());
        match region.overlapping.iter().rposition(|(own, _)| *own == frame).or(last) {
            Some(place) => {
                let (_, another) = region.overlapping.remove(place);
                drop(region);
                another.borrow_mut(py).end(py);
            }
            None if region.is_open() => region.end(py),
            None => return Err(exception(RegionError::NotOpen.into())),
        }
        // The body's exception passes on, and not one that the wait raised because of it.
        waited.or_else(|failure| {
            if error.is_none() || !failure.is_instance_of::<PyException>(py) { Err(failure) } else { Ok(()) }
        })
    }

    fn __call__<'py>(this: &Bound<'py, Self>, function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        if !function.is_callable() {
            return Err(wrong_type("a region decorates a function", function));
        }
        this.py().import("smitap._decorator")?.call_method1("decorate", (this, function))
    }

    /// A region with the same name, work and wait, which has not begun.
    fn __copy__(&self, py: Python<'_>) -> Self {
        Self::new(self.name.clone_ref(py), self.work, self.wait.clone_ref(py))
    }

    /// A call that has ended keeps its figures. Any other arrives as one that has not begun.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        let (py, region) = (this.py(), this.borrow());
        let (name, work, sync) = (region.name.clone_ref(py), region.work, region.wait.argument(py));
        let call = if let Phase::Ended { call, .. } = region.phase { Some(call) } else { None };
        drop(region);
        let state = |call: Call| {
            Ok((
                call.begin_ns,
                call.end_ns,
                Figures::clone(&*Self::figures(this, false)?),
                Self::fraction(this),
            ))
        };
        let state: PyResult<_> = call.map(state).transpose();
        (py.import("smitap._decorator")?.getattr("unpickle")?, (name, work, sync), state?).into_pyobject(py)
    }

    fn __setstate__(&mut self, state: (u64, u64, Figures, Option<f64>)) {
        self.fraction = state.3;
        let call = Call { id: RegionId::from(0), begin_ns: state.0, end_ns: Some(state.1) };
        self.phase = Phase::Ended { call, ended: None, shown: Some(Arc::new(state.2)) };
    }

    /// Its name.
    #[getter]
    fn name(&self) -> &Py<PyString> {
        &self.name
    }

    /// The call's amount of work, or None. It may be set until the end.
    #[getter]
    fn work(&self) -> Option<f64> {
        self.work
    }

    #[setter]
    fn set_work(this: &Bound<'_, Self>, work: Option<f64>) -> PyResult<()> {
        let mut region = this.borrow_mut();
        if let Phase::Ended { .. } = region.phase {
            return Err(StateError::new_err("the region has ended, and its work has been counted"));
        }
        checked_work(work).map(|work| region.work = work)
    }

    /// The time between its edges.
    #[getter]
    fn seconds(&self) -> PyResult<f64> {
        match &self.phase {
            Phase::New => Err(not_begun()),
            Phase::Open { call, .. } | Phase::Ended { call, .. } => Ok(call.seconds()),
        }
    }

    /// What the process's GPUs used between its edges, or None if no sensor gave a value.
    #[getter]
    fn joules(this: &Bound<'_, Self>) -> PyResult<Option<f64>> {
        Ok(Self::figures(this, false)?.joules)
    }

    /// The least and the most joules that were truly used, or None for a figure from the power sensor alone.
    #[getter]
    fn bounds(this: &Bound<'_, Self>) -> PyResult<Option<(f64, f64)>> {
        Ok(Self::figures(this, false)?.bounds)
    }

    /// Its part of `joules` where calls overlap, or None if that is not known.
    ///
    /// Each moment's energy goes in equal parts to this process's open calls that have no open child, and a call has its
    /// own parts and its descendants'. So the shares of overlapping requests add up to what the GPUs used.
    #[getter]
    fn share(this: &Bound<'_, Self>) -> PyResult<Option<f64>> {
        let fraction = Self::fraction(this);
        Ok(Self::joules(this)?.zip(fraction).map(|(joules, fraction)| joules * fraction))
    }

    /// Its name and its figures as plain values, for a log.
    fn as_dict<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyDict>> {
        let all = PyDict::new(this.py());
        for key in
            ["name", "seconds", "share", "joules", "bounds", "quality", "work", "joules_per_work", "per_gpu"]
        {
            all.set_item(key, this.getattr(key)?)?;
        }
        Ok(all)
    }

    /// The verdict on `joules`: measured, estimated, shared, below_resolution, interrupted or unavailable.
    #[getter]
    fn quality(this: &Bound<'_, Self>) -> PyResult<String> {
        Ok(Self::figures(this, false)?.quality.clone())
    }

    /// Its joules divided by its work, or None if it lacks either.
    #[getter]
    fn joules_per_work(this: &Bound<'_, Self>) -> PyResult<Option<f64>> {
        let (joules, work) = (Self::joules(this)?, this.borrow().work.filter(|work| *work > 0.0));
        Ok(joules.zip(work).map(|(joules, work)| joules / work))
    }

    /// The joules of each GPU, by device number. Devices that share a package come once, under the first of them.
    #[getter]
    fn per_gpu<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyDict>> {
        Self::figures(this, false)?.per_gpu.iter().copied().into_py_dict(this.py())
    }

    /// Waits up to 60 ms for the sensor's readings after the end, takes the figures from those, and returns itself.
    fn settle<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        Self::figures(this, true)?;
        let mut region = this.borrow_mut();
        if let Phase::Ended { ended: Some(_), .. } = region.phase {
            region.fraction = None;
        }
        Ok(this.clone())
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let name = this.borrow().name.clone_ref(this.py()).into_bound(this.py()).repr()?;
        let Ok(seconds) = this.borrow().seconds() else { return Ok(format!("<Region {name}, not begun>")) };
        let figures = Self::figures(this, false)?;
        let joules = figures.joules.map(|joules| format!("{joules:.3} J in ")).unwrap_or_default();
        Ok(format!("<Region {name}: {joules}{seconds:.6} s, {}>", figures.quality))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        if let Wait::Callable(function) = &self.wait {
            visit.call(function)?;
        }
        self.overlapping.iter().try_for_each(|(_, another)| visit.call(another))
    }
}
