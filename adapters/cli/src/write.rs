//! `smitap write`

use std::process::ExitCode;

use anyhow::{Context, Result};
use smitap::{Error, Sample, Scope};

use crate::{Global, Usage, human, read};

#[derive(clap::Args)]
pub struct Args {
    /// A control: power_cap, fan_speed_sensor=0, clk_freq_sys_index or perf_level; without a qualifier, on every GPU
    event: String,
    /// A whole number in the event's unit, or a power such as 500W
    #[arg(allow_hyphen_values = true)]
    value: String,
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let node = global.open()?;
    let mut events = node.events(&args.event)?;
    if events.len() > 1 {
        // Once for each GPU or package, however many devices it shows as.
        events.retain(|event| {
            let device = event.device().map(|device| &node.devices()[device]);
            device.is_none_or(|device| {
                device.partition == 0 && !(event.scope() == Scope::Package && device.shares_package())
            })
        });
    }
    let unit = events.first().map_or("", |event| event.unit()).to_owned();
    // Every range comes before any write, so that a refusal leaves all devices as they were.
    let ranges = events.iter().map(|event| node.range(event)).collect::<Result<Vec<_>, _>>()?;
    let value = human::parse(&args.value, &unit)
        .ok_or_else(|| Usage(format!("{:?} is not a whole number of {unit}", args.value)))?;
    if let Some((event, range)) = events.iter().zip(ranges).find(|(_, range)| !range.contains(&value)) {
        let (min, max) = range.into_inner();
        let refusal = Error::OutOfRange { event: event.to_string(), value, min, max, unit: unit.clone() };
        return Err(Usage(format!(
            "{refusal} (that is {} to {})",
            human::value(min, &unit),
            human::value(max, &unit)
        ))
        .into());
    }
    let mut set = node.set_of(events.clone())?;
    for index in 0..events.len() {
        let done = || events[..index].iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        match set.write(index, value) {
            Err(error) if index > 0 => Err(error).with_context(|| format!("{} changed, and then", done()))?,
            result => result?,
        }
    }
    let readings = set.read().to_vec();
    let samples = events.into_iter().zip(readings).zip(set.sources());
    let samples: Vec<_> =
        samples.map(|((event, reading), &source)| Sample { event, reading, source }).collect();
    read::print(&node, &samples, global.json)?;
    Ok(ExitCode::SUCCESS)
}
