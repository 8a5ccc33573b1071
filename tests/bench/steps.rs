//! How sharp the figures of training steps are, and how few table reads they take.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use smitap_tests::{CProgram, Rig, Step, simulated, smitap_bin, stdout_of, steps_in};

use crate::measure::{Target, figure, median, ratio};

const PROGRAM: &str = "tests/c/steps.c";
const CACHES: [(&str, &str); 3] = [("no cache", ""), ("6 ms cache", ",hz=1000"), ("12 ms cache", ",hz=250")];

fn print_steps(what: &str, steps: &[Step], least_percent: f64) {
    let percent = 100.0 * steps.iter().filter(|step| step.is_measured).count() as f64 / steps.len() as f64;
    let missed =
        steps.iter().filter(|step| !(step.bounds[0]..=step.bounds[1]).contains(&step.true_joules)).count();
    let verdict = if percent >= least_percent && missed == 0 { "met" } else { "MISSED" };
    figure(
        what,
        &format!(
            "{percent:.0} % measured, {missed} outside their bounds (target {least_percent} %, 0: {verdict})"
        ),
    );
}

pub fn verdicts() {
    let (program, summary) =
        (CProgram::new(PROGRAM), tempfile::NamedTempFile::new().expect("a temporary file"));
    for (cache, option) in CACHES {
        for (step_ms, least_percent) in [("100", 90.0), ("50", 80.0)] {
            let (model, variables) = (format!("mi300x:1{option}"), [("STEP_MS", step_ms), ("SECONDS", "8")]);
            let alone = steps_in(&stdout_of(program.simulated(&model).envs(variables)));
            print_steps(
                &format!("steps of {step_ms} ms asked at once, {cache}, alone"),
                &alone,
                least_percent,
            );
            let mut stat = Command::new(smitap_bin());
            stat.args(["--sim", &model, "stat", "--json", "-o"])
                .arg(summary.path())
                .arg("--")
                .arg(program.path());
            let steps = steps_in(&stdout_of(stat.envs(variables)));
            print_steps("the same under stat", &steps, least_percent);

            let summary: Value =
                serde_json::from_slice(&std::fs::read(&summary).expect("a summary")).expect("JSON");
            let truth: f64 = steps.iter().map(|step| step.true_joules).sum();
            let error =
                100.0 * (summary["regions"][0]["energy_j"].as_f64().expect("joules") / truth - 1.0).abs();
            let target = if step_ms == "100" { Target::AtMost(1.0) } else { Target::None };
            ratio("the error of their total", &format!("{error:.2} %"), error, "1 %", target);
            let mut parts: Vec<_> = steps.iter().chain(&alone).map(|step| step.asking).collect();
            parts.sort_by(f64::total_cmp);
            let [usual, long] = [median(parts.clone()), parts[parts.len() * 95 / 100]];
            let what = format!("asking at once: median 1/{:.0} of a step, 95th percentile", 1.0 / usual);
            ratio(&what, "", long, "a step", Target::AtMost(0.02));
        }
    }
}

/// The simulation counts the reads of one process behind each cache, and the kernel those of many in the rig.
pub fn table_reads() {
    for (cache, option) in CACHES {
        for (has_regions, most) in [(true, 25.0), (false, 15.0)] {
            let (simulation, node) = simulated(&format!("mi300x:1{option}"));
            let (regions, start) = (node.regions().expect("regions"), Instant::now());
            while start.elapsed() < Duration::from_secs(5) {
                simulation.set_load(0, 700.0).expect("a load");
                let step = has_regions.then(|| regions.enter("step").expect("a begin"));
                std::thread::sleep(Duration::from_millis(200));
                drop(step);
                simulation.set_load(0, 150.0).expect("a load");
                std::thread::sleep(Duration::from_millis(20));
            }
            let rate = simulation.reads(0, "gpu_metrics") as f64 / start.elapsed().as_secs_f64();
            let what = if has_regions { "steps of 200 ms" } else { "no regions" };
            ratio(
                &format!("table reads for each GPU, {what}, {cache}"),
                "",
                rate,
                "one a second",
                Target::AtMost(most),
            );
        }
    }
    let (rig, program) = (Rig::new("mi300x", &[]), CProgram::new(PROGRAM));
    let [one, many] = [1, 64].map(|processes| {
        let start = |_| {
            let mut command = rig.command(program.path());
            command.envs([("STEP_MS", "200"), ("SECONDS", "5"), ("WAIT_MS", "2000")]).stdout(Stdio::piped());
            command.spawn().expect("it starts")
        };
        let rate = |child: std::process::Child| {
            let printed = String::from_utf8(child.wait_with_output().expect("it ends").stdout).expect("text");
            printed.trim().strip_prefix("reads ").and_then(|rate| rate.parse::<f64>().ok()).expect("a rate")
        };
        Vec::from_iter((0..processes).map(start)).into_iter().map(rate).sum::<f64>() / 8.0
    });
    figure("table reads a second for each GPU in the rig, 1 process", &format!("{one:.1}"));
    ratio("the same for 64 processes in step", &format!("{many:.1}"), many / one, "one", Target::AtMost(2.0));
}
