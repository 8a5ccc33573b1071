//! A recording of four MI300A devices goes through the sampler, a trace and `report`.

use serde_json::Value;
use smitap_core::decode::{Decoder, Place, TableFile};
use smitap_core::ring::{self, Shape, Word};
use smitap_core::{
    Backend, Fixed, Gap, Key, Pace, Plan, Reading, Response, Sampler, TableTraits, table_extractors,
};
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

/// The region from `from_ns` to `to_ns` on one device, by its counter or else by its power sensor.
fn window(device: u64, from_ns: u64, to_ns: u64, counts_energy: bool) -> Value {
    let traits = TableTraits { place: Place::default(), xcds: 1, counts_energy };
    let mut plan = Plan::<(), Fixed<1>>::default();
    plan.add((), table_extractors(Key::parse("energy").unwrap(), traits).next().unwrap()).unwrap();
    let shape = Shape::new(1, 2);
    let words: Vec<_> = (0..shape.words()).map(|_| Word::new()).collect();
    let mut sampler =
        Sampler::new(plan, ring::Writer::new(&words[..], shape).unwrap(), Pace::new(0, 1_000_000));

    let gpus = vec![Gpu { in_job: true, ..Gpu::default() }];
    let columns = vec![Column { event: "energy".into(), device: Some(0), ..Column::default() }];
    let mut writer = Writer::new(&Header { period_ns: 4_000_000, gpus, columns, ..Header::default() }, 0, 0);
    let edges = [(from_ns, MarkKind::Begin), (to_ns, MarkKind::End)];
    let mut marks = edges.map(|(time_ns, kind)| Mark { time_ns, region: 0, kind }).to_vec();
    let (mut table, mut names) = (Table([0xff; 288], Decoder::NEW), vec!["window".into()]);

    let samples = std::fs::read_to_string(recordings().join("mi300a/samples.csv")).unwrap();
    let rows =
        samples.lines().skip(1).map(|line| line.split(',').map(|n| n.parse().unwrap()).collect::<Vec<u64>>());
    for row in rows.filter(|row| row[1] == device) {
        // The recording holds AMD SMI's microjoules, which are counts times 15.3.
        table.set(row[0], (row[2] as f64 / 15.3).round() as u64, (row[3] / 1_000_000) as u16);
        let mut readings = [Reading::PENDING];
        let time_ns = sampler.poll(row[0], &mut table, &mut readings).expect("a sample is due").time_ns;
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
    report(&[file.path()])["regions"][0].clone()
}

#[test]
#[ignore = "needs the recordings"]
fn three_windows_of_an_mi300a_run_come_out_as_its_counter_says() {
    assert_joules(&window(0, 409_260_010, 5_144_643_824, true), 1837.5, 0.001, "measured");
    assert_joules(&window(1, 5_559_094_832, 7_187_427_680, true), 1116.3, 0.001, "measured");
    assert_joules(&window(0, 410_000_000, 487_000_000, true), 37.6, 0.02, "measured");
}

#[test]
#[ignore = "needs the recordings"]
fn the_power_sensor_misses_half_of_a_short_burst_and_is_called_an_estimate() {
    assert_joules(&window(0, 410_000_000, 487_000_000, false), 20.5, 0.02, "estimated");
}
