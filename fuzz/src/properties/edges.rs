//! Shared memory of regions: whatever a process's log or a recorder's feed holds, its reader gives sound frames.

use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;

use smitap::Reading;
use smitap_core::region::{CHUNK_WORDS, Memory};
use smitap_node::literal;
use smitap_node::os::chunks::Chunks;
use smitap_regions::edges::{Action, Identity, LogReader, Merger, ProcessLog};
use smitap_regions::feed::{Feed, Follower, map_feed};
use smitap_regions::frame::{Column, Frame, Gpu, Header};
use smitap_trace::job::Job;

const PERIOD_NS: u64 = 10_000_000;

/// An input is a list of overwrites: two bytes choose a word, and eight are its new value.
pub fn seeds() -> Vec<Vec<u8>> {
    let overwrite = |n: u16| [&n.to_le_bytes()[..], &u64::from(n).pow(3).to_le_bytes()].concat();
    vec![Vec::new(), (9..60).step_by(9).flat_map(overwrite).collect(), (4..12).flat_map(overwrite).collect()]
}

pub fn check(bytes: &[u8]) {
    let overwrites = bytes.as_chunks::<10>().0.iter().take(64).map(|&[low, high, ref value @ ..]| {
        (usize::from(u16::from_le_bytes([low, high])), u64::from_le_bytes(*value))
    });
    let header = literal!(Header {
        period_ns: PERIOD_NS,
        gpus: vec![literal!(Gpu { in_job: true })],
        columns: vec![literal!(Column { event: "energy".into(), device: Some(0) })]
    });
    check_log(&header, overwrites.clone());
    check_feed(&header, overwrites);
}

fn check_log(header: &Header, overwrites: impl Iterator<Item = (usize, u64)>) {
    let identity = Identity { rank: Some(1), devices: vec![1] };
    let log = ProcessLog::open(Chunks::private().unwrap(), Some(&identity), None, 0).unwrap();
    for name in ["outer", "inner"] {
        let id = log.add_name(name.as_bytes()).unwrap();
        (1..4).for_each(|n| assert!(log.edge(id, Action::Begin, &|| n * PERIOD_NS / 2).is_ok()));
        log.edge(id, Action::End, &|| 2 * PERIOD_NS).unwrap();
        log.edge(id, Action::Work(1.5), &|| 0).unwrap();
    }
    let words = log.log().memory().words(0, CHUNK_WORDS / 2).unwrap();
    let (mut merger, mut job) = (Merger::default(), Job::default());
    merger.add(LogReader::of_own(log.clone()).unwrap(), None);
    job.begin(header);
    // Nearly all words are zeros that nobody reads, so the overwrites go to those in use and to their neighbours.
    let used = words.iter().enumerate().filter(|(_, word)| word.load(Relaxed) != 0);
    let places: Vec<_> = used.flat_map(|(place, _)| [place, place + 1]).collect();
    let (mut tracks, mut time_ns) = (0, 0);
    for (place, value) in overwrites.chain([(0, 0)]) {
        words[places[place % places.len()]].store(value, Relaxed);
        let (new_regions, marks) = merger.frame(time_ns, &|| time_ns + 2 * PERIOD_NS);
        tracks += new_regions.len();
        assert!(marks.iter().all(|mark| (mark.region as usize) < tracks && mark.time_ns <= time_ns));
        let readings = [Reading::ok(time_ns as i64)];
        job.push(&Frame { time_ns, readings: &readings, new_regions, marks, ..Frame::default() });
        time_ns += PERIOD_NS;
    }
    assert_eq!(merger.lost_processes, 1, "the last overwrite removes the log's mark");
    job.end(Default::default());
    let summary = job.summary();
    for region in &summary.regions {
        assert!(region.elapsed_s() <= summary.elapsed_s);
        assert!(region.energy.joules().unwrap_or(0.0) <= summary.energy.joules().unwrap_or(0.0) + 1e-6);
    }
}

fn check_feed(header: &Header, overwrites: impl Iterator<Item = (usize, u64)>) {
    let (mut feed, file) = Feed::new(header).unwrap();
    (1..4).for_each(|n| feed.publish(n * PERIOD_NS, &[Reading::ok(n as i64)]));
    let (memory, file) = (map_feed(&file).unwrap(), std::fs::File::from(file));
    overwrites
        .for_each(|(place, value)| file.write_all_at(&value.to_ne_bytes(), place as u64 % 320 * 8).unwrap());
    let Some(mut follower) = Follower::new(memory, header, 0) else { return };
    let (columns, mut frames) = (follower.columns.len(), 0);
    while let Some((time_ns, readings)) = follower.next_frame() {
        frames += 1;
        assert!(readings.len() == columns && time_ns <= smitap::now_ns() && frames <= 1024);
    }
}
