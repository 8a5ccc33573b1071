//! The edges of a program's regions, their way from its threads to a recorder, and the account that gives them joules.
//!
//! Programs use it through the crate `smitap`. Only what that crate exports is a stable interface.

#![allow(missing_docs, reason = "the crate `smitap` exports the documented part")]

pub mod account;
pub mod edges;
pub mod feed;
pub mod frame;
pub mod handover;
pub mod limits;
pub mod ordered;
pub mod path_table;
pub mod server;
pub mod stack;
