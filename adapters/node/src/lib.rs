//! The reading side of smitap: finding a node's GPUs, and reading and sampling their events.
//!
//! Programs use it through the crate `smitap`. Only what that crate exports is a stable interface.

#![allow(missing_docs, reason = "the crate `smitap` exports the documented part")]
// A part that only a feature uses is unused without that feature.
#![cfg_attr(not(feature = "derived"), allow(dead_code, unused_imports))]

// These are the layers. Each imports only from those before it.
pub mod limits;
mod literal;
pub mod order;
mod storage;

pub mod error;

pub mod os;

pub mod device;

pub mod source;

pub mod event;

pub mod read;

pub mod sample;

pub mod gpus;
