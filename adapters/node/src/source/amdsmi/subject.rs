//! What a call of the library is about.

/// A processor, in terms that outlast a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Nothing,
    /// A GPU or partition, by its `Device::bdf_id`.
    Gpu(i64),
    Socket(u16),
    /// A socket's number, and the core's place on it.
    Core(u16, u16),
}
