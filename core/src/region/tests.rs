use std::sync::atomic::AtomicU64;

use proptest::prelude::*;

use super::*;

/// One thread with one region, and a reader that adds up what it is told.
#[derive(Default)]
struct Bench {
    head: AtomicU64,
    entries: [AtomicU64; 16],
    totals: [AtomicU64; Totals::WORDS],
    seen: Seen,
    cursor: u64,
    looked_ns: u64,
    changes: Vec<Change>,
}

impl Bench {
    fn edge(&self, begins: bool, time_ns: u64) -> bool {
        let (totals, queue) = (Totals(&self.totals), Queue { head: &self.head, entries: &self.entries });
        let made = match begins {
            true => Some((EdgeKind::Begin, totals.begin(time_ns))),
            false => totals.end_own(time_ns).map(|count| (EdgeKind::End, count)),
        };
        made.map(|(kind, count)| queue.push(Edge { time_ns, kind, region: 9, owner: 3, count })).is_some()
    }

    fn look(&mut self, now_ns: u64) {
        let (totals, mut edges) = (Totals(&self.totals), Vec::new());
        match (Queue { head: &self.head, entries: &self.entries }).read(&mut self.cursor, |e| edges.push(e)) {
            Ok(()) => self.changes.extend(edges.iter().filter_map(|edge| self.seen.edge(*edge, totals))),
            Err(Lapped) => self.seen.catch_up(totals, self.looked_ns, |change| self.changes.push(change)),
        }
        self.looked_ns = now_ns;
    }

    /// The calls, and the time during which one was open.
    fn sums(&self) -> (u64, u64) {
        let (mut calls, mut busy_ns, mut depth, mut last_ns) = (0, 0, 0, 0);
        for change in &self.changes {
            match *change {
                Change::Calls { time_ns, begun, open } => {
                    busy_ns += if depth > 0 { time_ns - last_ns } else { 0 };
                    (calls, depth, last_ns) = (calls + begun, depth + open, time_ns);
                }
                Change::Unlisted { begun, ns, .. } => (calls, busy_ns) = (calls + begun, busy_ns + ns),
                Change::Work(_) => {}
            }
        }
        assert_eq!(depth, 0);
        (calls, busy_ns)
    }
}

#[test]
fn a_lone_call_keeps_its_times_when_its_edges_are_lost() {
    let mut bench = Bench::default();
    assert!(bench.edge(true, 30) && bench.edge(false, 70) && !bench.edge(false, 80));
    bench.seen.catch_up(Totals(&bench.totals), 10, |change| bench.changes.push(change));
    // The queue still has both edges, and they do not count again.
    bench.look(90);
    let calls = |time_ns, begun, open| Change::Calls { time_ns, begun, open };
    assert_eq!(bench.changes, [calls(30, 1, 1), calls(70, 0, -1)]);
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn no_count_and_no_time_is_lost_however_often_the_reader_is_lapped(
        moves in prop::collection::vec((0..5u8, 0..15u8), 0..200),
    ) {
        let (mut bench, mut depth, mut calls, mut busy_ns, mut now_ns) = (Bench::default(), 0, 0, 0, 0);
        for (edge, look) in moves.iter().copied().chain([(4, 1); 200]) {
            (now_ns, busy_ns) = (now_ns + 10, busy_ns + if depth > 0 { 10 } else { 0 });
            let begins = edge < 2;
            prop_assert_eq!(bench.edge(begins, now_ns), begins || depth > 0);
            (calls, depth) = if begins { (calls + 1, depth + 1) } else { (calls, 0.max(depth - 1)) };
            if look == 0 {
                bench.look(now_ns + 1);
            }
        }
        bench.look(now_ns + 1);
        prop_assert_eq!(bench.sums(), (calls, busy_ns));
    }
}
