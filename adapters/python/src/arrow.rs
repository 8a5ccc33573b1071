//! Hands the columns of `_columns.py` to other libraries through Arrow's PyCapsule interface.

use std::sync::Arc;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, RecordBatch, RecordBatchIterator, ffi,
};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyCapsule;
use smitap::NO_VALUE;

use crate::errors::InvalidError;

/// What the numbers of a column stand for. Labels that are all None are taken for texts.
#[derive(FromPyObject)]
enum Labels {
    Texts(Vec<Option<String>>),
    Flags(Vec<Option<bool>>),
    Integers(Vec<Option<i64>>),
}

/// A `Column`.
#[derive(FromPyObject)]
pub struct Column {
    #[pyo3(attribute("_data"))]
    data: PyBackedBytes,
    #[pyo3(attribute("_code"))]
    code: char,
    #[pyo3(attribute("_labels"))]
    labels: Option<Labels>,
}

impl Column {
    fn numbers<const BYTES: usize>(&self) -> impl Iterator<Item = [u8; BYTES]> {
        self.data.as_chunks().0.iter().copied()
    }

    /// The label of each row.
    fn picked<'a, T>(&self, labels: &'a [Option<T>]) -> Vec<Option<&'a T>> {
        let label = |number: usize| labels.get(number)?.as_ref();
        match self.code {
            'B' => self.numbers().map(|[byte]| label(byte.into())).collect(),
            _ => self.numbers().map(|bytes| label(u32::from_ne_bytes(bytes) as usize)).collect(),
        }
    }

    fn array(&self) -> ArrayRef {
        match (&self.labels, self.code) {
            (Some(Labels::Texts(labels)), _) => Arc::new(LargeStringArray::from_iter(self.picked(labels))),
            (Some(Labels::Flags(labels)), _) => {
                Arc::new(BooleanArray::from_iter(self.picked(labels).into_iter().map(|flag| flag.copied())))
            }
            (Some(Labels::Integers(labels)), _) => {
                Arc::new(Int64Array::from_iter(self.picked(labels).into_iter().map(|number| number.copied())))
            }
            (None, 'd') => {
                let reals = self.numbers().map(f64::from_ne_bytes);
                Arc::new(Float64Array::from_iter(reals.map(|real| (!real.is_nan()).then_some(real))))
            }
            (None, _) => {
                let integers = self.numbers().map(i64::from_ne_bytes);
                Arc::new(Int64Array::from_iter(integers.map(|number| (number != NO_VALUE).then_some(number))))
            }
        }
    }
}

fn refusal(error: impl ToString) -> PyErr {
    InvalidError::new_err(error.to_string())
}

/// The capsules of a column's schema and of its array.
#[pyfunction]
pub fn array_capsules(
    py: Python<'_>,
    column: Column,
) -> PyResult<(Bound<'_, PyCapsule>, Bound<'_, PyCapsule>)> {
    let (array, schema) = ffi::to_ffi(&py.detach(|| column.array()).to_data()).map_err(refusal)?;
    Ok((
        PyCapsule::new_with_value(py, schema, c"arrow_schema")?,
        PyCapsule::new_with_value(py, array, c"arrow_array")?,
    ))
}

/// The capsule of a stream that has these columns as its one batch.
#[pyfunction]
pub fn stream_capsule(py: Python<'_>, columns: Vec<(String, Column)>) -> PyResult<Bound<'_, PyCapsule>> {
    let arrays = columns.iter().map(|(name, column)| (name, column.array(), true));
    let batch = py.detach(|| RecordBatch::try_from_iter_with_nullable(arrays)).map_err(refusal)?;
    let batches = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), c"arrow_array_stream")
}
