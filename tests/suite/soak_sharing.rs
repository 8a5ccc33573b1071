//! Many sampling processes that are forked, stopped and killed at random. `SMITAP_SOAK_SECONDS` sets the length.

use std::time::{Duration, Instant};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use smitap::{Frames, Source};
use smitap_tests::{Rig, Ruling, intercept, opened, segments, simulated};

const PERIOD: Duration = Duration::from_millis(20);
const NAMES: [&str; 4] =
    ["gfx_activity:device=0", "energy:device=0", "gfx_activity:device=1", "energy:device=1"];

/// Checks each frame until the sampler stops. Returns the number of whole frames and the longest time between two.
fn follow(mut frames: Frames, pinned: bool) -> (u64, Duration) {
    let (mut highest, mut last_ns, mut whole, mut longest_ns) = ([0; 2], None, 0, 0);
    while let Ok(frame) = frames.wait() {
        for (gpu, readings) in frame.readings.chunks(2).enumerate() {
            assert!(!pinned || readings[0].value().is_none_or(|busy| busy == 10 + gpu as i64), "{frame:?}");
            let energy = readings[1].value().unwrap_or(highest[gpu]);
            assert!(energy >= std::mem::replace(&mut highest[gpu], energy), "{frame:?}");
        }
        if frame.stamp.complete {
            let now_ns = smitap::now_ns();
            longest_ns = longest_ns.max(now_ns - last_ns.replace(now_ns).unwrap_or(now_ns));
            whole += 1;
        }
    }
    (whole, Duration::from_nanos(longest_ns))
}

/// A forked child that samples until it is killed, and exits if it finds a wrong value.
struct Child(i32);

impl Child {
    /// A slow one spends most of its time in a read, so that is where it is stopped or killed.
    fn fork(period: Duration, slow: bool) -> Self {
        // SAFETY: the child uses only what it makes itself and malloc, which glibc keeps usable, and never returns.
        let pid = unsafe { libc::fork() };
        assert!(pid >= 0);
        if pid == 0 {
            let _ = std::panic::catch_unwind(|| {
                let node = opened(Source::Sysfs);
                let events = NAMES.map(|name| node.event(name).unwrap());
                if slow {
                    intercept(&[libc::SYS_pread64], |_| Ruling::Hold(Duration::from_millis(3)));
                }
                follow(node.sampler_of(events.into(), period).unwrap().frames(), true)
            });
            // SAFETY: it leaves without running the parent's exit handlers.
            unsafe { libc::_exit(1) }
        }
        Self(pid)
    }

    fn signal(&self, signal: i32) {
        // SAFETY: the process is our child, and has not been waited for.
        unsafe { libc::kill(self.0, signal) };
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let mut status = 0;
        self.signal(libc::SIGKILL);
        // SAFETY: the pointer is to a live local.
        unsafe { libc::waitpid(self.0, &mut status, 0) };
        assert!(status == libc::SIGKILL || std::thread::panicking(), "a child ended with {status:#x}");
    }
}

#[test]
#[ignore = "needs the rig"]
fn samplers_that_are_killed_and_stopped_cost_the_others_at_most_a_tick_and_leave_nothing() {
    Rig::inside("mi300x", &["--gpus", "2"], |rig| {
        let seconds = std::env::var("SMITAP_SOAK_SECONDS").map_or(5, |text| text.parse().unwrap());
        (0..2).for_each(|gpu| rig.pin(gpu, &[("average_gfx_activity", 10 + gpu as i64)]));
        let _clock = rig.advance_in_background(0.02);
        // The second sampler shares nothing, and so shows the delays that the machine itself causes.
        let samplers = [opened(Source::Sysfs), simulated("mi300x:2").1]
            .map(|node| node.sampler(&NAMES, PERIOD).unwrap());
        let followers = [0, 1].map(|index| {
            let frames = samplers[index].frames();
            std::thread::spawn(move || follow(frames, index == 0))
        });
        let (mut random, memory) = (TestRng::deterministic_rng(RngAlgorithm::ChaCha), segments());
        let mut children: [Option<Child>; 12] = Default::default();
        let (start, mut actions) = (Instant::now(), 0);
        while start.elapsed().as_secs() < seconds {
            let [child, action, period, slow] = random.next_u32().to_le_bytes().map(usize::from);
            match (&mut children[child % 12], action % 4) {
                (Some(child), 0) => child.signal(libc::SIGSTOP),
                (Some(child), 1 | 2) => child.signal(libc::SIGCONT),
                (child, _) => *child = Some(Child::fork(PERIOD / [1, 2, 4, 5][period % 4], slow % 2 == 0)),
            }
            assert_eq!((segments(), memory.len()), (memory.clone(), 1));
            std::thread::sleep(Duration::from_millis(7));
            actions += 1;
        }
        drop(samplers);
        let [(whole, gap), (whole_alone, gap_alone)] = followers.map(|follower| follower.join().unwrap());
        let summary =
            format!("{actions} actions, {whole} frames of {whole_alone}, gap {gap:?} against {gap_alone:?}");
        println!("{summary}");
        assert!(gap <= gap_alone + 2 * PERIOD && whole >= whole_alone * 9 / 10, "{summary}");
        drop(children);
        assert_eq!(segments(), []);
    });
}
