//! From the library's errors to the exceptions of `_errors.py`.

use std::io;

use pyo3::exceptions::{PyOSError, PyTypeError};
use pyo3::import_exception;
use pyo3::prelude::*;
use smitap::{ErrorKind, FrameError};

import_exception!(smitap._errors, DeniedError);
import_exception!(smitap._errors, InvalidError);
import_exception!(smitap._errors, NoDeviceError);
import_exception!(smitap._errors, StateError);
import_exception!(smitap._errors, UnavailableError);
import_exception!(smitap._errors, UnknownNameError);

/// The error's message, with Python's own way to do what it suggests.
pub fn message(error: &smitap::Error) -> String {
    match error {
        smitap::Error::NoDevice(_) | smitap::Error::NoLibrary(_) => {
            format!("{error} or smitap.open(sim=\"mi300x\")")
        }
        _ => error.to_string(),
    }
}

pub fn exception(error: smitap::Error) -> PyErr {
    let text = message(&error);
    match (error.kind(), error) {
        (_, smitap::Error::System(context, cause)) => match cause.raw_os_error() {
            Some(number) => PyOSError::new_err((number, text)),
            None => io::Error::new(cause.kind(), format!("{context}: {cause}")).into(),
        },
        (ErrorKind::NoDevice, _) => NoDeviceError::new_err(text),
        (ErrorKind::NotFound, _) => UnknownNameError::new_err(text),
        (ErrorKind::InvalidInput, _) => InvalidError::new_err(text),
        (ErrorKind::WrongState, _) => StateError::new_err(text),
        (ErrorKind::Denied, _) => DeniedError::new_err(text),
        _ => UnavailableError::new_err(text),
    }
}

pub fn frame_exception(error: FrameError) -> PyErr {
    StateError::new_err(error.to_string())
}

pub fn closed(what: &str) -> PyErr {
    StateError::new_err(format!("the {what} is closed"))
}

/// A `TypeError` that says what was wanted and what came.
pub fn wrong_type(wanted: &str, given: &Bound<'_, PyAny>) -> PyErr {
    match given.get_type().name() {
        Ok(name) => PyTypeError::new_err(format!("{wanted}, not {name}")),
        Err(error) => error,
    }
}

/// Does a call of the library with the GIL released.
pub fn detached<T: Send>(py: Python<'_>, call: impl FnOnce() -> smitap::Result<T> + Send) -> PyResult<T> {
    py.detach(call).map_err(exception)
}
