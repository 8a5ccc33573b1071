//! Sampled reads.

use std::sync::Mutex;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smitap::{FrameError, FrameReader, Frames, Reading};

use crate::errors::{closed, frame_exception};
use crate::event::{Event, wrapped};
use crate::fork::{Handle, lock};
use crate::records;

/// How long a wait goes on before it looks for Ctrl-C.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// Reads events at a fixed period on a thread of its own. `Node.sampler` makes one.
///
/// Iterating over it gives each frame once, from the oldest that is kept, and waits for the next until it is closed.
#[pyclass(module = "smitap", frozen)]
pub struct Sampler {
    sampler: Handle<smitap::Sampler>,
    /// It stays before the first frame, and only its clones move.
    frames: Frames,
    /// The cursor of the iteration, and how many frames it has given.
    cursor: Mutex<(Frames, u64)>,
}

impl Sampler {
    pub fn new(sampler: smitap::Sampler) -> Self {
        let frames = sampler.frames();
        Self { cursor: (frames.clone(), 0).into(), frames, sampler: Handle::new("sampler", sampler) }
    }

    fn reader(&self) -> &FrameReader {
        &self.frames
    }
}

#[pymethods]
impl Sampler {
    /// The newest frame. It asks the driver nothing.
    fn latest<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mut readings = vec![Reading::PENDING; self.reader().events().len()];
        let stamp = self.reader().latest(&mut readings).map_err(frame_exception)?;
        if !self.reader().is_live() {
            return Err(closed("sampler"));
        }
        records::frame(py, stamp, &readings)
    }

    /// The frames that are kept, the oldest first. They can still be had once the sampler is closed.
    fn history<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (mut frames, mut kept) = (self.frames.clone(), Vec::new());
        // Making Python's objects comes second, or a fast sampler could overwrite the frames meanwhile.
        py.detach(|| {
            loop {
                match frames.try_next() {
                    Ok(frame) => kept.push((frame.stamp, frame.readings.to_vec())),
                    Err(FrameError::Forked) => break Err(FrameError::Forked),
                    Err(_) => break Ok(()),
                }
            }
        })
        .map_err(frame_exception)?;
        kept.iter().map(|(stamp, readings)| records::frame(py, *stamp, readings)).collect()
    }

    /// Its events, in the order of a frame's values.
    #[getter]
    fn events(&self) -> Vec<Event> {
        wrapped(self.reader().events())
    }

    /// The seconds between frames.
    #[getter]
    fn period(&self) -> f64 {
        self.reader().period().as_secs_f64()
    }

    /// How many periods have passed without a sample, because the machine or the driver was too slow.
    #[getter]
    fn missed(&self) -> u64 {
        self.reader().missed()
    }

    /// Takes a last sample and ends the thread.
    fn close(&self, py: Python<'_>) {
        self.sampler.close(py);
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        loop {
            // The wait moves a copy, so that no lock is held without the GIL.
            let (mut frames, given) = lock(&self.cursor).clone();
            let next = py.detach(|| frames.wait_for(SIGNAL_CHECK).map(|f| (f.stamp, f.readings.to_vec())));
            py.check_signals()?;
            match next {
                Ok((stamp, readings)) => {
                    let mut cursor = lock(&self.cursor);
                    if cursor.1 == given {
                        *cursor = (frames, given + 1);
                        drop(cursor);
                        return records::frame(py, stamp, &readings).map(Some);
                    }
                }
                Err(FrameError::NotYet) => {}
                Err(FrameError::Stopped) => return Ok(None),
                Err(error) => return Err(frame_exception(error)),
            }
        }
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        self.close(_exception.py());
    }

    fn __repr__(&self) -> String {
        format!("<Sampler of {} events every {:?}>", self.reader().events().len(), self.reader().period())
    }
}
