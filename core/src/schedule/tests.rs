//! The schedule on a made-up clock.

use super::*;
use crate::Fixed;

const US: u64 = 1000;
const MS: u64 = 1000 * US;

/// A leader whose clock moves only as its reads take time.
struct Leader {
    schedule: Schedule<Fixed<8>>,
    now: u64,
}

fn times(began_ns: u64, took_ns: u64) -> ReadTimes {
    ReadTimes { began_ns, ended_ns: began_ns + took_ns, taken_ns: began_ns }
}

impl Leader {
    fn new(period_ns: u64, kinds: &[GroupKind]) -> Self {
        let mut schedule = Schedule::new(Pace::new(1000 * MS, period_ns));
        kinds.iter().for_each(|kind| schedule.add_group(*kind).unwrap());
        Self { schedule, now: 0 }
    }

    fn tick(&mut self) -> Tick {
        self.now = self.now.max(self.schedule.pace().due_ns());
        self.schedule.cursor().poll(self.now, Requests::default()).unwrap()
    }

    /// One frame in which the groups take these times. Returns those that are then offloaded.
    fn frame(&mut self, costs: &[u64]) -> Vec<usize> {
        let tick = self.tick();
        for (group, cost) in costs.iter().enumerate() {
            if let Some(read) = self.schedule.begin_read(group, self.now) {
                assert_eq!(self.schedule.end_read(read, times(self.now, *cost)), Role::Leader);
                self.now += cost;
            }
        }
        self.schedule.finish(&tick);
        (0..costs.len()).filter(|group| self.schedule.offload(*group)).collect()
    }

    /// Gets stuck in a group, and is replaced.
    fn get_stuck(&mut self, group: usize) -> Read {
        self.tick();
        let read = self.schedule.begin_read(group, self.now).unwrap();
        assert_eq!(self.schedule.look(self.now), None);
        self.now += self.schedule.look_interval_ns(self.now, false);
        assert_eq!(self.schedule.look(self.now), Some(read));
        assert!(self.schedule.take_over(read));
        read
    }

    /// A frame for which no worker delivers. Returns what became of the group, and how long the frame waited.
    fn collect(&mut self, group: usize) -> (Collect, u64) {
        let tick = self.tick();
        loop {
            match self.schedule.collect(group, &tick, self.now) {
                Collect::WaitUntil(time) => self.now = time,
                decision => {
                    self.schedule.finish(&tick);
                    return (decision, self.now - tick.began_ns);
                }
            }
        }
    }
}

#[test]
fn a_late_sample_keeps_the_grid_and_counts_what_it_missed() {
    let mut pace = Pace::new(1000, 100);
    assert!(pace.take(1000) && !pace.take(1099) && pace.take(1130));
    assert_eq!((pace.due_ns(), pace.missed()), (1200, 0));
    assert!(pace.take(1550));
    assert_eq!((pace.due_ns(), pace.missed()), (1600, 3));
}

#[test]
fn a_clock_that_jumps_back_does_not_stall_sampling() {
    let mut pace = Pace::new(1_000_000, 100);
    assert!(pace.take(1_000_000) && pace.take(500));
    assert_eq!((pace.due_ns(), pace.missed()), (600, 0));
}

#[test]
fn samplers_that_start_at_different_times_tick_together() {
    for (start, first) in [(1001, 1100), (1050, 1100), (1051, 1200), (1099, 1200)] {
        let mut pace = Pace::aligned(start, 100);
        assert!(!pace.take(start) && !pace.take(first - 1) && pace.take(first), "{start}");
    }
}

#[test]
fn a_request_is_answered_once_and_leaves_the_grid_alone() {
    let (cursor, requests) =
        (Leader::new(MS, &[]).schedule.cursor(), Requests { sample_ns: 999 * MS, ..Requests::default() });
    let tick = cursor.poll(999 * MS + 5, requests).unwrap();
    assert_eq!((tick.cause, tick.due_ns), (TickCause::Request, 999 * MS));
    assert_eq!(tick.next.poll(999 * MS + 9, requests).err(), Some(1000 * MS));
    let stop = Requests { stop_ns: Some(999 * MS + 7), ..requests };
    assert_eq!(tick.next.poll(999 * MS + 9, stop).unwrap().cause, TickCause::Stop);
}

#[test]
fn slow_groups_are_offloaded_after_four_overruns_and_the_others_stay() {
    use GroupKind::{Parallel, Serial};
    let mut leader = Leader::new(MS, &[Parallel, Parallel, Serial, Parallel]);
    let (slow, quick) = ([300 * US, 10 * US, 300 * US, 130 * US], [10 * US; 4]);
    for costs in [slow, slow, slow, quick, slow, slow, slow] {
        assert_eq!(leader.frame(&costs), []);
    }
    assert_eq!(leader.frame(&slow), [0, 3]);
    assert!(leader.schedule.begin_read(0, leader.now).is_none());
}

#[test]
fn slow_groups_that_fit_the_period_stay_with_the_leader() {
    let mut leader = Leader::new(10 * MS, &[GroupKind::Parallel; 8]);
    assert!((0..100).all(|_| leader.frame(&[130 * US; 8]).is_empty()));
}

#[test]
fn a_group_comes_back_after_200_quick_reads_in_a_row() {
    let mut leader = Leader::new(MS, &[GroupKind::Parallel]);
    assert_eq!((0..4).flat_map(|_| leader.frame(&[600 * US])).count(), 1);
    let costs = [US; 150].into_iter().chain([130 * US]).chain([US; 300]);
    let mut roles = costs.map(|cost| leader.schedule.deliver(0, times(leader.now, cost)));
    assert_eq!(roles.position(|role| role == Role::Retired), Some(350));
    assert!(leader.schedule.begin_read(0, leader.now).is_some());
}

#[test]
fn a_stuck_group_holds_up_one_frame_and_returns_with_its_next_result() {
    let mut leader = Leader::new(MS, &[GroupKind::Parallel]);
    leader.frame(&[US]);
    let read = leader.get_stuck(0);
    assert_eq!([(); 2].map(|()| leader.collect(0)), [(Collect::Stuck, 50 * MS), (Collect::Stuck, 0)]);
    assert_eq!(leader.schedule.end_read(read, times(read.began_ns, 75 * MS)), Role::Worker);
    let tick = leader.tick();
    leader.schedule.deliver(0, times(leader.now, US));
    assert_eq!(leader.schedule.collect(0, &tick, leader.now), Collect::Current);
}

#[test]
fn a_replaced_leader_never_leaves_its_group_without_a_reader() {
    // The old leader does all that it can before the new one does anything.
    let mut leader = Leader::new(MS, &[GroupKind::Parallel]);
    let read = leader.get_stuck(0);
    let mut role = leader.schedule.end_read(read, times(read.began_ns, 25 * MS));
    while role == Role::Worker {
        assert!(leader.schedule.begin_read(0, leader.now).is_none());
        role = leader.schedule.deliver(0, times(leader.now, US));
    }
    // The read ends just before the new leader takes over.
    let read = leader.schedule.begin_read(0, leader.now).expect("the leader has it back");
    assert_eq!(leader.schedule.end_read(read, times(leader.now, 30 * MS)), Role::Leader);
    assert!(!leader.schedule.take_over(read));
    assert!(leader.schedule.begin_read(0, leader.now).is_some());
}

#[test]
fn a_second_stuck_group_offloads_all_and_they_share_one_wait() {
    let mut leader = Leader::new(MS, &[GroupKind::Serial; 4]);
    leader.get_stuck(0);
    assert!(!leader.schedule.offload(3));
    leader.get_stuck(1);
    assert_eq!([0, 1, 2, 3].map(|group| leader.schedule.offload(group)), [false, false, true, true]);
    let (tick, deadline) = (leader.tick(), leader.now + 50 * MS);
    assert_eq!(leader.schedule.collect(0, &tick, leader.now), Collect::WaitUntil(deadline));
    assert!((0..4).all(|group| leader.schedule.collect(group, &tick, deadline) == Collect::Stuck));
}

#[test]
fn a_slow_groups_readings_keep_their_time_then_are_estimates_and_then_are_gone() {
    let mut leader = Leader::new(10 * MS, &[GroupKind::Parallel]);
    assert_eq!((0..4).flat_map(|_| leader.frame(&[50 * MS])).count(), 1);
    let taken_ns = leader.now + 50 * MS;
    leader.schedule.deliver(0, ReadTimes { taken_ns, ..times(leader.now, 50 * MS) });
    leader.now += 50 * MS;
    for age_ms in (0..200).step_by(10) {
        let expected = match age_ms {
            0..=25 => Collect::Earlier(taken_ns),
            26..=150 => Collect::Outdated(taken_ns),
            _ => Collect::Stuck,
        };
        assert_eq!(leader.collect(0), (expected, 0), "{age_ms}");
    }
}

#[test]
fn a_quick_group_is_waited_for_after_one_long_read() {
    let mut leader = Leader::new(MS, &[GroupKind::Parallel]);
    assert_eq!((0..4).flat_map(|_| leader.frame(&[600 * US])).count(), 1);
    leader.schedule.deliver(0, times(leader.now, 40 * MS));
    leader.now += 41 * MS;
    let tick = leader.tick();
    assert_eq!(leader.schedule.collect(0, &tick, leader.now), Collect::WaitUntil(leader.now + 50 * MS));
}

#[test]
fn no_frame_waits_for_a_group_that_sleeps() {
    let mut leader = Leader::new(100 * MS, &[GroupKind::Sleeping]);
    assert!(leader.schedule.offload(0));
    assert_eq!(leader.collect(0), (Collect::Current, 0));
    leader.schedule.deliver(0, times(0, 1000 * MS));
    assert!((0..29).all(|_| leader.collect(0) == (Collect::Earlier(1000 * MS), 0)));
}

#[test]
fn a_frame_has_the_time_of_a_table_that_another_process_read_earlier() {
    let mut leader = Leader::new(10 * MS, &[GroupKind::Parallel]);
    leader.now = 1004 * MS;
    let (tick, read) = (leader.tick(), leader.schedule.begin_read(0, leader.now).unwrap());
    leader.schedule.end_read(read, ReadTimes { taken_ns: 1001 * MS, ..times(leader.now, US) });
    assert_eq!(leader.schedule.finish(&tick), 1001 * MS);
}

/// The seconds in which a GPU with a timer of 5 s, which never falls asleep, is left alone.
fn resting_seconds(in_use: fn(u64) -> bool, is_idle: fn(u64) -> bool) -> Vec<u64> {
    let mut policy = Autosuspend::new(0, 5000 * MS);
    (0..30).filter(|s| policy.rests(s * 1000 * MS, false, || in_use(*s), || is_idle(*s))).collect()
}

#[test]
fn an_idle_gpu_is_left_alone_once_and_a_used_one_never() {
    assert_eq!(resting_seconds(|_| false, |_| true), [5, 6, 7, 8, 9, 10]);
    assert_eq!(resting_seconds(|_| false, |second| second > 3), [8, 9, 10, 11, 12, 13]);
    assert_eq!(resting_seconds(|second| second >= 7, |_| true), [5, 6]);
    assert_eq!(resting_seconds(|_| true, |_| true), []);
}

#[test]
fn the_watchdog_of_a_slow_sampler_looks_once_just_after_each_tick() {
    let mut leader = Leader::new(1000 * MS, &[GroupKind::Parallel]);
    assert_eq!(leader.schedule.look_interval_ns(0, false), 60 * MS, "the first frame is waited for");
    for second in 1..4 {
        leader.frame(&[100 * US]);
        let look_ns = (1000 * second + 25) * MS;
        assert_eq!(leader.schedule.look(look_ns), None);
        assert_eq!(leader.schedule.look_interval_ns(look_ns, false), 1000 * MS);
    }
}
