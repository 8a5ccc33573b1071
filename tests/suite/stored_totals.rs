//! The totals that finished traces carry, and reports of many files.

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;
use smitap_tests::{NoisyNode, NoisyTrace, json_of};
use smitap_trace::job::{Budget, Job, TraceFile};

use crate::measured_command::simulated;

/// A file that counts how often its samples are decoded.
struct Counted<'a>(&'a [u8], &'a AtomicUsize);

impl TraceFile for Counted<'_> {
    fn name(&self) -> String {
        "run".into()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.len() as u64)
    }

    fn open(&self, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(&self.0[offset as usize..]))
    }

    fn decode(&self, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.open(offset)
    }
}

fn json(job: &Job) -> Value {
    serde_json::from_str(&smitap_cli::summary_json(&job.summary(), Default::default())).unwrap()
}

#[track_caller]
fn assert_same(found: &Value, expected: &Value, place: &str) {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => expected
            .iter()
            .for_each(|(key, value)| assert_same(&found[key], value, &format!("{place}.{key}"))),
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => {
            found.iter().zip(expected).for_each(|(found, expected)| assert_same(found, expected, place))
        }
        _ => match found.as_f64().zip(expected.as_f64()) {
            Some((a, b)) => assert!((a - b).abs() <= 1e-9 * b.abs() + 2e-6, "{place}: {a} is not {b}"),
            None => assert_eq!(found, expected, "{place}"),
        },
    }
}

/// Checks that the files give what their samples give, on any number of threads. It tells how many traces were decoded.
#[track_caller]
fn decoded(files: &[&[u8]]) -> usize {
    let count = AtomicUsize::new(0);
    let files: Vec<_> = files.iter().map(|bytes| Counted(bytes, &count)).collect();
    let found = json(&Job::of(&files));
    let decoded = count.load(Ordering::Relaxed);
    assert_eq!(json(&Job::on_threads(&files, 3)), found);
    assert_same(&found, &json(&Job::of_samples(&files)), "");
    decoded
}

/// A short trace of two GPUs, with regions.
fn small(seed: u64) -> NoisyTrace {
    NoisyTrace { seed, gpus: 0..2, samples: 30 + seed * 7, calls: 1 + seed % 3, ..NoisyTrace::default() }
}

#[test]
fn stored_totals_are_those_of_the_samples_and_stand_for_them_unless_ranks_overlap() {
    let of_node = |seed| NoisyTrace { node: seed as u32 % 3, start_s: 10 * seed, ..small(seed) }.bytes();
    let traces: Vec<_> = (1..=5).map(of_node).collect();
    let slices: Vec<_> = traces.iter().map(Vec::as_slice).collect();
    assert_eq!(decoded(&slices), 0);
    assert_eq!(decoded(&[&traces.concat()]), 0);

    // Of three traces in one file, only the one that is cut is decoded.
    let cut = NoisyTrace { is_cut: true, ..small(0) }.bytes();
    assert_eq!(decoded(&[&[&traces[2][..], &cut, &traces[0]].concat()]), 1);

    for (gpus, calls, expected) in [(2..4, 0, 0), (1..3, 0, 2), (2..4, 1, 2)] {
        let first = NoisyTrace { calls, ..small(1) }.bytes();
        let second = NoisyTrace { rank: 1, gpus, calls, ..small(2) }.bytes();
        assert_eq!(decoded(&[&first, &second]), expected);
    }
}

#[test]
fn a_thinned_trace_carries_the_totals_of_all_its_samples() {
    let whole = NoisyTrace { samples: 400, ..small(1) };
    let budget = Budget { values: [1000.0, 20_000.0], ..Budget::default() };
    let thinned = NoisyTrace { budget, ..whole.clone() }.bytes();
    let (found, digested) =
        (json(&Job::of(&[("run", &thinned[..])])), json(&Job::of_samples(&[("run", &thinned[..])])));
    let mut expected = json(&Job::of_samples(&[("run", &whole.bytes()[..])]));
    assert!(digested["stored_samples"].as_u64() < Some(100));
    (expected["thinned"], expected["stored_samples"]) = (true.into(), digested["stored_samples"].clone());
    assert_same(&found, &expected, "");
}

#[test]
fn traces_that_are_decoded_on_threads_of_their_own_give_the_same() {
    let rank = |rank| NoisyTrace { rank, samples: 400, calls: 20, is_cut: rank == 1, ..small(1) }.bytes();
    let [first, second] = [0, 1].map(rank);
    assert!(first.len() > 1 << 16, "{}", first.len());
    assert_eq!(decoded(&[&first, &second]), 2);
}

#[test]
fn no_damage_passes_for_whole_with_other_totals() {
    let bytes = NoisyTrace { gpus: 0..1, ..small(0) }.bytes();
    let whole = json(&Job::of(&[("run", &bytes[..])]));
    let mut named = 0;
    for place in (0..bytes.len()).step_by(211).chain((bytes.len() - 60..bytes.len()).step_by(4)) {
        let mut damaged = bytes.clone();
        damaged[place] ^= 1 << (place % 8);
        let mut found = json(&Job::of(&[("run", &damaged[..])]));
        let warnings = std::mem::replace(&mut found["warnings"], whole["warnings"].clone()).to_string();
        named += usize::from(warnings.contains("run: its stored totals are damaged"));
        if found["complete"] == true {
            assert_same(&found, &whole, &format!("byte {place}"));
        } else {
            assert!(warnings.contains("run: "), "byte {place}");
        }
    }
    assert!(named > 10, "{named}");
}

#[test]
fn a_folder_stands_for_its_traces_and_a_bad_one_costs_only_itself() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    ["traces/deeper", "empty"]
        .iter()
        .for_each(|name| std::fs::create_dir_all(folder.path().join(name)).unwrap());
    let names = ["traces/a.pftrace", "traces/b", "traces/deeper/c.pftrace"];
    names
        .iter()
        .zip(0..)
        .for_each(|(name, node)| write(name, &NoisyTrace { node, rank: node, ..small(1) }.bytes()));
    ["traces/.hidden", "traces/summary.json"].iter().for_each(|name| write(name, b"{}"));
    let expected = json_of(&mut simulated(folder.path(), &format!("report --json {}", names.join(" "))));
    assert_eq!(json_of(&mut simulated(folder.path(), "report --json traces")), expected);

    write("traces/bad.pftrace", b"no trace");
    let failing = |words: &str, cause: &str| {
        let output = simulated(folder.path(), words).output().unwrap();
        let named = String::from_utf8_lossy(&output.stderr).contains(cause);
        assert!(named && output.status.code() == Some(1), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let found: Value = serde_json::from_str(&failing("report --json traces", "traces/bad.pftrace")).unwrap();
    assert_eq!([&found["energy_j"], &found["complete"]], [&expected["energy_j"], &false.into()]);
    let rows = failing("export --json --what totals traces", "traces/bad.pftrace");
    let rows = rows.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let joules: f64 =
        rows.filter(|row| row["kind"] == "package").filter_map(|row| row["energy_j"].as_f64()).sum();
    assert!((joules - expected["energy_j"].as_f64().unwrap()).abs() < 1e-4, "{joules}");
    failing("report empty", "holds no trace");
}

#[test]
fn a_compact_job_of_many_nodes_reports_the_same_whatever_their_clocks_say() {
    let fresh = NoisyNode::default();
    let report = |skew_s: u64| {
        let of_node = |node: u32| {
            let start_s = skew_s * u64::from(node);
            NoisyTrace { node: node * 7 % 20, rank: node, gpus: 0..1, samples: 12, start_s, ..small(1) }
                .of(fresh.clone())
        };
        let traces: Vec<_> = (0..20).map(of_node).collect();
        let files: Vec<_> = traces.iter().map(|bytes| ("run", &bytes[..])).collect();
        let compact = Job::compact(&files, 2);
        assert!(compact.summary().events.is_empty());
        assert_eq!(json(&compact), json(&Job::of(&files)));
        json(&compact)
    };
    let (agreeing, skewed) = (report(0), report(3600));
    assert_same(&skewed["elapsed_s"], &agreeing["elapsed_s"], "the job");
    assert_same(&skewed["runs"][0]["elapsed_s"], &agreeing["runs"][0]["elapsed_s"], "the run");
}
