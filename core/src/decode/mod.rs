//! The driver's files, as pure functions of their bytes.

mod decoder;
mod field;
mod layout;
mod layouts;
pub mod levels;
pub mod ras;
mod table;
pub mod text;

pub use decoder::Decoder;
pub use field::Field;
pub use layout::{Layout, Slot};
pub(crate) use table::Shortcut;
pub use table::{Place, Table, TableFile};

/// Finds a number in a text file. The second argument is the decoder's own.
pub type TextDecoder = fn(&[u8], u32) -> crate::Raw;

/// Every text decoder, for the fuzzer and for the proof that none can panic.
#[rustfmt::skip]
pub const TEXT_DECODERS: &[TextDecoder] = &[
    text::number, text::sensor, text::nonzero, text::nth_number, text::last_number, text::link_speed, text::link_generation,
    text::vram_vendor_id,
    levels::count, levels::last_number, levels::level, levels::current, levels::current_number, levels::sleep,
    levels::bound, levels::link_rate, levels::link_lanes, levels::profile_count, levels::profile_in_use,
    ras::error_count, ras::error_total, ras::block_state, ras::bad_page_count, ras::bad_page_part,
];

#[cfg(test)]
mod tests;
