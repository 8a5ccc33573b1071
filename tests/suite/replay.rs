//! A recording of four MI300A devices goes through the sampler, a trace and `report`.

use serde_json::Value;
use smitap_core::decode::{Decoder, Place, TableFile};
use smitap_core::ring::{self, Shape, Word};
use smitap_core::{
    Backend, Fixed, Gap, Key, Pace, Plan, Reading, Response, Sampler, TableTraits, table_extractors,
};
use smitap_node::literal;
use smitap_regions::frame::{Column, Ending, Frame, Gpu, Header, Mark, MarkKind};
use smitap_tests::recordings;
use smitap_trace::format::Writer;

use crate::energy::{assert_joules, report};

/// A `gpu_metrics` table of version 1.4, at the offsets of the driver's header.
struct Table([u8; 288], Decoder);

impl Table {
    fn set(&mut self, time_ns: u64, counts: u64, watts: u16) {
        self.0[..4].copy_from_slice(&[32, 1, 1, 4]);
        self.0[10..12].copy_from_slice(&watts.to_le_bytes());
        self.0[24..32].copy_from_slice(&counts.to_le_bytes());
        self.0[32..40].copy_from_slice(&time_ns.to_le_bytes());
    }
}

impl Backend for Table {
    type Query = ();

    fn fetch<'a>(&'a mut self, (): &'a mut ()) -> Result<Response<'a>, Gap> {
        self.1.decode(TableFile::Device, &self.0).map(Response::Table)
    }
}

/// The time, the counts and the watts of each of one device's samples.
fn samples(device: u64) -> Vec<(u64, u64, u16)> {
    let text = std::fs::read_to_string(recordings().join("mi300a/samples.csv")).unwrap();
    let rows =
        text.lines().skip(1).map(|line| line.split(',').map(|n| n.parse().unwrap()).collect::<Vec<u64>>());
    // The recording holds AMD SMI's microjoules, which are counts times 15.3.
    let sample = |row: Vec<u64>| (row[0], (row[2] as f64 / 15.3).round() as u64, (row[3] / 1_000_000) as u16);
    rows.filter(|row| row[1] == device).map(sample).collect()
}

/// The region from `from_ns` to `to_ns` on one device, by its counter or else by its power sensor.
fn window(device: u64, from_ns: u64, to_ns: u64, counts_energy: bool) -> Value {
    regions(&samples(device), &[(from_ns, to_ns)], counts_energy)[0].clone()
}

/// A region for each of these windows, in a trace of these samples.
fn regions(samples: &[(u64, u64, u16)], windows: &[(u64, u64)], counts_energy: bool) -> Value {
    let traits = TableTraits { place: Place::default(), xcds: 1, counts_energy };
    let mut plan = Plan::<(), Fixed<1>>::default();
    plan.add((), table_extractors(Key::parse("energy").unwrap(), traits).next().unwrap()).unwrap();
    let shape = Shape::new(1, 2);
    let words: Vec<_> = (0..shape.words()).map(|_| Word::new()).collect();
    let mut sampler =
        Sampler::new(plan, ring::Writer::new(&words[..], shape).unwrap(), Pace::new(0, 1_000_000));

    let gpus = vec![literal!(Gpu { name: "AMD Instinct MI300A".into(), in_job: true })];
    let columns = vec![literal!(Column { event: "energy".into(), device: Some(0) })];
    let mut writer = Writer::new(&literal!(Header { period_ns: 4_000_000, gpus, columns }), 0, 0);
    let edges = (0..).zip(windows).flat_map(|(region, &(from_ns, to_ns))| {
        [(from_ns, MarkKind::Begin), (to_ns, MarkKind::End)].map(|(time_ns, kind)| Mark {
            time_ns,
            region,
            kind,
        })
    });
    let (mut marks, mut table): (Vec<_>, _) = (edges.collect(), Table([0xff; 288], Decoder::NEW));
    let mut names: Vec<_> = (0..windows.len()).map(|number| number.to_string()[..].into()).collect();

    for &(time_ns, counts, watts) in samples {
        table.set(time_ns, counts, watts);
        let mut readings = [Reading::PENDING];
        let Some(time_ns) = sampler.poll(time_ns, &mut table, &mut readings).map(|stamp| stamp.time_ns)
        else {
            continue;
        };
        let due: Vec<_> = marks.extract_if(.., |mark| mark.time_ns <= time_ns).collect();
        writer.frame(&Frame {
            time_ns,
            readings: &readings,
            new_regions: &std::mem::take(&mut names),
            marks: &due,
            ..Frame::default()
        });
    }
    writer.end(Ending::default());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, writer.bytes()).unwrap();
    report(&[file.path()])["regions"].clone()
}

#[test]
#[ignore = "needs the recordings"]
fn three_windows_of_an_mi300a_run_come_out_as_its_counter_says() {
    assert_joules(&window(0, 409_260_010, 5_144_643_824, true), 1837.5, 0.001, "measured");
    assert_joules(&window(1, 5_559_094_832, 7_187_427_680, true), 1116.3, 0.001, "measured");
    assert_joules(&window(0, 410_000_000, 487_000_000, true), 37.6, 0.02, "below_resolution");
}

#[test]
#[ignore = "needs the recordings"]
fn the_power_sensor_misses_half_of_a_short_burst_and_is_called_an_estimate() {
    assert_joules(&window(0, 410_000_000, 487_000_000, false), 20.5, 0.02, "estimated");
}

#[test]
#[ignore = "needs the recordings"]
fn from_every_third_sample_the_bounds_hold_the_counter_at_the_others() {
    let mut most_watts = 0.0f64;
    for device in 0..4 {
        let all = samples(device);
        let joules = |from: usize, to: usize| (all[to].1 - all[from].1) as f64 / 65536.0;
        let ends = (1..all.len() - 320)
            .step_by(9)
            .flat_map(|from| [1, 3, 10, 31, 300].map(|length| (from, from + length)));
        let ends: Vec<_> = ends.collect();
        let windows: Vec<_> = ends.iter().map(|&(from, to)| (all[from].0, all[to].0)).collect();
        let found = regions(&all.iter().copied().step_by(3).collect::<Vec<_>>(), &windows, true);
        assert_eq!(found.as_array().unwrap().len(), ends.len());
        for (region, &(from, to)) in found.as_array().unwrap().iter().zip(&ends) {
            let [low, high] = [0, 1].map(|side| region["energy_bounds_j"][side].as_f64().unwrap());
            assert!((low..=high).contains(&joules(from, to)), "{} J in {region}", joules(from, to));
        }
        // Over one sample, the millisecond by which the table's time is unknown would count for too much.
        let watts = (5..all.len()).map(|to| joules(to - 5, to) * 1e9 / (all[to].0 - all[to - 5].0) as f64);
        most_watts = watts.fold(most_watts, f64::max);
    }
    // The bounds assume 1.5 times the part's 760 W.
    assert!((600.0..1140.0).contains(&most_watts), "{most_watts} W");
    println!("the most power over five samples is {most_watts:.0} W");
}
