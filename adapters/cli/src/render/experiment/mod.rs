//! Repeats, sweeps and comparisons, in each of their forms.

pub mod comparison;
pub mod notes;
pub mod plot;
pub mod record;
pub mod table;
