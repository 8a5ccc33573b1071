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

    pub fn wait(&self, py: Python<'_>) -> PyResult<()> {
        static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
        static WAIT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        match self {
            Self::Nothing => Ok(()),
            Self::Callable(function) => function.call0(py).map(drop),
            Self::Frameworks => {
                let modules = MODULES.import(py, "sys", "modules")?;
                for name in [intern!(py, "torch"), intern!(py, "jax"), intern!(py, "cupy")] {
                    if modules.contains(name)? {
                        return WAIT.import(py, "smitap._frameworks", "wait_for_gpus")?.call0().map(drop);
                    }
                }
                Ok(())
            }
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
