//! The load that a test or a program gives a simulated GPU.

use std::time::Duration;

use serde_json::Value;
use smitap::{ErrorKind, Simulation};
use smitap_tests::{CProgram, read_once, simulated, smitap_bin, stdout_of};

const MS: Duration = Duration::from_millis(1);

#[test]
fn the_counter_holds_the_loads_joules_as_of_the_tables_own_time_under_every_cache() {
    // A step of 7 ms at 700 W and a gap of 4 ms at 150 W, from the first second on.
    let joules_at =
        |ms: i64| (ms / 11 * 5500 + (ms % 11).min(7) * 700 + (ms % 11 - 7).max(0) * 150) as f64 / 1e3;
    for (cache, oldest_ms) in [("", 0), (",hz=1000", 5), (",hz=250", 11), (",hz=100", 19)] {
        let (simulation, node) = simulated(&format!("mi300x:1{cache}"));
        simulation.set_clock(1000 * MS);
        let mut set = node.set(&["energy_consumed", "firmware_timestamp", "power_current"]).unwrap();
        let (start, true_start) = (set.read()[0].value().unwrap(), simulation.true_joules(0).unwrap());
        let mut oldest = 0;
        for ms in 0..200 {
            simulation.set_load(0, if ms % 11 < 7 { 700.0 } else { 150.0 }).unwrap();
            simulation.advance(MS);
            let [microjoules, time_ns] = [0, 1].map(|column| set.read()[column].value().unwrap());
            let table_ms = time_ns / 1_000_000 - 1000;
            assert!(
                ((microjoules - start) as f64 / 1e6 - joules_at(table_ms)).abs() < 1e-4,
                "{cache} at {ms}"
            );
            assert!((simulation.true_joules(0).unwrap() - true_start - joules_at(ms + 1)).abs() < 1e-6);
            oldest = oldest.max(ms + 1 - table_ms);
        }
        assert_eq!(oldest, oldest_ms, "{cache}");
    }
}

#[test]
fn a_load_is_the_whole_packages_and_a_cap_holds_it_back() {
    for model in ["mi250x:4", "mi300x:2,partition=DPX"] {
        let (simulation, node) = simulated(model);
        simulation.set_clock(1000 * MS);
        simulation.set_load(3, 500.0).unwrap();
        assert_eq!(read_once(&node, "power:device=2").value(), Some(500_000_000), "{model}");
        simulation.advance(1000 * MS);
        node.set(&["power_cap:device=2"]).unwrap().write(0, 300_000_000).unwrap();
        simulation.advance(1000 * MS);
        let joules = simulation.true_joules_during(3, 1_000_000_000..3_000_000_000).unwrap();
        assert!((joules - 800.0).abs() < 1e-6, "{model}: {joules}");
    }
}

#[test]
fn the_nodes_counter_follows_the_load() {
    let (simulation, node) = simulated("mi250x:4,host=cray");
    simulation.set_clock(1000 * MS);
    let mut set = node.set(&["node_energy"]).unwrap();
    set.reset().unwrap();
    simulation.set_load(0, 100.0).unwrap();
    simulation.advance(10_000 * MS);
    // The other package draws 410 W, and the CPUs, the memory and the board 590 W.
    assert!(set.read()[0].value().unwrap().abs_diff(11_000_000_000) <= 1_000_000, "{:?}", set.read());
}

#[test]
fn a_load_that_cannot_be_is_refused_and_another_file_is_never_written_to() {
    let (simulation, node) = simulated("mi210:2");
    for watts in [-1.0, f64::NAN, f64::INFINITY, 1e9] {
        assert_eq!(simulation.set_load(0, watts).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert_eq!(simulation.set_load(2, 1.0).unwrap_err().kind(), ErrorKind::NotFound);
    let dump = Simulation::from_dump(&node.dump().unwrap()).unwrap();
    assert!(dump.set_load(0, 1.0).unwrap_err().to_string().contains("dump"));

    let notes = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&notes, "5 0 100\n").unwrap();
    let (simulation, _) = simulated(&format!("mi210:2,load={}", notes.path().display()));
    assert!(simulation.set_load(0, 1.0).unwrap_err().to_string().contains("something else"));
    assert_eq!(std::fs::read(&notes).unwrap(), b"5 0 100\n");
}

#[test]
fn nodes_that_name_one_file_have_the_same_joules_whoever_sets_the_load() {
    let folder = tempfile::tempdir().unwrap();
    let open = || simulated(&format!("mi300x:1,load={}", folder.path().join("load").display()));
    let (reader, node) = open();
    let mut seen = Vec::new();
    std::thread::scope(|scope| {
        let writers = [700.0, 150.0].map(|watts| {
            scope.spawn(move || {
                let (writer, _) = open();
                (0..300).for_each(|_| writer.set_load(0, watts).unwrap());
            })
        });
        while seen.is_empty() || writers.iter().any(|writer| !writer.is_finished()) {
            let now_ns = reader.now_ns();
            seen.push((now_ns, reader.true_joules_during(0, 0..now_ns).unwrap()));
        }
    });
    let (latecomer, _) = open();
    assert!(seen.iter().all(|&(ns, joules)| latecomer.true_joules_during(0, 0..ns).unwrap() == joules));
    latecomer.set_load(0, 42.0).unwrap();
    reader.advance(MS);
    assert_eq!(read_once(&node, "power_current").value(), Some(42));
}

#[test]
fn stat_reads_the_load_that_its_c_program_sets() {
    stat_reads_the_load(&[]);
}

#[test]
#[ignore = "needs mpirun"]
fn stat_reads_the_loads_that_mpi_ranks_set() {
    stat_reads_the_load(&["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]);
}

fn stat_reads_the_load(launcher: &[&str]) {
    let (program, folder) = (CProgram::new("tests/c/load.c"), tempfile::tempdir().unwrap());
    let (summary, gpus) = (folder.path().join("summary.json"), if launcher.is_empty() { 1 } else { 2 });
    let mut stat = std::process::Command::new(smitap_bin());
    // Without a load, these GPUs idle. A smaller model could not draw 700 W, so its counter would count as faulty.
    stat.args(["--sim", "mi300x:2,idle=0+1", "stat", "-o"]).arg(&summary).args(launcher).arg(program.path());
    let steps: Vec<f64> = stdout_of(&mut stat).lines().map(|joules| joules.parse().unwrap()).collect();
    let summary: Value = serde_json::from_slice(&std::fs::read(summary).unwrap()).unwrap();
    assert!(steps.len() == gpus && steps.iter().all(|joules| *joules >= 700.0 * 0.4), "{steps:?}");
    let least = steps.iter().copied().fold(f64::MAX, f64::min);
    for package in &summary["packages"].as_array().unwrap()[..gpus] {
        assert!(package["energy_j"].as_f64().unwrap() >= least, "{package} after {steps:?}");
    }
}
