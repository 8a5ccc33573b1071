//! Traces survive a round trip, a cut at any byte and any damage.

use smitap_core::Gap;

use super::*;
use crate::os::launch::Launch;
use crate::record::job::Job;

pub const MS: u64 = 1_000_000;

/// A rank on `host` that has `devices` of a node whose packages have two dies each.
pub fn header(host: &str, rank: u32, devices: &[usize]) -> Header {
    let mut owners: Vec<_> = devices.iter().map(|device| device & !1).collect();
    owners.dedup();
    let gpu = |device: usize| Gpu {
        device,
        pci: format!("0000:{device:02x}:00.0"),
        package_owner: device & !1,
        in_job: devices.contains(&device),
        ..Gpu::default()
    };
    let column =
        |event: &str, device| Column { event: event.into(), device: Some(device), ..Column::default() };
    Header {
        launch: Launch { host: host.into(), pid: 100 + rank, rank: Some(rank), ..Launch::default() },
        machine: format!("boot of {host}"),
        period_ns: 10 * MS,
        realtime_ns: 1_700_000_000_000 * MS,
        gpus: owners.iter().flat_map(|&owner| [gpu(owner), gpu(owner + 1)]).collect(),
        columns: owners.iter().flat_map(|&owner| [column("energy", owner), column("power", owner)]).collect(),
        ..Header::default()
    }
}

type Owned = (u64, Vec<Reading>, Vec<String>, Vec<Mark>);

fn sample() -> (Header, Vec<Owned>) {
    let mut header = header("n1", 0, &[1]);
    header.columns.push(Column { event: "jpeg_activity_engine=3".into(), detail: true, ..Column::default() });
    let (ok, estimated, lost) = (Reading::ok, Reading::estimated, Reading::missing(Gap::Lost));
    let mark = |time_ns, kind| Mark { time_ns, region: 0, kind };
    let marks = vec![
        mark(11, MarkKind::Begin),
        mark(12, MarkKind::End),
        mark(20, MarkKind::Joined(3)),
        mark(20, MarkKind::Folded { stretches: 2, ns: 5 }),
    ];
    let frames = vec![
        (10, vec![Reading::PENDING, ok(0), ok(i64::MAX)], vec![], vec![]),
        (20, vec![ok(1 << 60), ok(520_000_001), ok(i64::MAX)], vec!["smitap".into()], marks),
        (30, vec![estimated((1 << 60) + 1), lost, lost], vec![], vec![]),
        (40, vec![estimated((1 << 60) + 7), Reading::PENDING, ok(i64::MAX)], vec![], vec![]),
        (50, vec![ok((1 << 60) + 7), ok(-3), estimated(i64::MAX)], vec![], vec![]),
    ];
    (header, frames)
}

/// The bytes, and their length after each frame.
fn write(header: &Header, frames: &[Owned], part: u32, shift_ns: u64) -> (Vec<u8>, Vec<usize>) {
    let mut writer = Writer::new(header, part, shift_ns);
    let mut lengths = Vec::new();
    for (time_ns, readings, new_regions, marks) in frames {
        writer.frame(&Frame { time_ns: *time_ns, readings, new_regions, marks });
        lengths.push(writer.bytes().len());
    }
    writer.end(Ending { missed: 4 });
    (writer.bytes().clone(), lengths)
}

fn frames(reader: &mut Reader<&[u8]>) -> Vec<Owned> {
    std::iter::from_fn(|| {
        reader.next_frame().map(|f| (f.time_ns, f.readings.into(), f.new_regions.into(), f.marks.into()))
    })
    .collect()
}

#[test]
fn traces_in_a_row_come_back_exactly_even_after_a_cut_one() {
    let (header, expected) = sample();
    let (first, lengths) = write(&header, &expected, 0, 0);
    let file = [&first[..lengths[2]], &write(&header, &expected, 1, u64::MAX - 3).0].concat();
    let mut reader = Reader::new(&file[..]);
    for (count, ending) in [(3, None), (5, Some(Ending { missed: 4 }))] {
        assert_eq!(reader.next_trace().unwrap().as_ref(), Some(&header));
        assert_eq!(frames(&mut reader), expected[..count]);
        assert_eq!(reader.outcome().ok(), ending);
    }
    assert!(reader.next_trace().unwrap().is_none());
}

#[test]
fn a_cut_at_any_byte_leaves_exactly_the_whole_frames() {
    let (header, expected) = sample();
    let (bytes, lengths) = write(&header, &expected, 0, 0);
    for cut in 0..bytes.len() {
        let whole = lengths.iter().filter(|&&length| length <= cut).count();
        let mut reader = Reader::new(&bytes[..cut]);
        match reader.next_trace() {
            Ok(_) => {
                assert_eq!(frames(&mut reader), expected[..whole], "cut at {cut}");
                assert!(matches!(reader.outcome(), Err(ReadError::Cut)));
            }
            Err(error) => assert!(whole == 0 && matches!(error, ReadError::Foreign), "cut at {cut}"),
        }
    }
}

#[test]
fn a_damaged_byte_never_panics_or_adds_frames() {
    let (header, frames) = sample();
    let (bytes, _) = write(&header, &frames, 0, 0);
    for (at, flip) in (0..bytes.len()).flat_map(|at| [0x01, 0x40, 0xff].map(|flip| (at, flip))) {
        let mut damaged = bytes.clone();
        damaged[at] ^= flip;
        let mut job = Job::default();
        job.read("damaged", &damaged[..]);
        assert!(job.summary().samples <= 5, "byte {at}");
    }
}

#[test]
fn a_newer_format_is_refused_by_its_number() {
    let (mut bytes, _) = write(&sample().0, &[], 0, 0);
    let name = bytes.windows(6).position(|window| window == b"format").unwrap();
    bytes[name - 3] = 2;
    assert!(matches!(Reader::new(&bytes[..]).next_trace(), Err(ReadError::Newer(2))));
}

#[test]
fn rates_skip_repeated_tables_and_use_the_firmware_clock() {
    let columns = ["energy", "firmware_timestamp", "ppt_pwr_violation_acc", "accumulation_counter"]
        .map(|event| Column { event: event.into(), device: Some(2), ..Column::default() });
    let mut rates = tracks::Rate::all(&columns);
    assert_eq!(rates[0].name, "GPU Power from Energy [2] (S)");
    let mut push = |time_ns, values: [i64; 4]| -> Vec<_> {
        rates.iter_mut().map(|rate| rate.push(time_ns, &values.map(Reading::ok))).collect()
    };
    assert_eq!(push(MS, [0, 0, 0, 0]), [None, None]);
    assert_eq!(push(4 * MS, [0, 0, 0, 0]), [None, None]);
    // 2.5 J in the firmware's 5 ms, and one throttled tick of five.
    assert_eq!(push(8 * MS, [2_500_000, 5_000_000, 1, 5]), [Some((MS, 500.0)), Some((MS, 20.0))]);
}
