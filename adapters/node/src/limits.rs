//! The sizes that smitap refuses to go beyond.

/// The most events in one set or sampler.
pub const MAX_EVENTS: usize = 4096;

/// The longest name of a region, in bytes.
pub const MAX_REGION_NAME_BYTES: usize = smitap_core::region::MAX_NAME_BYTES;

/// The most names of regions that a process keeps apart. One more stands for all further ones.
pub const MAX_REGION_NAMES: usize = smitap_core::region::MAX_NAMES - 1;
