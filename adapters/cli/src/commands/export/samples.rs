//! A row for each reading of each sample.

use std::borrow::Cow;
use std::io;

use smitap::Reading;
use smitap::job::{Column, Header, SampleRow};

use super::output::{Claimed, Output};
use crate::render::parquet::{Cell, Chunk, Repeated, Row, Values, row};
use crate::render::rows::RowWriter;

/// A row group has at most this many rows. While they wait, only those that differ from the row before take memory.
const GROUP_ROWS: usize = 1 << 21;
/// Its times come once for each event. With up to this many, gzip can refer back to the last time that they came.
const GROUP_SAMPLES: usize = 1 << 13;

row! {
    SampleRecord<'a> {
        host: Cow<'a, str>,
        time_ns: u64,
        event: Cow<'a, str>,
        device: Option<usize>,
        value: Option<i64>,
        unit: Cow<'a, str>,
        status: &'static str,
        source: Option<Cow<'a, str>>,
        unix_ns: u64,
        rank: Option<u32>,
        job: Option<Cow<'a, str>>,
        step: Option<Cow<'a, str>>,
    }
}

/// The fields that are the same for all readings of one event in one trace.
fn described<'a>(writer: &RowWriter<Claimed>, header: &'a Header, column: &'a Column) -> SampleRecord<'a> {
    let (launch, source) = (&header.launch, column.source.as_deref().or(header.simulated.then_some("sim")));
    SampleRecord {
        host: writer.text(&launch.host),
        event: writer.text(&column.event),
        device: column.device,
        unit: writer.text(&column.unit),
        source: source.map(|source| writer.text(source)),
        rank: launch.rank,
        job: launch.job.as_deref().map(|job| writer.text(job)),
        step: launch.step.as_deref().map(|step| writer.text(step)),
        ..SampleRecord::default()
    }
}

pub fn write(output: &mut Output, row: &SampleRow) -> io::Result<()> {
    let writer = output.writer::<SampleRecord>()?;
    writer.row(&SampleRecord {
        time_ns: row.time_ns,
        value: row.reading.value(),
        status: row.reading.status().name(),
        unix_ns: row.unix_ns,
        ..described(writer, row.header, row.column)
    })
}

/// The samples of one trace that wait for their row group in Parquet.
///
/// The group has them event by event. Its values then change little from row to row, and its other columns repeat.
#[derive(Default)]
pub struct SampleGroup {
    header: Header,
    /// Each sample's time by the host's clock, and since 1970.
    times: Vec<[u64; 2]>,
    /// For each event, its latest reading, and each new reading with the sample from which it holds.
    latest: Vec<Option<Reading>>,
    changes: Vec<Vec<(Reading, usize)>>,
    /// The event whose reading comes next.
    next: usize,
}

impl SampleGroup {
    /// The rows must come in whole samples.
    #[inline(always)]
    pub fn push(&mut self, output: &mut Output, row: &SampleRow) -> io::Result<()> {
        if self.next == 0 {
            self.begin_sample(output, row)?;
        }
        if self.latest[self.next] != Some(row.reading) {
            self.latest[self.next] = Some(row.reading);
            self.changes[self.next].push((row.reading, self.times.len() - 1));
        }
        self.next = if self.next + 1 == self.latest.len() { 0 } else { self.next + 1 };
        Ok(())
    }

    #[inline(never)]
    fn begin_sample(&mut self, output: &mut Output, row: &SampleRow) -> io::Result<()> {
        let identity = |header: &Header| (header.start_ns, header.realtime_ns, header.columns.len());
        let is_same =
            identity(row.header) == identity(&self.header) && row.header.launch == self.header.launch;
        if !is_same || self.times.len() >= GROUP_SAMPLES.min(GROUP_ROWS / self.latest.len().max(1)) {
            self.write(output)?;
            self.header = row.header.clone();
            self.latest = vec![None; row.header.columns.len()];
            self.changes.resize_with(row.header.columns.len(), Vec::new);
        }
        self.times.push([row.time_ns, row.unix_ns]);
        Ok(())
    }

    /// Writes the samples that are waiting.
    pub fn write(&mut self, output: &mut Output) -> io::Result<()> {
        if self.times.is_empty() {
            return Ok(());
        }
        let (writer, samples) = (output.writer::<SampleRecord>()?, self.times.len());
        let events: Vec<_> =
            self.header.columns.iter().map(|column| described(writer, &self.header, column)).collect();
        let RowWriter::Parquet(writer) = writer else { return Err(io::ErrorKind::Unsupported.into()) };
        let times = |clock: usize| {
            let cells =
                self.times.iter().map(|times| Cell::Integer(times[clock].try_into().unwrap_or(i64::MAX)));
            Chunk::Repeated(Repeated::new(cells.map(|cell| (cell, 1)), events.len()))
        };
        let statuses = || {
            self.changes.iter().flat_map(|changes| {
                let is_new =
                    move |&at: &usize| at == 0 || changes[at - 1].0.status() != changes[at].0.status();
                let firsts = (0..changes.len()).filter(is_new).map(move |at| &changes[at]);
                runs(firsts, samples).map(|(reading, length)| (Cell::Text(reading.status().name()), length))
            })
        };
        let values_of = |event: usize, values: &mut Values| {
            let runs = runs(self.changes[event].iter(), samples);
            values.set_runs(runs.map(|(reading, length)| (reading.value(), length)));
        };
        writer.group(|place| match SampleRecord::COLUMNS[place].0 {
            "time_ns" => times(0),
            "unix_ns" => times(1),
            "value" => Chunk::Parts(events.len(), &values_of),
            "status" => Chunk::Repeated(Repeated::new(statuses(), 1)),
            _ => {
                let cells = events.iter().filter_map(|event| event.cells().nth(place));
                Chunk::Repeated(Repeated::new(cells.map(|cell| (cell, samples)), 1))
            }
        })?;
        self.times.clear();
        self.latest.fill(None);
        self.changes.iter_mut().for_each(Vec::clear);
        Ok(())
    }
}

/// Each new reading, with the number of samples for which it holds.
fn runs<'a>(
    changes: impl Iterator<Item = &'a (Reading, usize)> + Clone,
    samples: usize,
) -> impl Iterator<Item = (Reading, usize)> {
    let ends = changes.clone().skip(1).map(|change| change.1).chain([samples]);
    changes.zip(ends).map(|(&(reading, from), to)| (reading, to - from))
}
