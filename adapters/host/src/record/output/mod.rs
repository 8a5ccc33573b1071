//! The files that smitap writes.

pub mod content;
pub mod file;
mod naming;
pub mod stream;
