//! The checks on simulated GPUs whose clock moves only when a check waits, so that a busy machine changes nothing.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::io::Errno;
use smitap::{Fault, Field, Simulation, Source};
use smitap_core::Claims;
use smitap_node::event::names::Names;
use smitap_node::gpus::gpus_of;
use smitap_node::os::files::{Files, VirtualFile, VirtualFiles};
use smitap_node::source::node::Node;

use super::Outcome::{CannotTell, Fail, Pass, Skipped};
use super::{Checked, Checklist, Outcome, check};

const START: Duration = Duration::from_secs(1000);
const LENGTH: Duration = Duration::from_secs(10);

type Meddler = Box<dyn FnMut(&Simulation, Duration) + Send>;

/// A simulated node that misbehaves.
struct Bench {
    simulation: Simulation,
    /// It is called after each pause, with the time since the start.
    meddler: Mutex<Meddler>,
    /// The driver takes a write of this text and does nothing.
    ignored: &'static str,
}

impl std::fmt::Debug for Bench {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.simulation.fmt(f)
    }
}

impl VirtualFiles for Bench {
    fn now_ns(&self) -> u64 {
        self.simulation.now_ns()
    }

    fn is_stopped(&self) -> bool {
        true
    }

    fn pause(&self, time: Duration) {
        self.simulation.advance(time);
        self.meddler.lock().unwrap()(&self.simulation, Duration::from_nanos(self.now_ns()) - START);
    }

    fn claims(&self) -> Arc<Claims> {
        self.simulation.claims()
    }

    fn open(&self, path: &str) -> Result<Box<dyn VirtualFile>, Errno> {
        self.simulation.open(path)
    }

    fn open_and_read(&self, path: &str, buffer: &mut [u8]) -> Result<Result<usize, Errno>, Errno> {
        self.simulation.open_and_read(path, buffer)
    }

    fn visit(&self, folder: &str, visit: &mut dyn FnMut(&str)) {
        self.simulation.visit(folder, visit);
    }

    fn write(&self, path: &str, text: &str) -> Result<(), Errno> {
        if text == self.ignored { Ok(()) } else { self.simulation.write(path, text) }
    }
}

impl Bench {
    /// Its first GPU draws a steady 280 W.
    fn new(spec: &str) -> Self {
        let simulation: Simulation = spec.parse().unwrap();
        simulation.set_clock(START);
        simulation.set_load(0, 280.0).unwrap();
        Self { simulation, meddler: Mutex::new(Box::new(|_, _| ())), ignored: "none" }
    }

    fn meddling(self, meddler: impl FnMut(&Simulation, Duration) + Send + 'static) -> Self {
        Self { meddler: Mutex::new(Box::new(meddler)), ..self }
    }

    /// The results for the counter, the caches, freshness, the cap and the clock's limit.
    #[track_caller]
    fn expect(self, verdicts: [Outcome; 5]) -> Vec<Checked> {
        let files = Files { simulation: Some(Arc::new(self)), log: None };
        let gpus = gpus_of(Names::new(Node::open(Source::Sysfs, None, files).unwrap(), None, &[]).unwrap());
        let results = check(&gpus, &Checklist { devices: vec![0], length: LENGTH, no_writes: None }).unwrap();
        let lines: Vec<_> = results.iter().map(Checked::to_string).collect();
        assert_eq!(Vec::from_iter(results.iter().map(|result| result.verdict)), verdicts, "{lines:#?}");
        results
    }
}

fn figure(result: &Checked, key: &str) -> f64 {
    result.measured[key].as_f64().unwrap()
}

/// Makes `gpu_metrics` hold the table of this moment.
fn freeze(simulation: &Simulation) {
    simulation.restore_table(0);
    simulation.set_file(0, "gpu_metrics", simulation.file(0, "gpu_metrics"));
}

#[test]
fn a_sound_gpu_passes_with_each_cache_and_is_left_as_it_was() {
    // The driver keeps a table for 5 ms on 7.2 and for 1 ms before, in whole ticks, and for one tick more.
    for (spec, life_ms) in [
        ("mi300x:1", 1.0),
        ("mi300x:1,linux=6.12,hz=250", 1.0),
        ("mi300x:1,linux=7.2,hz=1000", 6.0),
        ("mi300x:1,linux=7.2,hz=300", 10.0),
        ("mi300x:1,partition=CPX,hz=250", 12.0),
        ("mi355x:1,hz=100", 20.0),
        ("mi210:1,linux=6.1,hz=1000", 2.0),
        ("mi250x:2,linux=6.12,hz=250", 8.0),
        ("mi210:1,linux=6.12,hz=100", 20.0),
    ] {
        let bench = Bench::new(spec);
        let simulation = bench.simulation.clone();
        let (before, _) = smitap_sim::firmware(&simulation, 0);
        let results = bench.expect([Pass; 5]);
        assert!(
            (life_ms - 0.7..=life_ms).contains(&figure(&results[1], "longest_ms")),
            "{spec}: {results:?}"
        );
        assert!((figure(&results[0], "counter_j") / 2800.0 - 1.0).abs() < 0.005, "{spec}: {results:?}");
        assert_eq!(smitap_sim::firmware(&simulation, 0).0, before);
    }
}

#[test]
fn a_counter_with_another_unit_fails_and_shows_that_unit() {
    for counts_per_joule in [60_000.0, 70_000.0, 1e6] {
        let bench = Bench::new("mi300x:1").meddling(move |simulation, _| {
            let whole_ms = simulation.now_ns() / 1_000_000 * 1_000_000;
            let counts = simulation.true_joules_during(0, 0..whole_ms).unwrap() * counts_per_joule;
            simulation.pin(0, Field::energy_accumulator, Some(counts as u64));
        });
        bench.pause(Duration::ZERO);
        let results = bench.expect([Fail, Pass, Pass, Pass, Pass]);
        assert!((figure(&results[0], "counts_per_joule") / counts_per_joule - 1.0).abs() < 0.001);
    }
}

#[test]
fn a_counter_that_stops_for_a_moment_fails_and_one_that_wraps_does_not() {
    let stopping = Bench::new("mi300x:1").meddling(|simulation, time| {
        let counts =
            simulation.true_joules_during(0, 0..START.as_nanos() as u64 + 3_000_000_000).unwrap() * 65536.0;
        let stands = (3000..3100).contains(&time.as_millis());
        simulation.pin(0, Field::energy_accumulator, stands.then_some(counts as u64));
    });
    stopping.expect([Fail, Pass, Pass, Pass, Pass]);
    let wrapping = Bench::new("mi210:1").meddling(|simulation, time| {
        let counts = 4_250_000_000 + time.as_millis() as u64 * 280 * 65536 / 1000;
        simulation.pin(0, Field::energy_accumulator, Some(counts % (1 << 32)));
    });
    wrapping.pause(Duration::ZERO);
    wrapping.expect([Pass; 5]);
}

#[test]
fn a_cache_that_outlasts_the_bounds_fails() {
    let mut since = Duration::ZERO;
    let bench = Bench::new("mi300x:1").meddling(move |simulation, time| {
        if time > LENGTH && time - since > Duration::from_millis(28) {
            since = time;
            freeze(simulation);
        }
    });
    let results = bench.expect([Pass, Fail, Pass, Pass, Pass]);
    assert!((27.0..=28.0).contains(&figure(&results[1], "longest_ms")), "{results:?}");
}

#[test]
fn firmware_that_answers_with_the_sample_of_the_read_before_fails() {
    let mut before = Duration::ZERO;
    let bench = Bench::new("mi300x:1").meddling(move |simulation, time| {
        let stamp = (START + std::mem::replace(&mut before, time)).as_millis() as u64 * 100_000;
        simulation.pin(0, Field::firmware_timestamp, Some(stamp));
    });
    let results = bench.expect([Pass, Pass, Fail, Pass, Pass]);
    assert!((30.0..60.0).contains(&figure(&results[2], "usual_ms")), "{results:?}");
}

#[test]
fn a_firmware_clock_with_another_unit_fails() {
    let bench = Bench::new("mi300x:1").meddling(|simulation, time| {
        simulation.pin(0, Field::firmware_timestamp, Some((START + time).as_millis() as u64 * 97_000));
    });
    bench.pause(Duration::ZERO);
    assert!(bench.expect([Pass, Pass, Fail, Pass, Pass])[2].message.contains("the firmware's clock"));
}

#[test]
fn another_monitor_is_not_taken_for_stale_firmware() {
    for spec in ["mi300x:1,linux=7.2,hz=100", "mi210:1,linux=6.12,hz=100"] {
        let bench = Bench::new(spec).meddling(|simulation, _| {
            let now = Duration::from_nanos(simulation.now_ns());
            simulation.set_clock(now - Duration::from_millis(4));
            simulation.file(0, "gpu_metrics");
            simulation.set_clock(now);
        });
        assert!(bench.expect([Pass, Pass, CannotTell, Pass, Pass])[2].message.contains("monitor"));
    }
}

#[test]
fn a_setting_that_does_not_come_back_fails() {
    let results =
        Bench { ignored: "750000000\n", ..Bench::new("mi300x:1") }.expect([Pass, Pass, Pass, Fail, Skipped]);
    assert_eq!(results[3].message, "power_cap was 750000000, and is now 210000000");
    Bench { ignored: "auto\n", ..Bench::new("mi300x:1") }.expect([Pass, Pass, Pass, Pass, Fail]);

    // The driver's files come back, and the firmware keeps the clock down.
    let bench = Bench::new("mi300x:1").meddling(|simulation, _| {
        let [_, highest] = smitap_sim::firmware(simulation, 0).0.ranges[0];
        if highest < 1500 {
            simulation.pin(0, Field::current_gfxclk, Some(highest));
        }
    });
    assert!(bench.expect([Pass, Pass, Pass, Pass, Fail])[4].message.contains("still runs under the limit"));
}

#[test]
fn an_idle_or_sleeping_gpu_is_neither_judged_nor_written_to_nor_woken() {
    for (spec, fault) in [("mi300x:1,idle=0", None), ("radeon", Some(Fault::Suspended))] {
        let bench = Bench::new(spec);
        let simulation = bench.simulation.clone();
        simulation.set_fault(0, fault);
        let results = bench.expect([CannotTell; 5]);
        assert!(results.iter().all(|result| result.message.contains("start a steady load")));
        assert_eq!(smitap_sim::firmware(&simulation, 0).1, 0);
        assert_eq!(simulation.reads(0, "gpu_metrics") == 0, fault.is_some());
    }
}

#[test]
fn a_load_that_moves_or_ends_decides_nothing_that_depends_on_it() {
    let moving = Bench::new("mi300x:1").meddling(|simulation, time| {
        simulation.set_load(0, if time.as_secs() % 4 < 2 { 280.0 } else { 600.0 }).unwrap();
    });
    let results = moving.expect([CannotTell, Pass, Pass, CannotTell, CannotTell]);
    assert_eq!(results[0].message, "the load is not steady: it moved between 280 and 600 W");

    let ending = Bench::new("mi300x:1").meddling(|simulation, time| {
        if time > LENGTH + Duration::from_secs(1) {
            simulation.set_load(0, 100.0).unwrap();
            simulation.set_fault(0, Some(Fault::Idle));
        }
    });
    ending.expect([Pass, CannotTell, CannotTell, CannotTell, CannotTell]);
}

#[test]
fn a_reader_that_is_held_up_decides_nothing_about_times() {
    let bench =
        Bench::new("mi300x:1,hz=250").meddling(|simulation, _| simulation.advance(Duration::from_millis(30)));
    bench.expect([Pass, CannotTell, CannotTell, Pass, Pass]);
}

#[test]
fn what_a_gpu_does_not_have_is_skipped() {
    let results = Bench::new("mi100:1").expect([Skipped, Pass, Skipped, Pass, Skipped]);
    assert!(figure(&results[0], "counts_per_joule") > 0.0);
}
