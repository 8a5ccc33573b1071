//! The series that come from the rules: each check's grade, and the share of the time that a GPU is throttled.

use std::collections::HashMap;
use std::fmt;

use smitap::{Event, Smitap, now_ns};
use smitap_trace::rules::Grade;

use super::readers::Scrape;
use super::text::{labels, write_family};
use crate::monitor::{self, Window, census, evidence};

pub struct Health {
    node: Smitap,
    events: Vec<Event>,
    /// Where a frame has each of the events.
    slots: Vec<usize>,
    window: Window,
    /// The number of the latest frame in the window.
    latest: u64,
    expected_gpus: Option<usize>,
    driverless: Vec<String>,
    /// The latest series, which take longer to work out than the rest of a page, and the lost devices that they are for.
    text: String,
    lost: Vec<bool>,
}

impl Health {
    pub fn new(node: &Smitap, expected_gpus: Option<usize>) -> Self {
        let of_device = |device| [evidence::cheap(node, device), evidence::costly(node, device)].concat();
        let events: Vec<_> = node.devices().iter().flat_map(of_device).collect();
        Self {
            node: node.clone(),
            window: Window::new(events.clone()),
            events,
            slots: Vec::new(),
            latest: 0,
            expected_gpus,
            driverless: census::driverless(node.is_simulated()),
            text: String::new(),
            lost: Vec::new(),
        }
    }

    /// Adds the events that the rules need to those that will be read, unless they are among them.
    pub fn place_among(&mut self, read: &mut Vec<Event>) {
        let known: HashMap<_, _> = read.iter().cloned().zip(0..).collect();
        let slot = |event: &Event| {
            known.get(event).copied().unwrap_or_else(|| {
                read.push(event.clone());
                read.len() - 1
            })
        };
        self.slots = self.events.iter().map(slot).collect();
    }

    /// Takes a scrape's frame, unless it repeats the one before.
    pub fn add(&mut self, frame: &Scrape) {
        if std::mem::replace(&mut self.latest, frame.number) != frame.number {
            self.window.push(now_ns(), self.slots.iter().map(|slot| frame.readings[*slot]).collect());
            self.text.clear();
        }
    }

    /// `lost` has an entry for each device. A lost GPU has no series, and fails the node's check `gpus`.
    pub fn text(&mut self, lost: &[bool]) -> &str {
        if self.text.is_empty() || self.lost != lost {
            let mut text = String::new();
            self.write(&mut text, lost).expect("a String takes any text");
            (self.text, self.lost) = (text, lost.into());
        }
        &self.text
    }

    fn write(&self, out: &mut String, lost: &[bool]) -> fmt::Result {
        let (devices, windows) = (self.node.devices(), [&self.window]);
        let gpus = monitor::figures(&self.node, &windows);
        let mut census = census::judge(devices, self.expected_gpus, &self.driverless);
        if lost.contains(&true) {
            census.grade = Grade::Fail;
        }
        let checks = [census].into_iter().chain(monitor::checks(&self.node, &windows, &gpus));
        let grades =
            checks.filter(|check| check.device.is_none_or(|device| !lost[device])).filter_map(|check| {
                let value =
                    [Grade::Pass, Grade::Warn, Grade::Fail].iter().position(|grade| *grade == check.grade)?;
                Some((
                    labels(check.device.map(|device| &devices[device]), &[("check", check.name.into())]),
                    value,
                ))
            });
        write_family(
            out,
            "smitap_health",
            "A check of `smitap health`: 0 is pass, 1 is warn and 2 is fail.",
            grades,
        )?;

        let shares = gpus.iter().filter(|gpu| !lost[gpu.device]).flat_map(|gpu| {
            gpu.throttling().into_iter().map(|(cause, share)| {
                let cause = cause.word.to_ascii_lowercase().replace(' ', "_");
                (labels(Some(&devices[gpu.device]), &[("cause", cause)]), share)
            })
        });
        let help =
            "The share of the recent time that a cause has throttled the GPU, if a second sensor agrees.";
        write_family(out, "smitap_throttled_ratio", help, shares)
    }
}
