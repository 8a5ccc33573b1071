//! Seeded loads with regions, on a made-up clock, for holding the bounds to the truth.
//!
//! The load is a list of levels, so its joules between any two moments are known exactly. A model of the firmware and
//! of the driver's caches makes the tables. The edges go through the real log and merger, and the frames into a real job.

use smitap::{Energy, Reading};
use smitap_node::literal;
use smitap_node::os::chunks::Chunks;
use smitap_regions::edges::{Action, LogReader, Merger, ProcessLog};
use smitap_regions::frame::{Column, Ending, Frame, Gpu, Header};
use smitap_trace::job::Job;

const US: u64 = 1000;
const MS: u64 = 1000 * US;
const START_NS: u64 = 5_000_000 * MS;
const RATED_WATTS: u16 = 750;
/// The part may pass its cap by half.
const MOST_WATTS: u64 = 1125;
/// The periods of the firmware, of the caches and of the samplers, near which a periodic load is hardest to see.
const PERIODS_US: [u64; 9] = [1000, 2000, 6000, 8000, 10_000, 12_000, 20_000, 100_000, 1_000_000];

struct Random(u64);

impl Random {
    fn below(&mut self, end: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % end
    }

    fn within(&mut self, from: u64, end: u64) -> u64 {
        from + self.below(end - from)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }
}

/// Levels of power, each with its start and the nanojoules before it.
#[derive(Default)]
struct Load(Vec<(u64, u64, u64)>);

impl Load {
    fn set(&mut self, from_ns: u64, watts: u64) {
        let before_nj = if self.0.is_empty() { 0 } else { self.nanojoules(from_ns) };
        self.0.push((from_ns, watts, before_nj));
    }

    fn nanojoules(&self, ns: u64) -> u64 {
        let (from_ns, watts, before_nj) = self.0[self.0.partition_point(|level| level.0 <= ns) - 1];
        before_nj + watts * (ns - from_ns)
    }

    /// The joules of the time in which at least one of these spans was open.
    fn joules(&self, spans: impl Iterator<Item = (u64, u64)>) -> f64 {
        let mut spans: Vec<_> = spans.collect();
        spans.sort_unstable();
        let (mut reached_ns, mut sum_nj) = (0, 0);
        for (from_ns, to_ns) in spans {
            let from_ns = from_ns.max(reached_ns);
            reached_ns = to_ns.max(from_ns);
            sum_nj += self.nanojoules(reached_ns) - self.nanojoules(from_ns);
        }
        sum_nj as f64 / 1e9
    }
}

/// How the driver keeps tables.
#[derive(Clone, Copy, Debug)]
pub struct Cache {
    /// The length of a scheduler tick, and the ticks after which a table expires. With none, every read asks the firmware.
    ticks: Option<(u64, u64)>,
    /// Whether the driver stamps every read anew, as it did before it cached finished tables.
    stamps_reads: bool,
}

impl Cache {
    /// No cache, and those that keep a table for up to 6, 12 and 20 ms.
    pub const ALL: [Self; 4] =
        [Self::of(None), Self::of(Some((MS, 6))), Self::of(Some((4 * MS, 3))), Self::of(Some((10 * MS, 2)))];

    const fn of(ticks: Option<(u64, u64)>) -> Self {
        Self { ticks, stamps_reads: false }
    }

    fn expiry_ns(&self, built_ns: u64) -> u64 {
        self.ticks.map_or(built_ns, |(tick_ns, life)| (built_ns / tick_ns + life) * tick_ns)
    }
}

/// A load with its calls, and how it is sampled.
pub struct Scene {
    load: Load,
    /// Each call's region, begin and end.
    calls: Vec<(u32, u64, u64)>,
    end_ns: u64,
    cache: Cache,
    period_ns: u64,
    /// How long after an edge a table is read for it, if any is.
    edge_read_ns: Option<u64>,
    /// A time in which the sampler is stopped.
    stall: (u64, u64),
    /// When in each millisecond the firmware takes its sample, and by how many parts in a million its clock is fast.
    firmware: (u64, i64),
}

/// A figure, and the joules that the load truly drew for it.
#[derive(Debug)]
pub struct Judged {
    /// What it is a figure of.
    pub what: &'static str,
    /// The time that it lies in, from the scene's start.
    pub span_ms: (f64, f64),
    /// What smitap gave.
    pub energy: Energy,
    /// The truth.
    pub joules: f64,
}

impl Judged {
    /// Whether the truth lies within the bounds, but for the counter's rounding to microjoules.
    pub fn holds(&self) -> bool {
        self.energy
            .bounds()
            .is_some_and(|(low, high)| low - 1e-5 <= self.joules && self.joules <= high + 1e-5)
    }
}

impl std::fmt::Debug for Scene {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { cache, period_ns, edge_read_ns, firmware, .. } = self;
        write!(f, "{cache:?}, every {period_ns} ns, {edge_read_ns:?} ns after edges, firmware {firmware:?}")
    }
}

impl Scene {
    fn new(cache: Cache, period_ns: u64, length_ns: u64) -> Self {
        let (mut load, end_ns) = (Load::default(), START_NS + length_ns);
        load.set(0, 150);
        Self {
            load,
            calls: Vec::new(),
            end_ns,
            cache,
            period_ns,
            edge_read_ns: None,
            stall: (0, 0),
            firmware: (0, 0),
        }
    }

    /// Calls of one region at 700 W, with gaps of 20 ms at 150 W. Each edge is followed by a read, as under `stat`.
    pub fn steps(step_ns: u64, count: u64, cache: Cache, period_ns: u64) -> Self {
        let mut random = Random(step_ns);
        let mut scene = Self { edge_read_ns: Some(200 * US), ..Self::new(cache, period_ns, 0) };
        for _ in 0..count {
            let begin_ns = scene.end_ns + 20 * MS + random.below(300 * US);
            scene.end_ns = begin_ns + step_ns + random.below(300 * US);
            scene.load.set(begin_ns, 700);
            scene.load.set(scene.end_ns, 150);
            scene.calls.push((0, begin_ns, scene.end_ns));
        }
        Self { end_ns: scene.end_ns + 20 * MS, ..scene }
    }

    /// Square waves, bursts and ramps, under calls of several threads that may flood, with any cache and perhaps a stall.
    pub fn random(seed: u64) -> Self {
        let random = &mut Random(seed);
        let cache = Cache { stamps_reads: random.below(3) == 0, ..random.pick(&Cache::ALL) };
        let period_ns = random.pick(&[2, 10, 10, 10, 100, 100, 1000]) * MS;
        let mut scene = Self::new(
            cache,
            period_ns,
            random.within(5 * period_ns.min(100 * MS), 30 * period_ns.min(100 * MS)),
        );
        scene.edge_read_ns = (random.below(2) == 0).then(|| random.within(50 * US, 2 * MS));
        scene.firmware = (random.below(MS), random.below(401) as i64 - 200);
        if random.below(8) == 0 {
            let (from_ns, ns) =
                (random.within(START_NS + 1, scene.end_ns), random.within(50 * MS, 2000 * MS));
            (scene.stall, scene.end_ns) = ((from_ns, from_ns + ns), scene.end_ns + ns);
        }
        scene.draw_load(random);
        for _thread in 0..random.within(1, 4) {
            scene.draw_calls(random);
        }
        if random.below(200) == 0 {
            let (from_ns, every_ns) = (random.within(START_NS, scene.end_ns), random.within(300, 5000));
            let begins =
                (0..12_000).map(|n| from_ns + n * every_ns).take_while(|ns| ns + every_ns < scene.end_ns);
            scene.calls.extend(begins.map(|ns| (2, ns, ns + every_ns / 2)));
        }
        scene
    }

    fn draw_load(&mut self, random: &mut Random) {
        let mut ns = START_NS - 30 * MS;
        while ns < self.end_ns + 100 * MS {
            let until_ns = ns + random.within(20 * MS, 2 * (self.end_ns - START_NS) + 40 * MS);
            let (low, high) = (random.pick(&[1, 90, 120, 400]), random.pick(&[500, 740, MOST_WATTS]));
            let period_ns = random.pick(&PERIODS_US) * random.within(950, 1051);
            let (shape, high_ns, from_ns) = (random.below(3), period_ns * random.within(10, 90) / 100, ns);
            while ns < until_ns.min(self.end_ns + 100 * MS) {
                let levels = match shape {
                    0 => [(high, high_ns), (low, period_ns - high_ns)],
                    1 => [(high, random.within(50 * US, 30 * MS)), (low, random.within(50 * US, 60 * MS))],
                    _ => [(low + (high - low) * (ns - from_ns) / (until_ns - from_ns), MS); 2],
                };
                for (watts, length_ns) in levels {
                    self.load.set(ns, watts);
                    ns += length_ns;
                }
            }
        }
    }

    /// One thread's calls. Half of all edges lie where the load changes.
    fn draw_calls(&mut self, random: &mut Random) {
        let longest_ns = random.pick(&[3 * MS, 30 * MS, 300 * MS]).max((self.end_ns - START_NS) / 20);
        let (region, gap_ns) = (random.below(2) as u32, random.pick(&[20 * US, longest_ns]));
        let mut after = |ns: u64, longest_ns| {
            let ns = ns + random.within(1, longest_ns);
            let change = self.load.0.get(self.load.0.partition_point(|level| level.0 < ns));
            change
                .filter(|change| change.0 < ns + longest_ns && random.below(2) == 0)
                .map_or(ns, |change| change.0)
        };
        let mut end_ns = START_NS;
        loop {
            let begin_ns = after(end_ns, gap_ns);
            end_ns = after(begin_ns, longest_ns);
            if end_ns >= self.end_ns {
                return;
            }
            self.calls.push((region, begin_ns, end_ns));
        }
    }

    fn header(&self) -> Header {
        let events = ["energy", "power", "energy_timestamp", "firmware_timestamp"];
        let columns = events.map(|event| literal!(Column { event: event.into(), device: Some(0) })).into();
        let gpus = vec![literal!(Gpu { in_job: true, rated_watts: RATED_WATTS })];
        literal!(Header { period_ns: self.period_ns, start_ns: START_NS, gpus, columns })
    }

    /// What a read shows, if the driver asked the firmware at `built_ns`.
    fn readings(&self, built_ns: u64, now_ns: u64) -> [Reading; 4] {
        let (phase_ns, fast_ppm) = self.firmware;
        let sampled_ns = built_ns - (built_ns + phase_ns) % MS;
        let firmware_ns = (sampled_ns - START_NS / 2) as i64;
        let (total_nj, stamp_ns) =
            (self.load.nanojoules(sampled_ns), if self.cache.stamps_reads { now_ns } else { built_ns });
        let microwatts = (total_nj - self.load.nanojoules(sampled_ns - 100 * MS)) / 100;
        let firmware_ns = firmware_ns + firmware_ns * fast_ppm / 1_000_000;
        [total_nj as i64 / 1000, microwatts as i64, stamp_ns as i64, firmware_ns].map(Reading::ok)
    }

    /// Records the scene, and gives every figure: the run, the regions, and each call at once and at the end.
    pub fn play(&self) -> Vec<Judged> {
        let log = ProcessLog::open(Chunks::private().expect("memory"), None, None, 0).expect("a log");
        let (mut merger, mut job, mut figures) = (Merger::default(), Job::default(), Vec::new());
        let names =
            ["0", "1", "2"].map(|name| (log.add_name(name.as_bytes()).expect("room for a name"), name));
        merger.add(LogReader::of_own(log.clone()).expect("a whole log"), None);
        job.begin(&self.header());
        job.measure_calls();
        let edges = self
            .calls
            .iter()
            .flat_map(|&(id, begin_ns, end_ns)| [(begin_ns, id, None), (end_ns, id, Some(begin_ns))]);
        let mut edges: Vec<_> = edges.collect();
        edges.sort_unstable();
        let span_ms = |from_ns, to_ns| [from_ns, to_ns].map(|ns: u64| (ns - START_NS) as f64 / 1e6).into();
        let call = |job: &Job, what, begin_ns, end_ns| Judged {
            what,
            span_ms: span_ms(begin_ns, end_ns),
            energy: job.call(begin_ns, end_ns).energy,
            joules: self.load.joules([(begin_ns, end_ns)].into_iter()),
        };

        let (mut built_ns, mut tick_ns, mut now_ns, mut made) = (0, START_NS, START_NS, 0);
        while now_ns <= self.end_ns + 60 * MS && !job.has_passed(self.end_ns) {
            // The table is read a moment after the frame is begun.
            let read_ns = now_ns + 20 * US;
            built_ns = if read_ns >= self.cache.expiry_ns(built_ns) { read_ns } else { built_ns };
            let due = &edges[made..made + edges[made..].partition_point(|edge| edge.0 <= now_ns)];
            for &(ns, id, begin_ns) in due {
                let action = if begin_ns.is_some() { Action::End } else { Action::Begin };
                log.edge(names[id as usize].0, action, &|| ns).expect("an edge");
            }
            made += due.len();
            merger.closing = now_ns >= self.end_ns;
            let (new_regions, marks) = merger.frame(now_ns, &|| now_ns);
            let (readings, trailing) =
                (&self.readings(built_ns, read_ns), now_ns < tick_ns || now_ns > self.end_ns);
            job.push(&Frame { time_ns: now_ns, readings, new_regions, marks, trailing, digest: None });
            let ended = due
                .iter()
                .filter(|edge| edge.1 < 2)
                .filter_map(|&(end_ns, _, begin_ns)| Some((begin_ns?, end_ns)));
            figures.extend(ended.map(|(begin_ns, end_ns)| call(&job, "a call, at once", begin_ns, end_ns)));

            if now_ns >= tick_ns {
                tick_ns = ((now_ns / self.period_ns + 1) * self.period_ns).min(self.end_ns);
            }
            // An edge that no table has followed yet gets a read, as soon as the cache will not answer it.
            let unread = edges.get(edges.partition_point(|edge| edge.0 <= built_ns)).zip(self.edge_read_ns);
            let for_edge_ns =
                unread.map(|(edge, delay_ns)| (edge.0 + delay_ns).max(self.cache.expiry_ns(built_ns)));
            let next_ns = for_edge_ns.map_or(tick_ns, |ns| ns.min(tick_ns)).max(now_ns + 100 * US);
            let next_ns =
                if (self.stall.0..self.stall.1).contains(&next_ns) { self.stall.1 } else { next_ns };
            now_ns = if now_ns >= self.end_ns { now_ns + MS } else { next_ns.min(self.end_ns) };
        }
        job.end(Ending::default());

        let (summary, whole) = (job.summary(), [(START_NS, self.end_ns)]);
        figures.push(Judged {
            what: "the run",
            span_ms: span_ms(START_NS, self.end_ns),
            energy: summary.energy,
            joules: self.load.joules(whole.into_iter()),
        });
        for (id, (_, name)) in (0..).zip(names) {
            let spans = self.calls.iter().filter(|call| call.0 == id).map(|call| (call.1, call.2));
            let energy =
                summary.regions.iter().find(|region| region.name == name).map(|region| region.energy);
            figures.extend(energy.map(|energy| Judged {
                what: "a region",
                span_ms: span_ms(START_NS, self.end_ns),
                energy,
                joules: self.load.joules(spans),
            }));
        }
        figures.extend(
            self.calls
                .iter()
                .filter(|call| call.0 < 2)
                .map(|&(_, begin_ns, end_ns)| call(&job, "a call", begin_ns, end_ns)),
        );
        figures
    }
}
