//! A log, its merger and a job on a made-up clock, with one package that draws a steady 100 W.

use std::sync::atomic::Ordering::Relaxed;

use smitap_core::Reading;
use smitap_core::region::Memory;
use smitap_node::literal;
use smitap_node::os::chunks::Chunks;
use smitap_node::os::pages::PageArc;
use smitap_regions::edges::{Action, LogReader, Merger, ProcessLog};
use smitap_regions::feed::{Feed, Follower};
use smitap_regions::frame::{Frame, Header, RegionProcess};
use smitap_tests::data_pages;
use smitap_tests::traces::{MS, header};
use smitap_trace::job::Job;

struct Recording {
    log: PageArc<ProcessLog>,
    merger: Merger,
    job: Job,
}

impl Recording {
    /// The names get the ids 1, 2 and so on.
    fn new(period_ns: u64, names: &[&str]) -> Self {
        let log = ProcessLog::open(Chunks::private().unwrap(), None, None, 0).unwrap();
        names.iter().for_each(|name| assert!(log.add_name(name.as_bytes()).is_ok()));
        let (mut merger, mut job) = (Merger::default(), Job::default());
        merger.add(LogReader::of_own(log.clone()).unwrap(), None);
        job.begin(&literal!(Header { period_ns, ..header("a", 0, &[0, 1]) }));
        job.measure_calls();
        let mut recording = Self { log, merger, job };
        recording.frame(0, 0);
        recording
    }

    /// Gives the number of marks.
    fn frame(&mut self, time_ns: u64, now_ns: u64) -> usize {
        let (new_regions, marks) = self.merger.frame(time_ns, &|| now_ns);
        let readings = [Reading::ok(time_ns as i64 / 10), Reading::ok(100_000_000)];
        self.job.push(&Frame { time_ns, readings: &readings, new_regions, marks, ..Frame::default() });
        marks.len()
    }

    /// Calls of 400 ns, one each microsecond.
    fn calls(&self, id: u32, from_ns: u64, count: u64) {
        for begin_ns in (0..count).map(|n| from_ns + n * 1000) {
            self.log.edge(id, Action::Begin, &|| begin_ns).unwrap();
            self.log.edge(id, Action::End, &|| begin_ns + 400).unwrap();
        }
    }

    #[track_caller]
    fn assert_total(&mut self, name: &str, calls: u64, seconds: f64, quality: &str) {
        let total = self.job.region(name).unwrap();
        assert_eq!((total.calls, total.elapsed_s(), total.energy.quality()), (calls, seconds, quality));
        assert!((total.energy.joules().unwrap() / seconds - 100.0).abs() < 1e-4, "{total:?}");
    }
}

#[test]
fn a_flood_is_folded_without_loss_and_leaves_the_call_around_it_its_edges() {
    let mut recording = Recording::new(10 * MS, &["hot", "outer"]);
    // These fit in the queue, but not in one frame.
    recording.calls(1, 0, 8000);
    assert_eq!(recording.frame(10 * MS, 10 * MS), 2 * (8192 + 1) + 2);
    // These lap the queue, and the reader comes late for five frames.
    recording.log.edge(2, Action::Begin, &|| 12 * MS).unwrap();
    recording.calls(1, 12 * MS, 45_000);
    recording.log.edge(2, Action::End, &|| 58 * MS).unwrap();
    (2..=6).for_each(|n| assert!(recording.frame(n * 10 * MS, 60 * MS) < 10));
    recording.assert_total("hot", 53_000, 0.0212, "below_resolution");
    recording.assert_total("outer", 1, 0.046, "below_resolution");
}

#[test]
fn a_damaged_log_whose_edges_are_still_waiting_is_one_lost_process() {
    let mut recording = Recording::new(10 * MS, &["late"]);
    recording.calls(1, 50 * MS, 1);
    recording.frame(10 * MS, 60 * MS);
    recording.log.log().memory().words(0, 1).unwrap()[0].store(0, Relaxed);
    recording.frame(20 * MS, 20 * MS);
    assert_eq!(recording.merger.lost_processes, 1);
}

#[test]
fn a_follower_that_comes_an_hour_late_gets_frames_from_before_that_hour_and_all_recent_ones() {
    let header = header("a", 0, &[0, 1]);
    let (mut feed, _file) = Feed::new(&header).unwrap();
    // The times are in microseconds, so that none lies in this machine's future.
    (1..=500_000).for_each(|n| feed.publish(n * 1000, &[Reading::ok(n as i64); 2]));
    let mut follower = Follower::new(feed.memory(), &header, 140_000 * 1000).unwrap();
    let mut numbers = Vec::new();
    while let Some((time_ns, readings)) = follower.next_frame() {
        assert_eq!(readings[0], Reading::ok(time_ns as i64 / 1000));
        numbers.push(time_ns / 1000);
    }
    assert!((100_000..=140_000).contains(&numbers[0]) && numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
    assert!(numbers.ends_with(&Vec::from_iter(499_000..=500_000)), "{numbers:?}");
}

#[test]
fn a_flood_of_thousands_of_names_costs_a_few_marks_for_each_name_however_many_frames_it_spans() {
    const NAMES: u64 = 4000;
    let names: Vec<_> = (0..NAMES).map(|n| format!("kernel {n}")).collect();
    let mut recording = Recording::new(10 * MS, &Vec::from_iter(names.iter().map(String::as_str)));
    // Each name has 5 calls in half a second, and the recorder looks only afterwards.
    (0..5 * NAMES).for_each(|n| recording.calls(1 + (n % NAMES) as u32, MS + n * 25_000, 1));
    let marks: usize = (1..=60).map(|frame| recording.frame(frame * 10 * MS, 600 * MS)).sum();
    assert!(marks < 6 * NAMES as usize, "{marks}");
    let (regions, tree) = (recording.job.regions(), recording.job.tree());
    let figures = regions.iter().map(|region| (region.calls, region.energy));
    let figures: Vec<_> = figures.chain(tree.iter().map(|path| (path.calls, path.share))).collect();
    assert_eq!(figures.len(), 2 * NAMES as usize);
    for (calls, energy) in figures {
        let ((least, most), truth) = (energy.bounds().unwrap(), 5.0 * 400e-9 * 100.0);
        let is_near = (energy.joules().unwrap() / truth - 1.0).abs() < 0.01;
        assert!(calls == 5 && is_near && least <= truth && truth <= most, "{calls} {energy:?}");
    }
}

#[test]
fn frames_wait_for_a_flood_of_many_names_but_not_for_one_name_among_many_nor_for_listed_calls() {
    const NAMES: u64 = 5000;
    let names: Vec<_> = (0..NAMES).map(|n| format!("kernel {n}")).collect();
    let mut recording = Recording::new(10 * MS, &Vec::from_iter(names.iter().map(String::as_str)));
    let each_name = |recording: &Recording, from_ns: u64, rounds: u64| {
        (0..rounds * NAMES).for_each(|n| recording.calls(1 + (n % NAMES) as u32, from_ns + n * 1000, 1));
    };
    each_name(&recording, MS, 1);
    assert!(!recording.merger.should_wait(10 * MS));
    recording.frame(10 * MS, 10 * MS);
    recording.calls(1, 10 * MS, 9000);
    assert!(!recording.merger.should_wait(20 * MS));
    recording.frame(20 * MS, 20 * MS);
    each_name(&recording, 20 * MS, 2);
    // The manual gives 20 µs for each name.
    assert_eq!([119, 121].map(|ms| recording.merger.should_wait(ms * MS)), [true, false]);

    // One look serves all frames that have waited. What comes after it is left for the next.
    recording.frame(30 * MS, 121 * MS);
    each_name(&recording, 122 * MS, 2);
    (4..=12).for_each(|n| _ = recording.frame(n * 10 * MS, 135 * MS));
    assert_eq!([140, 230].map(|ms| recording.merger.should_wait(ms * MS)), [true, false]);
    (13..=24).for_each(|n| _ = recording.frame(n * 10 * MS, 240 * MS));
    let total = recording.job.region("kernel 4321").unwrap();
    assert_eq!((total.calls, total.active_ns), (5, 5 * 400));
}

#[test]
fn a_flood_with_more_nested_paths_than_a_thread_can_keep_is_counted_with_a_warning() {
    let names: Vec<_> = (0..=2000).map(|n| format!("kernel {n}")).collect();
    for (paths, rounds, is_warned) in [(200, 100, false), (2000, 1, false), (2000, 10, true)] {
        let mut recording = Recording::new(10 * MS, &Vec::from_iter(names.iter().map(String::as_str)));
        recording.log.edge(1, Action::Begin, &|| 1).unwrap();
        (0..paths * rounds).for_each(|n| recording.calls(2 + (n % paths) as u32, MS + n * 1000, 1));
        (1..=3).for_each(|n| _ = recording.frame(n * 10 * MS, 30 * MS));
        let warnings = Vec::from_iter(recording.merger.limits.warnings());
        assert_eq!(warnings.iter().any(|warning| warning.contains("nested paths")), is_warned, "{paths}");
        assert_eq!(recording.job.region(&names[paths as usize]).unwrap().calls, rounds);
    }
}

#[test]
fn a_recorder_that_is_seconds_behind_folds_another_processs_calls_and_loses_none() {
    for (now_ms, calls, is_folded) in [(1000, 1000, false), (3000, 100, false), (3000, 1000, true)] {
        let mut recording = Recording::new(10 * MS, &[]);
        recording.log = ProcessLog::open(Chunks::private().unwrap(), None, None, 0).unwrap();
        let process = literal!(RegionProcess { pid: std::process::id(), devices: vec![0] });
        recording.merger.add(LogReader::of_own(recording.log.clone()).unwrap(), Some(process));
        recording.calls(recording.log.add_name(b"step").unwrap(), MS, calls);
        let marks = recording.frame(10 * MS, now_ms * MS);
        assert_eq!(marks < calls as usize, is_folded, "{marks} marks for {calls} calls at {now_ms} ms");
        let total = recording.job.region("step").unwrap();
        assert_eq!((total.calls, total.active_ns), (calls, calls * 400));
    }
}

/// Making them all would take an hour, so most seconds only leave in the log what a million calls would.
#[test]
fn memory_stays_level_for_a_day_at_a_million_calls_a_second() {
    const SECOND: u64 = 1000 * MS;
    // Other tests allocate too, so this one needs a process of its own.
    if std::env::var_os("SMITAP_TEST_ALONE").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            alone.arg("memory_stays_level_for_a_day").env("SMITAP_TEST_ALONE", "1").output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    }
    let (mut recording, mut early_pages) = (Recording::new(SECOND, &["hot"]), 0);
    let log = recording.log.clone();
    for second in 0..86_400 {
        let made = if second % 3600 == 0 { 10_000 } else { 1 };
        recording.calls(1, (second + 1) * SECOND - made * 1000, made);
        let (part, skipped) = (log.log().part(2).unwrap(), 1_000_000 - made);
        part.queue().head.fetch_add(2 * skipped, Relaxed);
        let [begun, ended, _, _, busy_ns, ..] = part.totals(1).unwrap().0;
        for (word, more) in [(begun, skipped), (ended, skipped), (busy_ns, 400 * skipped)] {
            word.fetch_add(more, Relaxed);
        }
        recording.frame((second + 1) * SECOND, (second + 1) * SECOND);
        early_pages = if second == 7200 { data_pages() } else { early_pages };
    }
    assert!(data_pages() < early_pages + 64, "{early_pages} pages became {}", data_pages());
    recording.assert_total("hot", 86_400_000_000, 34_560.0, "below_resolution");
    // A call that began 23 hours ago can still be measured, and a short one of that age says that it cannot.
    let call = recording.job.call(3600 * SECOND + 7, 86_399 * SECOND + 7).energy;
    assert!((call.joules().unwrap() - 8_279_900.0).abs() < 1e-3 && call.quality() == "measured", "{call:?}");
    assert_eq!(recording.job.call(3600 * SECOND, 3603 * SECOND).energy.quality(), "below_resolution");
}
