//! How a header stores the host's energy counters.

use super::proto::{Dict, Lookup};
use smitap_node::literal;
use smitap_node::source::cpu::domains::{Domain, HostCounter};

fn joined(numbers: &[usize]) -> String {
    numbers.iter().map(usize::to_string).collect::<Vec<_>>().join(" ")
}

pub(super) fn store(counter: &HostCounter) -> Dict {
    Dict::default()
        .text("event", &counter.event)
        .text("domain", &counter.domain.map(|domain| domain.name().to_owned()))
        .flag("in_packages", counter.in_packages)
        .text("members", &joined(&counter.members))
        .text("outsiders", &joined(&counter.outsiders))
        .number("refresh_ns", counter.refresh_ns)
        .flag("from_power", counter.from_power)
}

pub(super) fn load(stored: Lookup) -> Option<HostCounter> {
    let numbers = |key| -> Option<_> {
        let text = stored.text(key).unwrap_or_default();
        let mut numbers: Vec<usize> =
            text.split_whitespace().map(|number| number.parse().ok()).collect::<Option<_>>()?;
        numbers.sort_unstable();
        Some(numbers)
    };
    let domain = stored.text("domain");
    Some(literal!(HostCounter {
        event: stored.text("event")?,
        domain: Domain::ALL.into_iter().find(|known| Some(known.name()) == domain.as_deref()),
        in_packages: stored.flag("in_packages"),
        members: numbers("members")?,
        outsiders: numbers("outsiders")?,
        refresh_ns: stored.number("refresh_ns")?,
        from_power: stored.flag("from_power"),
    }))
}
