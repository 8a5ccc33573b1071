//! How large traces are, on a made-up clock.

use std::io::Write;
use std::process::Command;
use std::time::Instant;

use smitap_node::literal;
use smitap_regions::frame::{Ending, Frame, Header, Mark, MarkKind};
use smitap_tests::{NoisyNode, smitap_bin};
use smitap_trace::job::{Budget, Job, Thinner};

use crate::measure::{Target, figure, median, ratio, resident_bytes, time, usage_of};

const SAMPLES_A_DAY: u64 = 8_640_000;

/// Records the noisy node as a recorder would, with so many calls of one region in each sample.
/// Gives the trace's values, and the energy of all GPUs by their counters.
fn record(thins: bool, samples: u64, calls: u64, mut keep: impl FnMut(&mut Vec<u8>)) -> (u64, f64) {
    let mut node = NoisyNode::default();
    let mut thinner = Thinner::new(&literal!(Header { thins, ..node.header.clone() }), 0, Budget::default());
    let (mut tracks, mut marks, mut first) = (vec!["step".into()], Vec::new(), None);
    let joules = |node: &NoisyNode| {
        let totals = node.header.columns.iter().zip(&node.readings).filter(|(column, _)| column.is_energy());
        totals.filter_map(|(_, reading)| reading.value()).sum::<i64>() as f64 / 1e6
    };
    for sample in 0..samples {
        let time_ns = node.sample();
        first.get_or_insert_with(|| joules(&node));
        marks.clear();
        for edge in (0..2 * calls).filter(|_| sample > 0) {
            let kind = if edge % 2 == 0 { MarkKind::Begin } else { MarkKind::End };
            marks.push(Mark { time_ns: time_ns - 9_000_000 + edge * 4_000_000 / calls, region: 0, kind });
        }
        let new_regions = &std::mem::take(&mut tracks);
        thinner.frame(&Frame {
            time_ns,
            readings: &node.readings,
            new_regions,
            marks: &marks,
            ..Frame::default()
        });
        if sample % 9 == 0 {
            thinner.writer().flush();
            keep(thinner.writer().bytes());
        }
    }
    thinner.end(Ending::default());
    keep(thinner.writer().bytes());
    (thinner.writer().size().0, joules(&node) - first.unwrap_or_default())
}

pub fn sizes() {
    let (samples, mut trace, began) = (6000, Vec::new(), Instant::now());
    record(false, samples, 0, |bytes| trace.append(bytes));
    let each = trace.len() as f64 / samples as f64;
    ratio(
        "bytes for each sample of 8 noisy MI300X",
        &format!("{each:.0}"),
        each / 270.0,
        "270",
        Target::AtMost(1.0),
    );
    figure("CPU time to write it", &time(began.elapsed().as_nanos() as f64 / samples as f64));

    let (mut file, mut peaks) = (tempfile::NamedTempFile::new().expect("a temporary file"), Vec::new());
    let (values, joules) = record(true, SAMPLES_A_DAY, 1, |bytes| {
        if !bytes.is_empty() {
            file.write_all(bytes.drain(..).as_slice()).expect("room for the trace");
            peaks.truncate(1);
            peaks.push(resident_bytes());
        }
    });
    let megabytes = file.path().metadata().expect("the trace").len() as f64 / 1e6;
    let (size, count) = (format!("{megabytes:.1} MB"), format!("{values}"));
    ratio("a day, with 100 region calls a second", &size, megabytes / 100.0, "100 MB", Target::AtMost(1.0));
    ratio("its values", &count, values as f64 / 1e7, "10 million", Target::AtMost(1.0));
    figure("growth of resident memory", &format!("{:.1} MB", (peaks[1] - peaks[0]) / 1e6));

    let (bytes, began) = (std::fs::read(file.path()).expect("the trace"), Instant::now());
    let summary = Job::of_samples(&[("day", &bytes[..])]).summary();
    figure("reading its samples", &time(began.elapsed().as_nanos() as f64));
    figure("samples; those stored", &format!("{}; {}", summary.samples, summary.stored_samples));
    figure("calls", &summary.regions[0].calls.to_string());
    let error = summary.energy.joules().map(|found| found / joules - 1.0).expect("energy");
    figure("energy against the counters", &format!("{error:+.1e}, {}", summary.energy.quality()));

    let mut second = tempfile::NamedTempFile::new().expect("a temporary file");
    record(true, 100, 1, |bytes| second.write_all(bytes.drain(..).as_slice()).expect("room for the trace"));
    let [short, long] = [&second, &file].map(|trace| {
        median(
            (0..9)
                .map(|_| usage_of(Command::new(smitap_bin()).arg("report").arg(trace.path())).cpu_ns)
                .collect(),
        )
    });
    ratio("report of the day", &time(long), long / short, "a second", Target::AtMost(2.0));
    for words in ["report --plot /dev/null", "report --merge /dev/null", "export", "export --what regions"] {
        for (length, trace) in [("a second", &second), ("the day", &file)] {
            let usage = usage_of(Command::new(smitap_bin()).args(words.split(' ')).arg(trace.path()));
            figure(&format!("{words}: {length}"), &usage.to_string());
        }
    }
}
