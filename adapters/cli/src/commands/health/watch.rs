//! Watches one GPU for a moment.

use smitap::{Device, Event, Smitap, Status, now_ns};

use crate::deadline::{Attempt, no_answer};
use crate::monitor::{Answer, Check, FIRST_STEPS, Window, evidence};

/// Reads what the rules need. It does not return while the GPU is busy, as during a reset: the caller has the deadline.
pub fn gpu(node: &Smitap, partitions: &[Device]) -> smitap::Result<Window> {
    let first = &partitions[0];
    loop {
        let mut probes = node.set(&evidence::PROBES.map(|name| format!("{name}:device={}", first.index)))?;
        let mut window = Window::new(probes.events().to_vec());
        window.push(now_ns(), probes.read().to_vec());
        match window.answer(first.index) {
            // Each further question to firmware that has hung would spin for seconds.
            Some(Answer::Faulty(_)) => return Ok(window),
            Some(Answer::Withheld(Status::Busy)) => std::thread::sleep(FIRST_STEPS[0]),
            _ => break,
        }
    }
    let cheap: Vec<Event> =
        partitions.iter().flat_map(|partition| evidence::cheap(node, partition)).collect();
    let costly = evidence::costly(node, first);
    let mut window = Window::new([&cheap[..], &costly].concat());
    let counts = if costly.is_empty() { Vec::new() } else { node.set_of(costly)?.read().to_vec() };
    let mut set = node.set_of(cheap)?;
    for step in [Default::default()].into_iter().chain(FIRST_STEPS) {
        std::thread::sleep(step);
        window.push(now_ns(), [set.read(), &counts].concat());
    }
    Ok(window)
}

/// Gives each check that lacks an event the reason for that.
pub fn explain(node: &Smitap, checks: &mut [Check]) {
    let lacking = checks.iter_mut().filter_map(|check| Some((check.lacks?, check.device?, check)));
    let attempts = lacking.map(|(name, device, check)| {
        let node = node.clone();
        let reason = move || {
            let mut set = node.set(&[format!("{name}:device={device}")])?;
            let status = set.read()[0].status();
            Ok::<_, smitap::Error>(node.reason(&set.events()[0], status))
        };
        (Attempt::start(reason), check)
    });
    for (attempt, check) in Vec::from_iter(attempts) {
        let reason = attempt.finish().map(|reason| reason.unwrap_or_else(|error| error.to_string()));
        check.text = reason.unwrap_or_else(no_answer);
    }
}
