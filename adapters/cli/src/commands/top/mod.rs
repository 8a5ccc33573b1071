//! `smitap top`

mod alarms;
mod feeds;
mod joules;
mod keys;
mod screen;
mod state;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Result, bail};
use feeds::{Message, Survey};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use screen::Screen;
use signal_hook::consts::{SIGCONT, SIGTSTP};
use smitap::{FrameError, Frames, now_ns};
use state::State;

use crate::deadline::await_gpus;
use crate::global::{Global, Usage};
use crate::render::top::{self, Cursor, Look};

/// The most messages, and the most frames, that are taken before the screen is drawn again. At the shortest period,
/// about a hundred frames come between two looks.
const BACKLOG: usize = 128;

#[derive(clap::Args)]
pub struct Args {
    /// The time between refreshes, such as 500ms
    #[arg(short, long, default_value = "1s", value_parser = crate::interval::parse_interval)]
    interval: Duration,
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    if global.json
        || !io::stdout().is_terminal()
        || std::env::var_os("TERM").is_some_and(|term| term == "dumb")
    {
        bail!(Usage("top draws on a terminal; for a pipe, a file or JSON, use `smitap watch`".into()));
    }
    let node = global.open()?;
    await_gpus(&node);
    let (sender, messages) = mpsc::sync_channel(BACKLOG);
    let sampler = feeds::sample(&node, args.interval)?;
    let mut state = State::new(&node, sampler.events(), args.interval)?;
    let surveys = feeds::survey(&node, args.interval, sender.clone());
    feeds::signals(sender.clone())?;
    let mut screen = Screen::take()?;
    feeds::input(sender);
    match show(&mut screen, &mut state, sampler.frames(), &surveys, &messages) {
        Err(error) if !feeds::is_closed(0) => Err(error),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// What `NO_COLOR` and the locale allow. Without any locale, as in most containers, the terminal is taken for UTF-8.
fn look() -> Look {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable);
    let unicode = locale.is_none_or(|locale| locale.to_ascii_lowercase().replace('-', "").contains("utf8"));
    Look { colours: variable("NO_COLOR").is_none(), unicode }
}

fn show(
    screen: &mut Screen,
    state: &mut State,
    mut frames: Frames,
    surveys: &Receiver<Survey>,
    messages: &Receiver<Message>,
) -> Result<()> {
    let (look, mut cursor) = (look(), Cursor::default());
    let (mut wait, mut taken_ns) = (Duration::ZERO, 0);
    loop {
        let (first, mut changed) = (messages.recv_timeout(wait).ok(), false);
        for message in first.into_iter().chain(messages.try_iter().take(BACKLOG)) {
            changed = true;
            match message {
                Message::Key(key) if quits(key) => return Ok(()),
                Message::Key(key) if is_control(key, 'z') => screen.yield_to(SIGTSTP)?,
                Message::Key(key) => keys::steer(&mut cursor, key.code, state.view.devices.len()),
                Message::Signal(SIGCONT) => screen.take_again()?,
                Message::Signal(signal) => screen.yield_to(signal)?,
                Message::Redraw => {}
                Message::Closed => return Ok(()),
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
            screen.draw(|canvas| top::draw(canvas, &state.view, &mut cursor, look))?;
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
