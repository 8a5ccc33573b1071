//! The summary of a run, in each of its forms.

mod gpus;
pub mod kernels;
pub mod layout;
pub mod record;
pub mod spreadsheet;
mod statistics;
pub mod table;
