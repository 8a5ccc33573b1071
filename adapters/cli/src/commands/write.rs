//! `smitap write`

use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;
use smitap::{Error, Event, Reading};

use crate::global::{Global, Usage};
use crate::render::human;
use crate::render::text::{ReadingRecord, or_dash, print_json, print_table};

#[derive(clap::Args)]
pub struct Args {
    /// A control: power_cap, clk_sys_limit, fan_speed_sensor=0, clk_freq_sys_index or perf_level; without a qualifier, on the job's GPUs
    event: String,
    /// A whole number in the event's unit, a value such as 500W or 1500MHz, min, max, a perf_level's name, or default
    #[arg(allow_hyphen_values = true)]
    value: String,
    /// The devices to set, such as 0,1,5-7 or all [default: the job's] [env: SMITAP_GPUS]
    #[arg(long, value_name = "LIST")]
    gpus: Option<String>,
}

/// It has the members of a record of `read`, of which `text` is always null.
#[derive(Serialize)]
struct Record<'a> {
    #[serde(flatten)]
    reading: ReadingRecord<'a>,
    previous: Option<i64>,
    text: (),
    message: Option<String>,
}

/// A refused value as a mistake in the command line, with the range in the unit that tables show.
pub fn refusal(error: Error) -> anyhow::Error {
    match &error {
        Error::OutOfRange { min, max, unit, .. } if unit == "uW" => {
            Usage(format!("{error} (that is {} to {})", human::value(*min, unit), human::value(*max, unit)))
                .into()
        }
        Error::NotASetting(message) => Usage(message.clone()).into(),
        _ => error.into(),
    }
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let node = global.open()?;
    let events = node.controls(&args.event, args.gpus.as_deref())?;
    // Every check comes before any write, so that a refusal leaves all devices as they were.
    let values = events
        .iter()
        .map(|event| node.setting(event, &args.value).map_err(refusal))
        .collect::<Result<Vec<_>>>()?;
    let mut set = node.set_of(events.clone())?;
    let before = set.read().to_vec();
    let shown = |event: &Event, reading: Reading| {
        or_dash(reading.value().map(|value| human::value(value, event.unit())))
    };
    for (index, value) in values.into_iter().enumerate() {
        let done = || {
            let change = |(event, old): (&Event, &Reading)| format!("{event} (was {})", shown(event, *old));
            events[..index].iter().zip(&before).map(change).collect::<Vec<_>>().join(", ")
        };
        match set.write(index, value) {
            Err(error) if index > 0 => Err(error).with_context(|| format!("{} changed, and then", done()))?,
            result => result?,
        }
    }
    let after = set.read().to_vec();
    let changes = events.iter().zip(before.into_iter().zip(after)).zip(set.sources());
    if global.json {
        let records = changes.map(|((event, (old, new)), source)| Record {
            reading: ReadingRecord::new(&node, event, new, source),
            previous: old.value(),
            text: (),
            message: new.value().is_none().then(|| node.reason(event, new.status())),
        });
        print_json(&Vec::from_iter(records))?;
    } else {
        let rows = changes.map(|((event, (old, new)), source)| {
            let (name, device, scope) =
                (event.name().into(), or_dash(event.device()), event.scope().to_string());
            vec![
                name,
                device,
                shown(event, new),
                shown(event, old),
                scope,
                (*source).into(),
                new.status().to_string(),
            ]
        });
        print_table(&node, &["EVENT", "DEVICE", "VALUE", "WAS", "SCOPE", "SOURCE", "STATUS"], rows)?;
    }
    Ok(ExitCode::SUCCESS)
}
