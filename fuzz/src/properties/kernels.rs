//! Profilers' files: any bytes are refused, or give calls that are all there, in order, and named.

use std::path::Path;

use smitap_cli::{Profiles, read_profile};

const PYTORCH: &str = r#"{"distributedInfo": {"rank": 1, "world_size": 2}, "traceEvents": [
{"ph": "X", "cat": "kernel", "name": "gemm", "pid": 2, "tid": 0, "ts": 2204338330237.582, "dur": 3.086, "args": {"device": 2, "stream": 0}},
{"ph": "X", "cat": "gpu_user_annotation", "name": "step", "pid": 2, "tid": "stream 7", "ts": 12, "dur": 1e3},
{"ph": "M", "name": "process_name", "pid": "Spans", "args": {"name": "x"}}], "baseTimeNanoseconds": 1751410836000000000}"#;
const ROCPROF: &str = r#""Agent_Id","Stream_Id","Kernel_Name","Start_Timestamp","End_Timestamp"
"Agent 4",1,"add(float*, int)",1550151853064037,1550151853075237
"GPU 0",2,"divide",1550151853029637,1550151853042437
"#;

fn gzipped(text: &str) -> Vec<u8> {
    let mut bytes = vec![0; 2 * text.len()];
    let config = zlib_rs::DeflateConfig { window_bits: 31, ..Default::default() };
    zlib_rs::compress_slice(&mut bytes, text.as_bytes(), config).0.to_vec()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = vec![PYTORCH.into(), ROCPROF.into(), gzipped(PYTORCH), gzipped(ROCPROF)];
    seeds.iter().for_each(|seed: &Vec<u8>| assert_eq!(read(seed).expect("a valid seed").files[0].calls, 2));
    seeds
}

fn read(bytes: &[u8]) -> Option<Profiles> {
    let mut profiles = Profiles::default();
    read_profile(&mut profiles, Path::new("input"), bytes).ok().map(|()| profiles)
}

pub fn check(bytes: &[u8]) {
    let Some(profiles) = read(bytes) else { return };
    let spans: Vec<_> = profiles.spans(|_| Some(0)).unwrap().map(Result::unwrap).collect();
    let file = &profiles.files[0];
    assert!(spans.len() as u64 == file.calls && spans.is_sorted() && spans[0].begin_ns == file.extent.0);
    for span in spans {
        let lane = profiles.lane(&span);
        assert!(
            span.begin_ns <= span.end_ns && span.end_ns <= file.extent.1 && file.gpus.contains(&lane.gpu)
        );
        assert_eq!(profiles.names[span.name as usize].0, lane.kind);
    }
}
