//! The threads that tell the screen what has happened. None of them can hold it up, however slow a GPU is.

use std::sync::mpsc::SyncSender;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use ratatui::crossterm::event::{self, KeyEvent};
use signal_hook::consts::*;
use signal_hook::iterator::Signals;
use smitap::findings::{ERROR_EVENTS, is_throttle_event};
use smitap::{Event, Listing, Reading, Sampler, Smitap};

use crate::commands::ps::{self, Users};
use crate::render::processes::ProcessRow;
use crate::render::top::Quantity;
use crate::scope::is_first_to_show;

const PROCESSES_EVERY: Duration = Duration::from_secs(3);
const ERRORS_EVERY: Duration = Duration::from_secs(30);
/// However many processes there are, listing them takes at most one part in this many of the time.
const SURVEY_SHARE: u32 = 50;

pub enum Message {
    Frame(u64, Vec<Reading>),
    Survey(Survey),
    Key(KeyEvent),
    Resized,
    Signal(i32),
    Failed(anyhow::Error),
}

/// What is too costly to read in each frame.
pub struct Survey {
    pub processes: Vec<ProcessRow>,
    /// The devices whose processes cannot be listed.
    pub unlisted: usize,
    pub errors: Vec<(Event, Reading)>,
}

pub fn sample(node: &Smitap, period: Duration, sender: SyncSender<Message>) -> Result<Sampler> {
    let wanted = |event: &Event| Quantity::of(event.name()).is_some() || is_throttle_event(event.name());
    let listed = node.list_outside_lists(wanted)?;
    let mut events: Vec<_> = listed.iter().flat_map(Listing::events).collect();
    // A GPU that is failed or being reset lists none of its table. It must show why, and its values once it is back.
    for name in ["temperature", "power", "energy", "activity", "clk_sys_current"] {
        let unlisted: Vec<_> =
            node.events(name)?.into_iter().filter(|event| !events.contains(event)).collect();
        events.extend(
            unlisted.into_iter().filter(|event| node.devices()[event.device().unwrap_or(0)].is_instinct()),
        );
    }
    events.retain(|event| is_first_to_show(node, event));
    let sampler = node.sampler_of(events, period)?;
    let mut frames = sampler.frames();
    thread::spawn(move || {
        let error = loop {
            match frames.wait() {
                Ok(frame) => sender.send(Message::Frame(frame.stamp.time_ns, frame.readings.to_vec())).ok(),
                Err(error) => break error,
            };
        };
        sender.send(Message::Failed(anyhow!("sampling has ended: {error}"))).ok();
    });
    Ok(sampler)
}

pub fn survey(node: &Smitap, period: Duration, sender: SyncSender<Message>) {
    let node = node.clone();
    thread::spawn(move || {
        let counting = node.devices().iter().filter(|device| device.partition == 0 && device.counts_errors());
        let names =
            counting.flat_map(|device| ERROR_EVENTS.map(|name| format!("{name}:device={}", device.index)));
        let mut set = node.set(&names.collect::<Vec<_>>()).ok();
        let (mut users, mut errors_due) = (Users::default(), Instant::now());
        loop {
            let start = Instant::now();
            let (processes, unlisted) = ps::rows(&node, &mut users);
            let (cost, mut errors) = (start.elapsed(), Vec::new());
            if let Some(set) = set.as_mut().filter(|_| start >= errors_due) {
                errors = set.events().to_vec().into_iter().zip(set.read().iter().copied()).collect();
                errors_due = start + ERRORS_EVERY;
            }
            if sender.send(Message::Survey(Survey { processes, unlisted: unlisted.len(), errors })).is_err() {
                return;
            }
            thread::sleep(period.max(cost * SURVEY_SHARE).clamp(PROCESSES_EVERY, ERRORS_EVERY));
        }
    });
}

/// Catches the signals that would end or stop the program with the terminal in raw mode.
pub fn signals(sender: SyncSender<Message>) -> Result<()> {
    let mut signals =
        Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT])?;
    thread::spawn(move || signals.forever().try_for_each(|signal| sender.send(Message::Signal(signal)).ok()));
    Ok(())
}

pub fn input(sender: SyncSender<Message>) {
    thread::spawn(move || {
        let error = loop {
            match event::read() {
                Ok(event::Event::Key(key)) => sender.send(Message::Key(key)).ok(),
                Ok(event::Event::Resize(..)) => sender.send(Message::Resized).ok(),
                Ok(_) => None,
                Err(error) => break error,
            };
        };
        sender.send(Message::Failed(anyhow!(error).context("cannot read the terminal"))).ok();
    });
}
