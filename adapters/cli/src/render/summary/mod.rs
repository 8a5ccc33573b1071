//! The summary of a run, in each of its forms.

mod events;
pub mod figure;
pub mod footprint;
mod gpus;
pub mod kernels;
pub mod layout;
pub mod origin;
pub mod record;
pub mod regions;
pub mod spreadsheet;
mod statistics;
pub mod table;
