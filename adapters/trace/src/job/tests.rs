//! Made-up ranks on packages that draw a steady 100 W, so that a millisecond is 0.1 J.

use smitap_core::Reading;
use smitap_node::literal;

use super::*;
use crate::format::Writer;
use crate::format::tests::{MS, header};
use smitap_regions::frame::{Ending, Frame, Header, Mark, MarkKind};

/// A trace from `from_ms` to `to_ms`, with the region `solve` active during each of `calls`.
fn trace(header: &Header, (from_ms, to_ms): (u64, u64), calls: &[(u64, u64)]) -> Vec<u8> {
    // A simulated table without stamps is exact at its frame.
    let mut writer = Writer::new(&literal!(Header { simulated: true, ..header.clone() }), 0, 0);
    let edges = calls.iter().flat_map(|&(begin, end)| [(begin, MarkKind::Begin), (end, MarkKind::End)]);
    let mut marks: Vec<_> = edges.map(|(ms, kind)| Mark { time_ns: ms * MS, region: 0, kind }).collect();
    let mut names = vec!["solve".into()];
    for ms in (from_ms..=to_ms).step_by(10) {
        let readings =
            [Reading::ok(ms as i64 * 100_000), Reading::ok(100_000_000)].repeat(header.gpus.len() / 2);
        let due: Vec<_> = marks.extract_if(.., |mark| mark.time_ns <= ms * MS).collect();
        writer.frame(&Frame {
            time_ns: ms * MS,
            readings: &readings,
            new_regions: &names,
            marks: &due,
            ..Frame::default()
        });
        names.clear();
    }
    writer.end(Ending::default());
    writer.bytes().clone()
}

fn summary(files: &[&[u8]]) -> Summary {
    Job::of(&files.iter().map(|file| ("file", *file)).collect::<Vec<_>>()).summary()
}

#[track_caller]
fn assert_figure(figure: smitap_core::energy::Energy, joules: f64, quality: &str) {
    assert!((figure.joules().unwrap() - joules).abs() < 1e-5, "{figure:?} is not {joules} J");
    assert_eq!(figure.quality(), quality);
}

#[test]
fn ranks_on_one_package_count_it_once_in_any_order() {
    let early = trace(&header("a", 0, &[0]), (0, 1000), &[(105, 400)]);
    let late = trace(&header("a", 1, &[1]), (503, 1503), &[(600, 700)]);
    let inner = trace(&header("a", 2, &[0]), (207, 807), &[(300, 650)]);
    let elsewhere = trace(&header("b", 3, &[0, 1]), (0, 1000), &[(100, 200)]);
    for files in [[&early, &late, &inner, &elsewhere], [&elsewhere, &inner, &late, &early]] {
        let summary = summary(&files.map(Vec::as_slice));
        assert_figure(summary.packages[0].energy, 150.3, "measured");
        assert_figure(summary.energy, 250.3, "measured");
        assert_figure(summary.regions[0].energy, 59.5 + 10.0, "measured");
        assert_eq!((summary.packages[0].devices.as_slice(), summary.elapsed_s), (&[0, 1][..], 1.503));
        assert_eq!((summary.regions[0].rank_seconds.count(), summary.regions[0].elapsed_s()), (4, 0.595));
        assert!((151..=153).contains(&summary.events[0].values.count()));
    }
}

#[test]
fn the_time_between_two_runs_is_not_the_jobs() {
    let runs = [(0, (0, 100)), (1, (900, 1000))].map(|(n, span)| trace(&header("a", n, &[0, 1]), span, &[]));
    let summary = summary(&[&runs[0], &runs[1]]);
    assert_figure(summary.energy, 20.0, "measured");
    assert_eq!((summary.elapsed_s, summary.regions.len()), (0.2, 0));
}

#[test]
fn containers_of_one_node_share_its_packages_and_its_clock() {
    let mut pod = header("pod", 1, &[1]);
    (pod.machine, pod.realtime_ns) = ("boot of a".into(), pod.realtime_ns + 5000 * MS);
    let summary = summary(&[&trace(&header("a", 0, &[0]), (0, 100), &[]), &trace(&pod, (0, 100), &[])]);
    assert_figure(summary.energy, 10.0, "measured");
}

#[test]
fn a_die_that_no_rank_has_makes_the_package_and_the_region_shared() {
    let summary = summary(&[&trace(&header("a", 0, &[1]), (0, 100), &[(10, 60)])]);
    assert_figure(summary.energy, 10.0, "shared");
    assert_figure(summary.regions[0].energy, 5.0, "shared");
    assert_eq!(summary.packages[0].shared_with, [0]);
}

#[test]
fn a_region_is_measured_if_little_of_it_can_lie_beyond_the_tables() {
    // At up to 150 W, an edge in the middle of a step of 1 J leaves 0.25 J in doubt either way.
    for (call, joules, quality) in [
        ((12, 14), 0.2, "below_resolution"),
        ((15, 65), 5.0, "below_resolution"),
        ((10, 65), 5.5, "measured"),
        ((10, 20), 1.0, "measured"),
    ] {
        let summary = summary(&[&trace(&header("a", 0, &[0, 1]), (0, 100), &[call])]);
        assert_figure(summary.regions[0].energy, joules, quality);
    }
}

#[test]
fn a_region_that_never_ends_counts_to_the_last_sample() {
    let summary = summary(&[&trace(&header("a", 0, &[0, 1]), (0, 100), &[(25, 9999)])]);
    assert_figure(summary.regions[0].energy, 7.5, "measured");
    assert!(summary.regions[0].unfinished);
}

#[test]
fn a_repeat_counts_once_and_an_absent_rank_is_named() {
    let ranks = [0, 2].map(|rank| {
        let mut header = header("a", rank, &[0, 1]);
        header.launch.ranks = Some(3);
        trace(&header, (0, 100), &[(10, 60)])
    });
    let twice = summary(&[&ranks[0], &ranks[0]]);
    assert_eq!((twice.complete, twice.traces, twice.regions[0].calls), (false, 1, 1));
    let lacking = summary(&[&ranks[0], &ranks[1]]);
    assert_eq!((lacking.complete, lacking.warnings), (false, vec!["no trace of 1 of 3 ranks: 1".to_owned()]));
}

/// A rank of two, on the package that both have.
fn rank_of(job: Option<&str>, step: &str, rank: u32, span_ms: (u64, u64)) -> Vec<u8> {
    let mut header = header("a", rank, &[0, 1]);
    let (job, step) = (job.map(String::from), job.map(|_| step.to_owned()));
    header.launch =
        literal!(Launch { job, step, ranks: Some(2), pid: span_ms.0 as u32 + rank, ..header.launch });
    (header.start_ns, header.shares_gpus) = (span_ms.0 * MS, true);
    header.realtime_ns += header.start_ns;
    trace(&header, span_ms, &[(span_ms.0 + 10, span_ms.0 + 60)])
}

#[test]
fn each_step_has_its_own_energy_and_verdict_even_on_one_package_at_one_time() {
    let whole = [rank_of(Some("7"), "0", 0, (0, 100)), rank_of(Some("7"), "0", 1, (53, 203))];
    let summary = summary(&[&rank_of(Some("7"), "1", 1, (150, 250)), &whole[1], &whole[0]]);
    assert_figure(summary.runs[0].energy, 20.3, "measured");
    assert_figure(summary.runs[1].energy, 10.0, "interrupted");
    assert_figure(summary.energy, 25.0, "interrupted");
    assert_eq!(summary.runs.iter().map(|run| run.complete).collect::<Vec<_>>(), [true, false]);
    assert_eq!(summary.warnings, ["job 7 step 1: no trace of 1 of 2 ranks: 0"]);
}

#[test]
fn a_launch_without_a_name_is_a_new_run_when_a_rank_comes_again() {
    let files = [(0, (0, 100)), (1, (110, 210)), (1, (500, 700)), (0, (520, 800))];
    let files = files.map(|(rank, span)| rank_of(None, "", rank, span));
    let summary = summary(&[&files[3], &files[0], &files[2], &files[1]]);
    assert_eq!((summary.runs.len(), summary.complete), (2, true));
    assert_figure(summary.runs[0].energy, 20.0, "measured");
    assert_figure(summary.runs[1].energy, 30.0, "measured");
}

#[test]
fn only_a_sharing_ranks_own_figures_say_shared() {
    let ranks = [0, 1].map(|rank| rank_of(Some("7"), "0", rank, (0, 100)));
    let (own, job) = (summary(&[&ranks[0]]), summary(&[&ranks[0], &ranks[1]]));
    assert_figure(own.packages[0].energy, 10.0, "shared");
    assert_figure(own.regions[0].energy, 5.0, "shared");
    assert_figure(job.energy, 10.0, "measured");
    assert_figure(job.regions[0].energy, 5.0, "measured");
}
