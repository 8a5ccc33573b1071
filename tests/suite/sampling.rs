//! The sampler's threads, on simulated nodes.

use std::time::{Duration, Instant};

use smitap::{Fault, FrameError, Reading, Sampler, Status};
use smitap_tests::{eventually, simulated, standard_set};

const PERIOD: Duration = Duration::from_millis(1);

fn statuses(sampler: &Sampler) -> Vec<Status> {
    let mut frame = vec![Reading::PENDING; sampler.events().len()];
    sampler.latest(&mut frame).unwrap();
    frame.iter().map(|reading| reading.status()).collect()
}

#[test]
fn the_first_frame_precedes_the_return_and_the_last_follows_the_stop() {
    let (_, node) = simulated("mi210");
    let sampler = node.sampler_of(node.events("energy").unwrap(), Duration::from_secs(3600)).unwrap();
    let mut frames = sampler.frames();
    assert_eq!(statuses(&sampler), [Status::Ok; 2]);
    let (reader, stopped_ns) = (sampler.reader(), smitap::now_ns());
    sampler.stop();
    let stamps: Vec<_> = std::iter::from_fn(|| frames.wait().ok().map(|frame| frame.stamp)).collect();
    assert_eq!(
        stamps.iter().map(|stamp| (stamp.number, stamp.time_ns >= stopped_ns)).collect::<Vec<_>>(),
        [(1, false), (2, true)]
    );
    assert_eq!(reader.frame(1, &mut [Reading::PENDING; 2]), Ok(stamps[0]));
    assert_eq!(reader.frame(3, &mut [Reading::PENDING; 2]), Err(FrameError::Stopped));
    assert_eq!(reader.latest(&mut []), Err(FrameError::Length));
}

#[test]
fn a_period_out_of_range_is_refused() {
    let (_, node) = simulated("mi210");
    for period in [Duration::ZERO, Duration::MAX] {
        assert!(node.sampler(&["power"], period).unwrap_err().to_string().contains("period"));
    }
}

#[test]
fn a_query_that_sleeps_is_pending_at_first_and_delays_no_frame() {
    let (simulation, node) = simulated("mi300x:1");
    let sampler = node.sampler(&["power", "ppt_pwr_violation_pct"], PERIOD).unwrap();
    let mut frames = sampler.frames();
    let mut shares = std::iter::repeat_with(|| frames.wait().unwrap().readings[1]);
    let pending = shares.by_ref().take_while(|share| share.status() == Status::Pending).count();
    assert!(pending > 1, "frames were published while the query slept");
    assert!(shares.next().unwrap().value().is_some_and(|share| (4..=6).contains(&share)));
    assert!(simulation.reads(0, "gpu_metrics") > 4);
}

#[test]
fn gpus_that_wait_for_firmware_are_read_at_most_once_a_tick() {
    let (simulation, node) = simulated("mi300x:8");
    (0..8).for_each(|gpu| simulation.set_fault(gpu, Some(Fault::Slow(Duration::from_micros(130)))));
    let sampler = node.sampler(&standard_set(8), PERIOD).unwrap();
    eventually("200 frames are published", || sampler.latest_stamp().unwrap().number > 200);
    eventually("a frame is whole", || sampler.latest_stamp().unwrap().complete);
    let reads: Vec<_> = (0..8).map(|gpu| simulation.reads(gpu, "gpu_metrics")).collect();
    let now = smitap::now_ns();
    eventually("another frame is published", || sampler.latest_stamp().unwrap().time_ns > now);
    let ticks = sampler.latest_stamp().unwrap().number + sampler.missed();
    assert!(reads.iter().all(|reads| *reads <= ticks + 2), "{reads:?} reads in {ticks} ticks");
}

#[test]
fn slow_gpus_are_read_at_the_same_time() {
    let ((simulation, node), delay) = (simulated("mi300x:8"), Duration::from_millis(2));
    (0..8).for_each(|gpu| simulation.set_fault(gpu, Some(Fault::Slow(delay))));
    let _sampler = node.sampler_of(node.events("power").unwrap(), PERIOD).unwrap();
    let reads = || (0..8).map(|gpu| simulation.reads(gpu, "gpu_metrics") as u32).sum::<u32>();
    eventually("the reads take three times as long as the time that passes", || {
        let (start, before) = (Instant::now(), reads());
        std::thread::sleep(20 * delay);
        delay * (reads() - before) > 3 * start.elapsed()
    });
}

#[test]
fn a_slow_gpus_value_keeps_its_own_time_and_is_not_called_ok_once_it_is_old() {
    let (simulation, node) = simulated("mi300x:2");
    simulation.set_fault(1, Some(Fault::Slow(Duration::from_millis(60))));
    for names in [["energy:device=0", "energy:device=1"], ["energy:device=0", "power_from_energy:device=1"]] {
        let sampler = node.sampler(&names, PERIOD).unwrap();
        let (mut frames, mut oldest_ns) = (sampler.frames(), 0);
        eventually("a value is 50 ms old", || {
            let frame = frames.wait().unwrap();
            let age_ns = frame.stamp.time_ns - frame.times_ns[1];
            assert!(age_ns <= 25_000_000 || frame.readings[1].status() != Status::Ok, "{frame:?}");
            if frame.times_ns[0] == frame.stamp.time_ns {
                oldest_ns = oldest_ns.max(age_ns);
            }
            oldest_ns > 50_000_000
        });
    }
}

#[test]
fn a_reader_that_is_lapped_is_told_how_many_frames_it_lost() {
    let (_, node) = simulated("mi300x:8");
    let sampler = node.sampler(&standard_set(8), Duration::from_secs(3600)).unwrap();
    let (mut frames, kept) = (sampler.frames(), sampler.history() as u64);
    assert_eq!(frames.try_next().unwrap().stamp.number, 1);
    assert_eq!(frames.wait_for(PERIOD).unwrap_err(), FrameError::NotYet);
    (0..kept + 10).for_each(|_| sampler.sample_now());
    sampler.stop();
    frames.pause(Duration::MAX);
    let rest = std::iter::from_fn(|| frames.wait().ok().map(|frame| (frame.stamp.number, frame.lost)));
    assert!(rest.eq((13..=kept + 12).map(|number| (number, if number == 13 { 11 } else { 0 }))));
    assert_eq!((frames.is_live(), frames.wait().unwrap_err()), (false, FrameError::Stopped));
}

#[test]
fn the_history_outlasts_a_reader_that_wakes_ten_times_a_second() {
    let (_, node) = simulated("mi300x:8");
    let sampler = node.sampler(&standard_set(8), Duration::from_micros(100)).unwrap();
    assert!(sampler.period() * sampler.history() as u32 >= Duration::from_millis(400));
}

/// Makes the kernel kill this thread, and those that it starts, when they call `clock_nanosleep`.
fn kill_threads_that_sleep() {
    let instruction = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_clock_nanosleep as u32),
        instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_KILL_THREAD),
        instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: 4, filter: filter.as_mut_ptr() };
    // SAFETY: `program` and its instructions outlive the calls, and the kernel copies them.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
    }
}

#[test]
fn a_sampler_whose_thread_was_killed_gives_an_error_and_no_latest_frame() {
    let start = || {
        kill_threads_that_sleep();
        simulated("mi210:1").1.sampler(&["power"], PERIOD).unwrap()
    };
    let sampler = std::thread::spawn(start).join().unwrap();
    let mut frames = sampler.frames();
    assert!(frames.wait().unwrap().stamp.complete);
    assert_eq!(std::iter::repeat_with(|| frames.wait().err()).flatten().next(), Some(FrameError::Died));
    assert_eq!(sampler.latest(&mut [Reading::PENDING]), Err(FrameError::Died));
    sampler.sample_now();
}

#[test]
fn every_gpu_may_be_stuck_at_once_and_each_comes_back() {
    let (simulation, node) = simulated("mi210:3");
    let sampler = node.sampler_of(node.events("power").unwrap(), PERIOD).unwrap();
    (0..3).for_each(|gpu| simulation.set_fault(gpu, Some(Fault::Slow(Duration::from_secs(1)))));
    eventually("all are busy", || statuses(&sampler) == [Status::Busy; 3]);
    (0..3).for_each(|gpu| simulation.set_fault(gpu, None));
    eventually("all are back", || statuses(&sampler) == [Status::Ok; 3]);
}
