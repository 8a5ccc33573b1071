//! Where tables keep their rows. Capacity belongs to the owner, and running out is an error.

use core::ops::DerefMut;

/// A table has no room for another row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Full;

/// A list with a limit.
pub trait List<T>: Default + DerefMut<Target = [T]> {
    /// Appends a row, if there is room.
    fn append(&mut self, row: T) -> Result<(), Full>;
}

/// A family of lists with one limit.
pub trait Storage {
    /// The list for rows of one type.
    type List<T>: List<T>;
    /// The list for rows that are large, and of which there are few.
    type ShortList<T>: List<T>;
}

/// Rows inline, with no allocator. A plan has room for `N` events, of which `FEW` may be of energy, and for `FEW`
/// queries.
#[derive(Debug)]
pub struct Fixed<const N: usize, const FEW: usize = N>;

impl<const N: usize, const FEW: usize> Storage for Fixed<N, FEW> {
    type List<T> = heapless::Vec<T, N>;
    type ShortList<T> = heapless::Vec<T, FEW>;
}

impl<T, const N: usize> List<T> for heapless::Vec<T, N> {
    fn append(&mut self, row: T) -> Result<(), Full> {
        self.push(row).map_err(|_| Full)
    }
}
