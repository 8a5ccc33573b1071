//! Long runs. `SMITAP_SOAK_SECONDS` sets the length of the one in real time.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::thread::JoinHandleExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use smitap::{EventSet, Fault, FrameError, FrameReader, Reading, Source, Stamp, Status};
use smitap_tests::{Rig, opened, simulated, standard_set};

const EVENTS: usize = 64;
static READER: OnceLock<FrameReader> = OnceLock::new();
/// For recent frames, a digest as a reader that is never interrupted saw them, with the frame's number in the low half.
static DIGESTS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];
static CHECKED: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
static TORN: AtomicU64 = AtomicU64::new(0);
static DONE: AtomicBool = AtomicBool::new(false);

fn digest(stamp: Stamp, frame: &[Reading]) -> u64 {
    let mut hasher = DefaultHasher::new();
    frame.iter().for_each(|reading| (stamp.time_ns, reading.value(), reading.status()).hash(&mut hasher));
    hasher.finish() << 32 | stamp.number
}

/// Copies the latest frame and holds it against its digest, if that has been stored yet.
fn check_latest(checked: &AtomicU64) -> Option<[Reading; EVENTS]> {
    let mut frame = [Reading::PENDING; EVENTS];
    let stamp = READER.get()?.latest(&mut frame).ok()?;
    let stored = DIGESTS[stamp.number as usize % DIGESTS.len()].load(SeqCst);
    if stored as u32 == stamp.number as u32 {
        checked.fetch_add(1, SeqCst);
        TORN.fetch_add((stored != digest(stamp, &frame)).into(), SeqCst);
    }
    Some(frame)
}

extern "C" fn on_signal(_: i32) {
    check_latest(&CHECKED[1]);
}

fn read_until_done(mut next: impl FnMut() -> Vec<Reading>) {
    let mut highest = [0; 8];
    while !DONE.load(SeqCst) {
        for (highest, gpu) in highest.iter_mut().zip(next().chunks(8)) {
            let energy = gpu[1].value().unwrap_or(*highest);
            assert!(energy >= *highest, "a counter fell from {highest} to {energy}");
            *highest = energy;
        }
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// The child must get a true value from a set and a clear error from the sampler.
fn fork_and_read(set: &mut EventSet) {
    let mut status = -1;
    // SAFETY: the child makes only reads, which neither lock nor allocate, and then leaves at once.
    unsafe {
        match libc::fork() {
            0 => {
                let refused = READER.get().map(FrameReader::latest_stamp) == Some(Err(FrameError::Forked));
                libc::_exit(i32::from(
                    !(refused && set.read()[0].value().is_some_and(|watts| (470..600).contains(&watts))),
                ));
            }
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(status, 0);
}

/// Pages of data, and open descriptors.
fn footprint() -> (u64, usize) {
    (smitap_tests::data_pages(), std::fs::read_dir("/proc/self/fd").unwrap().count())
}

#[test]
#[ignore = "needs the rig"]
fn a_sampler_stays_right_among_readers_signals_and_forks() {
    Rig::inside("mi300x", &[], |rig| {
        let length = Duration::from_secs(
            std::env::var("SMITAP_SOAK_SECONDS").map_or(10, |text| text.parse().unwrap()),
        );
        let (_clock, node, names) = (rig.advance_in_background(0.01), opened(Source::Auto), standard_set(8));
        let sampler = node.sampler(&names, Duration::from_millis(1)).unwrap();
        let mut all = sampler.frames();
        std::thread::spawn(move || {
            while let Ok(frame) = all.wait() {
                let place = frame.stamp.number as usize % DIGESTS.len();
                DIGESTS[place].store(digest(frame.stamp, frame.readings), SeqCst);
            }
        });
        READER.set(sampler.reader()).unwrap();
        let [mut direct, mut forked] = [(); 2].map(|()| node.set(&names).unwrap());
        let readers = [
            std::thread::spawn(|| read_until_done(|| check_latest(&CHECKED[0]).unwrap().into())),
            std::thread::spawn(move || read_until_done(|| direct.read().into())),
        ];
        // SAFETY: the handler only copies a frame and uses atomics.
        unsafe { libc::signal(libc::SIGUSR1, on_signal as *const () as usize) };

        let (start, mut settled, mut forks) = (Instant::now(), None, 0);
        while start.elapsed() < length {
            for reader in readers.iter().cycle().take(50) {
                // SAFETY: the thread has not been joined.
                unsafe { libc::pthread_kill(reader.as_pthread_t(), libc::SIGUSR1) };
                std::thread::sleep(Duration::from_micros(500));
            }
            fork_and_read(&mut forked);
            forks += 1;
            settled = settled.or((start.elapsed() > length / 5).then(footprint));
        }
        let ((pages, descriptors), end) = (settled.unwrap(), footprint());
        DONE.store(true, SeqCst);
        readers.into_iter().for_each(|reader| reader.join().unwrap());
        let (frames, checked) =
            (sampler.latest_stamp().unwrap().number, CHECKED.each_ref().map(|count| count.load(SeqCst)));
        let summary = format!(
            "{frames} frames, {} missed, {checked:?} checked, {forks} forks, {pages} pages to {}",
            sampler.missed(),
            end.0
        );
        println!("{summary}");
        assert!(TORN.load(SeqCst) == 0 && checked.iter().all(|count| *count > 100), "{summary}");
        assert!(end.0 <= pages + 128 && end.1 == descriptors, "{summary}");
    });
}

#[test]
fn totals_are_right_after_a_week_of_wraps_and_a_reset_each_day() {
    let (simulation, node) = simulated("mi210:1");
    simulation.set_clock(Duration::from_secs(3600));
    let mut set = node.set(&["energy", "util_counter_gfx"]).unwrap();
    set.reset().unwrap();
    let (mut last, mut flagged) = ([0; 2], 0);
    for minute in 1..=7 * 24 * 60 {
        if minute % (24 * 60) == 700 {
            simulation.set_fault(0, Some(Fault::Resetting { old_driver: false }));
            assert_eq!(set.read()[0].status(), Status::Busy);
            simulation.set_fault(0, None);
        }
        simulation.advance(Duration::from_secs(60));
        let readings = set.read();
        let totals = [0, 1].map(|index| readings[index].value().unwrap());
        assert!(totals[0] > last[0] && totals[1] > last[1], "minute {minute}");
        (last, flagged) = (totals, flagged + usize::from(readings[0].status() == Status::Estimated));
    }
    // The simulated MI210 draws 190 W on average and is 81 % busy, which wraps 32 bits every 14.7 hours.
    assert!((last[0] / 1_000_000 - 190 * 604_800).abs() < 40, "{last:?}");
    assert_eq!((last[1], flagged), (81 * 604_800_000, 7));
}
