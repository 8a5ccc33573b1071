//! The sizes that smitap refuses to go beyond.

/// The most events in one set or sampler.
pub const MAX_EVENTS: usize = 4096;

/// The longest name of a region, in bytes.
pub const MAX_REGION_NAME_BYTES: usize = 1024;

/// The most names of regions that one recording takes.
pub const MAX_REGION_NAMES: usize = 65_536;
