//! How values, summaries and plots look. Nothing here reads a GPU or knows a command.

pub mod human;
pub mod plot;
pub mod summary;
pub mod text;
pub mod timeline;
