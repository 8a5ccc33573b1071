//! Eight made-up MI300X on a made-up clock, whose values are as noisy as those of real hardware.

use std::time::Duration;

use smitap::Reading;
use smitap_node::literal;
use smitap_regions::frame::Header;
use smitap_trace::plan::Depth;
use smitap_trace::plan::RecordingPlan;

use crate::simulated;

const MS: i64 = 1_000_000;
const GPUS: usize = 8;

/// The events that move, in the order in which a GPU has their values.
const EVENTS: [&str; 13] = [
    "energy",
    "power",
    "activity",
    "gfx_activity",
    "umc_activity",
    "temperature",
    "clk_sys_current",
    "memory_used",
    "mem_usage_VRAM",
    "energy_timestamp",
    "firmware_timestamp",
    "accumulation_counter",
    "ppt_pwr_violation_acc",
];

/// The samples that `smitap record` takes of a busy node every 10 ms.
///
/// About every 0.7 s a GPU's load jumps. Its power strays by 2 % in each sample, and the sensor lags by 0.1 s, as in
/// the MI300A recording. The sampler is up to 130 µs late, the firmware's samples jitter by 20 µs, activity and the
/// clock move in every sample, and a GPU above 600 W is throttled at random. The video engines are idle.
#[derive(Clone)]
pub struct NoisyNode {
    /// What `record` plans for such a node.
    pub header: Header,
    /// The last sample's readings.
    pub readings: Vec<Reading>,
    /// Each moving column, with its GPU and its place in [`EVENTS`].
    columns: Vec<(usize, usize, usize)>,
    gpus: [Gpu; GPUS],
    random: Random,
    tick_ns: i64,
}

#[derive(Clone, Copy, Default)]
struct Gpu {
    load_watts: f64,
    sensor_watts: f64,
    degrees: f64,
    counts: i64,
    sampled_ns: i64,
    memory: i64,
    throttled: i64,
}

#[derive(Clone)]
struct Random(u64);

impl Random {
    fn below(&mut self, limit: i64) -> i64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (((self.0 >> 32) * limit as u64) >> 32) as i64
    }
}

impl Default for NoisyNode {
    fn default() -> Self {
        let (_, node) = simulated("mi300x:8");
        let plan = RecordingPlan::new(&node, None, Depth::Timeline, &[], Duration::from_millis(10));
        let mut header = literal!(Header { start_ns: 3_000_000_000_000_000, ..plan.expect("a plan").header });
        // A simulation whose clock is moved by hand leaves these out.
        if !header.columns.iter().any(|column| column.event == "energy_timestamp") {
            let clocks = header.columns.iter().filter(|column| column.event == "firmware_timestamp");
            let mut clocks: Vec<_> = clocks.cloned().collect();
            clocks.iter_mut().for_each(|column| column.event = "energy_timestamp".into());
            header.columns.extend(clocks);
        }
        let columns = header.columns.iter().enumerate().filter_map(|(index, column)| {
            Some((index, column.device?, EVENTS.iter().position(|event| *event == column.event)?))
        });
        let (columns, tick_ns) = (columns.collect(), header.start_ns as i64);
        let gpu = Gpu {
            load_watts: 500.0,
            sensor_watts: 500.0,
            degrees: 60.0,
            counts: 10_000_000_000_000,
            sampled_ns: tick_ns - 10 * MS,
            memory: 50 << 30,
            throttled: 0,
        };
        let readings = vec![Reading::ok(0); header.columns.len()];
        Self { header, readings, columns, gpus: [gpu; GPUS], random: Random(1), tick_ns }
    }
}

impl NoisyNode {
    /// Gives a node that has had no sample other noise, and a start that is so many seconds later.
    pub fn restart(&mut self, seed: u64, later_s: u64) {
        let later_ns = later_s as i64 * 1000 * MS;
        (self.random, self.tick_ns) = (Random(1 + seed), self.tick_ns + later_ns);
        self.header.start_ns += later_ns as u64;
        self.gpus.iter_mut().for_each(|gpu| gpu.sampled_ns += later_ns);
    }

    /// Takes the next sample, and gives its time.
    pub fn sample(&mut self) -> u64 {
        let time_ns = self.tick_ns + 50_000 + self.random.below(80_000);
        self.tick_ns += 10 * MS;
        let mut built_ns = time_ns;
        let values: [_; GPUS] = std::array::from_fn(|gpu| {
            built_ns += 110_000 + self.random.below(40_000);
            self.gpus[gpu].values(gpu as i64, built_ns, &mut self.random)
        });
        for &(column, gpu, event) in &self.columns {
            self.readings[column] = Reading::ok(values[gpu][event]);
        }
        time_ns as u64
    }
}

impl Gpu {
    fn values(&mut self, index: i64, built_ns: i64, random: &mut Random) -> [i64; EVENTS.len()] {
        if random.below(70) == 0 {
            self.load_watts = 130.0 + random.below(570) as f64;
            self.memory += (random.below(200) - 100) << 21;
        }
        // Each firmware samples about once a millisecond, on a clock of its own.
        let interval_ns = MS + 137 * index;
        let ticks = (built_ns - 20_000) / interval_ns;
        let sampled_ns = ticks * interval_ns + random.below(20_000);
        let watts = self.load_watts * (0.98 + random.below(4000) as f64 / 1e5);
        self.counts += (watts * (sampled_ns - self.sampled_ns) as f64 * 65536e-9) as i64;
        self.sampled_ns = sampled_ns;
        self.sensor_watts += (watts - self.sensor_watts) / 10.0;
        self.degrees += (40.0 + watts / 15.0 - self.degrees) / 100.0;
        self.throttled += if self.load_watts > 600.0 { random.below(10) } else { 0 };
        let busy = ((self.load_watts / 6.0) as i64 - random.below(6)).min(100);
        [
            self.counts * 15625 / 1024,
            self.sensor_watts as i64 * 1_000_000,
            busy,
            busy,
            busy / 3 + random.below(3),
            self.degrees as i64 * 1000,
            2100 - self.load_watts as i64 / 2 + random.below(32),
            self.memory,
            self.memory,
            built_ns,
            (sampled_ns - 1_234_567 * MS) / 10 * 10,
            ticks,
            self.throttled,
        ]
    }
}
