//! How values, summaries and plots look. Nothing here reads a GPU or knows a command.

pub mod experiment;
pub mod human;
pub mod parquet;
pub mod plot;
pub mod processes;
pub mod rows;
mod shading;
pub mod stacks;
pub mod summary;
mod svg;
pub mod text;
mod throttling;
pub mod timeline;
pub mod top;
