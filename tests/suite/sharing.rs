//! Tables that the samplers of a node share. Reads are counted by the kernel, and not by smitap.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use smitap::{Reading, Sampler, Source};
use smitap_tests::{Rig, Ruling, Watcher, eventually, intercept, opened, segments};

const PERIOD: Duration = Duration::from_millis(20);

fn node_with_activity(percent: i64) -> Rig {
    let rig = Rig::new("mi300x", &["--gpus", "1"]);
    rig.pin(0, &[("average_gfx_activity", percent), ("average_umc_activity", percent)]);
    rig
}

/// The reads of one GPU's table for each 20 ms, while the last of the watchers takes 25 samples.
fn reads_per_tick(watchers: &[Watcher]) -> f64 {
    watchers.iter().for_each(|watcher| watcher.await_values(3));
    let reads = || watchers.iter().map(Watcher::reads).sum::<u64>();
    let (start, before) = (Instant::now(), reads());
    watchers[watchers.len() - 1].await_values(25);
    (reads() - before) as f64 / start.elapsed().div_duration_f64(PERIOD)
}

/// Each process has a mount namespace and a `/dev` of its own, as in containers.
#[test]
#[ignore = "needs the rig"]
fn processes_with_other_periods_and_events_share_a_read_and_two_nodes_never_mix() {
    let (rig, other_rig) = (node_with_activity(11), node_with_activity(22));
    let other = [(); 2].map(|()| Watcher::start(&other_rig, "gfx_activity", "20ms", ""));
    let kinds = [("gfx_activity", "40ms"), ("umc_activity", "60ms"), ("umc_activity", "20ms")].repeat(3);
    let watchers: Vec<_> =
        kinds.iter().map(|(event, period)| Watcher::start(&rig, event, period, "")).collect();
    // Each by itself, they would make 5.5.
    let reads = reads_per_tick(&watchers);
    assert!(reads > 0.0 && reads < 2.0, "{reads}");
    for (watchers, value) in [(&watchers[..], "11"), (&other[..], "22")] {
        let mut values: Vec<_> =
            watchers.iter().flat_map(Watcher::values).filter(|v| !v.is_empty()).collect();
        values.dedup();
        assert_eq!(values, [value]);
    }
}

#[test]
#[ignore = "needs the rig"]
fn sharing_can_be_turned_off() {
    // What is linked inside the node may not start outside.
    smitap_tests::smitap_bin();
    Rig::inside("mi300x", &["--gpus", "1"], |rig| {
        let watchers = [" 0", "off"].map(|share| Watcher::start(rig, "power", "20ms", share));
        watchers.iter().for_each(|watcher| watcher.await_values(3));
        assert_eq!(segments(), []);
        let refused = rig.smitap().args(["watch", "-n1"]).env("SMITAP_SHARE", "2").output().unwrap();
        assert!(
            !refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("SMITAP_SHARE")
        );
    });
}

fn sampler(period: Duration) -> Sampler {
    opened(Source::Sysfs).sampler(&["gfx_activity"], period).unwrap()
}

/// A sampler whose threads have these system calls judged.
fn judged(period: Duration, calls: &'static [i64], judge: impl Fn() -> Ruling + Send + 'static) -> Sampler {
    let start = move || {
        intercept(calls, move |_| judge());
        sampler(period)
    };
    std::thread::spawn(start).join().unwrap()
}

/// Checks the values of its next frames. On a crowded machine one may be missing.
fn expect(sampler: &Sampler, percent: i64, count: usize) {
    let mut frames = sampler.frames();
    while frames.try_next().is_ok() {}
    let values =
        std::iter::repeat_with(|| frames.wait_for(Duration::from_secs(20)).unwrap().readings[0].value());
    assert_eq!(values.flatten().take(count).collect::<Vec<_>>(), vec![percent; count]);
}

#[test]
#[ignore = "needs the rig"]
fn an_extra_sample_and_a_direct_read_ask_the_driver() {
    Rig::inside("mi300x", &["--gpus", "1"], |_| {
        let _others = [(); 2].map(|()| sampler(Duration::from_millis(1)));
        let reads = Arc::new(AtomicU64::new(0));
        let counted = reads.clone();
        intercept(&[libc::SYS_pread64], move |_| (counted.fetch_add(1, Relaxed), Ruling::Allow).1);
        let (own, mut set) =
            (sampler(Duration::from_secs(3600)), opened(Source::Sysfs).set(&["power"]).unwrap());
        let before = reads.load(Relaxed);
        for _ in 0..50 {
            let asked_ns = smitap::now_ns();
            own.sample_now();
            assert!(own.latest_stamp().unwrap().time_ns >= asked_ns);
            set.read();
        }
        assert!(reads.load(Relaxed) - before >= 100);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_sampler_that_hangs_in_its_read_holds_up_no_other() {
    Rig::inside("mi300x", &["--gpus", "1"], |rig| {
        rig.pin(0, &[("average_gfx_activity", 33)]);
        let hangs = Arc::new(AtomicBool::new(false));
        let told = hangs.clone();
        let hold =
            move || if told.load(Relaxed) { Ruling::Hold(Duration::from_secs(45)) } else { Ruling::Allow };
        let (hanging, other) = (judged(PERIOD / 10, &[libc::SYS_pread64], hold), sampler(PERIOD));
        hangs.store(true, Relaxed);
        eventually("it hangs", || !hanging.latest_stamp().unwrap().complete);
        expect(&other, 33, 5);
    });
}

/// Attaches a segment for the rest of the process.
fn words_of(id: i32, bytes: usize) -> &'static [AtomicU64] {
    // SAFETY: the segment has that size, is never detached, and is reached only as atomics.
    unsafe {
        let start = libc::shmat(id, std::ptr::null(), 0);
        assert_ne!(start as isize, -1);
        std::slice::from_raw_parts(start.cast(), bytes / 8)
    }
}

#[test]
#[ignore = "needs the rig"]
fn garbage_in_the_shared_memory_gives_no_wrong_value() {
    Rig::inside("mi300x", &["--gpus", "1"], |rig| {
        rig.pin(0, &[("average_gfx_activity", 44)]);
        let mut samplers = vec![sampler(PERIOD / 10), sampler(PERIOD / 10)];
        let [(id, bytes)] = segments()[..] else { panic!("not one segment: {:?}", segments()) };
        let words = words_of(id, bytes);
        let damages: [fn(u64) -> u64; 5] = [
            |word| word ^ 1,
            |_| smitap::now_ns(),
            |_| 0,
            |word| word.wrapping_mul(0x9e37_79b9) ^ 77,
            |_| u64::MAX,
        ];
        for damage in damages {
            words.iter().for_each(|word| word.store(damage(word.load(Relaxed)), Relaxed));
            samplers.push(sampler(PERIOD / 10));
            samplers.iter().for_each(|sampler| expect(sampler, 44, 5));
        }
        for mut frames in samplers.iter().map(Sampler::frames) {
            while let Ok(frame) = frames.try_next() {
                assert!(frame.readings[0].value().is_none_or(|percent| percent == 44), "{frame:?}");
            }
        }
    });
}

#[test]
#[ignore = "needs the rig"]
fn memory_that_is_short_of_another_release_or_open_to_another_user_is_left_alone() {
    Rig::inside("mi300x", &["--gpus", "1"], |rig| {
        rig.pin(0, &[("average_gfx_activity", 55)]);
        let first = sampler(PERIOD);
        let (id, bytes) = segments()[0];
        let ours = words_of(id, bytes);
        drop(first);
        // The second word is the version.
        ours[1].fetch_add(1, Relaxed);
        // SAFETY: the calls take numbers and a live struct, for which zero is valid.
        let make = |bytes, mode, owner: Option<u32>| unsafe {
            let (id, mut status) = (libc::shmget(libc::IPC_PRIVATE, bytes, mode), std::mem::zeroed());
            let words = words_of(id, bytes);
            libc::shmctl(id, libc::IPC_STAT, &mut status);
            status.shm_perm.uid = owner.unwrap_or(status.shm_perm.uid);
            // In a user namespace there may be no other user to give it to.
            let given = libc::shmctl(id, libc::IPC_SET, &mut status) == 0;
            libc::shmctl(id, libc::IPC_RMID, &mut status);
            given.then_some(words).or_else(|| (words[0].store(1, Relaxed), None).1)
        };
        let others =
            [Some(ours), make(4096, 0o600, None), make(bytes, 0o666, None), make(bytes, 0o600, Some(4321))];
        let content =
            || -> Vec<_> { others.iter().flatten().copied().flatten().map(|w| w.load(Relaxed)).collect() };
        let (before, samplers) = (content(), [sampler(PERIOD), sampler(PERIOD)]);
        samplers.iter().for_each(|sampler| expect(sampler, 55, 3));
        assert!(content() == before && segments().len() == 5, "{:?}", segments());
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_sampler_reads_for_itself_when_there_is_no_room_to_share() {
    Rig::inside("mi300x", &["--gpus", "1"], |rig| {
        rig.pin(0, &[("average_gfx_activity", 66)]);
        let sampler = judged(PERIOD, &[libc::SYS_shmget], || Ruling::Fail(libc::ENOSPC));
        expect(&sampler, 66, 3);
        assert_eq!((segments(), sampler.latest(&mut [Reading::PENDING]).is_ok()), (vec![], true));
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_segment_that_a_killed_process_could_not_mark_goes_with_the_next_sampler() {
    Rig::inside("mi300x", &["--gpus", "1"], |_| {
        let (_, bytes) = (sampler(PERIOD), segments()).1[0];
        // SAFETY: the call takes only numbers.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, bytes, 0o600) };
        assert_eq!(segments(), [(id, bytes)]);
        sampler(PERIOD).stop();
        assert_eq!(segments(), []);
    });
}
