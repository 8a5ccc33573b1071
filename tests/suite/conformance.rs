//! One suite of faults for every backend. GPU 1 of three is made to misbehave: the others must never be
//! interrupted, the gap must show, and GPU 1 must come back by itself with totals that have not jumped.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use smitap::{Event, EventSet, Fault, Field, Reading, Simulation, Smitap, Source, Status};
use smitap_tests::{BACKENDS, Rig, Ruling, eventually, intercept, opened, read_once, simulated};

const NAMES: [&str; 4] = ["energy", "util_counter_gfx", "power", "temperature"];
/// Longer than `eventually` waits, so that a test that needs the read to end fails.
const STUCK: Duration = Duration::from_secs(45);

/// Beside an MI210, every fault is staged on each of these simulated nodes.
const SIMULATED: [&str; 7] = [
    "mi210:3,linux=6.1,hz=100",
    "mi210:3,linux=6.12,hz=250,allow=2",
    "mi300x:3,linux=6.12,hz=250",
    "mi300x:3,linux=7.2,hz=250,partition=CPX,allow=11",
    "mi300a:3,linux=7.2,hz=100",
    "mi355x:3,hz=1000",
    "mi300x-vf:3",
];

/// A node of three GPUs on which faults can be staged.
trait Stage {
    fn open(&self) -> Smitap;
    fn pass(&self, seconds: u64);
    fn fault(&self, fault: Option<Fault>);
    fn pin(&self, field: Field, value: u64);
    fn set_table(&self, change: fn(&mut Vec<u8>));
}

impl Stage for (Simulation, Smitap) {
    fn open(&self) -> Smitap {
        self.0.set_clock(Duration::from_secs(3600));
        self.0.set_file(1, "power/control", "auto\n");
        Smitap::open_with(&smitap::Options::default().simulation(self.0.clone())).unwrap()
    }

    fn pass(&self, seconds: u64) {
        self.0.advance(Duration::from_secs(seconds));
        self.0.restore_table(1);
    }

    fn fault(&self, fault: Option<Fault>) {
        self.0.set_fault(1, fault);
    }

    fn pin(&self, field: Field, value: u64) {
        self.0.pin(1, field, Some(value));
    }

    fn set_table(&self, change: fn(&mut Vec<u8>)) {
        let mut table = self.0.file(1, "gpu_metrics");
        change(&mut table);
        self.0.set_file(1, "gpu_metrics", table);
    }
}

/// The rig, where errors and delays come from the system calls on the GPU's files.
struct Rigged<'a> {
    rig: &'a Rig,
    source: Source,
    verdict: Arc<Mutex<Ruling>>,
}

impl<'a> Rigged<'a> {
    fn new(rig: &'a Rig, source: Source) -> Self {
        Self::holding(rig, source, libc::SYS_pread64)
    }

    /// A slow GPU holds this system call: `pread` is smitap's, and `read` the library's.
    fn holding(rig: &'a Rig, source: Source, held: i64) -> Self {
        let verdict = Arc::new(Mutex::new(Ruling::Allow));
        let shared = verdict.clone();
        intercept(&[libc::SYS_read, libc::SYS_pread64], move |call| {
            let sensor = |file: PathBuf| {
                file.iter().any(|part| part == "0000:25:00.0") && !file.ends_with("runtime_status")
            };
            match *shared.lock().unwrap() {
                Ruling::Hold(_) if call.number != held => Ruling::Allow,
                verdict if call.file().is_some_and(sensor) => verdict,
                _ => Ruling::Allow,
            }
        });
        Self { rig, source, verdict }
    }

    fn write(&self, file: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.rig.gpu_folder(1).join(file), bytes).unwrap();
        // The library keeps a table for a millisecond.
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Stage for Rigged<'_> {
    fn open(&self) -> Smitap {
        self.write("power/control", "auto\n");
        opened(self.source)
    }

    fn pass(&self, seconds: u64) {
        self.rig.advance(seconds as f64);
    }

    fn fault(&self, fault: Option<Fault>) {
        *self.verdict.lock().unwrap() = match fault {
            Some(Fault::Resetting { old_driver }) => {
                Ruling::Fail(if old_driver { libc::EPERM } else { libc::EBUSY })
            }
            Some(Fault::Removed) => Ruling::Fail(libc::ENODEV),
            // A read that got through would show as busy, not as asleep.
            Some(Fault::Suspended) => Ruling::Fail(libc::EBUSY),
            Some(Fault::Slow(time)) => Ruling::Hold(time),
            _ => Ruling::Allow,
        };
        self.write(
            "power/runtime_status",
            if fault == Some(Fault::Suspended) { "suspended\n" } else { "active\n" },
        );
    }

    fn pin(&self, field: Field, value: u64) {
        self.rig.pin(1, &[(field.name(), value as i64)]);
    }

    fn set_table(&self, change: fn(&mut Vec<u8>)) {
        let mut table = std::fs::read(self.rig.gpu_folder(1).join("gpu_metrics")).unwrap();
        change(&mut table);
        self.write("gpu_metrics", table);
    }
}

fn events(node: &Smitap, names: [&str; 4]) -> Vec<Event> {
    let gpus = node.devices().iter().filter(|device| device.partition == 0);
    gpus.flat_map(|gpu| names.map(|name| node.event(&format!("{name}:device={}", gpu.index)).unwrap()))
        .collect()
}

/// Reads all three GPUs, holds the other two to their values, and returns GPU 1's.
struct Watch {
    set: EventSet,
    cap_microwatts: i64,
}

impl Watch {
    fn new(stage: &dyn Stage) -> Self {
        let node = stage.open();
        let cap_microwatts = read_once(&node, "power_cap_range_max:device=0").value().unwrap();
        Self { set: node.set_of(events(&node, NAMES)).unwrap(), cap_microwatts }
    }

    #[track_caller]
    fn read(&mut self) -> [Reading; 4] {
        let all = self.set.read();
        assert!(all[..4].iter().chain(&all[8..]).all(|reading| reading.status() == Status::Ok), "{all:?}");
        all[4..8].try_into().unwrap()
    }

    #[track_caller]
    fn expect_gap(&mut self, status: Status) {
        assert_eq!(self.read().map(Reading::status), [status; 4]);
    }

    /// Totals may have risen by what the highest power cap and full activity give in that many seconds.
    #[track_caller]
    fn expect_back(&mut self, before: [Reading; 4], seconds: i64) -> [Reading; 4] {
        let mut after = before;
        eventually("the GPU is back", || {
            (after = self.read(), after.iter().all(|reading| reading.value().is_some())).1
        });
        for (index, most) in [(0, self.cap_microwatts * seconds), (1, 100_000 * seconds)] {
            let rise = after[index].value().unwrap() - before[index].value().unwrap();
            assert!((0..=most).contains(&rise), "{} rose by {rise}", NAMES[index]);
        }
        after
    }
}

fn a_reset(stage: &dyn Stage) {
    let mut watch = Watch::new(stage);
    for (old_driver, restart) in [(true, 1400), (false, 10)] {
        let before = watch.read();
        stage.fault(Some(Fault::Resetting { old_driver }));
        watch.expect_gap(Status::Busy);
        stage.fault(None);
        stage.pin(Field::energy_accumulator, restart << 16);
        stage.pin(Field::gfx_activity_acc, restart);
        stage.pass(5);
        let restarted = watch.expect_back(before, 5);
        assert_eq!(
            restarted.map(Reading::status),
            [Status::Estimated, Status::Estimated, Status::Ok, Status::Ok]
        );
        // A second later the counter has risen by what the power sensor gives, and is trusted again.
        let joules = restarted[2].value().unwrap() / 1_000_000;
        stage.pass(1);
        stage.pin(Field::energy_accumulator, (restart + joules as u64) << 16);
        assert_eq!(watch.read()[0], Reading::ok(restarted[0].value().unwrap() + joules * 1_000_000));
    }
}

fn a_removal(stage: &dyn Stage) {
    let mut watch = Watch::new(stage);
    let before = watch.read();
    stage.fault(Some(Fault::Removed));
    watch.expect_gap(Status::Lost);
    stage.pass(1);
    assert!(watch.read().iter().all(|reading| reading.status() == Status::Lost));
    stage.fault(None);
    stage.pass(1);
    watch.expect_back(before, 2);
}

fn a_suspend(stage: &dyn Stage) {
    let mut watch = Watch::new(stage);
    let before = watch.read();
    stage.fault(Some(Fault::Suspended));
    watch.expect_gap(Status::Asleep);
    stage.pass(10);
    stage.fault(None);
    watch.expect_back(before, 10);
}

fn short_and_garbled_tables(stage: &dyn Stage) {
    let mut watch = Watch::new(stage);
    let damages: [fn(&mut Vec<u8>); 6] = [
        Vec::clear,
        |t| t.truncate(2),
        |t| t.truncate(20),
        |t| t.truncate(100),
        |t| t[3] = 77,
        |t| t.fill(b'x'),
    ];
    for damage in damages {
        let before = watch.read();
        stage.set_table(damage);
        watch.expect_gap(Status::Malformed);
        stage.pass(1);
        assert_eq!(watch.expect_back(before, 1).map(Reading::status), [Status::Ok; 4]);
    }
}

fn a_wrap(stage: &dyn Stage) {
    stage.pin(Field::gfx_activity_acc, 0xffff_ff00);
    let mut watch = Watch::new(stage);
    assert_eq!(watch.read()[1], Reading::ok(0xffff_ff00));
    stage.pin(Field::gfx_activity_acc, 0x100);
    assert_eq!(watch.read()[1], Reading::ok(0x1_0000_0100));
}

fn a_clock_that_jumps(stage: &dyn Stage) {
    // Without a counter the energy depends on the clock.
    stage.pin(Field::energy_accumulator, u64::MAX);
    let mut watch = Watch::new(stage);
    let mut before = watch.read();
    for seconds in [5, 4_000_000] {
        stage.pin(Field::system_clock_counter, seconds * 1_000_000_000);
        before = watch.expect_back(before, 10);
    }
}

/// Waits for fifty frames in a row of which something holds. On a busy machine, any GPU's value can be late in a few.
#[track_caller]
fn lasting(what: &str, frames: &mut smitap::Frames, holds: impl Fn(&[Reading]) -> bool) {
    let mut next = || holds(frames.wait_for(Duration::from_secs(10)).expect("frames keep coming").readings);
    eventually(what, || (0..50).all(|_| next()));
}

fn a_read_that_blocks(stage: &dyn Stage) {
    let node = stage.open();
    let period = Duration::from_millis(5);
    // The library gives the last two by calls of their own.
    let events = events(&node, ["energy", "power", "power_cap", "ecc_gfx_correctable"]);
    let sampler = node.sampler_of(events, period).unwrap();
    let mut frames = sampler.frames();
    let mut until = |status: Status| {
        lasting(&format!("only GPU 1 is {status}"), &mut frames, |frame| {
            // Behind a stuck call of the library their reads wait a while, and can be old enough to be estimates.
            frame[..4].iter().chain(&frame[8..]).all(|reading| reading.value().is_some())
                && frame[4..8].iter().all(|reading| reading.status() == status)
        });
    };
    stage.fault(Some(Fault::Slow(Duration::from_secs(2))));
    until(Status::Busy);
    stage.fault(None);
    until(Status::Ok);
    stage.fault(Some(Fault::Slow(STUCK)));
    until(Status::Busy);
    let stopping = std::thread::spawn(|| sampler.stop());
    eventually("the stop returns", || stopping.is_finished());
}

fn in_the_rig(other: &str, source: Source, fault: fn(&dyn Stage)) {
    for node in ["mi210", other] {
        let words: Vec<_> = node.split(' ').chain(["--gpus", "3"]).collect();
        Rig::inside(words[0], &words[1..], |rig| fault(&Rigged::new(rig, source)));
    }
}

/// The rig takes longer, so there each fault is staged on an MI210 and on one other node.
macro_rules! conformance {
    ($($fault:ident on $node:literal)*) => {$(
        mod $fault {
            use super::*;

            #[test]
            fn simulated_node() {
                super::$fault(&simulated("mi210:3"));
            }

            #[test]
            fn other_simulated_nodes() {
                for spec in SIMULATED {
                    println!("{spec}");
                    super::$fault(&simulated(spec));
                }
            }

            #[test]
            #[ignore = "needs the rig"]
            fn sysfs() {
                in_the_rig($node, Source::Sysfs, super::$fault);
            }

            #[test]
            #[ignore = "needs the rig"]
            fn amdsmi() {
                in_the_rig($node, Source::Amdsmi, super::$fault);
            }
        }
    )*};
}

conformance! {
    a_reset on "mi355x --hz 250"
    a_removal on "mi300x --partition DPX --allow 2,3"
    a_suspend on "mi210 --linux 6.1 --hz 100"
    short_and_garbled_tables on "mi300a --linux 6.12"
    a_wrap on "mi300x --linux 6.12"
    a_clock_that_jumps on "mi300a --linux 7.2 --hz 1000"
    a_read_that_blocks on "mi300x-vf"
}

#[test]
#[ignore = "needs the rig"]
fn a_read_that_blocks_inside_the_library_holds_up_no_other_gpu() {
    Rig::inside("mi210", &["--gpus", "3"], |rig| {
        a_read_that_blocks(&Rigged::holding(rig, Source::Amdsmi, libc::SYS_read))
    });
}

#[test]
fn a_hive_that_blocks_as_one_holds_up_no_other_gpu() {
    let (simulation, node) = simulated("mi300x:8");
    let sampler = node.sampler_of(node.events("power").unwrap(), Duration::from_millis(5)).unwrap();
    let mut frames = sampler.frames();
    for (fault, status) in [(Some(Fault::Slow(Duration::from_secs(2))), Status::Busy), (None, Status::Ok)] {
        (0..6).for_each(|gpu| simulation.set_fault(gpu, fault));
        lasting(&format!("only the hive is {status}"), &mut frames, |frame| {
            frame.iter().map(|reading| reading.status()).eq([status; 6].into_iter().chain([Status::Ok; 2]))
        });
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_gpu_that_returns_under_another_card_number_keeps_its_totals() {
    for source in BACKENDS {
        // The argument tells the two calls apart.
        let gpus = if source == Source::Sysfs { "2" } else { "3" };
        Rig::inside("mi210", &["--gpus", gpus], |rig| {
            let names = ["ecc_gfx_correctable", "mem_usage_VRAM", "temp_current_sensor=1"];
            let mut set = opened(source).set(&names.map(|name| format!("{name}:device=1"))).unwrap();
            let (folder, cards) = (rig.gpu_folder(1), rig.gpu_folder(1).join("drm"));
            let hold = |errors: i64, bytes: i64| {
                rig.pin(1, &[("temperature_hotspot", bytes % 100)]);
                std::fs::write(folder.join("ras/gfx_err_count"), format!("ue: 0\nce: {errors}\n")).unwrap();
                std::fs::write(folder.join("mem_info_vram_used"), format!("{bytes}\n")).unwrap();
            };
            hold(500, 1050);
            set.reset().unwrap();
            hold(503, 1051);
            assert_eq!(set.read(), [3, 1051, 51].map(Reading::ok));

            std::fs::rename(cards.join("card2"), cards.join("card99")).unwrap();
            hold(507, 1052);
            assert_eq!(set.read(), [7, 1052, 52].map(Reading::ok));
            // The driver's count starts again.
            hold(0, 1053);
            assert_eq!(set.read(), [Reading::estimated(7), Reading::ok(1053), Reading::ok(53)]);

            std::fs::rename(cards.join("card99"), cards.join("card2")).unwrap();
            hold(2, 1054);
            assert_eq!(set.read(), [9, 1054, 54].map(Reading::ok));
        });
    }
}

#[test]
#[ignore = "needs the rig"]
fn what_is_made_while_a_gpu_sleeps_reads_the_others_and_later_everything() {
    Rig::inside("mi210", &["--gpus", "3"], |rig| {
        let stage = Rigged::new(rig, Source::Amdsmi);
        let library_is_loaded = || std::fs::read_to_string("/proc/self/maps").unwrap().contains("libamd_smi");
        rig.pin(0, &[("average_socket_power", 77)]);
        stage.fault(Some(Fault::Suspended));
        let (node, names) = (stage.open(), ["power:device=0", "power:device=1", "uuid_length:device=0"]);
        let mut set = node.set(&names).unwrap();
        let sampler = node.sampler(&names, Duration::from_millis(5)).unwrap();
        let mut both = || {
            let mut frame = [Reading::PENDING; 3];
            sampler.latest(&mut frame).unwrap();
            [set.read().try_into().unwrap(), frame]
        };
        for readings in both() {
            assert_eq!(readings[0], Reading::ok(77_000_000));
            assert_eq!(readings.map(Reading::status)[1..], [Status::Asleep; 2]);
        }
        assert!(!library_is_loaded());
        stage.fault(None);
        eventually("every event has a value", || {
            both().as_flattened().iter().all(|r| r.status() == Status::Ok)
        });
        assert_eq!(both().map(|readings| readings[2]), [Reading::ok(36); 2]);
    });
}

#[test]
fn a_gpu_that_returns_under_another_hwmon_number_is_found_again() {
    let (simulation, node) = simulated("radeon:2");
    let mut set = node.set(&["power:device=1"]).unwrap();
    simulation.set_fault(1, Some(Fault::Removed));
    assert_eq!(set.read()[0].status(), Status::Lost);
    assert_eq!(read_once(&node, "gfx_activity:device=1").status(), Status::Lost);
    simulation.set_fault(1, None);
    eventually("the GPU is back", || set.read()[0].status() == Status::Ok);
}
