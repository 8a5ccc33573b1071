//! Builds the columns of `_columns.py`: packed numbers, and no Python object for each value.

use std::collections::HashMap;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// A number with its code in Python's `struct`.
pub trait Number: Copy {
    const CODE: &str;
    fn append_to(self, bytes: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($type:ty: $code:literal),*) => {$(
        impl Number for $type {
            const CODE: &str = $code;
            #[inline]
            fn append_to(self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&self.to_ne_bytes());
            }
        }
    )*};
}
numbers!(u8: "B", u32: "I", i64: "q", f64: "d");

/// Numbers in the machine's byte order. A missing one is `NO_VALUE` or NaN.
#[derive(Default)]
pub struct Packed<T> {
    bytes: Vec<u8>,
    kind: std::marker::PhantomData<T>,
}

impl<T: Number> Packed<T> {
    #[inline]
    pub fn push(&mut self, number: T) {
        number.append_to(&mut self.bytes);
    }

    pub fn into_column(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        py.import("smitap._columns")?.call_method1("Column", (PyBytes::new(py, &self.bytes), T::CODE))
    }
}

/// A column whose value in each row is the label with the number that `codes` has there.
pub fn labelled<'py, L: IntoPyObject<'py>>(
    codes: &Bound<'py, PyAny>,
    labels: impl IntoIterator<Item = L>,
) -> PyResult<Bound<'py, PyAny>> {
    codes.call_method1("_with_labels", (labels.into_iter().collect::<Vec<_>>(),))
}

/// A column of texts, most of which repeat.
#[derive(Default)]
pub struct Texts {
    codes: Packed<u32>,
    known: HashMap<String, u32>,
}

impl Texts {
    pub fn push(&mut self, text: &str) {
        let next = self.known.len() as u32;
        let code = self.known.get(text).copied();
        self.codes.push(code.unwrap_or_else(|| *self.known.entry(text.into()).or_insert(next)));
    }

    pub fn into_column(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let mut labels: Vec<_> = self.known.into_iter().collect();
        labels.sort_unstable_by_key(|(_, code)| *code);
        labelled(&self.codes.into_column(py)?, labels.into_iter().map(|(text, _)| text))
    }
}
