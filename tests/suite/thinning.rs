//! A thinned trace gives the figures of the whole recording.

use serde_json::{Value, json};
use smitap::job::Summary;
use smitap::{Gap, Reading};
use smitap_node::literal;
use smitap_regions::frame::{Ending, Frame, Header, Mark, MarkKind, RegionProcess, RegionTrack};
use smitap_tests::{NoisyNode, perfetto_tracks, stdout_of, workspace};
use smitap_trace::format::Reader;
use smitap_trace::job::{Budget, Job, Thinner};

use crate::energy::{assert_joules, each, report};
use crate::measured_command::simulated;

const MS: u64 = 1_000_000;
const SAMPLES: u64 = 1500;
/// It lasts for the first 2 s, and then for a frame about every half second.
const SMALL: Budget = Budget { values: [18e3, 300e3], bytes: [1e9, 1e9] };

/// Samples `range` of the noisy node as one rank sees them, without the video engines.
///
/// `step` has calls of 0.7 s in two processes, one of which ends early. `hot` has one in every sample. GPU 3 is busy
/// for a moment, and its power has a spike of one sample.
fn record(rank: u32, range: std::ops::Range<u64>, thins: bool, hot: bool, cut: bool) -> Vec<u8> {
    let mut node = NoisyNode::default();
    let kept: Vec<_> =
        (0..node.readings.len()).filter(|&n| !node.header.columns[n].event.contains("engine")).collect();
    let columns = kept.iter().map(|&n| node.header.columns[n].clone()).collect();
    let (start_ns, realtime_ns) = (node.header.start_ns + range.start * 10 * MS, range.start * 10 * MS);
    let mut header =
        literal!(Header { thins, command: None, columns, start_ns, realtime_ns, ..node.header.clone() });
    (header.launch.host, header.machine, header.launch.rank, header.launch.pid) =
        ("n".into(), "m".into(), Some(rank), rank);
    let process = RegionProcess { pid: 9, rank: Some(rank), devices: vec![0, 1], shares_gpus: false };
    let mut tracks =
        vec!["step".into(), RegionTrack { name: "step".into(), process: Some(process.into()) }, "hot".into()];
    let mut thinner = Thinner::new(&header, 0, SMALL);
    for n in 0..range.end {
        let time_ns = node.sample();
        let reading = |(&from, column): (&usize, &smitap_regions::frame::Column)| match (
            n,
            column.device,
            &column.event[..],
        ) {
            (700..704, Some(3), _) => Reading::missing(Gap::Busy),
            (911, Some(3), "power") => Reading::ok(999_000_000),
            _ => node.readings[from],
        };
        let readings: &Vec<_> = &kept.iter().zip(&header.columns).map(reading).collect();
        let edges = [
            (n % 100 == 10, 4, 0, MarkKind::Begin),
            (n % 100 == 80, 4, 0, MarkKind::End),
            (n % 100 == 80, 0, 0, MarkKind::Work(2.5)),
            (n % 100 == 25 && n < 1030, 3, 1, MarkKind::Begin),
            (n % 100 == 95 && n < 1030, 3, 1, MarkKind::End),
            (n == 1030, 2, 1, MarkKind::Gone),
            (hot && n > range.start, 5, 2, MarkKind::Begin),
            (hot && n > range.start, 2, 2, MarkKind::End),
        ];
        let due = edges.into_iter().filter(|edge| edge.0);
        let marks: &Vec<_> =
            &due.map(|(_, ago, region, kind)| Mark { time_ns: time_ns - ago * MS, region, kind }).collect();
        if n >= range.start {
            thinner.frame(&Frame {
                time_ns,
                readings,
                new_regions: &std::mem::take(&mut tracks),
                marks,
                ..Frame::default()
            });
        }
    }
    if cut {
        thinner.writer().flush();
        return [thinner.writer().bytes().clone(), thinner.tail()].concat();
    }
    thinner.end(Ending::default());
    thinner.writer().bytes().clone()
}

fn summary(files: &[&[u8]]) -> Summary {
    Job::of_samples(&files.iter().map(|file| ("file", *file)).collect::<Vec<_>>()).summary()
}

/// Everything that must not depend on thinning: the figures, and the verdicts and extremes.
fn figures(summary: &Summary) -> (Vec<(String, f64)>, Vec<String>) {
    let (mut numbers, mut words) =
        (vec![("elapsed".into(), summary.elapsed_s), ("samples".into(), summary.samples as f64)], Vec::new());
    for package in &summary.packages {
        numbers.push((package.pci.clone(), package.energy.joules().unwrap()));
        words.push(format!("{} {:?}", package.pci, package.energy.verdict()));
    }
    for region in &summary.regions {
        let own = [
            region.energy.joules(),
            Some(region.elapsed_s()),
            region.rank_joules.mean(),
            region.rank_seconds.mean(),
        ];
        numbers.extend(own.map(|number| (region.name.clone(), number.unwrap())));
        let counts = (region.calls, region.short_calls, region.unfinished, region.work);
        words.push(format!("{} {counts:?} {:?}", region.name, region.energy.verdict()));
    }
    for event in &summary.events {
        let (name, values) = (format!("{} {:?}", event.column.event, event.column.device), event.values);
        let own = [values.mean().unwrap(), values.count() as f64, event.change.unwrap_or(0) as f64];
        let spread = values.variance().filter(|_| !event.column.counter);
        numbers.extend(own.into_iter().chain(spread).map(|number| (name.clone(), number)));
        words.push(format!("{name} {:?}", (values.min(), values.max(), event.missing, event.status)));
    }
    (numbers, words)
}

#[track_caller]
fn assert_alike(thinned: &Summary, whole: &Summary, tolerance: impl Fn(&str) -> f64) {
    let ((numbers, words), (expected_numbers, expected_words)) = (figures(thinned), figures(whole));
    assert_eq!((numbers.len(), words.len()), (expected_numbers.len(), expected_words.len()));
    words.iter().zip(&expected_words).for_each(|(found, expected)| assert_eq!(found, expected));
    for ((name, found), (_, expected)) in numbers.iter().zip(expected_numbers) {
        assert!(
            (found - expected).abs() <= tolerance(name) * expected.abs(),
            "{name}: {found}, not {expected}"
        );
    }
}

#[test]
fn a_thinned_trace_has_the_figures_of_every_sample_and_call() {
    let [thinned, whole] = [true, false].map(|thins| summary(&[&record(0, 0..SAMPLES, thins, true, false)]));
    // The two differ in the tables from which the last few milliseconds are estimated.
    assert_alike(&thinned, &whole, |name| if name.starts_with("0000:") { 2e-4 } else { 1e-9 });
    assert!(
        thinned.thinned
            && !whole.thinned
            && thinned.stored_samples < SAMPLES / 5
            && whole.stored_samples == SAMPLES
    );
    assert_eq!(whole.regions.iter().map(|region| region.calls).collect::<Vec<_>>(), [15 + 11, SAMPLES - 1]);
    assert_eq!([2, 3].map(|n| thinned.packages[n].energy.quality()), ["measured"; 2]);
    assert!(thinned.events.iter().any(|event| event.values.max() == Some(999e6)));
}

#[test]
fn a_thinned_trace_that_is_cut_has_the_figures_up_to_its_last_moments() {
    let cut = summary(&[&record(0, 0..1234, true, true, true)]);
    assert!(!cut.complete && (1230..=1234).contains(&cut.samples), "{}", cut.samples);
    // The whole trace lacks the tables after its end, which the thinner had.
    assert_alike(&cut, &summary(&[&record(0, 0..cut.samples, false, true, true)]), |_| 1e-4);
}

#[test]
fn thinned_ranks_on_the_same_gpus_count_once_in_any_order() {
    let ranks =
        |thins| [record(0, 0..1000, thins, false, false), record(1, 100..SAMPLES, thins, false, false)];
    let (thinned, whole) = (ranks(true), ranks(false));
    for [first, second] in [[0, 1], [1, 0]] {
        let (found, expected) =
            (summary(&[&thinned[first], &thinned[second]]), summary(&[&whole[first], &whole[second]]));
        let energies = |summary: &Summary| [summary.energy, summary.regions[0].energy];
        for (found, expected) in energies(&found).into_iter().zip(energies(&expected)) {
            let ((low, high), joules) = (found.bounds().unwrap(), expected.joules().unwrap());
            assert!(
                low < joules && joules < high && (found.joules().unwrap() / joules - 1.0).abs() < 5e-3,
                "{found:?}, {joules} J"
            );
        }
        let counts = |summary: &Summary| {
            (summary.samples, summary.regions[0].calls, summary.regions[0].work, summary.energy.quality())
        };
        assert_eq!(counts(&found), counts(&expected));
    }
}

#[test]
fn an_overlap_of_folded_calls_is_named_as_an_estimate() {
    let ranks = [0, 1].map(|rank| record(rank, 0..600, true, true, false));
    let warnings = summary(&[&ranks[0], &ranks[1]]).warnings;
    assert!(matches!(&warnings[..], [warning] if warning.contains("\"hot\"")), "{warnings:?}");
}

#[test]
fn a_merge_with_format_1_keeps_what_a_thinned_trace_knows() {
    let folder = tempfile::tempdir().unwrap();
    let [thinned, old, merged] = ["thinned", "old", "merged"].map(|name| folder.path().join(name));
    std::fs::write(&thinned, record(0, 0..600, true, true, false)).unwrap();
    std::fs::copy(workspace().join("tests/data/format-1.pftrace"), &old).unwrap();
    let table = stdout_of(&mut simulated(folder.path(), "report thinned old --merge merged --plot run.svg"));
    assert!(table.contains("thinned"), "{table}");
    let [thinned, old, merged] = [thinned, old, merged].map(|path| std::fs::read(path).unwrap());
    let [apart, together] = [summary(&[&thinned, &old]), summary(&[&merged])].map(|found| {
        let counts = (found.samples, found.stored_samples, found.thinned);
        format!("{:?}", (found.energy, counts, found.packages, found.regions, found.events))
    });
    assert!(apart == together);
}

#[test]
#[ignore = "needs Perfetto"]
fn perfetto_opens_a_thinned_trace_and_says_that_it_is() {
    let (file, bytes) = (tempfile::NamedTempFile::new().unwrap(), record(0, 0..SAMPLES, true, true, false));
    std::fs::write(&file, &bytes).unwrap();
    let mut reader = Reader::new(&bytes[..]);
    reader.next_trace().unwrap();
    let frames = std::iter::from_fn(|| reader.next_frame().map(drop)).count();

    let tracks = perfetto_tracks(file.path());
    let named = |name: &'static str| tracks.iter().filter(move |track| track["name"] == name);
    let list = |name, key| named(name).next().unwrap()[key].as_array().unwrap();
    assert_eq!(
        (list("Samples", "values").len(), list("GPU Energy [0] (S)", "values").len()),
        (frames, frames)
    );
    assert_eq!(list("Samples", "values")[frames - 1][1], SAMPLES as f64);
    assert!(list("Notes", "slices").iter().any(|note| note["name"] == "samples thin out from here on"));
    let calls =
        |track: &Value| track["slices"].as_array().unwrap().iter().filter(|s| s["name"] == "step").count();
    assert_eq!(named("step").map(calls).sum::<usize>(), 15 + 11);
    assert!(named("step").any(|track| track["parent"] == "rank 0 pid 9"));
    let folded =
        |slice: &Value| slice["notes"]["debug.folded"].as_str().map_or(1, |count| count.parse().unwrap());
    assert_eq!(list("hot", "slices").iter().map(folded).sum::<u64>(), SAMPLES - 1);
}

/// The file is `record(0, 0..400, true, true, false)` from when format 2 was new. Never write it again.
/// The figures are those of the same recording without thinning.
#[test]
fn a_trace_of_format_2_still_opens() {
    let summary = report(&[&workspace().join("tests/data/format-2.pftrace")]);
    assert_joules(&summary, 14504.236259, 1e-4, "measured");
    assert!(summary["energy_bounds_j"][1].as_f64() > Some(14504.236259), "{summary}");
    let counts = ["complete", "thinned", "samples", "stored_samples"].map(|key| &summary[key]);
    assert_eq!(json!(counts), json!([true, true, 400, 198]));
    assert_eq!(each(&summary["regions"], "count"), json!([8, 399]));
    for (region, joules) in summary["regions"].as_array().unwrap().iter().zip([10833.8545, 4351.280165]) {
        let [found, low, high] =
            [&region["energy_j"], &region["energy_bounds_j"][0], &region["energy_bounds_j"][1]]
                .map(|n| n.as_f64().unwrap());
        assert!((found / joules - 1.0).abs() < 1e-3 && low < joules && joules < high, "{region}");
    }
    assert_eq!(json!(["min", "max"].map(|key| &summary["gauges"][0][key])), json!([274e6, 566e6]));
}
