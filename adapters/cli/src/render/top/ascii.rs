//! The screen for a terminal whose locale is not UTF-8.

use ratatui::buffer::Buffer;
use ratatui::symbols::braille::BRAILLE;

/// Each character that the panels draw, above the one that stands for it.
const DRAWN: &str = "╭╮╰╯─│■·°±×…↑↓▁▂▃▄▅▆▇█";
const PLAIN: &[u8] = b"++++-|#. ~x>^v.,:-=+*#";

/// Replaces every character beyond ASCII.
pub fn restrict(buffer: &mut Buffer) {
    for cell in buffer.content.iter_mut().filter(|cell| !cell.symbol().is_ascii()) {
        let shown = cell.symbol().chars().next().unwrap_or_default();
        let dots = || BRAILLE.iter().position(|pattern| *pattern == shown).map(usize::count_ones);
        let plain = match DRAWN.chars().position(|drawn| drawn == shown) {
            Some(place) => PLAIN[place],
            None => dots().map_or(b'?', |dots| b" .:+#"[dots as usize / 2]),
        };
        cell.set_char(plain.into());
    }
}
