//! The screen's sources: samples, processes, keys and signals. Each has a thread, so a slow GPU cannot freeze the screen.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use ratatui::crossterm::event::{self, KeyEvent};
use signal_hook::consts::*;
use signal_hook::iterator::Signals;
use smitap::{Event, Listing, Reading, Sampler, Smitap};
use smitap_node::event::listing::list_outside_lists;
use smitap_node::gpus::{has_processes, names_of, whole_node_sampler};
use smitap_node::sample::HISTORY;

use crate::commands::ps::{self, Users};
use crate::monitor::evidence;
use crate::render::processes::ProcessRow;
use crate::render::top::Quantity;
use crate::scope::is_first_to_show;
use smitap_regions::frame::METERED_EVENTS;

const PROCESSES_EVERY: Duration = Duration::from_secs(3);
/// How often errors and bad pages are counted.
const ERRORS_EVERY: Duration = Duration::from_secs(30);
/// However many processes there are, listing them takes at most one part in this many of the time.
const SURVEY_SHARE: u32 = 50;
/// The time after a tick by which its frame is usually there.
const READING_NS: u64 = 10_000_000;

pub enum Message {
    Key(KeyEvent),
    Redraw,
    Signal(i32),
    /// The terminal has gone.
    Closed,
    Failed(anyhow::Error),
}

/// What is too costly to read in each frame.
pub struct Survey {
    pub processes: Vec<ProcessRow>,
    /// The devices whose processes cannot be listed.
    pub unlisted: usize,
    /// The counts of errors and bad pages, if they were due.
    pub counts: Option<(Vec<Event>, Vec<Reading>)>,
}

pub fn sample(node: &Smitap, period: Duration) -> Result<Sampler> {
    let is_wanted = |name: &str| {
        Quantity::of(name).is_some() || evidence::is_cheap(name) || METERED_EVENTS.contains(&name)
    };
    let wanted = |event: &Event| is_wanted(event.name());
    let listed = list_outside_lists(names_of(node), wanted)?;
    let mut events: Vec<_> = listed.iter().flat_map(Listing::events).collect();
    // A GPU that is failed or being reset lists none of its table. It must show why, and its values once it is back.
    for name in ["power", "energy", "activity", "clk_sys_current"].into_iter().chain(evidence::PROBES) {
        let unlisted: Vec<_> =
            node.events(name)?.into_iter().filter(|event| !events.contains(event)).collect();
        events.extend(unlisted.into_iter().filter(|event| {
            evidence::PROBES.contains(&name) || node.devices()[event.device().unwrap_or(0)].is_instinct()
        }));
    }
    events.retain(|event| is_first_to_show(node, event));
    Ok(whole_node_sampler(node, events, period, HISTORY, None)?)
}

/// How long the screen may sleep before it looks for the next frame, if it took the last one at `taken_ns`. The sampler
/// ticks on the multiples of the period, so this can be worked out, which saves a thread that waits for each frame.
pub fn until_a_frame(period: Duration, taken_ns: u64, now_ns: u64) -> Duration {
    let period_ns = period.as_nanos() as u64;
    let since_tick_ns = now_ns % period_ns;
    let next_tick_ns = period_ns - since_tick_ns + READING_NS;
    // While a frame is late, the waits double.
    let is_late = taken_ns < now_ns - since_tick_ns;
    Duration::from_nanos(if is_late { since_tick_ns.clamp(READING_NS, next_tick_ns) } else { next_tick_ns })
}

/// Starts the thread that lists the processes and counts the errors. Its first result redraws the screen. Later ones
/// wait for the next frame's redraw, unless frames are rarer than surveys.
pub fn survey(node: &Smitap, period: Duration, sender: SyncSender<Message>) -> Receiver<Survey> {
    let (node, (results, surveys), mut wakes) = (node.clone(), mpsc::sync_channel(1), true);
    thread::spawn(move || {
        let costly: Vec<_> =
            node.devices().iter().flat_map(|device| evidence::costly(&node, device)).collect();
        let mut set = node.set_of(costly).ok();
        let (mut users, mut errors_due, mut was_idle) = (Users::default(), Instant::now(), false);
        loop {
            let start = Instant::now();
            // One look at the driver's list shows that an idle node is still idle.
            if was_idle && start < errors_due && !has_processes(&node) {
                thread::sleep(period.clamp(PROCESSES_EVERY, ERRORS_EVERY));
                continue;
            }
            let (processes, unlisted) = ps::rows(&node, &mut users);
            let (cost, mut counts) = (start.elapsed(), None);
            was_idle = processes.is_empty() && unlisted.is_empty();
            if start >= errors_due {
                counts = set.as_mut().map(|set| (set.events().to_vec(), set.read().to_vec()));
                errors_due = start + ERRORS_EVERY;
            }
            if results.send(Survey { processes, unlisted: unlisted.len(), counts }).is_err() {
                return;
            }
            if std::mem::replace(&mut wakes, period > PROCESSES_EVERY) {
                sender.send(Message::Redraw).ok();
            }
            thread::sleep(period.max(cost * SURVEY_SHARE).clamp(PROCESSES_EVERY, ERRORS_EVERY));
        }
    });
    surveys
}

/// Catches the signals that would end or stop the program with the terminal in raw mode.
pub fn signals(sender: SyncSender<Message>) -> Result<()> {
    let mut signals =
        Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT])?;
    thread::spawn(move || signals.forever().try_for_each(|signal| sender.send(Message::Signal(signal)).ok()));
    Ok(())
}

/// Waits up to `timeout_ms`, or with -1 for ever, for the terminal to go, and says whether it has.
pub fn is_closed(timeout_ms: i32) -> bool {
    // A hang-up is reported without being asked for.
    let mut terminal = libc::pollfd { fd: libc::STDOUT_FILENO, events: 0, revents: 0 };
    // SAFETY: the pointer is to one live local.
    unsafe { libc::poll(&mut terminal, 1, timeout_ms) == 1 }
}

pub fn input(sender: SyncSender<Message>) {
    // SIGHUP goes only to a terminal's controlling process, and the reader of keys never returns once it has gone.
    let on_close = sender.clone();
    thread::spawn(move || {
        while !is_closed(-1) {}
        on_close.send(Message::Closed).ok()
    });
    thread::spawn(move || {
        let error = loop {
            match event::read() {
                Ok(event::Event::Key(key)) => sender.send(Message::Key(key)).ok(),
                Ok(event::Event::Resize(..)) => sender.send(Message::Redraw).ok(),
                Ok(_) => None,
                Err(error) => break error,
            };
        };
        sender.send(Message::Failed(anyhow!(error).context("cannot read the terminal"))).ok();
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_screen_sleeps_until_the_next_tick_and_looks_ever_more_seldom_for_a_late_frame() {
        let wait_ms = |taken_ms: u64, now_ms: u64| {
            until_a_frame(Duration::from_secs(1), taken_ms * 1_000_000, now_ms * 1_000_000).as_millis()
        };
        assert_eq!([wait_ms(5010, 5011), wait_ms(5010, 5700)], [999, 310]);
        assert_eq!([6001, 6010, 6020, 6040, 6640].map(|now_ms| wait_ms(5010, now_ms)), [10, 10, 20, 40, 370]);
    }
}
