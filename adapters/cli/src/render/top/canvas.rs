//! The cells of the screen, and the bytes that bring a terminal from one frame to the next.
//!
//! A refresh finds the processor's caches cold, so its time goes with the memory that it touches. ratatui's own buffer
//! is six times as large, and measures each cell's text again for each frame.

use std::io::Write;

use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};

/// The colours in the order of the terminal's palette. Any other stands for the terminal's default.
const PALETTE: [Color; 9] = {
    use Color::*;
    [Black, Red, Green, Yellow, Blue, Magenta, Cyan, Gray, DarkGray]
};
const NO_COLOUR: u8 = PALETTE.len() as u8;

/// How a cell's text looks.
#[derive(Clone, Copy, PartialEq)]
pub struct Ink {
    colour: u8,
    modifiers: u8,
}

impl Ink {
    const PLAIN: Self = Self { colour: NO_COLOUR, modifiers: 0 };

    fn select(self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"\x1b[0");
        for (modifier, code) in [(Modifier::BOLD, b";1"), (Modifier::REVERSED, b";7")] {
            if u16::from(self.modifiers) & modifier.bits() != 0 {
                out.extend_from_slice(code);
            }
        }
        if self.colour != NO_COLOUR {
            out.extend_from_slice(b";38;5;");
            out.push(b'0' + self.colour);
        }
        out.push(b'm');
    }
}

impl From<Style> for Ink {
    fn from(style: Style) -> Self {
        let colour = PALETTE.iter().position(|colour| Some(*colour) == style.fg);
        Self {
            colour: colour.map_or(NO_COLOUR, |place| place as u8),
            modifiers: style.add_modifier.bits() as u8,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Cell {
    /// A character and the marks that combine with it, and then zeros. The cell after a wide character has none.
    text: [u8; 6],
    ink: Ink,
}

impl Cell {
    const BLANK: Self = Self { text: *b" \0\0\0\0\0", ink: Ink::PLAIN };

    #[inline]
    pub fn new(character: char, ink: Ink) -> Self {
        let mut text = [0; 6];
        character.encode_utf8(&mut text);
        Self { text, ink }
    }

    fn length(&self) -> usize {
        self.text.iter().position(|byte| *byte == 0).unwrap_or(self.text.len())
    }

    /// Adds a combining mark, if there is room for it.
    fn combine(&mut self, mark: char) {
        let length = self.length();
        if let Some(room) = self.text.get_mut(length..length + mark.len_utf8()) {
            mark.encode_utf8(room);
        }
    }
}

#[derive(Default)]
pub struct Canvas {
    pub area: Rect,
    cells: Vec<Cell>,
}

impl Canvas {
    /// Makes it blank, and of this size.
    pub fn clear(&mut self, area: Rect) {
        self.area = area;
        self.cells.clear();
        self.cells.resize(area.area() as usize, Cell::BLANK);
    }

    pub fn set(&mut self, x: u16, y: u16, cell: Cell) {
        self.cells[usize::from(y) * usize::from(self.area.width) + usize::from(x)] = cell;
    }

    /// A pen at the left of an area's first row.
    pub fn pen(&mut self, row: Rect) -> Pen<'_> {
        let first = usize::from(row.y) * usize::from(self.area.width) + usize::from(row.x);
        Pen { cells: &mut self.cells[first..][..row.width.into()], place: 0 }
    }

    pub fn drop_colours(&mut self) {
        self.cells.iter_mut().for_each(|cell| cell.ink.colour = NO_COLOUR);
    }

    /// Replaces each character beyond ASCII, and blanks the cell after a wide one.
    pub fn replace_beyond_ascii(&mut self, plain: impl Fn(char) -> char) {
        for cell in self.cells.iter_mut().filter(|cell| cell.length() != 1) {
            let shown = String::from_utf8_lossy(&cell.text[..cell.length()]).chars().next();
            *cell = Cell::new(shown.map_or(' ', &plain), cell.ink);
        }
    }

    /// Adds the bytes that make a terminal show this, if it shows another canvas of the same size.
    pub fn write_changes(&self, shown: &Self, out: &mut Vec<u8>) {
        let (width, mut ink) = (usize::from(self.area.width).max(1), Ink::PLAIN);
        for (y, (row, before)) in self.cells.chunks(width).zip(shown.cells.chunks(width)).enumerate() {
            let mut cursor = None;
            for (x, (cell, before)) in row.iter().zip(before).enumerate() {
                if cell == before || cell.length() == 0 {
                    continue;
                }
                if cursor != Some(x) {
                    write!(out, "\x1b[{};{}H", y + 1, x + 1).ok();
                }
                if std::mem::replace(&mut ink, cell.ink) != cell.ink {
                    ink.select(out);
                }
                out.extend_from_slice(&cell.text[..cell.length()]);
                cursor = Some(x + 1);
            }
        }
        if ink != Ink::PLAIN {
            Ink::PLAIN.select(out);
        }
    }
}

/// Writes along one row, and leaves out what lies beyond its end.
pub struct Pen<'a> {
    cells: &'a mut [Cell],
    place: usize,
}

impl Pen<'_> {
    pub fn skip(&mut self, cells: usize) -> &mut Self {
        self.place += cells;
        self
    }

    /// Writes a narrow character so many times.
    pub fn repeat(&mut self, character: char, times: usize, style: Style) -> &mut Self {
        let cell = Cell::new(character, style.into());
        self.cells.iter_mut().skip(self.place).take(times).for_each(|own| *own = cell);
        self.skip(times)
    }

    pub fn text(&mut self, text: &str, style: Style) -> &mut Self {
        let ink = style.into();
        for character in text.chars() {
            let columns = columns(character);
            match self.cells.get_mut(self.place..self.place + columns) {
                None => {}
                Some([]) => {
                    let base = self.cells[..self.place].iter_mut().rfind(|cell| cell.length() > 0);
                    base.into_iter().for_each(|base| base.combine(character));
                }
                Some([first, rest @ ..]) => {
                    *first = Cell::new(character, ink);
                    rest.fill(Cell { text: [0; 6], ink });
                }
            }
            self.place += columns;
        }
        self
    }

    /// Writes at the left of so many cells.
    pub fn left(&mut self, text: &str, cells: usize, style: Style) -> &mut Self {
        self.text(text, style).skip(cells.saturating_sub(width(text)))
    }

    /// Writes at the right of so many cells.
    pub fn right(&mut self, text: &str, cells: usize, style: Style) -> &mut Self {
        self.skip(cells.saturating_sub(width(text))).text(text, style)
    }

    pub fn line(&mut self, line: &Line<'_>) -> &mut Self {
        line.iter().fold(self, |pen, span| pen.text(&span.content, line.style.patch(span.style)))
    }

    /// Whether anything has been left out.
    pub fn is_cut(&self) -> bool {
        self.place > self.cells.len()
    }
}

/// How many cells a character fills. Only a user's text needs Unicode's tables.
#[inline]
fn columns(character: char) -> usize {
    match character {
        ..'\u{ad}' | '°'..='ÿ' | '↑' | '↓' | '─'..='■' => 1,
        _ => Span::from(&*character.encode_utf8(&mut [0; 4])).width(),
    }
}

fn width(text: &str) -> usize {
    text.chars().map(columns).sum()
}

pub fn line_width(line: &Line<'_>) -> usize {
    line.iter().map(|span| width(&span.content)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canvas(text: &str, style: Style) -> Canvas {
        let mut canvas = Canvas::default();
        canvas.clear(Rect::new(0, 0, 6, 2));
        canvas.pen(Rect::new(1, 1, 5, 1)).text(text, style);
        canvas
    }

    fn changes(before: &str, after: &str, style: Style) -> String {
        let mut out = Vec::new();
        canvas(after, style).write_changes(&canvas(before, style), &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn only_the_cells_that_differ_are_written() {
        assert_eq!(changes("abcde", "abcde", Style::new()), "");
        assert_eq!(changes("abcde", "xycdz!", Style::new()), "\x1b[2;2Hxy\x1b[2;6Hz");
        assert_eq!(changes("a", "b", Style::new().bold().red()), "\x1b[2;2H\x1b[0;1;38;5;1mb\x1b[0m");
    }

    #[test]
    fn a_wide_character_fills_two_cells_and_a_mark_none() {
        assert_eq!(changes("", "語e\u{301}x語", Style::new()), "\x1b[2;2H語\x1b[2;4He\u{301}x");
        assert_eq!(changes("語x", "a x", Style::new()), "\x1b[2;2Ha ");
    }
}
