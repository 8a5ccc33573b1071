//! Reads for edges and audits on a made-up clock, behind a model of the driver's cache.

use super::*;

const MS: u64 = 1_000_000;
const START_NS: u64 = 1000 * MS;

/// A sampler that takes no time. The driver keeps a table for `cache_ns`.
struct Node {
    period_ns: u64,
    cache_ns: u64,
    /// When a read was made, and when the driver made its table.
    reads: Vec<(u64, u64)>,
    /// How many edges found that the sampler had said that it sleeps.
    wakes: usize,
}

impl Node {
    fn run(period_ms: u64, cache_ms: u64, edges_ns: &[u64], seconds: u64) -> Self {
        let mut node =
            Self { period_ns: period_ms * MS, cache_ns: cache_ms * MS, reads: Vec::new(), wakes: 0 };
        let (mut ticks, mut pace) = (Pace::aligned(START_NS, node.period_ns), EdgePace::default());
        let (mut now_ns, mut edges_ns) = (START_NS, edges_ns.iter().copied().peekable());
        while now_ns < START_NS + seconds * 1000 * MS {
            std::iter::from_fn(|| edges_ns.next_if(|ns| *ns <= now_ns))
                .last()
                .into_iter()
                .for_each(|ns| pace.edge(ns));
            let step = pace.step(now_ns, &ticks, false);
            match (ticks.take(now_ns), step) {
                (true, _) | (_, EdgeStep::Read { .. }) => pace.frame(now_ns, now_ns, node.read(now_ns)),
                (_, EdgeStep::LookAt(ns)) => now_ns = ns.min(ticks.due_ns()),
                (_, EdgeStep::SleepUntil(ns)) => {
                    let edge_ns = edges_ns.peek().copied().unwrap_or(u64::MAX);
                    now_ns = ns.min(ticks.due_ns()).min(edge_ns);
                    node.wakes += usize::from(now_ns == edge_ns);
                }
            }
        }
        node
    }

    fn read(&mut self, now_ns: u64) -> u64 {
        let cached = self.reads.last().map(|read| read.1).filter(|ns| now_ns < ns + self.cache_ns);
        self.reads.push((now_ns, cached.unwrap_or(now_ns)));
        cached.unwrap_or(now_ns)
    }

    fn distance_ns(&self, edge_ns: u64) -> u64 {
        self.reads.iter().map(|(_, table_ns)| table_ns.abs_diff(edge_ns)).min().unwrap()
    }
}

/// The edges of 10 s of steps. Their rhythm drifts against the ticks.
fn steps(step_ms: u64) -> Vec<u64> {
    let begins = (START_NS + 3 * MS..START_NS + 9700 * MS).step_by(((step_ms + 20) * MS + 137_000) as usize);
    begins.flat_map(|begin_ns| [begin_ns, begin_ns + step_ms * MS]).collect()
}

#[test]
fn each_edge_gets_a_table_as_near_as_the_cache_allows_from_few_reads() {
    for cache_ms in [0, 6, 12, 20] {
        let edges = steps(200);
        let node = Node::run(100, cache_ms, &edges, 10);
        let near = edges.iter().filter(|ns| node.distance_ns(**ns) < MS).count();
        assert!(near * 10 >= edges.len() * 7, "{near} of {} behind {cache_ms} ms", edges.len());
        assert!(edges.iter().all(|ns| node.distance_ns(*ns) < MS + cache_ms * MS / 2), "{cache_ms} ms");
        assert!(
            node.reads.len() <= 100 + edges.len() + 20,
            "{} reads behind {cache_ms} ms",
            node.reads.len()
        );
    }
}

#[test]
fn a_read_that_the_cache_would_answer_is_put_off_once_the_cache_is_known() {
    let node = Node::run(100, 12, &steps(50), 10);
    let wasted =
        node.reads.iter().filter(|(read_ns, table_ns)| read_ns != table_ns && read_ns % (100 * MS) != 0);
    assert!(wasted.count() <= CACHE_KINDS);
}

/// Each of the driver's caches can be mistaken for the next longer one once.
const CACHE_KINDS: usize = 5;

#[test]
fn no_rhythm_of_edges_makes_more_reads_than_one_in_10_ms_and_fast_ones_wake_nobody() {
    for apart_us in [10, 900, 3000, 7000, 9999, 10_000, 11_900, 12_001, 13_000, 17_000] {
        let edges: Vec<_> = (START_NS + 17..START_NS + 5000 * MS).step_by(apart_us * 1000).collect();
        for cache_ms in [0, 6, 12] {
            let node = Node::run(100, cache_ms, &edges, 5);
            assert!(
                node.reads.len() <= 503,
                "{} reads for edges {apart_us} µs apart behind {cache_ms} ms",
                node.reads.len()
            );
            assert!(
                apart_us >= 12_000 || node.wakes == 1 && node.reads.len() > 400,
                "{apart_us} µs: {} wakes",
                node.wakes
            );
        }
    }
}

#[test]
fn a_short_period_keeps_its_ticks_and_gains_reads_for_rare_edges_but_not_for_a_flood() {
    let edges = steps(100);
    let node = Node::run(10, 0, &edges, 10);
    assert_eq!(node.reads.iter().filter(|(ns, _)| ns % (10 * MS) == 0).count(), 999);
    assert!(edges.iter().all(|ns| node.distance_ns(*ns) < MS));
    let flood: Vec<_> = (START_NS..START_NS + 1000 * MS).step_by(300_000).collect();
    assert!(Node::run(10, 0, &flood, 1).reads.len() <= 101);
}

/// How much of 20 s a sampler with a period of 100 ms spends in audits. `watts` gives the counter's power and the
/// sensor's reading in each millisecond.
fn audited_ms(watts: impl Fn(u64) -> (u64, u64)) -> u64 {
    let (mut suspicion, mut audits, mut energy_uj, mut audited_ms) =
        (Suspicion::default(), Audits::default(), 0, 0);
    for ms in 0..20_000 {
        if ms % if audits.is_running() { 10 } else { 100 } == 0 {
            let reading = CounterReading { table_ns: ms * MS, energy_uj, power_uw: watts(ms).1 * 1_000_000 };
            audits.update(ms * MS, suspicion.add(Some(reading), audits.is_running()));
        }
        energy_uj += watts(ms).0 * 1000;
        audited_ms += u64::from(audits.is_running());
    }
    audited_ms
}

#[test]
fn a_counter_at_a_wrong_rate_is_audited_for_as_long_as_the_check_needs_and_a_sound_one_hardly_ever() {
    for counted in [200, 370, 430, 800] {
        assert!(audited_ms(|ms| (if ms < 3000 { 400 } else { counted }, 400)) > 6000, "{counted} W");
    }
    assert_eq!(audited_ms(|_| (410, 400)), 0);
    // Each tick finds 700 W, and misses the gap before it.
    let steps = |ms| if (50..70).contains(&(ms % 100)) { 150 } else { 700 };
    assert!((1..=800).contains(&audited_ms(|ms| (steps(ms), steps(ms)))));
}
