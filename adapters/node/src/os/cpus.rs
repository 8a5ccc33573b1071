//! The CPUs on which smitap's threads run.
//!
//! A new thread would inherit its creator's. For a rank that is pinned to one core, each read of a table would then
//! spin on the core that the rank computes on.

use std::io;

use rustix::thread::CpuSet;

use super::env::variable;

const VARIABLE: &str = "SMITAP_CPUS";

/// The CPUs that [`VARIABLE`] lists, if it is set.
pub(super) fn chosen() -> io::Result<Option<CpuSet>> {
    let Some(text) = variable(VARIABLE) else { return Ok(None) };
    let refusal = || io::Error::other(format!("{VARIABLE} is {text:?}, not a list of CPUs such as 0,1,5-7"));
    parse(&text.to_string_lossy()).map(Some).ok_or_else(refusal)
}

/// Every CPU. The kernel narrows a thread's set to the CPUs of its cgroup.
pub(super) fn all() -> CpuSet {
    let mut cpus = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|cpu| cpus.set(cpu));
    cpus
}

fn parse(list: &str) -> Option<CpuSet> {
    let number = |text: &str| text.trim().parse().ok().filter(|cpu| *cpu < CpuSet::MAX_CPU);
    let mut cpus = CpuSet::new();
    for entry in list.split(',') {
        let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
        Some(number(first)?..=number(last)?).filter(|range| !range.is_empty())?.for_each(|cpu| cpus.set(cpu));
    }
    Some(cpus)
}
