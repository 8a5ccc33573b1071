//! Stored traces, for `_trace.py`. The columns are those of `smitap export`.

use std::io::{self, Read};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{IntoPyDict, PyDict};
use smitap::job::{CallRow, Rows, SampleRow};
use smitap::job::{Column, Header, Launch};
use smitap::{NO_VALUE, Status};
use smitap_trace::job::{Job, TraceFile};

use crate::columns::{Packed, Texts, labelled};

const SIGNAL_CHECK: Duration = Duration::from_millis(50);
/// A compressed byte can take long to decode, so the reader is given few at a time.
const CHUNK_BYTES: usize = 1 << 14;

/// A file's bytes, which end early if a signal handler raises an exception.
struct Interruptible<'a> {
    bytes: &'a [u8],
    checked: Instant,
    raised: &'a OnceLock<PyErr>,
}

impl Read for Interruptible<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.raised.get().is_none() && self.checked.elapsed() > SIGNAL_CHECK {
            Python::attach(|py| py.check_signals()).map_err(|error| self.raised.set(error)).ok();
            self.checked = Instant::now();
        }
        let length = if self.raised.get().is_none() { buffer.len().min(CHUNK_BYTES) } else { 0 };
        self.bytes.read(&mut buffer[..length])
    }
}

/// The names and contents of trace files.
#[pyclass(module = "smitap._native", frozen)]
pub struct TraceFiles(Vec<(String, PyBackedBytes)>);

struct InMemory<'a> {
    name: &'a str,
    bytes: &'a [u8],
    raised: &'a OnceLock<PyErr>,
}

impl TraceFile for InMemory<'_> {
    fn name(&self) -> String {
        self.name.into()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.bytes.len() as u64)
    }

    fn open(&self, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        let bytes = self.bytes.get(offset as usize..).unwrap_or_default();
        Ok(Box::new(Interruptible { bytes, checked: Instant::now(), raised: self.raised }))
    }
}

impl TraceFiles {
    /// Reads the files without the GIL.
    fn read<T: Send>(&self, py: Python<'_>, read: impl FnOnce(&[InMemory]) -> T + Send) -> PyResult<T> {
        let mut raised = OnceLock::new();
        let files: Vec<_> =
            self.0.iter().map(|(name, bytes)| InMemory { name, bytes, raised: &raised }).collect();
        let result = py.detach(|| read(&files));
        raised.take().map_or_else(|| py.check_signals(), Err).map(|()| result)
    }

    fn each(
        &self,
        py: Python<'_>,
        mut read: impl FnMut(&str, &mut dyn Read) -> io::Result<()> + Send,
    ) -> PyResult<()> {
        Ok(self.read(py, |files| files.iter().try_for_each(|file| read(file.name, &mut file.open(0)?)))??)
    }
}

#[pymethods]
impl TraceFiles {
    #[new]
    fn new(files: Vec<(String, PyBackedBytes)>) -> Self {
        Self(files)
    }

    /// The summary, as the JSON of `smitap report`.
    fn summary(&self, py: Python<'_>, pue: Option<f64>, carbon: Option<f64>) -> PyResult<String> {
        let site = crate::summary::site(pue, carbon)?;
        self.read(py, |files| smitap_cli::summary_json(&Job::of(files).into_summary(), site))
    }

    /// The columns of the samples.
    fn samples<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (mut rows, mut samples) = (Rows::default(), Samples::default());
        self.each(py, |name, input| rows.samples(name, input, |row| samples.push(row)))?;
        samples.into_columns(py)
    }

    /// The columns of the regions' calls, the reader's warnings, and whether any file is damaged.
    fn regions<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyDict>, Vec<String>, bool)> {
        let (mut rows, mut calls) = (Rows::default(), Calls::default());
        self.read(py, |files| rows.calls_of(files, |row| calls.push(row)))??;
        Ok((calls.into_columns(py)?, rows.warnings, rows.incomplete))
    }
}

/// One column of one trace. Its rows share all of this.
struct Series {
    launch: Launch,
    simulated: bool,
    column: Column,
}

#[derive(Default)]
struct Samples {
    series: Vec<Series>,
    /// The current trace, whose series are the last ones, and how many rows of its current sample are still to come.
    header: Header,
    remaining: usize,
    codes: Packed<u32>,
    time_ns: Packed<i64>,
    unix_ns: Packed<i64>,
    value: Packed<i64>,
    status: Packed<u8>,
}

impl Samples {
    /// Each sample comes as one row for each of its header's columns, in order.
    fn push(&mut self, row: &SampleRow) -> io::Result<()> {
        if self.remaining == 0 {
            if self.header != *row.header {
                self.header = row.header.clone();
                let Header { launch, simulated, columns, .. } = row.header;
                let series = |column| Series { launch: launch.clone(), simulated: *simulated, column };
                self.series.extend(columns.iter().cloned().map(series));
            }
            self.remaining = self.header.columns.len();
        }
        self.codes.push((self.series.len() - self.remaining) as u32);
        self.remaining -= 1;
        self.time_ns.push(row.time_ns as i64);
        self.unix_ns.push(row.unix_ns as i64);
        self.value.push(row.reading.value_or_marker());
        self.status.push(row.reading.status() as u8);
        Ok(())
    }

    fn into_columns(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let (codes, series) = (self.codes.into_column(py)?, || self.series.iter());
        // The labels give a column its type, so one of numbers gets an unused number in case it has no other.
        [
            ("host", labelled(&codes, series().map(|series| &series.launch.host))?),
            ("time_ns", self.time_ns.into_column(py)?),
            ("event", labelled(&codes, series().map(|series| &series.column.event))?),
            ("device", labelled(&codes, series().map(|series| series.column.device).chain([Some(0)]))?),
            ("value", self.value.into_column(py)?),
            ("unit", labelled(&codes, series().map(|series| &series.column.unit))?),
            ("status", labelled(&self.status.into_column(py)?, Status::ALL.map(Status::name))?),
            ("source", labelled(&codes, series().map(|series| series.simulated.then_some("sim")))?),
            ("unix_ns", self.unix_ns.into_column(py)?),
            ("rank", labelled(&codes, series().map(|series| series.launch.rank).chain([Some(0)]))?),
            ("job", labelled(&codes, series().map(|series| &series.launch.job))?),
            ("step", labelled(&codes, series().map(|series| &series.launch.step))?),
        ]
        .into_py_dict(py)
    }
}

#[derive(Default)]
struct Calls {
    host: Texts,
    rank: Packed<i64>,
    name: Texts,
    begin_ns: Packed<i64>,
    end_ns: Packed<i64>,
    energy_j: Packed<f64>,
    quality: Texts,
    calls: Packed<i64>,
    unfinished: Packed<u8>,
    pid: Packed<i64>,
    unix_ns: Packed<i64>,
    energy_low_j: Packed<f64>,
    energy_high_j: Packed<f64>,
    /// The launch of each stretch of rows, and each row's place among those.
    launches: Vec<Launch>,
    launch: Packed<u32>,
    path: Texts,
    work: Packed<f64>,
    share_j: Packed<f64>,
}

impl Calls {
    fn push(&mut self, row: &CallRow) -> io::Result<()> {
        self.host.push(&row.header.launch.host);
        self.rank.push(row.rank.map_or(NO_VALUE, i64::from));
        self.name.push(row.name);
        self.begin_ns.push(row.begin_ns as i64);
        self.end_ns.push(row.end_ns as i64);
        self.energy_j.push(row.energy.joules().unwrap_or(f64::NAN));
        self.quality.push(row.energy.quality());
        self.calls.push(row.calls as i64);
        self.unfinished.push(row.unfinished.into());
        self.pid.push(row.pid.into());
        let (low, high) = row.energy.bounds().unwrap_or((f64::NAN, f64::NAN));
        self.energy_low_j.push(low);
        self.energy_high_j.push(high);
        if self.launches.last() != Some(&row.header.launch) {
            self.launches.push(row.header.launch.clone());
        }
        self.launch.push(self.launches.len() as u32 - 1);
        self.path.push(row.path);
        self.work.push(row.work.unwrap_or(f64::NAN));
        self.share_j.push(row.share.unwrap_or(f64::NAN));
        self.unix_ns.push(row.unix_ns as i64);
        Ok(())
    }

    fn into_columns(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let launch = self.launch.into_column(py)?;
        [
            ("host", self.host.into_column(py)?),
            ("rank", self.rank.into_column(py)?),
            ("name", self.name.into_column(py)?),
            ("begin_ns", self.begin_ns.into_column(py)?),
            ("end_ns", self.end_ns.into_column(py)?),
            ("energy_j", self.energy_j.into_column(py)?),
            ("quality", self.quality.into_column(py)?),
            ("calls", self.calls.into_column(py)?),
            ("unfinished", labelled(&self.unfinished.into_column(py)?, [false, true])?),
            ("pid", self.pid.into_column(py)?),
            ("unix_ns", self.unix_ns.into_column(py)?),
            ("energy_low_j", self.energy_low_j.into_column(py)?),
            ("energy_high_j", self.energy_high_j.into_column(py)?),
            ("job", labelled(&launch, self.launches.iter().map(|launch| &launch.job))?),
            ("step", labelled(&launch, self.launches.iter().map(|launch| &launch.step))?),
            ("path", self.path.into_column(py)?),
            ("work", self.work.into_column(py)?),
            ("share_j", self.share_j.into_column(py)?),
        ]
        .into_py_dict(py)
    }
}
