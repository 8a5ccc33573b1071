//! The `sync` of a region.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict};

use crate::errors::wrong_type;

/// What to wait for at an edge.
pub enum Wait {
    Nothing,
    Frameworks,
    Callable(Py<PyAny>),
}

impl Wait {
    pub fn clone_ref(&self, py: Python<'_>) -> Self {
        match self {
            Self::Nothing => Self::Nothing,
            Self::Frameworks => Self::Frameworks,
            Self::Callable(function) => Self::Callable(function.clone_ref(py)),
        }
    }

    /// The value of `sync` that stands for it.
    pub fn argument(&self, py: Python<'_>) -> Py<PyAny> {
        match self {
            Self::Callable(function) => function.clone_ref(py),
            _ => PyBool::new(py, matches!(self, Self::Frameworks)).to_owned().into_any().unbind(),
        }
    }

    /// Whether there is anything to wait for. It runs none of the program's code.
    pub fn is_needed(&self, py: Python<'_>) -> bool {
        static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
        let Self::Frameworks = self else { return matches!(self, Self::Callable(_)) };
        let names = [intern!(py, "torch"), intern!(py, "jax"), intern!(py, "cupy")];
        let modules = MODULES.import(py, "sys", "modules");
        modules.is_ok_and(|modules| names.iter().any(|name| modules.contains(name).unwrap_or(false)))
    }

    /// The GIL may be released meanwhile.
    pub fn wait(&self, py: Python<'_>) -> PyResult<()> {
        static WAIT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        match self {
            _ if !self.is_needed(py) => Ok(()),
            Self::Callable(function) => function.call0(py).map(drop),
            _ => WAIT.import(py, "smitap._frameworks", "wait_for_gpus")?.call0().map(drop),
        }
    }
}

impl FromPyObject<'_, '_> for Wait {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match given.cast::<PyBool>() {
            Ok(flag) => Ok(if flag.is_true() { Self::Frameworks } else { Self::Nothing }),
            Err(_) if given.is_callable() => Ok(Self::Callable(given.to_owned().unbind())),
            Err(_) => Err(wrong_type("sync is True, False or a function", &given)),
        }
    }
}
