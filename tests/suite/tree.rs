//! The call tree and its shares, from a log to a summary on a made-up clock. The truth is worked out tick by tick.

use std::collections::BTreeMap;

use smitap::Reading;
use smitap::job::{PathSummary, Rows, Summary};
use smitap_node::literal;
use smitap_node::os::chunks::Chunks;
use smitap_node::os::pages::PageArc;
use smitap_regions::edges::{Action, LogReader, Merger, Parent, ProcessLog};
use smitap_regions::frame::{Ending, Frame, Header};
use smitap_tests::traces::{MS, header};
use smitap_trace::job::{Budget, Job, Thinner};

const TICK: u64 = MS / 10;
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }
}

/// One process that is recorded on one package, whose power is given for each tick.
struct Recording {
    log: PageArc<ProcessLog>,
    merger: Merger,
    thinner: Thinner,
    watts: Vec<u64>,
    next_ns: u64,
}

impl Recording {
    fn new(rank: u32, watts: &[u64], budget: Option<Budget>) -> Self {
        let (log, mut merger) =
            (ProcessLog::open(Chunks::private().unwrap(), None, None, 0).unwrap(), Merger::default());
        merger.add(LogReader::of_own(log.clone()).unwrap(), None);
        let mut header = literal!(Header { thins: budget.is_some(), ..header("a", rank, &[0, 1]) });
        (header.launch.pid, header.gpus[0].rated_watts) = (rank, 700);
        Self {
            log,
            merger,
            thinner: Thinner::new(&header, 0, budget.unwrap_or_default()),
            watts: watts.into(),
            next_ns: 0,
        }
    }

    fn edge(&self, name: &str, action: Action, time_ns: u64) {
        self.log.edge(self.log.add_name(name.as_bytes()).unwrap(), action, &|| time_ns).unwrap();
    }

    /// Takes the frames up to a time, all of them as late as that.
    fn reach(&mut self, now_ns: u64) {
        while self.next_ns <= now_ns {
            let (time_ns, tick) = (self.next_ns, (self.next_ns / TICK) as usize);
            let microjoules = self.watts[..tick].iter().sum::<u64>() * TICK / 1000;
            let readings =
                &[microjoules, self.watts[tick.saturating_sub(1)] * 1_000_000].map(|n| Reading::ok(n as i64));
            let (new_regions, marks) = self.merger.frame(time_ns, &|| now_ns);
            self.thinner.frame(&Frame { time_ns, readings, new_regions, marks, ..Frame::default() });
            self.next_ns += 10 * MS;
        }
    }

    fn trace(mut self) -> Vec<u8> {
        self.reach(self.watts.len() as u64 * TICK);
        self.thinner.end(Ending::default());
        self.thinner.writer().bytes().clone()
    }

    /// Makes the edges of some calls, each thread's on a thread of its own.
    fn play(&self, calls: &[Call]) {
        let log = &*self.log;
        let threads = 1 + calls.iter().map(|call| call.thread).max().unwrap();
        // A thread that had ended would leave its queue to the next, whose made-up times begin anew.
        let all_done = std::sync::Barrier::new(threads as usize);
        let play_thread = &|thread| {
            let own = calls.iter().filter(|call| call.thread == thread);
            let mut edges: Vec<_> = own.flat_map(|call| [(call.begin, call), (call.end, call)]).collect();
            edges.sort_by_key(|(tick, _)| *tick);
            let id = |call: &Call| log.add_name(call.name.as_bytes()).unwrap();
            let play = |&(tick, call): &(u64, &Call)| {
                let parent = call.parent.map(|place| &calls[place]);
                let parent = parent.map_or(Parent::None, |call| Parent::Call {
                    region: id(call),
                    begin_ns: call.begin * TICK,
                });
                let action = match (tick == call.begin, call.is_task) {
                    (true, false) => Action::Begin,
                    (true, true) => Action::BeginUnder(parent),
                    (false, false) => Action::End,
                    (false, true) => Action::EndOf(call.begin * TICK),
                };
                log.edge(id(call), action, &|| tick * TICK).unwrap();
            };
            edges.iter().for_each(play);
            all_done.wait();
        };
        std::thread::scope(|scope| {
            (0..threads).for_each(|thread| _ = scope.spawn(move || play_thread(thread)))
        });
    }
}

/// A call from one tick to another.
#[derive(Clone, Copy)]
struct Call {
    name: &'static str,
    thread: u32,
    is_task: bool,
    parent: Option<usize>,
    begin: u64,
    end: u64,
}

/// Adds calls within `around`, each with its own. Tasks overlap, and each begins at a tick of its own.
fn add_calls(calls: &mut Vec<Call>, around: Call, depth: u32, random: &mut Random) {
    let mut tick = around.begin;
    loop {
        let begin = tick + 1 + random.below((around.end - around.begin) / 4 + 1);
        let end = begin + 1 + random.below((around.end - around.begin) / 2 + 1);
        if depth == 0 || end >= around.end {
            return;
        }
        tick = if around.is_task { begin } else { end };
        if calls.iter().all(|call| call.begin != begin) {
            let call = Call { name: NAMES[random.below(4) as usize], begin, end, ..around };
            calls.push(call);
            add_calls(calls, Call { parent: Some(calls.len() - 1), ..call }, depth - 1, random);
        }
    }
}

fn random_calls(threads: u32, ticks: u64, random: &mut Random) -> Vec<Call> {
    let mut calls = Vec::new();
    for thread in 0..threads {
        let whole = Call { name: "", thread, is_task: thread % 2 == 1, parent: None, begin: 0, end: ticks };
        add_calls(&mut calls, whole, 3, random);
    }
    calls
}

/// A power that jumps about once in 7 ms.
fn random_watts(ticks: u64, random: &mut Random) -> Vec<u64> {
    let mut watts = 300;
    let mut next = || {
        watts = if random.below(70) == 0 { 100 + random.below(600) } else { watts };
        watts
    };
    (0..ticks).map(|_| next()).collect()
}

fn family(calls: &[Call], place: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(place), |place| calls[*place].parent)
}

/// Each call's true share, and the joules outside any call.
fn true_shares(calls: &[Call], watts: &[u64]) -> (Vec<f64>, f64) {
    let (mut shares, mut outside) = (vec![0.0; calls.len()], 0.0);
    for (tick, watts) in (0..).zip(watts) {
        let mut is_leaf: Vec<_> = calls.iter().map(|call| (call.begin..call.end).contains(&tick)).collect();
        let parents: Vec<_> = calls
            .iter()
            .zip(&is_leaf)
            .filter_map(|(call, is_open)| call.parent.filter(|_| *is_open))
            .collect();
        parents.into_iter().for_each(|parent| is_leaf[parent] = false);
        let (joules, leaves) =
            (*watts as f64 * TICK as f64 / 1e9, is_leaf.iter().filter(|leaf| **leaf).count());
        outside += if leaves == 0 { joules } else { 0.0 };
        for leaf in (0..calls.len()).filter(|place| is_leaf[*place]) {
            family(calls, leaf).for_each(|place| shares[place] += joules / leaves as f64);
        }
    }
    (shares, outside)
}

fn path_of(calls: &[Call], place: usize) -> String {
    let mut names: Vec<_> = family(calls, place).map(|place| calls[place].name).collect();
    names.reverse();
    names.join(";")
}

/// Each path's count and true share.
fn true_tree(calls: &[Call], shares: &[f64]) -> BTreeMap<String, (u64, f64)> {
    let mut tree = BTreeMap::<_, (u64, f64)>::new();
    for (place, share) in shares.iter().enumerate() {
        let sums = tree.entry(path_of(calls, place)).or_default();
        *sums = (sums.0 + 1, sums.1 + share);
    }
    tree
}

fn files(traces: &[Vec<u8>]) -> Vec<(&str, &[u8])> {
    traces.iter().map(|trace| ("trace", &trace[..])).collect()
}

fn summary(traces: &[Vec<u8>]) -> Summary {
    Job::of_samples(&files(traces)).summary()
}

fn paths(tree: &[PathSummary]) -> BTreeMap<String, &PathSummary> {
    let mut all = BTreeMap::new();
    for path in tree {
        all.extend(
            paths(&path.children).into_iter().map(|(rest, below)| (format!("{};{rest}", path.name), below)),
        );
        all.insert(path.name.clone(), path);
    }
    all
}

fn counts(summary: &Summary) -> Vec<(String, u64)> {
    paths(&summary.tree).into_iter().map(|(name, path)| (name, path.calls)).collect()
}

#[track_caller]
fn assert_near(found: Option<f64>, expected: f64, tolerance: f64) {
    assert!((found.unwrap() - expected).abs() <= tolerance * expected + 1e-6, "{found:?}, not {expected}");
}

/// Each row's path, begin and share.
fn rows(traces: &[Vec<u8>]) -> Vec<(String, u64, Option<f64>)> {
    let mut rows = Vec::new();
    let keep = |row: &smitap::job::CallRow| {
        rows.push((row.path.into(), row.begin_ns, row.share));
        Ok(())
    };
    Rows::default().calls_of(&files(traces), keep).unwrap();
    rows
}

#[test]
fn threads_tasks_and_ranks_on_one_package_get_their_true_shares_of_a_steady_load() {
    for seed in 0..12 {
        let (random, watts) = (&mut Random(seed), [400; 3000]);
        let mut calls = random_calls(1 + seed as u32 % 4, 3000, random);
        let traces = [Recording::new(0, &watts, None), Recording::new(1, &watts, None)];
        let others = random_calls(2, 3000, random);
        traces[0].play(&calls);
        traces[1].play(&others);
        let moved = calls.len();
        calls.extend(
            others.iter().map(|call| Call { parent: call.parent.map(|place| place + moved), ..*call }),
        );
        let traces: Vec<_> = traces.into_iter().map(Recording::trace).collect();
        let ((shares, outside), summary) = (true_shares(&calls, &watts), summary(&traces));
        let (expected, found) = (true_tree(&calls, &shares), paths(&summary.tree));
        assert!(expected.keys().eq(found.keys()), "seed {seed}: {:?}", found.keys());
        for (name, (count, share)) in expected {
            assert_eq!(found[&name].calls, count);
            assert_near(found[&name].share.joules(), share, 1e-6);
        }
        assert_near(summary.outside_joules(), outside, 1e-6);
        assert!(summary.tree.iter().any(|path| path.is_allocated && path.share.quality() != "measured"));

        let mut rows = rows(&traces);
        for (place, call) in calls.iter().enumerate() {
            let is_own = |row: &(String, u64, Option<f64>)| {
                (&row.0, row.1) == (&path_of(&calls, place), call.begin * TICK)
                    && (row.2.unwrap() - shares[place]).abs() < 1e-6
            };
            rows.swap_remove(
                rows.iter()
                    .position(is_own)
                    .unwrap_or_else(|| panic!("seed {seed}: no row for call {place}")),
            );
        }
        assert_eq!(rows, []);
    }
}

#[test]
fn each_rows_bounds_hold_its_true_share_of_a_load_that_jumps() {
    for seed in 0..40 {
        let (random, threads) = (&mut Random(seed), if seed % 4 == 0 { 3 } else { 1 });
        let (watts, calls) = (random_watts(3000, random), random_calls(threads, 3000, random));
        let recording = Recording::new(0, &watts, None);
        recording.play(&calls);
        let (summary, (shares, _)) = (summary(&[recording.trace()]), true_shares(&calls, &watts));
        let found = paths(&summary.tree);
        for (name, (_, share)) in true_tree(&calls, &shares) {
            let (low, high) = found[&name].share.bounds().unwrap();
            assert!(
                low - 1e-6 <= share && share <= high + 1e-6,
                "seed {seed}, {name}: {share} J, not {low} to {high}"
            );
            assert!(threads > 1 || !found[&name].is_allocated);
        }
        let own: f64 = found.values().map(|path| path.self_joules().unwrap()).sum();
        assert_near(
            Some(own + summary.outside_joules().unwrap()),
            watts.iter().sum::<u64>() as f64 / 1e4,
            1e-9,
        );
    }
}

#[test]
fn a_thousand_requests_at_once_each_get_a_row_and_add_up_to_the_counter() {
    let (random, recording) = (&mut Random(7), Recording::new(0, &[400; 3000], None));
    let request = |n: u64| Call {
        name: "request",
        thread: 0,
        is_task: true,
        parent: None,
        begin: 100 + n,
        end: 1500 + random.below(1400),
    };
    let calls: Vec<_> = (0..1000).map(request).collect();
    recording.play(&calls);
    let (traces, (shares, outside)) = ([recording.trace()], true_shares(&calls, &[400; 3000]));
    let (rows, summary) = (rows(&traces), summary(&traces));
    assert_eq!(rows.len(), 1000);
    rows.iter()
        .for_each(|(_, begin_ns, share)| assert_near(*share, shares[(begin_ns / TICK - 100) as usize], 1e-6));
    assert_near(summary.tree[0].share.joules(), 120.0 - outside, 1e-6);
    // Together they had the package to themselves.
    assert!(!summary.tree[0].is_allocated);
}

#[test]
fn a_flood_that_overwrites_the_queue_keeps_the_counts_and_times_of_its_paths() {
    // The reader looks in time for the first, and only after all edges for the second.
    for is_late in [false, true] {
        let (mut recording, mut time_ns) = (Recording::new(0, &[400; 2500], None), MS);
        for (outer, steps) in [("setup", 20_000), ("solve", 50_000)] {
            recording.edge(outer, Action::Begin, time_ns);
            for _ in 0..steps {
                for (name, action, ns) in [
                    ("step", Action::Begin, 500),
                    ("halo", Action::Begin, 500),
                    ("halo", Action::End, 1000),
                    ("step", Action::End, 1000),
                ] {
                    time_ns += ns;
                    recording.edge(name, action, time_ns);
                }
                if !is_late {
                    recording.reach(time_ns);
                }
            }
            recording.edge(outer, Action::End, time_ns);
            time_ns += 1;
        }
        let summary = summary(&[recording.trace()]);
        let expected = [
            ("setup", 1, 0.06),
            ("setup;step", 20_000, 0.05),
            ("setup;step;halo", 20_000, 0.02),
            ("solve", 1, 0.15),
            ("solve;step", 50_000, 0.125),
            ("solve;step;halo", 50_000, 0.05),
        ];
        assert_eq!(counts(&summary), expected.map(|(name, count, _)| (name.into(), count)));
        for (path, (_, _, seconds)) in paths(&summary.tree).into_values().zip(expected) {
            assert_near(Some(path.elapsed_s()), seconds, 1e-3);
            assert_near(path.share.joules(), 400.0 * seconds, 1e-3);
            assert!(path.share.bounds().is_some_and(|(low, high)| (low..=high).contains(&(400.0 * seconds))));
        }
        let halo = summary.regions.iter().find(|region| region.name == "halo").unwrap();
        assert_eq!((halo.calls, halo.active_ns), (70_000, 70 * MS));
    }
}

#[test]
fn a_thinned_trace_has_the_tree_of_the_whole_one() {
    // A step has 15 ms at 700 W and 25 ms at 100 W, which the few stored samples cannot tell apart.
    let watts: Vec<_> = (0..30_000).map(|tick| if tick % 400 < 150 { 700 } else { 100 }).collect();
    let record = |rank, budget| {
        let recording = Recording::new(rank, &watts, budget);
        for step_ns in (0..74).map(|n| n * 40 * MS) {
            for (name, action, ms) in [
                ("step", Action::Begin, 0),
                ("hot", Action::Begin, 0),
                ("hot", Action::End, 15),
                ("step", Action::End, 39),
            ] {
                recording.edge(name, action, step_ns + ms * MS);
            }
        }
        recording.trace()
    };
    let budget = Some(Budget { values: [100.0, 3000.0], ..Budget::default() });
    let [thinned, whole] = [budget, None].map(|budget| summary(&[record(0, budget)]));
    assert!(
        thinned.stored_samples < 40 && counts(&thinned) == [("step".into(), 74), ("step;hot".into(), 74)]
    );
    for (found, expected) in paths(&thinned.tree).into_values().zip(paths(&whole.tree).into_values()) {
        assert_near(found.share.joules(), expected.share.joules().unwrap(), 1e-9);
        assert_eq!((found.active_ns, found.share.quality()), (expected.active_ns, expected.share.quality()));
    }
    // Each rank's recorder gave its own calls the whole package, so their stored figures must not be added.
    let ranks = summary(&[record(0, budget), record(1, budget)]);
    assert_near(ranks.tree[0].share.joules(), 74.0 * (0.015 * 700.0 + 0.024 * 100.0), 0.03);
}

#[test]
fn calls_that_end_out_of_order_on_another_thread_or_never_still_add_up() {
    let recording = Recording::new(0, &[100; 1000], None);
    let edges = [
        ("a", Action::Begin, 10),
        ("b", Action::Begin, 20),
        ("a", Action::End, 30),
        ("c", Action::Begin, 40),
    ];
    edges.into_iter().for_each(|(name, action, ms)| recording.edge(name, action, ms * MS));
    let (log, ids) =
        (&*recording.log, ["c", "b"].map(|name| recording.log.find_name(name.as_bytes()).unwrap()));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            ids.into_iter()
                .zip([50, 60])
                .for_each(|(id, ms)| _ = log.edge(id, Action::End, &|| ms * MS).unwrap())
        });
    });
    recording.edge("never;\n", Action::Begin, 80 * MS);
    let traces = [recording.trace()];
    let found = rows(&traces).into_iter().map(|(path, _, share)| (path, share.unwrap().round() as u64));
    let expected = [("a", 5), ("a;b", 4), ("a;b;c", 1), ("never\\x3b\\n", 2)];
    assert_eq!(BTreeMap::from_iter(found), expected.map(|(path, joules)| (path.into(), joules)).into());
    assert_near(summary(&traces).outside_joules(), 3.0, 1e-6);
}

#[test]
fn calls_beyond_the_depth_are_joined_under_their_parent_and_counted() {
    let recording = Recording::new(0, &[100; 1000], None);
    (0..2000).for_each(|n| recording.edge("recurse", Action::Begin, 10 * MS + n * 10_000));
    (0..2000).for_each(|n| recording.edge("recurse", Action::End, 70 * MS + n * 10_000));
    let summary = summary(&[recording.trace()]);
    let (deepest, path) = paths(&summary.tree).pop_last().unwrap();
    assert_eq!((deepest, path.calls), ("recurse;".repeat(48) + "(other paths)", 2000 - 48));
    assert_near(summary.tree[0].share.joules(), 7.999, 1e-6);
    assert!(summary.warnings.iter().any(|warning| warning.starts_with("1952 calls lie deeper than 48")));
}

#[test]
fn paths_beyond_the_limit_are_joined_under_their_parent_and_counted() {
    let mut recording = Recording::new(0, &[100; 30_200], None);
    for outer in 0..300 {
        let (name, begin_ns) = (format!("outer {outer}"), (outer + 1) * 10 * MS);
        recording.reach(begin_ns);
        recording.edge(&name, Action::Begin, begin_ns + MS);
        for inner in 0..255 {
            let (name, begin_ns) = (format!("inner {inner}"), begin_ns + 2 * MS + inner * 20_000);
            recording.edge(&name, Action::Begin, begin_ns);
            recording.edge(&name, Action::End, begin_ns + 10_000);
        }
        recording.edge(&name, Action::End, begin_ns + 9 * MS);
    }
    let summary = summary(&[recording.trace()]);
    let (joined, named): (Vec<_>, Vec<_>) =
        counts(&summary).into_iter().partition(|(path, _)| path.ends_with("(other paths)"));
    let beyond = 300 * 256 - 65_536;
    assert_eq!((named.len(), joined.iter().map(|(_, calls)| calls).sum::<u64>()), (65_536, beyond));
    // The outer calls last 8 ms each, at 100 W.
    assert_near(summary.tree.iter().map(|root| root.share.joules()).sum(), 300.0 * 0.8, 1e-6);
    assert!(
        summary.warnings.iter().any(|warning| warning.starts_with(&format!("{beyond} calls lie deeper")))
    );
}

#[test]
fn more_open_calls_than_the_limit_are_counted_and_add_up() {
    let mut recording = Recording::new(0, &[100; 5000], None);
    let begin_ns = |call: u64| 10 * MS + call * 10_000;
    for call in 0..20_000 {
        recording.reach(begin_ns(call) - 1);
        recording.edge("request", Action::BeginUnder(Parent::None), begin_ns(call));
    }
    for call in 0..20_000 {
        recording.reach(begin_ns(call) + 250 * MS - 1);
        recording.edge("request", Action::EndOf(begin_ns(call)), begin_ns(call) + 250 * MS);
    }
    let summary = summary(&[recording.trace()]);
    assert_eq!(counts(&summary), [("request".into(), 20_000)]);
    assert_near(summary.tree[0].share.joules().zip(summary.outside_joules()).map(|(a, b)| a + b), 50.0, 1e-6);
}
