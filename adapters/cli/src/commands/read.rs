//! `smitap read`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use smitap::{Event, Kind, Reading, Sample, Smitap, Status};
use smitap_node::event::listing::sample;

use super::overview::Overview;
use crate::global::Global;
use crate::hints::with_options;
use crate::render::human;
use crate::render::text::{ReadingRecord, or_dash, print_json, print_table, ranges};

/// The time over which a single reading of `delta` or `rate` is taken.
const SPAN: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// Names such as power or temp_current_sensor=1:device=3; without a qualifier, on every device
    #[arg(value_name = "EVENT", required_unless_present = "all")]
    events: Vec<String>,
    /// Every event that exists, but for those whose read sleeps or takes two readings
    #[arg(long, conflicts_with = "events")]
    all: bool,
    /// Start AMD SMI for the few events that only it gives, as --json always does
    #[arg(long, conflicts_with = "events")]
    complete: bool,
}

/// The events that names stand for on the command line.
pub struct Asked {
    pub events: Vec<Event>,
    /// For each, whether its device was singled out.
    singled_out: Vec<bool>,
}

impl Asked {
    pub fn new(node: &Smitap, names: &[impl AsRef<str>]) -> Result<Self> {
        let mut asked = Self { events: Vec::new(), singled_out: Vec::new() };
        for name in names {
            let events = node.events(name.as_ref())?;
            asked.singled_out.extend(events.iter().map(|_| events.len() == 1));
            asked.events.extend(events);
        }
        Ok(asked)
    }

    /// Says on standard error why values are missing. A value that another device of the same name
    /// reports for the package is not missing.
    pub fn verdict(&self, node: &Smitap, readings: &[Reading]) -> ExitCode {
        let missing = self.events.iter().zip(readings).zip(&self.singled_out).filter_map(
            |((event, reading), alone)| {
                let status = reading.status();
                (!status.has_value() && (*alone || status != Status::Shared))
                    .then(|| (event, status, node.reason(event, status)))
            },
        );
        let missing: Vec<_> = missing.collect();
        for alike in missing.chunk_by(|a, b| (a.0.name(), a.1, &a.2) == (b.0.name(), b.1, &b.2)) {
            let (event, status, reason) = &alike[0];
            let devices: Vec<_> = alike.iter().filter_map(|(event, ..)| event.device()).collect();
            let place =
                if devices.is_empty() { String::new() } else { format!(" on device {}", ranges(&devices)) };
            eprintln!("smitap: {}{place} is {status}: {}", event.name(), with_options(reason.to_string()));
        }
        ExitCode::from(u8::from(!missing.is_empty()))
    }
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    if args.all {
        let overview = Overview::open(global, args.complete)?;
        print(&overview.node, &overview.node.read_all()?, global.json)?;
        overview.note_omissions();
        return Ok(ExitCode::SUCCESS);
    }
    let node = global.open()?;
    let asked = Asked::new(&node, &args.events)?;
    let mut set = node.set_of(asked.events.clone())?;
    if asked.events.iter().any(Event::spans_readings) {
        std::thread::sleep(SPAN);
    }
    let readings = set.read().to_vec();
    let samples = set.events().iter().zip(&readings).zip(set.sources());
    let samples: Vec<_> =
        samples.map(|((event, &reading), &source)| sample(event.clone(), reading, source)).collect();
    print(&node, &samples, global.json)?;
    Ok(asked.verdict(&node, &readings))
}

#[derive(Serialize)]
struct Record<'a> {
    #[serde(flatten)]
    reading: ReadingRecord<'a>,
    text: Option<String>,
    /// Why there is no value.
    message: Option<String>,
}

pub fn print<'a>(node: &Smitap, samples: &'a [Sample], json: bool) -> Result<()> {
    let text = |Sample { event, reading, .. }: &Sample| {
        (event.kind() == Kind::Text && reading.value().is_some()).then(|| node.text(event).ok()).flatten()
    };
    let reason = |Sample { event, reading, .. }: &Sample| {
        reading.value().is_none().then(|| node.reason(event, reading.status()))
    };
    if json {
        let record = |sample: &'a Sample| Record {
            reading: ReadingRecord::new(node, &sample.event, sample.reading, sample.source),
            text: text(sample),
            message: reason(sample),
        };
        return Ok(print_json(&Vec::from_iter(samples.iter().map(record)))?);
    }
    let row = |sample: &Sample| {
        let Sample { event, reading, source, .. } = sample;
        let value = text(sample).or(reading.value().map(|value| human::value(value, event.unit())));
        let status = match reason(sample) {
            Some(reason) if reading.status() == Status::Shared => format!("shared: {reason}"),
            _ => reading.status().to_string(),
        };
        vec![
            event.name().into(),
            or_dash(event.device()),
            or_dash(value),
            event.scope().to_string(),
            (*source).into(),
            status,
        ]
    };
    Ok(print_table(
        node,
        &["EVENT", "DEVICE", "VALUE", "SCOPE", "SOURCE", "STATUS"],
        samples.iter().map(row),
    )?)
}
