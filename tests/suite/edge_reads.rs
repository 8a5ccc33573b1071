//! The tables that are read for the edges of regions, on the real clock. The GPUs and their loads are simulated.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use smitap::{Field, Simulation};
use smitap_tests::{CProgram, Step, eventually, simulated, smitap_bin, stdout_of, steps_in};
use smitap_trace::plan::{Depth, RecordingPlan, default_period};
use smitap_trace::recorder::Recorder;

fn reads(simulation: &Simulation) -> u64 {
    simulation.reads(0, "gpu_metrics")
}

/// A busy machine widens the bounds, so it takes only one step to show that the tables came for its edges. With samples
/// alone, 250 ms apart, none could be `measured`.
#[track_caller]
fn assert_bounded(steps: &[Step]) {
    let holds =
        |step: &Step| step.bounds[0] <= step.true_joules + 1e-3 && step.true_joules <= step.bounds[1] + 1e-3;
    assert!(steps.iter().all(holds) && steps.iter().any(|step| step.is_measured), "{steps:#?}");
}

/// The steps that `command` prints, and their total in the summary that it writes.
fn steps_under_stat(model: &str, command: &[&str]) -> (Vec<Step>, Value) {
    let summary = tempfile::NamedTempFile::new().unwrap();
    let mut stat = Command::new(smitap_bin());
    stat.args(["--sim", model, "stat", "--json", "-o"]).arg(summary.path()).arg("--").args(command);
    let steps = steps_in(&stdout_of(stat.envs([("STEP_MS", "200"), ("SECONDS", "1.5")])));
    let summary: Value = serde_json::from_slice(&std::fs::read(summary.path()).unwrap()).unwrap();
    (steps, summary["regions"][0].clone())
}

#[test]
fn steps_that_are_asked_for_at_once_have_the_truth_within_narrow_bounds_behind_each_cache() {
    let program = CProgram::new("tests/c/steps.c");
    for model in ["mi300x:1", "mi300x:1,hz=1000", "mi300x:1,hz=250"] {
        assert_bounded(&steps_in(&stdout_of(
            program.simulated(model).envs([("STEP_MS", "200"), ("SECONDS", "1.5")]),
        )));
    }
    let (steps, total) = steps_under_stat("mi300x:1,hz=250", &[program.path().to_str().unwrap()]);
    assert_bounded(&steps);
    let [low, high] = [0, 1].map(|n| total["energy_bounds_j"][n].as_f64().unwrap());
    assert!((low..=high).contains(&steps.iter().map(|step| step.true_joules).sum()), "{total} {steps:#?}");
}

#[test]
#[ignore = "needs Open MPI"]
fn the_steps_of_mpi_ranks_have_the_truth_within_narrow_bounds() {
    let program = CProgram::new("tests/c/steps.c");
    let mpirun = "env HWLOC_SYNTHETIC=pu:4 mpirun --allow-run-as-root --oversubscribe --bind-to none \
        --mca oob_tcp_if_include lo -n 2 sh -c";
    let script = format!("SMITAP_GPUS=$OMPI_COMM_WORLD_RANK exec {}", program.path().display());
    let (steps, total) =
        steps_under_stat("mi300x:2,hz=1000", &Vec::from_iter(mpirun.split(' ').chain([&*script])));
    assert_bounded(&steps);
    assert_eq!((&total["ranks"], &total["count"]), (&2.into(), &steps.len().into()));
}

#[test]
fn a_quiet_program_costs_few_reads_and_no_flood_of_edges_makes_more_than_100_a_second() {
    let (simulation, node) = simulated("mi300x:1");
    let regions = node.regions().unwrap();
    // A program that has no edges, one that floods them, and one whose edges come just too far apart to be a flood.
    for (pause, most) in
        [(None, 15.0), (Some(Duration::ZERO), 100.0), (Some(Duration::from_millis(13)), 100.0)]
    {
        let (start, before) = (Instant::now(), reads(&simulation));
        while start.elapsed() < Duration::from_secs(1) {
            pause.into_iter().for_each(|_| regions.enter("step").map(drop).unwrap());
            std::thread::sleep(pause.unwrap_or(Duration::from_millis(100)));
        }
        let count = (reads(&simulation) - before) as f64;
        // The four periodic samples may come on top, and so may reads that were due just before the start.
        assert!(
            count <= most * start.elapsed().as_secs_f64() + 8.0 && count > most / 8.0,
            "{count} reads with {pause:?}"
        );
    }
}

#[test]
fn reads_for_edges_are_no_samples_so_the_means_of_gauges_do_not_lean_to_them() {
    let (program, folder) = (CProgram::new("tests/c/steps.c"), tempfile::tempdir().unwrap());
    let mut stat = Command::new(smitap_bin());
    stat.current_dir(&folder).args("--sim mi300x:1 stat -o s.json --".split(' '));
    // It makes about 70 edges and asks for nothing but the figures of calls that have just ended.
    stdout_of(stat.arg(program.path()).envs([("STEP_MS", "25"), ("SECONDS", "1.5")]));
    let summary: Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("s.json")).unwrap()).unwrap();
    let (samples, seconds) = (summary["samples"].as_f64().unwrap(), summary["elapsed_s"].as_f64().unwrap());
    assert!(samples < 5.0 * seconds + 15.0, "{samples} samples in {seconds} s");
}

#[test]
fn a_counter_at_a_wrong_rate_is_found_at_the_slow_pace_of_stat() {
    eventually("the counter fails its check", || {
        let (simulation, node) = simulated("mi300x:1");
        simulation.set_load(0, 500.0).unwrap();
        simulation.pin(0, Field::curr_socket_power, Some(400));
        let plan =
            RecordingPlan::new(&node, None, Depth::Summary, &[], default_period(Depth::Summary)).unwrap();
        let recorder = Recorder::start(&node, plan, Default::default(), None).unwrap();
        std::thread::sleep(Duration::from_millis(1300));
        recorder.finish().unwrap();
        let summary = recorder.with_job(|job| job.summary()).unwrap();
        summary.energy.quality() != "measured"
            && summary.warnings.iter().any(|text| text.contains("failed a check"))
    });
}

#[test]
fn a_call_is_settled_by_the_table_that_is_read_for_its_end() {
    let (_, node) = simulated("mi300x:1,hz=250");
    let regions = node.regions().unwrap();
    eventually("a call that is asked for at once is settled", || {
        let step = regions.enter("step").unwrap();
        std::thread::sleep(Duration::from_millis(330));
        regions.measure(&step.end().unwrap()).unwrap().settled
    });
}

#[test]
fn the_last_step_before_the_close_is_as_sharp_as_the_others() {
    eventually("a last step is measured", || {
        let (simulation, node) = simulated("mi300x:1,hz=250");
        simulation.set_load(0, 700.0).unwrap();
        let regions = node.regions().unwrap();
        for name in ["first", "second", "last"] {
            let _step = regions.enter(name).unwrap();
            std::thread::sleep(Duration::from_millis(150));
        }
        regions.finish().unwrap();
        regions.total("last").unwrap().unwrap().energy.quality() == "measured"
    });
}

#[test]
#[ignore = "needs root"]
fn a_process_that_cannot_reach_the_recorders_bell_has_it_read_every_10_ms() {
    let program = CProgram::new("tests/c/steps.c");
    let (steps, _) = steps_under_stat("mi300x:1", &["unshare", "--ipc", program.path().to_str().unwrap()]);
    assert_bounded(&steps);
}
