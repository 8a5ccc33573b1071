//! The summary of a run, in each of its forms.

pub mod json;
pub mod spreadsheet;
pub mod table;
