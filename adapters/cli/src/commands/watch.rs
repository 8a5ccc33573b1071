//! `smitap watch`

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use smitap::{Event, Frame, Reading, Sampler, Smitap};

use super::read::Asked;
use crate::global::Global;
use crate::render::human;
use crate::render::text::{ReadingRecord, note_simulation, or_dash};

const DEFAULT_EVENTS: [&str; 6] =
    ["power", "energy", "temperature", "activity", "clk_sys_current", "memory_used"];
/// The formats for programs also have the whole GPU's activity and its VRAM, which a table would mostly show twice.
const DEFAULT_FOR_PROGRAMS: [&str; 2] = ["gfx_activity", "mem_usage_VRAM"];
/// A column is at least as wide as most values, since later rows cannot widen it.
const COLUMN: usize = 14;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Jsonl,
}

#[derive(clap::Args)]
pub struct Args {
    /// An event to show; may be repeated [default: power, energy, temperature, activity, clock and memory]
    #[arg(short, long = "event", value_name = "EVENT", value_delimiter = ',')]
    events: Vec<String>,
    /// The time between samples, such as 100ms
    #[arg(short, long, default_value = "1s", value_parser = crate::interval::parse_interval)]
    interval: Duration,
    /// Stop after this many samples
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// How to print them; --json means jsonl
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
}

/// A row for each device and a column for each name.
struct Grid<'a> {
    names: Vec<&'a str>,
    /// For each device and column, the event's place in a frame.
    rows: BTreeMap<Option<usize>, Vec<Option<usize>>>,
}

impl<'a> Grid<'a> {
    fn new(events: &'a [Event]) -> Self {
        let mut grid = Self { names: Vec::new(), rows: BTreeMap::new() };
        for (slot, event) in events.iter().enumerate() {
            let column = grid.names.iter().position(|name| *name == event.name()).unwrap_or_else(|| {
                grid.names.push(event.name());
                grid.names.len() - 1
            });
            let row = grid.rows.entry(event.device()).or_default();
            row.resize(row.len().max(column + 1), None);
            row[column] = Some(slot);
        }
        grid
    }

    fn line(
        &self,
        out: &mut impl Write,
        time: &str,
        device: &str,
        cells: impl Iterator<Item = String>,
    ) -> io::Result<()> {
        write!(out, "{time:>9}  {device:>6}")?;
        cells
            .zip(&self.names)
            .try_for_each(|(cell, name)| write!(out, "  {cell:>0$}", name.len().max(COLUMN)))?;
        writeln!(out)
    }
}

/// A line of JSON.
#[derive(Serialize)]
struct SampleRecord<'a> {
    time_ns: u64,
    simulated: bool,
    readings: Vec<TimedReading<'a>>,
}

#[derive(Serialize)]
struct TimedReading<'a> {
    #[serde(flatten)]
    reading: ReadingRecord<'a>,
    time_ns: u64,
}

/// A row of CSV.
#[derive(Serialize)]
struct CsvRow<'a> {
    time_ns: u64,
    event: &'a str,
    device: Option<usize>,
    value: Option<i64>,
    unit: &'a str,
    status: &'a str,
    source: &'a str,
}

struct Printer<'a> {
    node: &'a Smitap,
    sampler: &'a Sampler,
    format: Format,
    grid: Grid<'a>,
}

impl Printer<'_> {
    fn header(&self, out: &mut impl Write) -> io::Result<()> {
        match self.format {
            Format::Table => {
                note_simulation(out, self.node)?;
                self.grid.line(out, "TIME", "DEVICE", self.grid.names.iter().map(|name| (*name).into()))
            }
            Format::Csv | Format::Jsonl => Ok(()),
        }
    }

    fn frame(&self, out: &mut impl Write, start_ns: &mut Option<u64>, frame: Frame<'_>) -> io::Result<()> {
        let (events, time_ns) = (self.sampler.events(), frame.stamp.time_ns);
        let (is_first, start_ns) = (start_ns.is_none(), *start_ns.get_or_insert(time_ns));
        let samples = events.iter().zip(frame.readings).zip(self.sampler.sources()).zip(frame.times_ns);
        let mut readings = samples.map(|(((event, reading), source), &time_ns)| TimedReading {
            reading: ReadingRecord::new(self.node, event, *reading, source),
            time_ns,
        });
        match self.format {
            Format::Table => self.grid.rows.iter().try_for_each(|(device, slots)| {
                let cell = |slot: &Option<usize>| {
                    or_dash(slot.map(|slot| human::reading(frame.readings[slot], events[slot].unit())))
                };
                let time = format!("{:.3} s", (time_ns - start_ns) as f64 / 1e9);
                self.grid.line(out, &time, &or_dash(*device), slots.iter().map(cell))
            }),
            Format::Csv => {
                let mut lines = Vec::new();
                let mut csv = csv::WriterBuilder::new().has_headers(is_first).from_writer(&mut lines);
                readings.try_for_each(|TimedReading { reading, time_ns }| {
                    let ReadingRecord { event, device, value, unit, status, source, .. } = reading;
                    csv.serialize(CsvRow { time_ns, event, device, value, unit, status, source })
                })?;
                drop(csv);
                out.write_all(&lines)
            }
            Format::Jsonl => {
                let simulated = self.node.is_simulated();
                serde_json::to_writer(
                    &mut *out,
                    &SampleRecord { time_ns, simulated, readings: readings.collect() },
                )?;
                writeln!(out)
            }
        }
    }
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let node = global.open()?;
    let named = !args.events.is_empty();
    let format = args.format.unwrap_or(if global.json { Format::Jsonl } else { Format::Table });
    let asked = match (named, format) {
        (true, _) => Asked::new(&node, &args.events),
        (false, Format::Table) => Asked::new(&node, &DEFAULT_EVENTS),
        (false, _) => Asked::new(&node, &[&DEFAULT_EVENTS[..], &DEFAULT_FOR_PROGRAMS].concat()),
    }?;
    let sampler = node.sampler_of(asked.events.clone(), args.interval)?;
    let printer = Printer { node: &node, sampler: &sampler, format, grid: Grid::new(&asked.events) };
    let (mut out, mut start_ns) = (BufWriter::new(io::stdout().lock()), None);
    // For each event, a value if it ever had one.
    let mut best = vec![Reading::PENDING; asked.events.len()];
    printer.header(&mut out)?;
    let (mut frames, mut lost) = (sampler.frames(), 0);
    for _ in 0..args.count.unwrap_or(u64::MAX) {
        let frame = frames.wait()?;
        printer.frame(&mut out, &mut start_ns, frame)?;
        out.flush()?;
        best.iter_mut()
            .zip(frame.readings)
            .filter(|(best, _)| best.value().is_none())
            .for_each(|(best, reading)| *best = *reading);
        lost += frame.lost;
    }
    let missed = sampler.missed() + lost;
    if missed > 0 {
        eprintln!("smitap: {missed} samples were missed, as the machine or the output was too slow");
    }
    Ok(if named { asked.verdict(&node, &best) } else { ExitCode::SUCCESS })
}
