//! `smitap top`

mod feeds;
mod state;

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Result, bail};
use feeds::{Message, Survey};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use signal_hook::consts::{SIGCONT, SIGTSTP};
use signal_hook::low_level::emulate_default_handler;
use smitap::{FrameError, Frames, now_ns};
use state::State;

use crate::global::{Global, Usage};
use crate::render::top::{self, Cursor};

/// The most messages, and the most frames, that are taken before the screen is drawn again. At the shortest period,
/// about a hundred frames come between two looks.
const BACKLOG: usize = 128;

#[derive(clap::Args)]
pub struct Args {
    /// The time between refreshes, such as 500ms
    #[arg(short, long, default_value = "1s", value_parser = crate::interval::parse_interval)]
    interval: Duration,
}

/// The terminal, in raw mode and on its second screen until this is dropped or the program panics.
struct Screen(Terminal<CrosstermBackend<BufWriter<Stdout>>>);

impl Screen {
    fn take() -> io::Result<Self> {
        // The default terminal locks standard output for each few bytes, and writes a frame in several calls.
        let buffered = |_| Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())));
        ratatui::try_init().and_then(buffered).map(Self).inspect_err(|_| drop(ratatui::try_restore()))
    }

    /// Both steps fail only if the terminal is gone.
    fn give_back(&mut self) {
        self.0.show_cursor().ok();
        ratatui::try_restore().ok();
    }

    /// Lets a signal do what it would to any program. That returns only after a stop.
    fn yield_to(&mut self, signal: i32) -> io::Result<()> {
        self.give_back();
        emulate_default_handler(signal)?;
        self.take_again()
    }

    fn take_again(&mut self) -> io::Result<()> {
        ratatui::crossterm::terminal::enable_raw_mode()?;
        ratatui::crossterm::execute!(io::stdout(), ratatui::crossterm::terminal::EnterAlternateScreen)?;
        // A resize clears the screen and draws all of it anew.
        let size = self.0.size()?;
        self.0.resize(size.into())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.give_back();
    }
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    if global.json
        || !io::stdout().is_terminal()
        || std::env::var_os("TERM").is_some_and(|term| term == "dumb")
    {
        bail!(Usage("top draws on a terminal; for a pipe, a file or JSON, use `smitap watch`".into()));
    }
    let node = global.open()?;
    let (sender, messages) = mpsc::sync_channel(BACKLOG);
    let sampler = feeds::sample(&node, args.interval)?;
    let mut state = State::new(&node, sampler.events(), args.interval);
    let surveys = feeds::survey(&node, args.interval, sender.clone());
    feeds::signals(sender.clone())?;
    let mut screen = Screen::take()?;
    feeds::input(sender);
    show(&mut screen, &mut state, sampler.frames(), &surveys, &messages)?;
    Ok(ExitCode::SUCCESS)
}

fn show(
    screen: &mut Screen,
    state: &mut State,
    mut frames: Frames,
    surveys: &Receiver<Survey>,
    messages: &Receiver<Message>,
) -> Result<()> {
    let colours = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut cursor = Cursor::default();
    let (mut wait, mut taken_ns) = (Duration::ZERO, 0);
    loop {
        let (first, mut changed) = (messages.recv_timeout(wait).ok(), false);
        for message in first.into_iter().chain(messages.try_iter().take(BACKLOG)) {
            changed = true;
            match message {
                Message::Key(key) if quits(key) => return Ok(()),
                Message::Key(key) if is_control(key, 'z') => screen.yield_to(SIGTSTP)?,
                Message::Key(key) => steer(&mut cursor, key.code, state.view.devices.len()),
                Message::Signal(SIGCONT) => screen.take_again()?,
                Message::Signal(signal) => screen.yield_to(signal)?,
                Message::Redraw => {}
                Message::Failed(error) => return Err(error),
            }
        }
        surveys.try_iter().for_each(|survey| state.add_survey(survey));
        for _ in 0..BACKLOG {
            match frames.try_next() {
                Ok(frame) => state.add_frame(frame.stamp.time_ns, frame.readings.to_vec()),
                Err(FrameError::NotYet) => break,
                Err(error) => bail!("sampling has ended: {error}"),
            }
            (changed, taken_ns) = (true, now_ns());
        }
        if changed {
            screen.0.draw(|frame| top::draw(frame.buffer_mut(), &state.view, &mut cursor, colours))?;
        }
        wait = feeds::until_a_frame(state.view.period, taken_ns, now_ns());
    }
}

fn is_control(key: KeyEvent, letter: char) -> bool {
    key.code == KeyCode::Char(letter) && key.modifiers.contains(KeyModifiers::CONTROL)
}

fn quits(key: KeyEvent) -> bool {
    matches!(key.code, KeyCode::Char('q' | 'Q')) || is_control(key, 'c')
}

fn steer(cursor: &mut Cursor, key: KeyCode, devices: usize) {
    let (selected, page) = (cursor.selected, cursor.page.max(1));
    let next = match key {
        KeyCode::Down | KeyCode::Char('j') => Some(selected.map_or(cursor.first, |row| row + 1)),
        KeyCode::Up | KeyCode::Char('k') => selected.and_then(|row| row.checked_sub(1)),
        KeyCode::PageDown => Some(selected.unwrap_or(cursor.first) + page),
        KeyCode::PageUp => Some(selected.unwrap_or(cursor.first).saturating_sub(page)),
        KeyCode::Home | KeyCode::Char('g') => Some(0),
        KeyCode::End | KeyCode::Char('G') => Some(devices),
        KeyCode::Esc => None,
        _ => selected,
    };
    cursor.selected = next.map(|row| row.min(devices - 1));
}
