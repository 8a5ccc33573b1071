//! Deflates and inflates blocks, with one state of each kind for the whole process.
//!
//! The states are large and aligned, and glibc before 2.38 seldom reuses such memory. With a new one for each block,
//! a report would grow by 45 KB for each trace.

use std::sync::Mutex;

use zlib_rs::{Deflate, DeflateFlush, Inflate, InflateFlush, Status};

const WINDOW_BITS: u8 = 15;

/// Lends the spare state, or a new one if another thread has it. It never waits, which a forked child might do for ever.
fn with_state<S, T>(spare: &Mutex<Option<S>>, new: impl Fn() -> S, work: impl FnOnce(&mut S) -> T) -> T {
    let mut spare = spare.try_lock().ok();
    let mut own = None;
    work(spare.as_deref_mut().unwrap_or(&mut own).get_or_insert_with(new))
}

/// The bytes in zlib's format.
pub fn deflated(bytes: &[u8], level: i32) -> Vec<u8> {
    static SPARE: Mutex<Option<Deflate>> = Mutex::new(None);
    let mut output = vec![0; zlib_rs::compress_bound(bytes.len())];
    let deflate = |state: &mut Deflate| {
        state.reset();
        let status =
            state.set_level(level).and_then(|_| state.compress(bytes, &mut output, DeflateFlush::Finish));
        assert!(status == Ok(Status::StreamEnd), "the level is valid, and the output has room");
        state.total_out() as usize
    };
    let length = with_state(&SPARE, || Deflate::new(level, true, WINDOW_BITS), deflate);
    output.truncate(length);
    output
}

/// Whether the bytes are in zlib's format and exactly fill the output.
pub fn inflate(bytes: &[u8], output: &mut [u8]) -> bool {
    static SPARE: Mutex<Option<Inflate>> = Mutex::new(None);
    let inflate = |state: &mut Inflate| {
        state.reset(true);
        let status = state.decompress(bytes, output, InflateFlush::Finish);
        status == Ok(Status::StreamEnd) && state.total_out() == output.len() as u64
    };
    with_state(&SPARE, || Inflate::new(true, WINDOW_BITS), inflate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_that_is_used_again_gives_what_a_new_one_gives() {
        let text: Vec<u8> = (0..20_000u32).flat_map(|n| (n * n / 977).to_le_bytes()).collect();
        for (level, length) in [(9, 80_000), (2, 300), (9, 5000), (2, 80_000)] {
            let (bytes, mut output) = (&text[..length], vec![0; 2 * length]);
            let expected =
                zlib_rs::compress_slice(&mut output, bytes, zlib_rs::DeflateConfig::new(level)).0.to_vec();
            assert!(deflated(bytes, level) == expected, "level {level}");
            assert!(!inflate(&expected, &mut output[..length - 1]) && !inflate(&expected, &mut output));
            assert!(inflate(&expected, &mut output[..length]) && output[..length] == *bytes);
        }
    }
}
