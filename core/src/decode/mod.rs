//! The driver's files, as pure functions of their bytes.

mod field;
mod layouts;
pub mod levels;
pub mod ras;
mod table;
pub mod text;

pub use field::Field;
pub use table::{Decoder, Layout, Place, Slot, Table, TableFile};

#[cfg(test)]
mod tests;
