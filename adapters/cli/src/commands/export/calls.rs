//! A row for each call of a region.

use std::borrow::Cow;
use std::io;

use smitap::job::CallRow;

use super::output::Output;
use crate::render::parquet::row;
use crate::render::summary::figure::{Figure, rounded};

row! {
    CallRecord<'a> {
        host: Cow<'a, str>,
        rank: Option<u32>,
        name: Cow<'a, str>,
        begin_ns: u64,
        end_ns: u64,
        energy_j: Option<f64>,
        quality: &'static str,
        calls: u64,
        unfinished: bool,
        pid: u32,
        unix_ns: u64,
        energy_low_j: Option<f64>,
        energy_high_j: Option<f64>,
        job: Option<Cow<'a, str>>,
        step: Option<Cow<'a, str>>,
        path: Cow<'a, str>,
        work: Option<f64>,
        share_j: Option<f64>,
    }
}

pub fn write(output: &mut Output, row: &CallRow) -> io::Result<()> {
    let (writer, launch) = (output.writer::<CallRecord>()?, &row.header.launch);
    let Figure { energy_j, energy_bounds_j, quality, .. } = row.energy.into();
    writer.row(&CallRecord {
        host: writer.text(&launch.host),
        rank: row.rank,
        name: writer.text(row.name),
        begin_ns: row.begin_ns,
        end_ns: row.end_ns,
        energy_j,
        quality,
        calls: row.calls,
        unfinished: row.unfinished,
        pid: row.pid,
        unix_ns: row.unix_ns,
        energy_low_j: energy_bounds_j.map(|bounds| bounds[0]),
        energy_high_j: energy_bounds_j.map(|bounds| bounds[1]),
        job: launch.job.as_deref().map(|job| writer.text(job)),
        step: launch.step.as_deref().map(|step| writer.text(step)),
        path: writer.text(row.path),
        work: row.work,
        share_j: row.share.map(rounded),
    })
}
