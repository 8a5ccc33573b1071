//! `smitap serve`: the GPUs and their jobs as Prometheus metrics.

mod health;
mod http;
mod jobs;
mod naming;
mod page;
mod readers;
#[cfg(test)]
mod tests;
mod text;

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use health::Health;
use page::Page;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Serialize;
use smitap::{Event, Scope, Smitap};

use super::report::warn;
use crate::deadline::await_gpus;
use crate::global::{Global, Usage};

/// All come from the driver's files. Counters stay counters, for PromQL's `rate` to work on.
const DEFAULT_EVENTS: [&str; 26] = [
    "power",
    "power_cap",
    "energy",
    "temperature",
    "temp_current_sensor=0",
    "temp_current_sensor=1",
    "temp_current_sensor=2",
    "activity",
    "gfx_activity",
    "umc_activity",
    "clk_sys_current",
    "clk_mem_current",
    "mem_usage_VRAM",
    "mem_total_VRAM",
    "memory_used",
    "memory_total",
    "accumulation_counter",
    "ppt_pwr_violation_acc",
    "socket_thrm_violation_acc",
    "vr_thrm_violation_acc",
    "hbm_thrm_violation_acc",
    "prochot_violation_acc",
    "xgmi_read_kb",
    "xgmi_write_kb",
    "ecc_total_correctable",
    "ecc_total_uncorrectable",
];

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen: HOST:PORT, or a port of 127.0.0.1. Anyone who can reach it can read the metrics
    #[arg(long, value_name = "ADDRESS", env = "SMITAP_LISTEN", default_value = "127.0.0.1:9755", value_parser = address)]
    listen: SocketAddr,
    /// An event to serve beside the usual ones; may be repeated
    #[arg(short, long = "event", value_name = "EVENT", value_delimiter = ',')]
    events: Vec<String>,
    /// Serve only the events given with -e
    #[arg(long, requires = "events")]
    only: bool,
    /// The least time between two reads, and the period of power that is integrated, such as 100ms
    #[arg(short, long, default_value = "1s", value_parser = crate::interval::parse_interval)]
    interval: Duration,
    /// Fail the check `gpus` if the node has fewer GPUs than this, as `health` does
    #[arg(long, value_name = "N", env = "SMITAP_EXPECT_GPUS", value_parser = count)]
    expect_gpus: Option<Expected>,
}

/// A file of settings may leave the variable empty.
#[derive(Clone)]
struct Expected(Option<usize>);

fn count(text: &str) -> Result<Expected, std::num::ParseIntError> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose().map(Expected)
}

/// What `--json` prints once the server listens.
#[derive(Serialize)]
struct Listening<'a> {
    url: &'a str,
    simulated: bool,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    if let Ok(port) = text.parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    // Other exporters take a bare `:PORT` to mean every interface, which should be said in so many words.
    if text.starts_with(':') {
        return Err(format!(
            "write 127.0.0.1{text} for this host alone, or 0.0.0.0{text} for every interface"
        ));
    }
    let found: Vec<_> =
        text.to_socket_addrs().map_err(|error| format!("{error}; expected HOST:PORT"))?.collect();
    found.into_iter().min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".into())
}

/// Each event once. What the partitions of a GPU or the dies of a package all show alike is served for the first
/// alone, so that sums are right.
fn events_of<'a>(node: &Smitap, names: impl IntoIterator<Item = &'a str>) -> Result<Vec<Event>> {
    let (mut events, mut seen) = (Vec::new(), HashSet::new());
    for name in names {
        events.extend(node.events(name)?.into_iter().filter(|event| {
            let device = event.device().map(|device| &node.devices()[device]);
            let first = device.map(|device| match event.scope() {
                // On a package's other devices these give the status `shared`, and no value to count twice.
                Scope::Package if !event.name().starts_with("package_") => device.index,
                scope => device.reporter(scope, node.devices()),
            });
            seen.insert((event.name().to_owned(), first))
        }));
    }
    Ok(events)
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    if !smitap::PERIODS.contains(&args.interval) {
        return Err(Usage(format!("the interval {:?} is not between 100µs and a day", args.interval)).into());
    }
    // A GPU holds about ten files open, so a large node passes the usual soft limit. If the limit cannot be
    // raised and is reached, opening the files says so.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });

    let listener = TcpListener::bind(args.listen).with_context(|| {
        format!("cannot listen on {} (choose another address with --listen)", args.listen)
    })?;
    let node = global.open()?;
    await_gpus(&node);
    let host = node.host_counters(&[]);
    let of_host = host.counters.iter().map(|counter| counter.event.as_str());
    let usual = DEFAULT_EVENTS.into_iter().chain(of_host).filter(|_| !args.only);
    let page = Page::start(
        &node,
        events_of(&node, usual.chain(args.events.iter().map(String::as_str)))?,
        (!args.only).then(|| Health::new(&node, args.expect_gpus.as_ref().and_then(|count| count.0))),
        args.interval,
    )?;

    let url = format!("http://{}/metrics", listener.local_addr()?);
    if global.json {
        writeln!(
            io::stdout(),
            "{}",
            serde_json::to_string(&Listening { url: &url, simulated: node.is_simulated() })?
        )?;
    } else {
        let what = if node.is_simulated() { "a simulated node" } else { "this node" };
        writeln!(io::stderr(), "smitap: serving {what} at {url}")?;
    }
    host.notice.iter().filter(|_| !args.only).for_each(|notice| warn(notice));
    let page = RefCell::new(page);
    match http::serve(listener, move || page.borrow_mut().render().into())? {}
}
