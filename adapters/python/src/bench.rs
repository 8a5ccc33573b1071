//! `smitap.bench`

use std::time::Duration;

use pyo3::prelude::*;
use smitap::{BenchOptions, BenchSummary, Call};
use smitap_trace::region::bench_batches;

use crate::errors::{InvalidError, StateError, exception, wrong_type};
use crate::scope::Scope;
use crate::session;
use crate::wait::Wait;

/// A builtin never gives the interpreter a moment to handle Ctrl-C, so that is done after so many calls.
const CALLS_BETWEEN_SIGNALS: u64 = 64;

/// What one call costs when it runs again and again, on a GPU that is warm and has nothing else to do.
#[pyclass(frozen, module = "smitap")]
pub struct Bench(BenchSummary);

struct Failure(PyErr);

impl From<smitap::Error> for Failure {
    fn from(error: smitap::Error) -> Self {
        Self(exception(error))
    }
}

/// Repeats `function()` after a warm-up until the bounds are within 0.5 %, and gives the joules and seconds of one call.
///
/// It measures for `seconds` at most. `warmup` is in seconds too, and a quarter of that by default. `sync` is as for
/// `region`, but it waits only around a batch of calls.
#[pyfunction]
#[pyo3(
    signature = (function, *, seconds = 2.0, warmup = None, sync = Wait::Frameworks),
    text_signature = "(function, *, seconds=2.0, warmup=None, sync=True)"
)]
pub fn bench(function: &Bound<'_, PyAny>, seconds: f64, warmup: Option<f64>, sync: Wait) -> PyResult<Bench> {
    if !function.is_callable() {
        return Err(wrong_type("bench repeats a function", function));
    }
    let duration = |seconds| Duration::try_from_secs_f64(seconds).ok();
    let mut options = BenchOptions::default();
    options.limit = duration(seconds)
        .filter(|limit| !limit.is_zero())
        .ok_or_else(|| InvalidError::new_err("`seconds` is a finite number above 0"))?;
    let bad_warmup = || InvalidError::new_err("`warmup` is a finite number of seconds, and not negative");
    options.warmup = warmup.map(|seconds| duration(seconds).ok_or_else(bad_warmup)).transpose()?;
    let (py, function) = (function.py(), function.as_unbound());
    let session = session::current(py)?;
    let Some(regions) = session.regions() else {
        // This raises the reason why the regions did not start.
        session::totals(py)?;
        return Err(StateError::new_err("the regions did not start"));
    };
    let run = |py: Python<'_>, calls: u64, call: &Call| {
        let scope = Scope::enter(py, &session, |_| Some(*call))?;
        let called = (0..calls).try_for_each(|count| {
            function.call0(py)?;
            if count % CALLS_BETWEEN_SIGNALS == 0 { py.check_signals() } else { Ok(()) }
        });
        scope.iter().for_each(|scope| scope.get().leave());
        called.and_then(|()| sync.wait(py))
    };
    let found = py.detach(|| {
        bench_batches(regions, &options, &mut |calls, call| {
            Python::attach(|py| run(py, calls, call)).map_err(Failure)
        })
    });
    found.map(Bench).map_err(|failure| failure.0)
}

#[pymethods]
impl Bench {
    /// What the process's GPUs used for each call, or None if no sensor gave a value.
    #[getter]
    fn joules(&self) -> Option<f64> {
        self.0.energy.joules()
    }

    /// The least and the most that this can be, or None for a figure from the power sensor alone.
    #[getter]
    fn bounds(&self) -> Option<(f64, f64)> {
        self.0.energy.bounds()
    }

    /// The time for each call.
    #[getter]
    fn seconds(&self) -> f64 {
        self.0.seconds
    }

    /// How many calls the figures come from.
    #[getter]
    fn calls(&self) -> u64 {
        self.0.calls
    }

    /// The verdict on `joules`. It is `shared` if another region ran meanwhile.
    #[getter]
    fn quality(&self) -> &'static str {
        self.0.energy.quality()
    }

    fn __repr__(&self) -> String {
        format!("<Bench: {}>", self.0)
    }
}
