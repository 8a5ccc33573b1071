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
        ]);
        stdout_of(prolog.envs(gpus.map(|gpus| ("SLURM_JOB_GPUS", gpus))).args(["job", "begin"]));
    }
    let page = Server::start(site.smitap(), &[]).scrape();
    let holders: Vec<_> = page.lines().filter(|line| line.starts_with("smitap_job_info")).collect();
    assert!(
        matches!(holders[..], [line] if line.contains("device=\"1\"") && line.ends_with(r#"job_id="41",user="u2"} 1"#))
    );
    assert_no_joules(&site.end("42"), "no GPU");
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
        }})
    );
    assert_eq!(file["host"][2]["microjoules"], 45318300000u64);
    let record = site.end("4711023");
    assert_eq!([&record["user"], &record["packages"][0]["devices"]], [&json!("u1"), &json!([0, 1])]);

    let log = data.join("jobs-1.jsonl");
    let table = stdout_of(Command::new(smitap_bin()).arg("compare").args([&log, &log]));
    assert!(table.contains("912.8"), "{table}");
}

#[test]
fn a_long_job_leaves_out_the_counters_that_may_have_wrapped_and_has_no_findings() {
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
    assert_eq!(
        [&record["domains"], &record["warnings"], &record["findings"]],
        [&json!([]), &json!([]), &Value::Null]
    );
    assert!(record["energy_j"].is_f64(), "{record}");
}
