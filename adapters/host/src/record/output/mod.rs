//! The files that smitap writes.

pub mod content;
pub mod file;
mod naming;
mod opening;
pub mod stream;
