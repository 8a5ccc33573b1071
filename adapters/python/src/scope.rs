//! The calls that are open around the running code. A context variable holds them, so each task has its own.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::IntoPyDict;
use smitap::Call;

use crate::fork::generation;
use crate::session::Session;

/// How many calls a context remembers. Each begin copies them, and calls that never end must not make that slow.
const MAX_DEPTH: usize = 1024;

/// A call that later ones may lie within.
#[pyclass(frozen, module = "smitap")]
pub struct Scope {
    call: Call,
    /// The session's number, and the fork generation.
    owner: (u32, u32),
    is_open: AtomicBool,
}

/// The scopes around some code, the outermost first. A task may outlive them, so any of them may have ended.
/// The variable holds a scope without a parent by itself, which saves making this list.
#[pyclass(frozen, module = "smitap")]
struct Scopes(Vec<Py<Scope>>);

/// The variable's methods `get` and `set`. The stable ABI has no functions for them.
fn methods(py: Python<'_>) -> PyResult<&[Py<PyAny>; 2]> {
    static METHODS: PyOnceLock<[Py<PyAny>; 2]> = PyOnceLock::new();
    METHODS.get_or_try_init(py, || {
        let default = [("default", py.None())].into_py_dict(py)?;
        let variable = py.import("contextvars")?.call_method("ContextVar", ("smitap",), Some(&default))?;
        Ok([variable.getattr("get")?.unbind(), variable.getattr("set")?.unbind()])
    })
}

/// As `call1`, which under the stable ABI would first make a tuple.
fn call_with<'py>(function: &Bound<'py, PyAny>, argument: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let end = std::ptr::null_mut::<pyo3::ffi::PyObject>();
    // SAFETY: the GIL is held, both objects live, and null ends the arguments. The result is a new reference or null.
    unsafe {
        let result = pyo3::ffi::PyObject_CallFunctionObjArgs(function.as_ptr(), argument.as_ptr(), end);
        Bound::from_owned_ptr_or_err(function.py(), result)
    }
}

impl Scope {
    /// Makes the call that `begin` gives the innermost of this context. `begin` gets its parent.
    pub fn enter(
        py: Python<'_>,
        session: &Session,
        begin: impl FnOnce(Option<&Call>) -> Option<Call>,
    ) -> PyResult<Option<Py<Self>>> {
        let ([get, set], owner) = (methods(py)?, (session.number, generation()));
        let known = get.bind(py).call0()?;
        let known = match known.cast_exact::<Self>() {
            Ok(only) => std::slice::from_ref(only.as_unbound()),
            Err(_) => known.cast_exact::<Scopes>().map_or(&[][..], |scopes| &scopes.get().0),
        };
        let mut scopes = Vec::new();
        for scope in &known[known.len().saturating_sub(MAX_DEPTH)..] {
            if scope.get().is_open.load(Relaxed) && scope.get().owner == owner {
                scopes.push(scope.clone_ref(py));
            }
        }
        let Some(call) = begin(scopes.last().map(|scope| &scope.get().call)) else { return Ok(None) };
        let scope = Bound::new(py, Self { call, owner, is_open: true.into() })?;
        if scopes.is_empty() {
            call_with(set.bind(py), &scope)?;
        } else {
            scopes.push(scope.clone().unbind());
            call_with(set.bind(py), Bound::new(py, Scopes(scopes))?.as_any())?;
        }
        Ok(Some(scope.unbind()))
    }

    pub fn call(&self) -> Call {
        self.call
    }

    /// It may be called from any context.
    pub fn leave(&self) {
        self.is_open.store(false, Relaxed);
    }
}
