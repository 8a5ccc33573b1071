//! Traces: any file gives whole frames in order, and a summary.

use smitap::Reading;
use smitap::job::Job;
use smitap::trace::{Column, Ending, Frame, Gpu, Header, Mark, MarkKind, Reader, Writer};
use smitap_core::Gap;

pub fn seeds() -> Vec<Vec<u8>> {
    let column = |event: &str| Column { event: event.into(), device: Some(0), ..Column::default() };
    let header = Header {
        period_ns: 1000,
        gpus: vec![Gpu { in_job: true, ..Gpu::default() }],
        columns: vec![Column { counter: true, ..column("energy") }, column("power")],
        ..Header::default()
    };
    let kinds =
        [MarkKind::Begin, MarkKind::Joined(2), MarkKind::End, MarkKind::Folded { stretches: 2, ns: 9 }];
    let mut writer = Writer::new(&header, 0, 0);
    for (step, kind) in (1..).zip(kinds) {
        let power = if step == 3 { Reading::missing(Gap::Busy) } else { Reading::estimated(300_000_000) };
        writer.frame(&Frame {
            time_ns: step * 1000,
            readings: &[Reading::ok(step as i64 * 300), power],
            new_regions: &Vec::from_iter((step == 1).then(|| "solve".into())),
            marks: &[Mark { time_ns: step * 1000 - 10, region: 0, kind }],
            ..Frame::default()
        });
    }
    writer.end(Ending { missed: 1, lost_processes: 0 });
    vec![writer.bytes().repeat(2), writer.bytes().clone()]
}

pub fn check(bytes: &[u8]) {
    let mut reader = Reader::new(bytes);
    while let Ok(Some(header)) = reader.next_trace() {
        let (mut time_ns, mut regions) = (0, 0);
        while let Some(frame) = reader.next_frame() {
            regions += frame.new_regions.len();
            assert_eq!(frame.readings.len(), header.columns.len());
            assert!(frame.time_ns >= std::mem::replace(&mut time_ns, frame.time_ns));
            assert!(frame.marks.iter().all(|mark| (mark.region as usize) < regions));
        }
        let _ = reader.outcome();
    }
    let mut job = Job::default();
    job.read("input", bytes);
    let summary = job.summary();
    assert!(summary.elapsed_s.is_finite() && summary.elapsed_s >= 0.0);
    assert!(summary.nodes().count() <= summary.packages.len());
}
