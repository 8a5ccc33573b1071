//! What a running sampler costs, and whether it keeps its period.

use std::time::Duration;

use rustix::thread::clock_nanosleep_absolute;
use rustix::time::{ClockId, Timespec, clock_gettime};
use smitap::{Fault, Sampler, Smitap};
use smitap_tests::{simulated, standard_set};

use crate::measure::{Floor, Target, figure, interleaved, median, ratio, time};

const PERIOD: Duration = Duration::from_millis(1);
/// Many short turns, compared pair by pair, as the cost of waking up drifts with what else the machine does.
const ROUNDS: usize = 101;
const TICKS: u32 = 100;

/// The CPU time that the whole process takes per tick of a job.
fn cpu_per_tick(job: impl FnOnce()) -> f64 {
    let start = clock_gettime(ClockId::ProcessCPUTime);
    job();
    let used = clock_gettime(ClockId::ProcessCPUTime) - start;
    (used.tv_sec as f64 * 1e9 + used.tv_nsec as f64) / f64::from(TICKS)
}

fn paced(floor: &mut Floor) {
    let mut due = clock_gettime(ClockId::Monotonic);
    for _ in 0..TICKS {
        due += Timespec { tv_sec: 0, tv_nsec: PERIOD.as_nanos() as i64 };
        clock_nanosleep_absolute(ClockId::Monotonic, &due).expect("no signal");
        floor.read();
    }
}

/// Frames and missed samples over a time, and how far from its tick the last frame was.
fn report_pace(sampler: &Sampler, length: Duration) {
    let (first, missed_before) = (sampler.latest_stamp().expect("a frame"), sampler.missed());
    std::thread::sleep(length);
    let (last, missed) = (sampler.latest_stamp().expect("a frame"), sampler.missed() - missed_before);
    let (frames, span) = (last.number - first.number, (last.time_ns - first.time_ns) as f64);
    figure("frames a second", &format!("{:.1}", frames as f64 / span * 1e9));
    figure(&format!("samples missed and counted in {length:?}"), &missed.to_string());
    figure(
        "drift from the grid at the end",
        &time((span - (frames + missed) as f64 * PERIOD.as_nanos() as f64).abs()),
    );
}

pub fn cost() {
    let (node, names) = (Smitap::open().expect("the rig's node"), standard_set(8));
    let sampler = node.sampler(&names, PERIOD).expect("a sampler");
    report_pace(&sampler, Duration::from_secs(5));
    sampler.stop();

    let mut floor = Floor::new(&node);
    let round = |_| {
        let floor = cpu_per_tick(|| paced(&mut floor));
        let _running = node.sampler(&names, PERIOD).expect("a sampler");
        (floor, cpu_per_tick(|| std::thread::sleep(PERIOD * TICKS)))
    };
    let (floors, samplers): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    let excess = median(samplers.iter().zip(&floors).map(|(sampler, floor)| sampler / floor).collect());
    let (paced_floor, sampling) = (median(floors), median(samplers));
    figure("CPU time per tick of the floor, paced at 1 kHz", &time(paced_floor));
    ratio("CPU time per tick of the sampler", &time(sampling), excess, "that", Target::AtMost(1.3));

    let mut set = node.set(&names).expect("a set");
    let [floor, direct] =
        interleaved(200, [&mut || floor.read(), &mut || _ = std::hint::black_box(set.read())]);
    ratio("direct read from Rust", &time(direct), direct / floor, "the floor", Target::AtMost(1.25));
}

/// On hardware a table read waits about 130 µs for firmware, so eight in a row overrun a period of 1 ms.
pub fn behind_firmware() {
    let (simulation, node) = simulated("mi300x:8");
    (0..8).for_each(|gpu| simulation.set_fault(gpu, Some(Fault::Slow(Duration::from_micros(130)))));
    let sampler = node.sampler(&standard_set(8), PERIOD).expect("a sampler");
    let mut all = sampler.frames();
    let incomplete = std::thread::spawn(move || {
        let next = || all.wait().ok().map(|frame| frame.stamp.complete);
        std::iter::from_fn(next).filter(|complete| !complete).count()
    });
    std::thread::sleep(Duration::from_millis(100));
    let progress = || {
        (
            sampler.latest_stamp().expect("a frame").number,
            (0..8).map(|gpu| simulation.reads(gpu, "gpu_metrics")).sum::<u64>(),
        )
    };
    let (frames_before, reads_before) = progress();
    report_pace(&sampler, Duration::from_secs(5));
    let (frames, reads) = progress();
    figure(
        "table reads per GPU and frame",
        &format!("{:.3}", (reads - reads_before) as f64 / 8.0 / (frames - frames_before) as f64),
    );
    sampler.stop();
    figure("frames with a value missing", &incomplete.join().expect("no panic").to_string());
}
