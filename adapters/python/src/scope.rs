//! The calls that are open around the running code. A context variable holds them, so each task has its own.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::IntoPyDict;
use smitap::Call;

use crate::fork::generation;
use crate::session::Session;

/// How many calls a context remembers. Each begin copies them, and calls that never end must not make that slow.
const MAX_DEPTH: usize = 1024;

/// A call that later ones may lie within.
pub struct Scope {
    call: Call,
    session: Weak<Session>,
    generation: u32,
    is_open: AtomicBool,
}

/// The scopes around some code, the outermost first. A task may outlive them, so any of them may have ended.
#[pyclass(frozen, module = "smitap")]
struct Scopes(Vec<Arc<Scope>>);

/// The variable's methods `get` and `set`. The stable ABI has no functions for them.
fn methods(py: Python<'_>) -> PyResult<&[Py<PyAny>; 2]> {
    static METHODS: PyOnceLock<[Py<PyAny>; 2]> = PyOnceLock::new();
    METHODS.get_or_try_init(py, || {
        let default = [("default", py.None())].into_py_dict(py)?;
        let variable = py.import("contextvars")?.call_method("ContextVar", ("smitap",), Some(&default))?;
        Ok([variable.getattr("get")?.unbind(), variable.getattr("set")?.unbind()])
    })
}

impl Scope {
    /// Makes the call that `begin` gives the innermost of this context. `begin` gets its parent.
    pub fn enter(
        py: Python<'_>,
        session: &Arc<Session>,
        begin: impl FnOnce(Option<&Call>) -> Option<Call>,
    ) -> PyResult<Option<Arc<Self>>> {
        let ([get, set], generation) = (methods(py)?, generation());
        let known = get.bind(py).call0()?;
        let known = known.cast::<Scopes>().map_or(&[][..], |scopes| &scopes.get().0);
        let is_open = |scope: &&Arc<Self>| {
            scope.is_open.load(Relaxed)
                && scope.generation == generation
                && scope.session.as_ptr() == Arc::as_ptr(session)
        };
        let mut scopes: Vec<_> =
            known[known.len().saturating_sub(MAX_DEPTH)..].iter().filter(is_open).cloned().collect();
        let Some(call) = begin(scopes.last().map(|scope| &scope.call)) else { return Ok(None) };
        let scope =
            Arc::new(Self { call, session: Arc::downgrade(session), generation, is_open: true.into() });
        scopes.push(scope.clone());
        set.bind(py).call1((Scopes(scopes),))?;
        Ok(Some(scope))
    }

    pub fn call(&self) -> Call {
        self.call
    }

    /// It may be called from any context.
    pub fn leave(&self) {
        self.is_open.store(false, Relaxed);
    }
}
