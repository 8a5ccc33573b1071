//! The files that smitap writes.

pub mod content;
pub mod file;
mod opening;
pub(crate) mod stream;
