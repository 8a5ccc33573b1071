//! Traces survive a round trip, a cut at any byte and any damage.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use smitap_core::{Gap, Status};
use smitap_node::literal;

use super::*;
use smitap_core::Reading;
use smitap_regions::frame::*;

pub use super::made_up::MS;

/// A made-up header whose GPUs are rated for 100 W.
pub fn header(host: &str, rank: u32, devices: &[usize]) -> Header {
    let mut header = made_up::header(host, rank, devices);
    header.gpus.iter_mut().for_each(|gpu| gpu.rated_watts = 100);
    header
}

type Owned = (u64, Vec<Reading>, Vec<RegionTrack>, Vec<Mark>, bool);

fn sample() -> (Header, Vec<Owned>) {
    let mut header = header("n1", 0, &[1]);
    header.argv = vec!["app".into(), String::new(), "two words".into()];
    header.version = Some("0.0.9".into());
    header.columns.push(literal!(Column { event: "jpeg_activity_engine=3".into(), detail: true }));
    let (ok, estimated, lost) = (Reading::ok, Reading::estimated, Reading::missing(Gap::Lost));
    let mark = |time_ns, region, kind| Mark { time_ns, region, kind };
    let marks = vec![
        mark(11, 0, MarkKind::Begin),
        mark(12, 0, MarkKind::End),
        mark(20, 0, MarkKind::Joined(3)),
        mark(20, 0, MarkKind::Folded { stretches: 2, ns: 5 }),
        mark(20, 0, MarkKind::Work(0.5)),
        mark(20, 0, MarkKind::Gone),
        mark(13, 1, MarkKind::Begin),
        mark(14, 1, MarkKind::Gone),
    ];
    let process = RegionProcess { pid: 7, rank: Some(0), devices: vec![0, 1], shares_gpus: true };
    let tracks = vec!["smitap".into(), RegionTrack { name: "solve".into(), process: Some(process.into()) }];
    let frames = vec![
        (10, vec![Reading::PENDING, ok(0), ok(i64::MAX)], vec![], vec![], false),
        (20, vec![ok(1 << 60), ok(520_000_001), ok(i64::MAX)], tracks, marks, false),
        (30, vec![estimated((1 << 60) + 1), lost, lost], vec![], vec![], false),
        (40, vec![estimated((1 << 60) + 7), Reading::PENDING, ok(i64::MAX)], vec![], vec![], false),
        (50, vec![ok((1 << 60) + 7), ok(-3), estimated(i64::MAX)], vec![], vec![], true),
    ];
    (header, frames)
}

const ENDING: Ending = Ending {
    strangers: 1 << 100 | 2,
    missed: 4,
    exit_status: Some(137),
    lost_processes: 2,
    limits: smitap_regions::limits::Limits::NAMES,
};

/// The bytes, and their length after each frame.
fn write(header: &Header, frames: &[Owned], part: u32, shift_ns: u64) -> (Vec<u8>, Vec<usize>) {
    let mut writer = Writer::new(header, part, shift_ns);
    let mut lengths = Vec::new();
    for &(time_ns, ref readings, ref new_regions, ref marks, trailing) in frames {
        writer.frame(&Frame { time_ns, readings, new_regions, marks, trailing, digest: None });
        writer.flush();
        lengths.push(writer.bytes().len());
    }
    writer.end(ENDING);
    (writer.bytes().clone(), lengths)
}

fn frames(reader: &mut Reader<&[u8]>) -> Vec<Owned> {
    std::iter::from_fn(|| {
        reader
            .next_frame()
            .map(|f| (f.time_ns, f.readings.into(), f.new_regions.into(), f.marks.into(), f.trailing))
    })
    .collect()
}

#[test]
fn traces_in_a_row_come_back_exactly_even_after_a_cut_one() {
    let (header, expected) = sample();
    let (first, lengths) = write(&header, &expected, 0, 0);
    let file = [&first[..lengths[2]], &write(&header, &expected, 1, u64::MAX - 3).0].concat();
    let mut reader = Reader::new(&file[..]);
    for (count, ending) in [(3, None), (5, Some(ENDING))] {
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

/// All that a file says, unless the reader finds fault with it.
fn contents(file: &[u8]) -> Result<Vec<(Header, Vec<Owned>, Ending)>, ReadError> {
    let (mut reader, mut traces) = (Reader::new(file), Vec::new());
    while let Some(header) = reader.next_trace()? {
        traces.push((header, frames(&mut reader), reader.outcome()?));
    }
    Ok(traces)
}

#[test]
fn every_flipped_bit_is_found() {
    let (header, frames) = sample();
    let bytes = [write(&header, &frames, 0, 0).0, write(&header, &frames[..1], 1, 0).0].concat();
    assert_eq!(contents(&bytes).unwrap().len(), 2);
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(contents(&damaged).is_err(), "bit {} of byte {}", bit % 8, bit / 8);
    }
}

#[test]
fn a_lost_block_is_found_and_nothing_after_it_counts() {
    let (header, expected) = sample();
    let (bytes, lengths) = write(&header, &expected, 0, 0);
    let file = [&bytes[..lengths[1]], &bytes[lengths[2]..]].concat();
    let mut reader = Reader::new(&file[..]);
    reader.next_trace().unwrap();
    assert_eq!(frames(&mut reader), expected[..2]);
    assert!(matches!(reader.outcome(), Err(ReadError::Damaged)));
}

#[test]
fn a_block_that_inflates_too_far_is_refused_and_never_written() {
    let (header, _) = sample();
    let mut writer = Writer::new(&header, 0, 0);
    let marks = vec![Mark { time_ns: 1, region: 0, kind: MarkKind::Joined(1) }; 20_000];
    let (readings, new_regions) = (&[Reading::ok(1); 3], &["same".into()]);
    writer.frame(&Frame { time_ns: 1, readings, new_regions, marks: &marks, ..Frame::default() });
    writer.end(ENDING);
    assert_eq!(contents(writer.bytes()).unwrap()[0].1[0].3, marks);

    // No checksum covers the padding, so only the limit can refuse the blocks without it.
    let (mut rest, mut unpadded) = (&writer.bytes()[..], Vec::new());
    while let [_, tail @ ..] = rest {
        rest = tail;
        let length = prost::encoding::decode_varint(&mut rest).unwrap() as usize;
        let packet = rest.split_off(..length).unwrap();
        match <proto::Block as prost::Message>::decode(packet).unwrap() {
            block if block.packets.is_empty() => {
                prost::encoding::bytes::encode(1, &packet.to_vec(), &mut unpadded)
            }
            block => proto::push_packet(&mut unpadded, &proto::Block { padding: Vec::new(), ..block }),
        }
    }
    assert!(matches!(contents(&unpadded), Err(ReadError::Damaged)));
}

fn any_reading() -> impl Strategy<Value = Reading> {
    let value = prop_oneof![any::<i64>(), 0..3i64, (0..900i64).prop_map(|n| n * 1_000_000), 0..1i64 << 40];
    let status = prop_oneof![5 => Just(Status::Ok), 1 => prop::sample::select(&Status::ALL[..])];
    (value, status).prop_map(|(value, status)| Reading::from_parts(value, status))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(48) })]

    #[test]
    fn any_readings_come_back_exactly(rows in prop::collection::vec(prop::collection::vec(any_reading(), 40), 1..9)) {
        let column = |n: usize| {
            let event = ["energy", "power", "temperature", "firmware_timestamp"][n % 4].into();
            literal!(Column { event, device: Some(n / 4), counter: n % 4 == 3 })
        };
        let header = literal!(Header { columns: (0..40).map(column).collect() });
        let rows = rows.iter().flat_map(|row| [row, row]);
        let expected: Vec<_> = rows.zip(0..).map(|(row, n)| (n << 59, row.clone(), vec![], vec![], false)).collect();
        prop_assert_eq!(&contents(&write(&header, &expected, 3, 0).0).unwrap()[0].1, &expected);
    }
}

#[test]
fn a_newer_format_is_refused_by_its_number() {
    let (mut bytes, _) = write(&sample().0, &[], 0, 0);
    let name = bytes.windows(6).position(|window| window == b"format").unwrap();
    bytes[name - 3] = 99;
    assert!(matches!(Reader::new(&bytes[..]).next_trace(), Err(ReadError::Newer(99))));
}

#[test]
fn rates_skip_repeated_tables_and_use_the_firmware_clock() {
    let columns = ["energy", "firmware_timestamp", "ppt_pwr_violation_acc", "accumulation_counter"]
        .map(|event| literal!(Column { event: event.into(), device: Some(2) }));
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
