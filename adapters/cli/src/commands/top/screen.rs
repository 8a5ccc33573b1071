//! The terminal that `top` draws on.

use std::io::{self, Write};

use ratatui::crossterm::cursor::{Hide, Show};
use ratatui::crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen};
use ratatui::crossterm::{execute, queue};
use ratatui::layout::Rect;
use signal_hook::low_level::emulate_default_handler;

use crate::render::top::Canvas;

/// The terminal, in raw mode and on its second screen until this is dropped or the program panics.
#[derive(Default)]
pub struct Screen {
    /// What the terminal shows, which has no size if that is not known, and the frame that is being drawn.
    shown: Canvas,
    next: Canvas,
    bytes: Vec<u8>,
}

impl Screen {
    pub fn take() -> io::Result<Self> {
        // If only a part of the terminal can be taken, dropping this gives that back.
        let screen = Self::default();
        ratatui::try_init().map(|_| screen)
    }

    /// Both steps fail only if the terminal is gone.
    fn give_back(&mut self) {
        execute!(io::stdout(), Show).ok();
        ratatui::try_restore().ok();
    }

    /// Lets a signal do what it would to any program. That returns only after a stop.
    pub fn yield_to(&mut self, signal: i32) -> io::Result<()> {
        self.give_back();
        emulate_default_handler(signal)?;
        self.take_again()
    }

    pub fn take_again(&mut self) -> io::Result<()> {
        self.shown.clear(Rect::ZERO);
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen)
    }

    /// Shows what `draw` puts on a blank canvas, in one write.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Canvas)) -> io::Result<()> {
        let (width, height) = size()?;
        let area = Rect::new(0, 0, width, height);
        self.bytes.clear();
        if area != self.shown.area {
            queue!(self.bytes, Hide, Clear(ClearType::All))?;
            self.shown.clear(area);
        }
        self.next.clear(area);
        draw(&mut self.next);
        self.next.write_changes(&self.shown, &mut self.bytes);
        std::mem::swap(&mut self.shown, &mut self.next);
        let mut out = io::stdout().lock();
        out.write_all(&self.bytes).and_then(|()| out.flush())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.give_back();
    }
}

/// The columns and the rows. crossterm opens `/dev/tty` for each look, so it is asked only if the output does not tell.
fn size() -> io::Result<(u16, u16)> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the call writes only to this live local, which stays as it is if the call fails.
    unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, &mut size) };
    if size.ws_col > 0 && size.ws_row > 0 { Ok((size.ws_col, size.ws_row)) } else { terminal::size() }
}
