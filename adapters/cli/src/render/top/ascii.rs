//! The screen for a terminal whose locale is not UTF-8.

use ratatui::symbols::braille::BRAILLE;

use super::canvas::Canvas;

/// Each character that the panels draw, above the one that stands for it.
const DRAWN: &str = "╭╮╰╯─│■·°±×…↑↓▁▂▃▄▅▆▇█";
const PLAIN: &[u8] = b"++++-|#. ~x>^v.,:-=+*#";

/// Replaces every character beyond ASCII.
pub fn restrict(canvas: &mut Canvas) {
    canvas.replace_beyond_ascii(|shown| {
        let dots = || BRAILLE.iter().position(|pattern| *pattern == shown).map(usize::count_ones);
        let plain = match DRAWN.chars().position(|drawn| drawn == shown) {
            Some(place) => PLAIN[place],
            None => dots().map_or(b'?', |dots| b" .:+#"[dots as usize / 2]),
        };
        plain.into()
    });
}
