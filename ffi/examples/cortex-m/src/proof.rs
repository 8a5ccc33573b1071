//! What the firmware shows about the core: no panic can be reached, and the stack fits.

use core::hint::black_box;

use smitap_core::decode::{TEXT_DECODERS, text};
use smitap_core::{Key, violation};

/// Nothing defines the function that this calls, so the firmware links only if no panic can be reached.
/// defmt's logger can panic.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    #[cfg(not(feature = "defmt"))]
    {
        unsafe extern "C" {
            safe fn smitap_panic_is_reachable() -> !;
        }
        smitap_panic_is_reachable()
    }
    #[cfg(feature = "defmt")]
    crate::exit(false)
}

/// Links the parts of the codec and the decoders that the example has no use for, with unknown arguments.
pub fn link_the_rest() {
    let describe: fn(Key, fn(u8)) = |key, put| key.description().emit(put);
    black_box((TEXT_DECODERS, describe));
    black_box([
        text::label as *const (),
        text::vram_vendor as _,
        violation::cycles as _,
        violation::shares as _,
        smitap_core::split_name as _,
        smitap_core::Code::decode as _,
        Key::next_after_missing as _,
    ]);
}

/// The bytes of RAM that neither data nor the stack has ever used. The start-up code painted them.
pub fn untouched_ram() -> usize {
    let painted = |word: &usize| {
        // SAFETY: the words from the end of the data up to the first that the stack has used are unused RAM.
        unsafe { cortex_m_rt::heap_start().add(*word).read_volatile() == 0xcccc_cccc }
    };
    (0..).take_while(painted).count() * 4
}
