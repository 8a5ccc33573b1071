//! The truth lies within every figure's bounds, and the verdict follows from them.

use smitap::{Energy, Reading};
use smitap_node::literal;
use smitap_regions::frame::{Ending, Frame, Header, Mark, MarkKind};
use smitap_tests::loads::{Cache, Judged, Scene};
use smitap_tests::traces::{MS, header};
use smitap_trace::format::Writer;
use smitap_trace::job::{Job, Rows, Summary};

#[test]
fn the_truth_lies_within_the_bounds_for_seeded_loads() {
    let loads = std::env::var("SMITAP_LOADS").map_or(1500, |count| count.parse().unwrap());
    let (mut count, mut measured, mut misses) = (0, 0, Vec::new());
    // In the last three, calls of one region end out of order while a flood overwrites their edges.
    for seed in (0..loads).chain([47_358, 59_528, 92_680]) {
        let scene = Scene::random(seed);
        let figures = scene.play();
        misses.extend(
            figures
                .iter()
                .find(|figure| !figure.holds())
                .map(|figure| format!("seed {seed}, {scene:?}: {figure:?}")),
        );
        count += figures.len();
        measured += figures.iter().filter(|figure| figure.energy.quality() == "measured").count();
    }
    assert!(misses.is_empty(), "{} loads:\n{}", misses.len(), misses[..misses.len().min(20)].join("\n"));
    // Bounds of nothing to everything would hold too.
    assert!(measured > count / 20, "{measured} of {count} figures are measured");
}

fn share_measured(figures: &[Judged], what: &str) -> f64 {
    let own = || figures.iter().filter(|figure| figure.what == what);
    own().filter(|figure| figure.energy.quality() == "measured").count() as f64 / own().count() as f64
}

#[test]
fn steps_whose_edges_are_read_are_measured_under_every_cache() {
    for (step_ms, least) in [(100, 0.9), (50, 0.8)] {
        for cache in &Cache::ALL[..3] {
            let figures = Scene::steps(step_ms * MS, 200, *cache, 250 * MS).play();
            let shares = ["a call", "a call, at once"].map(|what| share_measured(&figures, what));
            assert!(shares.iter().all(|share| *share >= least), "{shares:?} of {step_ms} ms under {cache:?}");
            let total = figures.iter().find(|figure| figure.what == "a region").unwrap();
            assert!((total.energy.joules().unwrap() / total.joules - 1.0).abs() < 0.01, "{total:?}");
            assert!(figures.iter().all(Judged::holds));
        }
    }
}

/// A trace of a package that draws a steady 500 W, with a sample at each of these times and a region's calls.
fn steady(
    header: &Header,
    times_ms: impl Iterator<Item = u64>,
    calls_us: &[(u64, u64)],
    failed_ms: u64,
) -> Vec<u8> {
    let mut header = header.clone();
    header.gpus.iter_mut().for_each(|gpu| gpu.rated_watts = 560);
    let edges = calls_us.iter().flat_map(|&(begin, end)| [(begin, MarkKind::Begin), (end, MarkKind::End)]);
    let mut marks: Vec<_> = edges.map(|(us, kind)| Mark { time_ns: us * 1000, region: 0, kind }).collect();
    let (mut writer, mut names) = (Writer::new(&header, 0, 0), vec!["solve".into()]);
    for ms in times_ms {
        let total = if ms == failed_ms { Reading::estimated } else { Reading::ok }(ms as i64 * 500_000);
        let (readings, new_regions) = (&[total, Reading::ok(500_000_000)], &std::mem::take(&mut names));
        let marks = &marks.extract_if(.., |mark| mark.time_ns <= ms * MS).collect::<Vec<_>>();
        writer.frame(&Frame { time_ns: ms * MS, readings, new_regions, marks, ..Frame::default() });
    }
    writer.end(Ending::default());
    writer.bytes().clone()
}

fn summary(trace: &[u8]) -> Summary {
    Job::of_samples(&[("run", trace)]).summary()
}

fn rows(trace: &[u8]) -> Vec<Energy> {
    let mut rows = Vec::new();
    Rows::default()
        .calls("run", trace, |row| {
            rows.push(row.energy);
            Ok(())
        })
        .unwrap();
    rows
}

#[test]
fn a_total_is_judged_by_its_own_bounds_and_not_by_its_shortest_call() {
    let long = (0..10).map(|n| (100_000 + n * 600_000, 600_000 + n * 600_000));
    let one_short: Vec<_> = long.chain([(6_500_000, 6_501_000)]).collect();
    let back_to_back: Vec<_> = (0..600).map(|n| (100_000 + n * 5734, 105_700 + n * 5734)).collect();
    for (calls, short) in [(one_short, 1), (back_to_back, 600)] {
        let trace = steady(&header("a", 0, &[0, 1]), (50..7000).step_by(10), &calls, 0);
        let region = &summary(&trace).regions[0];
        assert_eq!((region.energy.quality(), region.short_calls), ("measured", short));
    }
}

#[test]
fn a_passing_fault_widens_the_bounds_and_a_warning_says_when_it_was() {
    let stopped = (1000..11_000).step_by(10).chain((12_190..=31_000).step_by(10));
    let run = summary(&steady(&header("a", 0, &[0, 1]), stopped, &[], 21_000));
    let (low, high) = run.energy.bounds().unwrap();
    assert!(run.energy.quality() == "measured" && low < 14_990.0 && high > 15_005.0, "{low} to {high}");
    let told = [
        "sampling stopped for 1.20 s, 9.99 s after the start",
        "the energy counter of GPU 0 failed a check for 0.02 s, 19.98 s after the start",
    ];
    assert_eq!(run.warnings, told);
    let slow = literal!(Header { period_ns: 250 * MS, ..header("a", 0, &[0, 1]) });
    let stopped = (1000..=11_000).step_by(250).chain((12_250..=31_000).step_by(250));
    assert_eq!(
        summary(&steady(&slow, stopped, &[], 0)).warnings,
        ["sampling stopped for 1.25 s, 10.00 s after the start"]
    );
}

#[test]
fn a_rank_that_shares_its_gpu_is_told_so_in_its_totals_and_in_its_rows() {
    let sharing = literal!(Header { shares_gpus: true, ..header("a", 0, &[0, 1]) });
    let trace = steady(&sharing, (50..2000).step_by(10), &[(100_000, 1_900_000)], 0);
    assert_eq!(
        [summary(&trace).regions[0].energy, rows(&trace)[0]].map(|energy| energy.quality()),
        ["shared"; 2]
    );
}

#[test]
fn the_rows_of_a_region_that_eight_threads_flood_add_up_to_it() {
    let (folder, (_, node)) = (tempfile::tempdir().unwrap(), smitap_tests::simulated("mi300x:1"));
    let options = smitap::RegionOptions { output: Some(folder.path().join("run")), ..Default::default() };
    let regions = node.regions_with(&options).unwrap();
    let flood = || (0..60_000).for_each(|_| drop(regions.enter("hot").unwrap()));
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(flood))));
    regions.finish().unwrap();
    let trace = std::fs::read(folder.path().join("run")).unwrap();
    let (summary, mut sums) = (summary(&trace), (0, 0.0));
    let add = |row: &smitap::job::CallRow| {
        sums = (sums.0 + row.calls, sums.1 + row.share.unwrap_or(0.0));
        Ok(())
    };
    Rows::default().calls("run", &trace[..], add).unwrap();
    let whole = summary.tree[0].share.joules().unwrap();
    assert_eq!([summary.regions[0].calls, summary.tree[0].calls, sums.0], [480_000; 3]);
    assert!((sums.1 / whole - 1.0).abs() < 1e-6, "{} J of rows for {whole} J", sums.1);
}
