//! What controls take, and which GPUs a name without a qualifier means.

use std::fs;
use std::process::Output;

use serde_json::{Value, json};
use smitap::{Error, Reading, Source, Status};
use smitap_tests::{Rig, json_of, opened, recordings};

use crate::amdsmi::read;

fn line(rig: &Rig, gpu: usize, file: &str) -> String {
    let folder = rig.gpu_folder(gpu);
    let hwmon = fs::read_dir(folder.join("hwmon")).unwrap().next().unwrap().unwrap().path();
    let text = fs::read_to_string(folder.join(file)).or_else(|_| fs::read_to_string(hwmon.join(file)));
    text.unwrap().trim().into()
}

fn write(rig: &Rig, mask: &str, arguments: &[&str]) -> Output {
    rig.smitap().env("ROCR_VISIBLE_DEVICES", mask).arg("write").args(arguments).output().unwrap()
}

#[track_caller]
fn assert_refused(output: Output, hint: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && message.contains(hint), "{output:?}");
}

#[test]
#[ignore = "needs the rig"]
fn the_present_value_of_a_fine_grained_clock_is_no_level() {
    Rig::inside("mi300x", &["--gpus", "1"], |rig| {
        let file = rig.gpu_folder(0).join("pp_dpm_sclk");
        for source in [Source::Sysfs, Source::Amdsmi] {
            fs::write(&file, "0: 500Mhz\n1: 1859Mhz *\n2: 2100Mhz\n").unwrap();
            let node = opened(source);
            let index = node.event("clk_freq_sys_index").unwrap();
            assert!(node.has(&index));
            let names = ["index", "count", "level_1", "level_2", "current"]
                .map(|part| format!("clk_freq_sys_{part}"));
            let mut set = node.set(&names).unwrap();
            assert_eq!(
                set.read().iter().map(|read| read.value()).collect::<Vec<_>>(),
                [None, Some(2), Some(2_100_000_000), None, Some(1_859_000_000)]
            );

            fs::write(&file, "0: 500Mhz \n1: 2100Mhz *\n").unwrap();
            assert_eq!(set.read()[0], Reading::ok(1));
            assert!(matches!(set.write(0, 1), Err(Error::NotASetting(_))));
            assert_eq!(
                [line(rig, 0, "pp_dpm_sclk"), line(rig, 0, "power_dpm_force_performance_level")],
                ["0: 500Mhz \n1: 2100Mhz *", "auto"]
            );

            // An Instinct's fabric clock has real levels.
            fs::write(rig.gpu_folder(0).join("pp_dpm_fclk"), "0: 1200Mhz \n1: 1400Mhz *\n2: 1800Mhz \n")
                .unwrap();
            assert_eq!(
                ["count", "index"].map(|part| read(&node, &format!("clk_freq_df_{part}"))),
                [3, 1].map(Reading::ok)
            );
        }
    });
}

#[test]
#[ignore = "needs the rig"]
fn controls_take_names_and_can_be_given_back_to_the_driver() {
    let (rig, level) = (Rig::new("mi300x", &["--gpus", "1"]), "power_dpm_force_performance_level");
    for (control, value, file, expected) in [
        ("perf_level", "Manual", level, "manual"),
        ("perf_level", "auto", level, "auto"),
        ("clk_sys_limit", "1500", level, "manual"),
        ("perf_level", "default", level, "auto"),
        ("perf_level", "3", level, "manual"),
        ("clk_freq_sys_index", "default", level, "auto"),
        ("power_cap", "400W", "power1_cap", "400000000"),
        ("power_cap", "default", "power1_cap", &line(&rig, 0, "power1_cap_default")),
    ] {
        let output = write(&rig, "0", &[control, value]);
        assert_eq!((output.status.success(), line(&rig, 0, file).as_str()), (true, expected), "{output:?}");
    }
    for refused in ["high", "1", "7", "fastest"] {
        assert_refused(write(&rig, "0", &["perf_level", refused]), "auto (0), manual (3)");
    }
    assert_eq!(line(&rig, 0, level), "auto");
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn a_fan_that_was_set_by_hand_returns_to_automatic_control() {
    let rig = Rig::new(recordings().join("radeon/rx6900xt"), &[]);
    for (value, mode) in [("128", "1"), ("default", "2"), ("max", "1"), ("auto", "2")] {
        let output = write(&rig, "0", &["fan_speed_sensor=0", value]);
        assert_eq!(
            (output.status.success(), line(&rig, 0, "pwm1_enable").as_str()),
            (true, mode),
            "{output:?}"
        );
    }
    assert!(write(&rig, "0", &["perf_level", "profile_peak"]).status.success());
}

#[test]
#[ignore = "needs the rig"]
fn a_write_changes_the_jobs_gpus_and_prints_their_old_values() {
    let rig = Rig::new("mi300x", &["--gpus", "4"]);
    let watts = || [0, 1, 2, 3].map(|gpu| line(&rig, gpu, "power1_cap").parse::<u32>().unwrap() / 1_000_000);
    let written =
        json_of(rig.smitap().env("SMITAP_GPUS", "2,3").args(["write", "--json", "power_cap", "450W"]));
    let change = |row: &Value| json!([row["device"], row["previous"], row["value"]]);
    assert_eq!(
        written.as_array().unwrap().iter().map(change).collect::<Value>(),
        json!([[2, 740_000_000, 450_000_000], [3, 740_000_000, 450_000_000]])
    );
    let table = write(&rig, "2,3", &["power_cap", "400W"]);
    assert!(String::from_utf8_lossy(&table.stdout).contains("450 W"), "{table:?}");
    assert_eq!(watts(), [740, 740, 400, 400]);
    assert_refused(write(&rig, "", &["power_cap", "500W"]), "no GPU");
    assert!(write(&rig, "2,3", &["power_cap", "500W", "--gpus", "all"]).status.success());
    assert_eq!(watts(), [500; 4]);
}

#[test]
#[ignore = "needs the rig"]
fn a_control_that_reaches_another_jobs_die_or_partition_must_be_named() {
    for rig in
        [Rig::new("mi250x", &["--gpus", "2"]), Rig::new("mi300x", &["--gpus", "1", "--partition", "DPX"])]
    {
        let before = line(&rig, 0, "power1_cap");
        for mask in ["0", "1"] {
            assert_refused(write(&rig, mask, &["power_cap", "400W"]), "name power_cap:device=0");
        }
        assert_eq!(line(&rig, 0, "power1_cap"), before);
        assert!(write(&rig, "0,1", &["power_cap", "400W"]).status.success());
        assert_eq!(line(&rig, 0, "power1_cap"), "400000000");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_name_without_a_qualifier_means_the_jobs_first_gpu() {
    Rig::inside("mi250x", &["--gpus", "4"], |_| {
        let node = opened(Source::Sysfs);
        let device_under = |mask| {
            // SAFETY: this process runs one test, and no other thread of it reads the environment.
            unsafe { std::env::set_var("ROCR_VISIBLE_DEVICES", mask) };
            ["temperature", "energy"].map(|name| node.event(name).ok().and_then(|event| event.device()))
        };
        assert_eq!(device_under(""), [None; 2]);
        assert_eq!(device_under("3,2"), [Some(3), Some(2)]);
        assert_eq!(device_under("3"), [Some(3); 2]);
        assert_eq!(read(&node, "energy").status(), Status::Shared);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_write_leaves_another_gpu_asleep() {
    Rig::inside("mi210", &["--gpus", "2"], |rig| {
        fs::write(rig.gpu_folder(1).join("power/runtime_status"), "suspended\n").unwrap();
        opened(Source::Amdsmi).set(&["power_cap:device=0"]).unwrap().write(0, 250_000_000).unwrap();
        assert_eq!(line(rig, 0, "power1_cap"), "250000000");
        assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains("libamd_smi"));
    });
}
