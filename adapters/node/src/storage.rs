//! The core's lists, on the heap.

use std::ops::{Deref, DerefMut};

use smitap_core::{Full, List, Storage};

/// Lists on the heap, which take no more room than their rows.
pub(crate) struct Heap<const LIMIT: usize>;
pub(crate) struct HeapList<T, const LIMIT: usize>(Vec<T>);

impl<const LIMIT: usize> Storage for Heap<LIMIT> {
    type List<T> = HeapList<T, LIMIT>;
    type ShortList<T> = HeapList<T, LIMIT>;
}

impl<T, const LIMIT: usize> List<T> for HeapList<T, LIMIT> {
    fn append(&mut self, row: T) -> Result<(), Full> {
        (self.0.len() < LIMIT).then(|| self.0.push(row)).ok_or(Full)
    }
}

impl<T, const LIMIT: usize> Default for HeapList<T, LIMIT> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T, const LIMIT: usize> Deref for HeapList<T, LIMIT> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T, const LIMIT: usize> DerefMut for HeapList<T, LIMIT> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}
