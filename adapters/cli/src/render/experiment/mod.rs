//! Repeats, sweeps and comparisons, in each of their forms.

pub mod comparison;
pub mod json;
pub mod notes;
pub mod plot;
pub mod table;
