//! A made-up GPU with a known load, behind the driver's caches, with one fault at a time.

use proptest::prelude::*;

use super::*;
use crate::decode::{Field, Layout, Place, Slot, Table};
use crate::{
    Backend, Fixed, Gap, Key, Plan, Reading, Response, Status, TableTraits, seeded, table_extractors,
};

const MS: u64 = 1_000_000;
/// The time since boot at which each run begins.
const BOOT_MS: u64 = 5_000_000;
const RATED_WATTS: u16 = 750;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The counter steps by this many joules.
    Jump(i64),
    /// One sample's counter is off by this many joules.
    Spike(i64),
    Restart,
    /// The counter does not count for this many ms.
    Stop(u64),
    /// It counts, but shows its old value or all ones.
    Hide(u64),
    Missing(u64),
    /// The firmware's data stands still, and the driver goes on stamping it.
    Hang(u64),
    /// The whole table stands still.
    Freeze(u64),
    /// The counter runs at this many percent of its rate.
    Rate(u64),
    ClockJump,
}

#[derive(Clone, Debug)]
struct ModelGpu {
    /// Levels in watts, each with its length in ms. The last one stays.
    load: Vec<(u64, u64)>,
    /// Whether the sensor is a mean over 4 s, and not over 100 ms.
    averaged: bool,
    /// How long the driver keeps a table, and when in that time it is renewed.
    refresh_ms: u64,
    phase_ms: u64,
    /// Whether the driver stamps each read, as before it had a cache of its own.
    stamps_reads: bool,
    /// How far the table's clock is from the reader's, as in a time namespace.
    offset_ms: u64,
    /// A fault, and the time into the run at which it begins.
    fault: Option<(Fault, u64)>,
}

impl ModelGpu {
    fn steady(fault: Option<(Fault, u64)>) -> Self {
        let load = vec![(500, 0)];
        Self { load, averaged: false, refresh_ms: 1, phase_ms: 0, stamps_reads: false, offset_ms: 0, fault }
    }

    /// The true energy since boot in mJ. The first level has been there all along.
    fn millijoules(&self, ms: u64) -> u64 {
        let (mut from, mut sum) = (0, 0);
        for (n, &(watts, length)) in self.load.iter().enumerate() {
            let to = if n + 1 == self.load.len() { u64::MAX } else { from.max(BOOT_MS) + length };
            sum += watts * (ms.min(to).saturating_sub(from));
            from = to;
        }
        sum
    }

    fn joules(&self, from_ms: u64, to_ms: u64) -> f64 {
        (self.millijoules(BOOT_MS + to_ms) - self.millijoules(BOOT_MS + from_ms)) as f64 / 1e3
    }

    /// The table's counter, power, system stamp and firmware stamp.
    fn table(&self, now_ms: u64) -> [u64; 4] {
        let (fault, at) = self.fault.map_or((None, u64::MAX), |(fault, at)| (Some(fault), BOOT_MS + at));
        let mut ms = now_ms - (now_ms + self.phase_ms) % self.refresh_ms;
        let mut built_ms = if self.stamps_reads { now_ms } else { ms };
        let fault = fault.filter(|_| ms >= at);
        match fault {
            Some(Fault::Hang(length)) if ms < at + length => ms = at,
            Some(Fault::Freeze(length)) if ms < at + length => (ms, built_ms) = (at, at),
            _ => {}
        }
        let true_mj = self.millijoules(ms);
        let shown_mj = match fault {
            Some(Fault::Jump(joules)) => true_mj.checked_add_signed(1000 * joules),
            Some(Fault::Spike(joules)) if ms < at + 20 => true_mj.checked_add_signed(1000 * joules),
            Some(Fault::Restart) => Some(true_mj - self.millijoules(at)),
            Some(Fault::Stop(length)) => {
                Some(true_mj - (self.millijoules(ms.min(at + length)) - self.millijoules(at)))
            }
            Some(Fault::Hide(length)) if ms < at + length => Some(self.millijoules(at)),
            Some(Fault::Missing(length)) if ms < at + length => None,
            Some(Fault::Rate(percent)) => {
                Some(self.millijoules(at) + (true_mj - self.millijoules(at)) * percent / 100)
            }
            _ => Some(true_mj),
        };
        let lag_ms = if self.averaged { 4000 } else { 100 };
        let firmware_ms = ms - 1234 + if fault == Some(Fault::ClockJump) { 77_000 } else { 0 };
        [
            shown_mj.map_or(u64::MAX, |mj| mj * 65536 / 1000),
            (true_mj - self.millijoules(ms - lag_ms)) / lag_ms,
            (built_ms + self.offset_ms) * MS,
            firmware_ms * MS / 10,
        ]
    }
}

struct Driver<'a> {
    gpu: &'a ModelGpu,
    now_ms: u64,
    layout: Layout,
    bytes: Vec<u8>,
}

impl Backend for Driver<'_> {
    type Query = ();

    fn fetch<'a>(&'a mut self, (): &'a mut ()) -> Result<Response<'a>, Gap> {
        self.bytes = self.gpu.table(self.now_ms).map(u64::to_ne_bytes).concat();
        Ok(Response::Table(Table::with_layout(&self.bytes, &self.layout)))
    }
}

/// The readings of `energy`, `power`, both clocks and `energy_consumed` at these times into the run.
fn read(gpu: &ModelGpu, times_ms: impl Iterator<Item = u64>) -> Vec<(u64, [Reading; 5])> {
    let (mut plan, mut layout) = (Plan::<(), Fixed<5>>::default(), Layout::EMPTY);
    let power = if gpu.averaged { Field::average_socket_power } else { Field::curr_socket_power };
    let fields = [Field::energy_accumulator, power, Field::system_clock_counter, Field::firmware_timestamp];
    (0..)
        .step_by(8)
        .zip(fields)
        .for_each(|(offset, field)| layout.put(field, Slot { offset, width: 8, count: 1 }));
    let traits = TableTraits { place: Place::default(), xcds: 1, counts_energy: true };
    for name in ["energy", "power", "energy_timestamp", "firmware_timestamp", "energy_consumed"] {
        let extractor = table_extractors(Key::parse(name).unwrap(), traits).next().unwrap();
        plan.add((), extractor.rated_for(|| Some(RATED_WATTS))).unwrap();
    }
    let mut driver = Driver { gpu, now_ms: 0, layout, bytes: Vec::new() };
    let read = |ms| {
        let mut readings = [Reading::PENDING; 5];
        driver.now_ms = BOOT_MS + ms;
        plan.read(&mut driver, (BOOT_MS + ms) * MS, &mut readings);
        ((BOOT_MS + ms) * MS, readings)
    };
    times_ms.map(read).collect()
}

/// The intervals of samples at these times into the run.
fn metered(
    gpu: &ModelGpu,
    times_ms: impl Iterator<Item = u64>,
    period_ms: u64,
    end_ms: u64,
) -> Vec<Interval> {
    let spec =
        MeterSpec { most_watts: most_watts(RATED_WATTS), cache_ns: CACHE_NS, period_ns: period_ms * MS };
    let (mut meter, mut intervals, end_ns) = (Meter::new(spec), Vec::new(), (BOOT_MS + end_ms) * MS);
    for (time_ns, [energy, power, system_clock, firmware_clock, _]) in read(gpu, times_ms) {
        if meter.has_passed(end_ns) {
            break;
        }
        meter.push(&MeterInput { time_ns, energy, power, system_clock, firmware_clock });
        intervals.extend(std::iter::from_fn(|| meter.pop()));
    }
    intervals.into_iter().chain(meter.rest(end_ns)).collect()
}

/// The intervals of a run, as a recorder takes them: after the last sample it waits for the tables that bound it.
fn intervals(gpu: &ModelGpu, length_ms: u64, period_ms: u64) -> Vec<Interval> {
    let times = (0..length_ms).step_by(period_ms as usize).chain(length_ms..length_ms + 60);
    metered(gpu, times, period_ms, length_ms)
}

fn energy(intervals: &[Interval], from_ms: u64, to_ms: u64) -> Energy {
    intervals
        .iter()
        .filter_map(|interval| interval.during((BOOT_MS + from_ms) * MS, (BOOT_MS + to_ms) * MS))
        .sum()
}

fn figure(intervals: &[Interval], from_ms: u64, to_ms: u64) -> (f64, &'static str) {
    let energy = energy(intervals, from_ms, to_ms);
    (energy.joules().unwrap_or(f64::NAN), energy.quality())
}

/// The counter holds 2^-16 J, so the truth may pass a bound by its rounding.
fn holds(energy: Energy, truth: f64) -> bool {
    energy.bounds().is_some_and(|(low, high)| low - 1e-4 <= truth && truth <= high + 1e-4)
}

#[track_caller]
fn assert_run(gpu: &ModelGpu, length_ms: u64, joules: f64, quality: &str) {
    let found = figure(&intervals(gpu, length_ms, 10), 0, length_ms);
    assert!((found.0 - joules).abs() <= 0.02 * joules && found.1 == quality, "{found:?} for {gpu:?}");
}

#[test]
fn a_counter_that_cannot_be_right_gives_way_to_the_sensor() {
    use Fault::*;
    // One bad step leaves a run of 2 s within 5 %, and a longer fault does not.
    for fault in [
        Jump(5000),
        Jump(1_000_000_000),
        Jump(-5000),
        Jump(40),
        Spike(5000),
        Spike(-2_000_000),
        Restart,
        ClockJump,
    ] {
        let gpu = ModelGpu::steady(Some((fault, 700)));
        assert_run(&gpu, 2000, 1000.0, "measured");
        assert_eq!(figure(&intervals(&gpu, 2000, 10), 650, 750).1, "interrupted", "{fault:?}");
    }
    for fault in [Stop(450), Hide(450), Missing(450), Rate(50), Rate(200), Rate(112)] {
        assert_run(&ModelGpu::steady(Some((fault, 700))), 2000, 1000.0, "interrupted");
    }
    assert_run(&ModelGpu::steady(Some((Stop(9000), 0))), 300, 150.0, "interrupted");
}

#[test]
fn the_hardware_counter_alone_makes_no_impossible_step_either() {
    let gpu = ModelGpu::steady(Some((Fault::Jump(5000), 700)));
    for period_ms in [10, 2000] {
        let readings = read(&gpu, (0..=2000).step_by(period_ms));
        let totals: Vec<_> = readings.iter().map(|(_, readings)| readings[4]).collect();
        assert_eq!(
            (totals.last().unwrap().value().unwrap() - totals[0].value().unwrap() + 500) / 1000,
            1_000_000
        );
        assert_eq!(totals.iter().filter(|total| total.status() == Status::Estimated).count(), 1);
    }
}

#[test]
fn nothing_is_made_up_from_a_table_that_stands_still() {
    for (fault, offset_ms) in
        [(Fault::Freeze(9000), 0), (Fault::Freeze(9000), 60_000), (Fault::Hang(9000), 60_000)]
    {
        let gpu = ModelGpu { offset_ms, ..ModelGpu::steady(Some((fault, 1000))) };
        assert_run(&gpu, 2000, 502.0, "interrupted");
    }
    // Even a reader who looks only twice is told, if the table's clock is the machine's.
    let readings = read(&ModelGpu::steady(Some((Fault::Freeze(9000), 1000))), [0, 2000].into_iter());
    assert_eq!(readings[1].1.map(Reading::status), [Status::Busy; 5]);
}

#[test]
fn short_runs_are_timed_by_the_tables_own_clock() {
    for (length_ms, phase_ms) in (15..=60).flat_map(|length| (0..12).map(move |phase| (length, phase))) {
        let gpu = ModelGpu { refresh_ms: 12, phase_ms, ..ModelGpu::steady(None) };
        let (joules, _) = figure(&intervals(&gpu, length_ms, 10), 0, length_ms);
        assert!((joules / gpu.joules(0, length_ms) - 1.0).abs() < 0.003, "{joules} J in {length_ms} ms");
    }
}

#[test]
fn a_sensor_that_takes_4_s_to_follow_a_step_casts_no_doubt() {
    for load in [vec![(90, 500), (560, 0)], vec![(560, 500), (90, 0)], [(90, 1000), (560, 1000)].repeat(6)] {
        let gpu = ModelGpu { load, averaged: true, ..ModelGpu::steady(None) };
        assert_run(&gpu, 12_000, gpu.joules(0, 12_000), "measured");
    }
}

#[test]
fn a_stalled_sampler_costs_only_the_calls_with_an_edge_in_the_stall() {
    let gpu = ModelGpu::steady(None);
    let intervals = metered(&gpu, (0..200).step_by(10).chain((3200..=3400).step_by(10)), 10, 3400);
    let (joules, quality) = figure(&intervals, 100, 3300);
    assert!((joules - 1600.0).abs() < 1e-3 && quality == "measured", "{joules} J, {quality}");
    assert_eq!(figure(&intervals, 100, 1700).1, "interrupted");
}

#[test]
fn doubts_are_listed_gravest_first() {
    let verdict = Verdict::ESTIMATED | Verdict::INTERRUPTED | Verdict::SHARED;
    assert_eq!(verdict.doubts().collect::<Vec<_>>(), ["interrupted", "shared", "estimated"]);
}

#[test]
fn a_part_of_an_interval_has_the_bounds_that_the_most_power_allows() {
    // 10 J in 20 ms, at no more than 1,000 W.
    let interval =
        Interval { to_ns: 20 * MS, microjoules: Some(1e7), most_watts: 1000.0, ..Interval::default() };
    let bounds = |to_ms| interval.during(0, to_ms * MS).unwrap().bounds().unwrap();
    assert_eq!([2, 10, 19, 20].map(bounds), [(0.0, 2.0), (0.0, 10.0), (9.0, 10.0), (10.0, 10.0)]);
}

#[test]
fn an_interval_is_divided_by_the_levels_of_its_neighbours() {
    // 700 W for 15 ms and then 150 W for 5 ms, of which a straight line would give the first part 8.4 J.
    let neighbour_watts = [Some(700.0), Some(150.0)];
    let mut interval = Interval {
        to_ns: 20 * MS,
        microjoules: Some(11.25e6),
        most_watts: 1125.0,
        neighbour_watts,
        ..Interval::default()
    };
    interval.divide(15 * MS, 15 * MS);
    assert!((interval.between(0, 15 * MS) - 10.5e6).abs() < 1.0);
}

/// The faults that time, the rating or the sensor can tell from a load that changes at any moment.
fn any_fault() -> impl Strategy<Value = Fault> {
    let joules = || prop_oneof![40..10_000i64, -500_000..-40i64, Just(1_000_000_000)];
    let length_ms = || 60..3000u64;
    prop_oneof![
        joules().prop_map(Fault::Jump),
        joules().prop_map(Fault::Spike),
        Just(Fault::Restart),
        Just(Fault::ClockJump),
        length_ms().prop_map(Fault::Stop),
        length_ms().prop_map(Fault::Hide),
        length_ms().prop_map(Fault::Missing),
        length_ms().prop_map(Fault::Hang),
        length_ms().prop_map(Fault::Freeze),
    ]
}

fn any_gpu() -> impl Strategy<Value = ModelGpu> {
    let load = prop::collection::vec((130..750u64, 50..1500u64), 1..8);
    let refresh_ms = prop::sample::select(vec![1, 2, 6, 8, 12, 20]);
    let offset_ms = prop::sample::select(vec![0, 86_400_000]);
    (load, any::<bool>(), refresh_ms, 0..20u64, any::<bool>(), offset_ms).prop_map(
        |(load, averaged, refresh_ms, phase_ms, stamps_reads, offset_ms)| ModelGpu {
            load,
            averaged,
            refresh_ms,
            phase_ms,
            stamps_reads,
            offset_ms,
            fault: None,
        },
    )
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn the_truth_lies_within_the_bounds_whatever_the_fault(
        gpu in any_gpu(),
        fault in prop::option::weighted(0.8, (any_fault(), 0..3000u64)),
        length_ms in prop_oneof![10..200u64, 200..3000u64],
        period_ms in prop::sample::select(vec![2, 5, 10, 10, 10]),
        calls in prop::collection::vec((0.0..1.0f64, 0.0..1.0f64), 4),
    ) {
        let gpu = ModelGpu { fault: fault.map(|(fault, at_ms)| (fault, at_ms % length_ms)), ..gpu };
        let intervals = intervals(&gpu, length_ms, period_ms);
        let calls = calls.into_iter().map(|(a, b)| (a.min(b), a.max(b)));
        for (from, to) in calls.chain([(0.0, 1.0)]) {
            let (from_ms, to_ms) = ((from * length_ms as f64) as u64, (to * length_ms as f64) as u64);
            let (energy, truth) = (energy(&intervals, from_ms, to_ms), gpu.joules(from_ms, to_ms));
            prop_assert!(from_ms == to_ms || holds(energy, truth), "{energy:?} for {truth} J from {from_ms} to {to_ms} ms");
        }
    }

    #[test]
    fn a_faultless_run_of_ten_seconds_is_measured(
        gpu in any_gpu(),
        length_ms in 10_000..11_000u64,
        period_ms in prop::sample::select(vec![20, 100, 1000]),
    ) {
        let ((joules, quality), truth) = (figure(&intervals(&gpu, length_ms, period_ms), 0, length_ms), gpu.joules(0, length_ms));
        prop_assert!(quality == "measured" && (joules - truth).abs() <= 0.05 * truth, "{joules} J, {quality}, for {truth} J");
    }
}
