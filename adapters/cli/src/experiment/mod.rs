//! The figures of repeated runs, sweeps and comparisons. Nothing here reads a GPU or runs a command.

pub mod comparison;
pub mod gate;
pub mod repeats;
pub mod side;
pub mod statistics;
pub mod stored;
pub mod sweep;
