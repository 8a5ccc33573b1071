//! `smitap job begin` and `end`, and the jobs on `serve`'s page.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};
use smitap_tests::{Rig, Server, eventually, json_of, series_values, smitap_bin, stdout_of, workspace};
use tempfile::TempDir;

/// A node with a folder for its jobs.
struct Site {
    rig: Option<Rig>,
    model: &'static str,
    folder: TempDir,
}

impl Site {
    fn simulated(model: &'static str) -> Self {
        Self { rig: None, model, folder: tempfile::tempdir().unwrap() }
    }

    /// Its packages draw 410 W and 416 W.
    fn of_two_mi250x() -> Self {
        Self { rig: Some(Rig::new("mi250x", &["--gpus", "4"])), ..Self::simulated("") }
    }

    fn smitap(&self) -> Command {
        let mut command = self.rig.as_ref().map_or_else(|| Command::new(smitap_bin()), Rig::smitap);
        command.env("SMITAP_SIM", self.model).env("SMITAP_JOBS_DIR", self.folder.path().join("jobs"));
        command
    }

    fn begin(&self, id: &str, gpus: &str) {
        stdout_of(self.smitap().args(["job", "begin", id, "--gpus", gpus, "--user", "u1"]));
    }

    fn end(&self, id: &str) -> Value {
        json_of(self.smitap().args(["job", "end", id, "--json"]))
    }
}

#[track_caller]
fn assert_near(joules: Option<f64>, expected: f64) {
    assert!(
        joules.is_some_and(|joules| (joules / expected - 1.0).abs() < 0.01),
        "{joules:?} is not {expected}"
    );
}

#[track_caller]
fn assert_no_joules(summary: &Value, cause: &str) {
    assert_eq!(
        (&summary["energy_j"], &summary["quality"]),
        (&Value::Null, &json!("unavailable")),
        "{summary}"
    );
    assert!(summary["warnings"].to_string().contains(cause), "{summary}");
}

#[test]
#[ignore = "needs the rig"]
fn a_job_gets_what_its_packages_counted_and_is_shared_only_with_a_part_of_one() {
    let site = Site::of_two_mi250x();
    let rig = site.rig.as_ref().unwrap();
    site.begin("whole", "0,1");
    site.begin("half", "2");
    rig.advance(1000.0);
    let (whole, half) = (site.end("whole"), site.end("half"));
    assert_near(whole["energy_j"].as_f64(), 410e3);
    assert_near(half["energy_j"].as_f64(), 416e3);
    assert_eq!(
        [&whole["quality"], &whole["user"], &whole["job"], &half["quality"]],
        ["measured", "u1", "whole", "shared"]
    );
    assert_eq!(half["packages"][0]["shared_with"], json!([3]));

    // The earlier job learns of one that came and went on its own devices.
    site.begin("long", "0,1");
    site.begin("short", "0,1");
    rig.advance(100.0);
    assert_eq!([&site.end("short")["quality"], &site.end("long")["quality"]], ["shared"; 2]);
}

#[test]
#[ignore = "needs the rig"]
fn a_reset_gives_no_joules_and_the_next_job_is_measured_by_the_same_server() {
    let site = Site::of_two_mi250x();
    let (rig, server) = (site.rig.as_ref().unwrap(), Server::start(site.smitap(), &["-i", "10ms"]));
    let shows = |joules: f64, quality: &str| {
        eventually(&format!("the job has {joules} J"), || {
            let page = server.scrape();
            let served = series_values(&page, "smitap_job_energy_joules_total").iter().sum::<f64>();
            (served - joules).abs() <= joules / 100.0 && page.contains(&format!("quality=\"{quality}\"}} 1"))
        })
    };
    site.begin("1", "0,1");
    rig.advance(1000.0);
    shows(410e3, "measured");
    let holder =
        r#"smitap_job_info{device="1",pci="0000:25:00.0",package="0",partition="0",job_id="1",user="u1"} 1"#;
    assert!(
        server.scrape().contains(holder) && series_values(&server.scrape(), "smitap_job_info").len() == 2
    );

    rig.pin(0, &[("energy_accumulator", 1 << 16)]);
    shows(0.0, "unavailable");
    assert_no_joules(&site.end("1"), "reset");
    assert!(!server.scrape().contains("smitap_job_"));

    site.begin("2", "0,1");
    rig.advance(100.0);
    rig.pin(0, &[("energy_accumulator", 40_001 << 16)]);
    let page = server.scrape();
    assert_near(series_values(&page, "smitap_job_energy_joules_total").pop(), 40e3);
    let [low, high] = series_values(&page, "smitap_job_energy_bound_joules")[..] else { panic!("{page}") };
    assert!(39_900.0 < low && low < 40e3 && 40e3 < high && high < 40_100.0, "{low} to {high}");
    assert_near(site.end("2")["energy_j"].as_f64(), 40e3);
}

#[test]
fn what_cannot_be_known_has_a_verdict_and_no_joules() {
    let site = Site::simulated("mi300x:1");
    assert_no_joules(&site.end("7"), "no begin");
    let file = site.folder.path().join("jobs/7.job");
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    for (from, to, cause) in [(boot.trim(), "another", "rebooted"), ("}", "", "damaged")] {
        site.begin("7", "0");
        fs::write(&file, fs::read_to_string(&file).unwrap().replace(from, to)).unwrap();
        assert_no_joules(&site.end("7"), cause);
        assert!(!file.exists());
    }
    let site = Site::simulated("mi100:1");
    site.begin("7", "0");
    assert_no_joules(&site.end("7"), "no energy counter");
}

#[test]
fn a_prolog_takes_the_job_from_slurm_and_a_job_without_gpus_holds_none() {
    let site = Site::simulated("mi210:2");
    for (id, gpus) in [("41", Some("1")), ("42", None)] {
        let mut prolog = site.smitap();
        prolog.envs([
            ("SLURM_SCRIPT_CONTEXT", "prolog_slurmd"),
            ("SLURM_JOB_ID", id),
            ("SLURM_JOB_USER", "u2"),
            ("SLURM_JOB_ACCOUNT", "007"),
            ("SLURM_JOB_PARTITION", "gpu"),
            ("SLURM_JOB_NAME", "=\"a\"\nb"),
            ("SLURM_ARRAY_JOB_ID", "40"),
            ("SLURM_ARRAY_TASK_ID", "2"),
        ]);
        stdout_of(prolog.envs(gpus.map(|gpus| ("SLURM_JOB_GPUS", gpus))).args(["job", "begin"]));
    }
    let page = Server::start(site.smitap(), &[]).scrape();
    let holders: Vec<_> = page.lines().filter(|line| line.starts_with("smitap_job_info")).collect();
    assert!(
        matches!(holders[..], [line] if line.contains("device=\"1\"") && line.ends_with(r#"job_id="41",user="u2"} 1"#))
    );
    let record = site.end("42");
    assert_no_joules(&record, "no GPU");
    assert_eq!(
        json!(["account", "partition", "name", "array", "share_j"].map(|key| &record[key])),
        json!(["007", "gpu", "=\"a\"\nb", "40_2", null])
    );
    let table = stdout_of(site.smitap().env("SLURM_JOB_ID", "41").args(["job", "end"]));
    assert!(table.contains(" J ± "), "{table}");
}

#[test]
fn an_id_stays_in_the_folder_and_stays_text() {
    let (site, id) = (Site::simulated("mi210:1"), "../\x1b[2J\"ƒ");
    site.begin(id, "0");
    let files: Vec<_> = site.folder.path().join("jobs").read_dir().unwrap().flatten().collect();
    let mut modes: Vec<_> =
        files.iter().map(|file| file.metadata().unwrap().permissions().mode() & 0o777).collect();
    modes.sort();
    assert_eq!((modes, site.folder.path().read_dir().unwrap().count()), (vec![0o600, 0o644], 1));
    let again = site.smitap().args(["job", "begin", id]).output().unwrap();
    assert!(String::from_utf8(again.stderr).unwrap().contains(r"../\u{1b}[2J"));
    assert_eq!(site.end(id)["job"], id);
}

#[test]
fn nothing_makes_a_prolog_or_an_epilog_fail() {
    let (site, long) = (Site::simulated("mi210:1"), "9".repeat(300));
    let mistakes: [(&[&str], &str); 7] = [
        (&["begin"], "give its id"),
        (&["end", ""], "give its id"),
        (&["begin", &long], "at most 80 bytes"),
        (&["begin", "1", "--gpus", "9"], "no GPU 9"),
        (&["begin", "1", "--sim", "nothing"], "no model"),
        (&["begin", "1", "--typo"], "--typo"),
        (&["end", "1", "--format", "xml"], "xml"),
    ];
    let reports = |command: &mut Command, cause: &str| {
        let output = command.env_remove("SLURM_JOB_ID").output().unwrap();
        assert!(
            output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    };
    mistakes.iter().for_each(|(args, cause)| reports(site.smitap().arg("job").args(*args), cause));
    reports(
        site.smitap().env("SMITAP_JOBS_DIR", "/dev/null/jobs").args(["job", "begin", "1"]),
        "SMITAP_JOBS_DIR",
    );
    reports(
        site.smitap().args(["job", "end", "1"]).stdout(fs::File::create("/dev/full").unwrap()),
        "cannot write",
    );
}

/// Gives a stored job file this boot's id, and puts it in the site's folder.
fn restore(site: &Site, stored: &str) {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let folder = site.folder.path().join("jobs");
    fs::create_dir_all(&folder).unwrap();
    fs::write(
        folder.join("4711023.job"),
        stored.replace("00000000-0000-0000-0000-000000000000", boot.trim()),
    )
    .unwrap();
}

#[test]
fn a_job_file_and_a_log_of_the_release_still_open() {
    let (site, data) = (Site::simulated("mi250x:4,host=powercap"), workspace().join("tests/data"));
    restore(&site, &fs::read_to_string(data.join("format-1.job")).unwrap());
    // A later job has the file written again, in today's format.
    site.begin("later", "3");
    let file: Value =
        serde_json::from_slice(&fs::read(site.folder.path().join("jobs/4711023.job")).unwrap()).unwrap();
    assert_eq!(
        file["packages"][1],
        json!({"pci": "0000:45:00.0", "devices": [2], "others": [3], "overlapped": true, "rated_watts": 560, "begin": {
            "time_ns": 755304247618u64, "microjoules": 314237358856u64, "microwatts": 456000000,
            "system_ns": 755304249110u64, "firmware_ns": 755304000000u64,
        }, "share": file["packages"][1]["share"], "sums": []})
    );
    assert_eq!(file["host"][2]["microjoules"], 45318300000u64);
    let record = site.end("4711023");
    assert_eq!([&record["user"], &record["packages"][0]["devices"]], [&json!("u1"), &json!([0, 1])]);

    let log = data.join("jobs-1.jsonl");
    let table = stdout_of(Command::new(smitap_bin()).arg("compare").args([&log, &log]));
    assert!(table.contains("912.8"), "{table}");
}

#[test]
fn a_long_job_leaves_out_the_counters_that_may_have_wrapped() {
    let site = Site::simulated("mi300x:1,host=powercap");
    site.begin("4711023", "0");
    let path = site.folder.path().join("jobs/4711023.job");
    let mut file: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    assert_eq!(site.end("4711023")["domains"].as_array().unwrap().len(), 2);
    // The machine has been up for two minutes, if only to build this test.
    for counter in file["host"].as_array_mut().unwrap() {
        counter["time_ns"] = counter["time_ns"].as_u64().unwrap().saturating_sub(120_000_000_000).into();
    }
    restore(&site, &file.to_string());
    let record = site.end("4711023");
    assert_eq!([&record["domains"], &record["warnings"]], [&json!([]); 2]);
    assert!(record["energy_j"].is_f64(), "{record}");
}

/// The rig's counter of each package, in joules.
fn counters(site: &Site) -> Vec<f64> {
    let readings = json_of(site.smitap().args(["read", "energy", "--json"]));
    readings.as_array().unwrap().iter().filter_map(|reading| Some(reading["value"].as_f64()? / 1e6)).collect()
}

#[test]
#[ignore = "needs the rig"]
fn eight_jobs_on_the_partitions_of_one_gpu_are_billed_for_it_once_in_the_log_and_by_the_server() {
    let rig = Rig::new("mi300x", &["--gpus", "1", "--partition", "CPX"]);
    let site = Site { rig: Some(rig), ..Site::simulated("") };
    std::thread::scope(|scope| {
        let site = &site;
        (0..8).for_each(|job| _ = scope.spawn(move || site.begin(&job.to_string(), &job.to_string())));
    });
    let before = counters(&site)[0];
    site.rig.as_ref().unwrap().advance(1000.0);
    let eighth = (counters(&site)[0] - before) / 8.0;
    let page = Server::start(site.smitap(), &[]).scrape();
    let served = series_values(&page, "smitap_job_energy_share_joules_total");
    assert_eq!(served.len(), 8, "{page}");
    served.into_iter().for_each(|joules| assert_near(Some(joules), eighth));
    for job in ["0", "5"] {
        let record = site.end(job);
        assert_near(record["share_j"].as_f64(), eighth);
        assert_near(record["energy_j"].as_f64(), 8.0 * eighth);
        assert!(record["activity_percent"].is_f64() && record["throttled_percent"].is_f64(), "{record}");
    }
}

#[test]
#[ignore = "needs the rig"]
fn the_shares_of_random_jobs_and_the_time_without_a_job_add_up_to_the_counters() {
    // Each node has two packages, of so many devices.
    let nodes: [(&str, &[&str], usize); 3] = [
        ("mi250x", &["--gpus", "4"], 2),
        ("mi300x", &["--gpus", "2", "--partition", "CPX"], 8),
        ("mi300x", &["--gpus", "2"], 1),
    ];
    let check = |(model, options, size): (&str, &[&str], usize)| {
        let site = Site { rig: Some(Rig::new(model, options)), ..Site::simulated("") };
        let mut state = size as u64;
        let mut below = |limit: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) as usize % limit
        };
        let (first, mut running) = (counters(&site), Vec::<(String, [usize; 2])>::new());
        let (mut last, mut billed, mut unheld) = (first.clone(), 0.0, 0.0);
        for step in 0.. {
            if step < 7 && (running.is_empty() || below(3) > 0) {
                let from = below(2 * size);
                let to = from + below(2 * size - from);
                site.begin(&step.to_string(), &format!("{from}-{to}"));
                running.push((step.to_string(), [from / size, to / size]));
            } else if running.is_empty() {
                break;
            } else {
                let record = site.end(&running.swap_remove(below(running.len())).0);
                billed += record["share_j"].as_f64().unwrap_or_else(|| panic!("{record}"));
            }
            site.rig.as_ref().unwrap().advance(10.0 + below(500) as f64);
            let now = counters(&site);
            let is_free = |package: &usize| running.iter().all(|(_, held)| !held.contains(package));
            unheld += (0..2).filter(is_free).map(|package| now[package] - last[package]).sum::<f64>();
            last = now;
        }
        let counted = last.iter().sum::<f64>() - first.iter().sum::<f64>();
        assert!(unheld > 0.0 && (billed + unheld - counted).abs() < 0.01, "{billed} + {unheld}, {counted}");
    };
    std::thread::scope(|scope| nodes.into_iter().for_each(|node| _ = scope.spawn(move || check(node))));
}

#[test]
#[ignore = "needs the rig"]
fn the_firmwares_sums_show_an_idle_job_and_a_throttled_one() {
    let site =
        Site { rig: Some(Rig::new("mi300x", &["--gpus", "3", "--metrics", "1.5"])), ..Site::simulated("") };
    let rig = site.rig.as_ref().unwrap();
    // The sum wraps during the first job, in which it rises by 1 % of 1,000 s.
    rig.pin(0, &[("gfx_activity_acc", (1 << 32) - 5)]);
    ["0", "1"].into_iter().for_each(|gpu| site.begin(gpu, gpu));
    rig.advance(1000.0);
    rig.pin(0, &[("gfx_activity_acc", 1_000_000 - 5)]);
    let idle = site.end("0");
    assert_near(idle["activity_percent"].as_f64(), 1.0);
    assert_eq!(idle["findings"][0]["kind"], "idle");
    // After half a day nobody can tell how often it has wrapped.
    rig.advance(43_000.0);
    let long = site.end("1");
    assert_eq!([&long["activity_percent"], &long["findings"]], [&Value::Null; 2]);

    let site = Site { rig: Some(Rig::new("mi300x", &["--gpus", "2"])), ..Site::simulated("") };
    let rig = site.rig.as_ref().unwrap();
    for gpu in 0..2 {
        rig.pin(gpu, &[("hbm_thm_residency_acc", 0), ("ppt_residency_acc", 0)]);
        site.begin(&gpu.to_string(), &gpu.to_string());
    }
    rig.advance(1000.0);
    rig.pin(0, &[("hbm_thm_residency_acc", 900_000)]);
    // This much fits into the GPU's idle time, in which firmware may count cycles for no reason.
    rig.pin(1, &[("hbm_thm_residency_acc", 150_000)]);
    let (hot, sound) = (site.end("0"), site.end("1"));
    assert_near(hot["throttled_percent"].as_f64(), 90.0);
    assert_eq!([&hot["findings"][0]["kind"], &sound["findings"]], [&json!("throttled"), &json!([])]);
}
