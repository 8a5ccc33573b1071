//! The summary of this process, for `smitap.summary`.

use pyo3::prelude::*;
use smitap_cli::Site;

use crate::errors::{InvalidError, detached};
use crate::session;

/// The factors of the user's site. Those that are not given come from the environment.
pub fn site(pue: Option<f64>, carbon: Option<f64>) -> PyResult<Site> {
    let [pue, carbon] = [pue, carbon].map(|factor| factor.map(|factor| factor.to_string()));
    Site::new("", pue.as_deref(), carbon.as_deref()).map_err(InvalidError::new_err)
}

/// This process so far, as the JSON of `smitap report`.
#[pyfunction]
pub fn summary_json(py: Python<'_>, pue: Option<f64>, carbon: Option<f64>) -> PyResult<String> {
    let (site, session) = (site(pue, carbon)?, session::latest(py)?);
    let regions = session.regions().ok_or_else(|| session::failure(py))?;
    detached(py, || Ok(smitap_cli::summary_json(&smitap_trace::region::summary_so_far(regions)?, site)))
}
