//! Traces: any file gives whole frames in order, rows and a summary, and no more of them than its size warrants.
//!
//! Checksums would stop nearly every change at once. So each input is also read as the plain packets of a trace,
//! which are put into a block with the right checksum, and as the totals that a trace stores at its end.

use std::sync::LazyLock;

use smitap::Reading;
use smitap::job::Rows;
use smitap_core::Gap;
use smitap_node::literal;
use smitap_regions::frame::{CallMark, Column, Crowd, Ending, Frame, Gpu, Header, Mark, MarkKind};
use smitap_trace::format::Reader;
use smitap_trace::job::{Budget, Job, Thinner};
use zlib_rs::{DeflateConfig, InflateConfig};

/// A trace begins with this many packets outside any block.
const PLAIN_PACKETS: usize = 4;
const MS: u64 = 1_000_000;

/// The seven words that follow the stored totals.
const FOOTER_BYTES: usize = 56;

/// The marks of a region that has only stretches.
fn stretches() -> Vec<MarkKind> {
    let folded = MarkKind::Folded { stretches: 2, ns: 9 };
    let kinds = [MarkKind::Begin, MarkKind::Joined(2), MarkKind::End, folded, MarkKind::Work(1.5)];
    [&kinds[..], &kinds, &[MarkKind::Gone]].concat()
}

/// The marks of a call that has a listed call and a crowd within it.
fn tree() -> Vec<MarkKind> {
    let crowd =
        Crowd { path: 1, within: Some(1), calls: 9, ns: MS, slack_ns: 5, span_ns: 2 * MS, work: None };
    let calls = [
        CallMark::Announce,
        CallMark::Path { parent: None, is_rest: false },
        CallMark::Enter { call: 1, path: 0, parent: None },
        CallMark::Path { parent: Some(0), is_rest: false },
        CallMark::Enter { call: 2, path: 1, parent: Some(1) },
        CallMark::Exit { call: 2, work: Some(2.5), unfinished: false },
        CallMark::Crowd(crowd),
        CallMark::Exit { call: 1, work: None, unfinished: true },
    ];
    let mut kinds = Vec::from(calls.map(MarkKind::Call));
    kinds.insert(2, MarkKind::Begin);
    [kinds, vec![MarkKind::End]].concat()
}

/// A trace with a frame for each mark.
fn recording(kinds: Vec<MarkKind>) -> Vec<u8> {
    let column = |event: &str| literal!(Column { event: event.into(), device: Some(0) });
    let header = literal!(Header {
        period_ns: 50 * MS,
        thins: true,
        gpus: vec![literal!(Gpu { in_job: true })],
        columns: vec![literal!(Column { counter: true, ..column("energy") }), column("power")]
    });
    let mut thinner = Thinner::new(&header, 0, Budget { values: [12.0, 9000.0], ..Budget::default() });
    for (step, kind) in (1..).zip(kinds) {
        let power = if step % 5 == 3 { Reading::missing(Gap::Busy) } else { Reading::estimated(300_000_000) };
        thinner.frame(&Frame {
            time_ns: step * 50 * MS,
            readings: &[Reading::ok(step as i64 * 15_000_000), power],
            new_regions: &Vec::from_iter((step == 1).then(|| "solve".into())),
            marks: &[Mark { time_ns: step * 50 * MS - 10, region: 0, kind }],
            ..Frame::default()
        });
    }
    thinner.end(Ending { missed: 1, ..Ending::default() });
    thinner.writer().bytes().clone()
}

static WITH_TREE: LazyLock<Vec<u8>> = LazyLock::new(|| recording(tree()));

pub fn seeds() -> Vec<Vec<u8>> {
    let (trace, format_1) = (recording(stretches()), include_bytes!("../../../tests/data/format-1.pftrace"));
    let [plain, nested] = [&trace, &*WITH_TREE].map(|trace| unpacked(trace).expect("a whole trace"));
    vec![plain, nested, stored_totals(), trace.repeat(2), format_1.into()]
}

fn footer_word(number: usize) -> u64 {
    u64::from_le_bytes(WITH_TREE[WITH_TREE.len() - FOOTER_BYTES..].as_chunks().0[number])
}

/// The inflated totals of the trace with a tree.
fn stored_totals() -> Vec<u8> {
    let deflated = &WITH_TREE[WITH_TREE.len() - FOOTER_BYTES - footer_word(1) as usize..];
    zlib_rs::decompress_slice(&mut [0; 1 << 14], deflated, InflateConfig::default()).0.into()
}

/// That trace with these totals after its own, as docs/reference/trace-format.md describes them.
fn with_totals(totals: &[u8]) -> Vec<u8> {
    let (mut file, crc32) = (WITH_TREE.clone(), |bytes: &[u8]| u64::from(zlib_rs::crc32::crc32(0, bytes)));
    let mut buffer = vec![0; zlib_rs::compress_bound(totals.len())];
    let deflated = zlib_rs::compress_slice(&mut buffer, totals, DeflateConfig::new(1)).0;
    file.extend(&*deflated);
    let sizes = [deflated.len(), totals.len(), file.len() + FOOTER_BYTES].map(|size| size as u64);
    let words = [footer_word(0), sizes[0], sizes[1], sizes[2], crc32(&file)];
    file.extend(words.map(u64::to_le_bytes).as_flattened());
    file.extend([crc32(&file[WITH_TREE.len()..]), footer_word(6)].map(u64::to_le_bytes).as_flattened());
    file
}

/// Takes a length-delimited field off `bytes`, and gives its content.
fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut varint = || {
        let digits = bytes.split_off(..bytes.iter().take(4).position(|byte| *byte < 0x80)? + 1)?;
        Some(digits.iter().rfold(0, |number, byte| number << 7 | usize::from(byte & 0x7f)))
    };
    let (_tag, length) = (varint()?, varint()?);
    bytes.split_off(..length)
}

fn varint(number: usize) -> Vec<u8> {
    if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], varint(number >> 7)].concat() }
}

fn field(number: usize, content: &[u8]) -> Vec<u8> {
    [&varint(number << 3 | 2), &varint(content.len()), content].concat()
}

fn unpacked(mut trace: &[u8]) -> Option<Vec<u8>> {
    let mut packets = Vec::new();
    for _ in 0..PLAIN_PACKETS {
        packets.extend(field(1, take_field(&mut trace)?));
    }
    while let Some(mut block) = take_field(&mut trace) {
        let deflated = take_field(&mut block)?;
        packets.extend(&*zlib_rs::decompress_slice(&mut [0; 1 << 14], deflated, InflateConfig::default()).0);
    }
    Some(packets)
}

/// The trace with these packets, as docs/reference/trace-format.md describes it.
fn packed(packets: &[u8]) -> Option<Vec<u8>> {
    let (mut rest, mut checksum) = (packets, 0);
    for _ in 0..PLAIN_PACKETS {
        checksum = zlib_rs::crc32::crc32(checksum, take_field(&mut rest)?);
    }
    let mut buffer = vec![0; zlib_rs::compress_bound(rest.len())];
    let deflated = zlib_rs::compress_slice(&mut buffer, rest, DeflateConfig::new(1)).0;
    let checksum = zlib_rs::crc32::crc32(checksum, deflated).to_le_bytes().into();
    let block = [field(50, deflated), varint(3000 << 3 | 5), checksum, varint(3001 << 3), varint(rest.len())];
    Some([&packets[..packets.len() - rest.len()], &field(1, &block.concat())].concat())
}

pub fn check(bytes: &[u8]) {
    check_file(bytes);
    packed(bytes).inspect(|file| check_file(file));
    check_summary(&with_totals(bytes));
}

fn check_summary(bytes: &[u8]) {
    let summary = Job::of(&[("input", bytes)]).summary();
    assert!(summary.elapsed_s.is_finite() && summary.elapsed_s >= 0.0);
    assert!(summary.nodes().count() <= summary.packages.len());
    assert!(smitap_cli::summary_json(&summary, Default::default()).starts_with('{'));
}

fn check_file(bytes: &[u8]) {
    let (mut reader, mut items) = (Reader::new(bytes), 0);
    while let Ok(Some(header)) = reader.next_trace() {
        let (mut time_ns, mut regions) = (0, 0);
        while let Some(frame) = reader.next_frame() {
            regions += frame.new_regions.len();
            items +=
                1 + frame.marks.len() + frame.new_regions.iter().map(|track| track.name.len()).sum::<usize>();
            assert_eq!(frame.readings.len(), header.columns.len());
            assert!(frame.time_ns >= std::mem::replace(&mut time_ns, frame.time_ns));
            assert!(frame.marks.iter().all(|mark| (mark.region as usize) < regions));
        }
        let _ = reader.outcome();
    }
    assert!(items <= 64 * bytes.len());
    check_summary(bytes);
    let in_order = |row: &smitap::job::CallRow| {
        assert!(row.begin_ns <= row.end_ns);
        Ok(())
    };
    Rows::default().calls("input", bytes, in_order).expect("the visitor never fails");
}

#[test]
fn the_packed_seed_reaches_the_digests() {
    let job = Job::of(&[("seed", &packed(&seeds()[0]).unwrap()[..])]);
    assert!(job.summary().complete && job.summary().thinned);
}

#[test]
fn the_seeds_reach_the_tree_and_the_stored_totals() {
    let summary = |file: Vec<u8>| Job::of(&[("seed", &file[..])]).summary();
    let of_samples = summary(packed(&seeds()[1]).unwrap());
    assert_eq!(of_samples.tree[0].children[0].calls, 10);
    // Only the stored totals have the changed name.
    let mut totals = stored_totals();
    let name = totals.windows(5).position(|word| word == b"solve").unwrap();
    totals[name] = b'S';
    assert_eq!(summary(with_totals(&totals)).regions[0].name, "Solve");
}
