//! Settings that come back: the guard, and the limit of the graphics clock.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use smitap::{Error, Fault, Simulation, Smitap, Source, Status};
use smitap_tests::{Background, Rig, eventually, opened, read_once, recordings, simulated};

const LEVEL: &str = "power_dpm_force_performance_level";

pub fn cap_file(rig: &Rig, gpu: usize) -> PathBuf {
    fs::read_dir(rig.gpu_folder(gpu).join("hwmon"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("power1_cap")
}

/// 0 while the file is being rewritten.
pub fn watts(rig: &Rig, gpu: usize) -> u64 {
    fs::read_to_string(cap_file(rig, gpu)).unwrap().trim().parse::<u64>().unwrap_or(0) / 1_000_000
}

fn value(node: &Smitap, name: &str) -> i64 {
    read_once(node, name).value().unwrap()
}

fn line(simulation: &Simulation, gpu: usize, file: &str) -> String {
    String::from_utf8(simulation.file(gpu, file)).unwrap().trim().into()
}

#[test]
fn each_gpu_gets_its_own_old_value_back_after_any_number_of_switches() {
    let (_, node) = simulated("mi300x:3,cap=600@1");
    let caps = || [0, 1, 2].map(|gpu| value(&node, &format!("power_cap:device={gpu}")) / 1_000_000);
    let mut guard = node.guard(&[("power_cap", "400W")], Some("0,1")).unwrap();
    assert_eq!(caps(), [400, 400, 750]);
    guard.switch_to(&node.check_settings(&[("power_cap", "300W")], Some("0,1")).unwrap()).unwrap();
    assert_eq!(caps(), [300, 300, 750]);
    assert!(guard.switch_to(&node.check_settings(&[("power_cap", "300W")], Some("2")).unwrap()).is_err());
    let second = node.guard(&[("power_cap", "500W")], Some("1,2"));
    assert!(matches!(second, Err(Error::Unavailable { status: Status::Busy, .. })), "{second:?}");
    drop(guard);
    assert_eq!(caps(), [750, 600, 750]);
    node.guard(&[("power_cap", "500W")], Some("1,2")).unwrap().restore().unwrap();
}

#[test]
fn a_write_that_is_refused_on_the_third_of_four_gpus_is_undone_on_the_first_two() {
    let (simulation, node) = simulated("mi300x:4");
    simulation.set_fault(2, Some(Fault::ReadOnly));
    for setting in [("power_cap", "400W"), ("clk_sys_limit", "1500")] {
        let refusal = node.guard(&[setting], Some("all")).unwrap_err();
        assert!(refusal.to_string().contains("device=2 is denied"), "{refusal}");
    }
    for gpu in 0..4 {
        assert_eq!(
            [LEVEL, "hwmon/power1_cap"].map(|file| line(&simulation, gpu, file)),
            ["auto", "750000000"]
        );
        assert_eq!(value(&node, &format!("clk_sys_limit:device={gpu}")), 2100);
    }
}

#[test]
fn a_clock_limit_holds_the_clock_and_an_earlier_limit_comes_back() {
    let (simulation, node) = simulated("mi300x:1");
    let state = || (value(&node, "clk_sys_limit"), line(&simulation, 0, LEVEL));
    assert_eq!(node.range(&node.event("clk_sys_limit").unwrap()).unwrap(), 501..=2100);
    let guard = node.guard(&[("clk_sys_limit", "1.2GHz")], None).unwrap();
    assert_eq!((state(), value(&node, "clk_sys_current")), ((1200, "manual".into()), 1200));
    drop(guard);
    assert_eq!(state(), (2100, "auto".into()));

    node.set(&["clk_sys_limit"]).unwrap().write(0, 1500).unwrap();
    for (setting, limit) in [
        (("clk_sys_limit", "1800MHz"), 1800),
        (("clk_sys_limit", "max"), 2100),
        (("perf_level", "auto"), 2100),
    ] {
        let guard = node.guard(&[setting], None).unwrap();
        assert_eq!(state().0, limit);
        drop(guard);
        assert_eq!(state(), (1500, "manual".into()));
    }
    // Only the driver knows the highest clock now.
    assert!(
        node.guard(&[("clk_sys_limit", "2200")], None).unwrap_err().to_string().contains("driver refuses")
    );
    assert_eq!(state(), (1500, "manual".into()));
}

#[test]
fn a_fan_returns_to_automatic_control_or_to_its_old_duty() {
    let (simulation, node) = simulated("radeon");
    let fan = || ["hwmon/pwm1_enable", "hwmon/pwm1"].map(|file| line(&simulation, 0, file));
    drop(node.guard(&[("fan_speed_sensor=0", "200")], None).unwrap());
    assert_eq!(fan()[0], "2");
    node.set(&["fan_speed_sensor=0"]).unwrap().write(0, 100).unwrap();
    drop(node.guard(&[("fan_speed_sensor=0", "200")], None).unwrap());
    assert_eq!(fan(), ["1", "100"]);
}

#[test]
#[ignore = "needs the recordings"]
fn real_cards_have_a_clock_limit_only_if_their_driver_lists_a_range() {
    let cards = [
        ("rx5700xt/card1", Some((1900, 1352..=2150))),
        ("rx6900xt/card0", Some((2499, 501..=3000))),
        ("phoenix/card1", Some((2700, 801..=2700))),
        ("rx580/card0", None),
        ("vega56/card0", None),
        ("rx9070xt/card1", None),
    ];
    for (card, expected) in cards {
        let (simulation, node) = simulated("radeon");
        let file = recordings().join("radeon").join(card).join("device/pp_od_clk_voltage");
        simulation.set_file(0, "pp_od_clk_voltage", fs::read(file).unwrap());
        let range = node.range(&node.event("clk_sys_limit:device=0").unwrap()).ok();
        assert_eq!(read_once(&node, "clk_sys_limit:device=0").value().zip(range), expected, "{card}");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_guard_gives_its_host_no_child_no_signal_and_keeps_none_of_its_pipes() {
    static SIGNALLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: libc::c_int) {
        SIGNALLED.store(true, SeqCst);
    }
    Rig::inside("mi300x", &["--gpus", "1"], |rig| {
        let (node, mut pipe, mut byte) = (opened(Source::Sysfs), [0; 2], 0u8);
        // SAFETY: the handler only stores to an atomic, and the pointers are to live locals or null.
        unsafe {
            libc::signal(libc::SIGCHLD, note as *const () as libc::sighandler_t);
            libc::pipe2(pipe.as_mut_ptr(), libc::O_NONBLOCK);
            let guard = node.guard(&[("power_cap", "400W")], None).unwrap();
            assert_eq!(
                (watts(rig, 0), libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG | libc::__WALL)),
                (400, -1)
            );
            libc::close(pipe[1]);
            assert_eq!(libc::read(pipe[0], (&raw mut byte).cast(), 1), 0, "the pipe has no other writer");
            guard.restore().unwrap();
        }
        assert_eq!((watts(rig, 0), SIGNALLED.load(SeqCst)), (740, false));
        // The next guard gets its lock only after the watchdog has gone, which must not have written.
        fs::write(cap_file(rig, 0), "600000000\n").unwrap();
        drop(node.guard(&[("power_cap", "400W")], None).unwrap());
        assert_eq!(watts(rig, 0), 600);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_killed_program_gets_its_settings_back_although_a_forked_child_lives_on() {
    const ROLE: &str = "SMITAP_TEST_GUARDED";
    if std::env::var_os(ROLE).is_some() {
        let guard = opened(Source::Sysfs).guard(&[("power_cap", "400W")], Some("all")).unwrap();
        // SAFETY: the child only drops the guard, writes, waits for the end of its input and leaves.
        unsafe {
            if libc::fork() == 0 {
                drop(guard);
                libc::write(1, c"\nforked\n".as_ptr().cast(), 8);
                libc::read(0, [0u8].as_mut_ptr().cast(), 1);
                libc::_exit(0);
            }
        }
        loop {
            std::thread::park();
        }
    }
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    let mut command = rig.command(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
    let mut program = Background::spawn(command.env(ROLE, "1").stdin(Stdio::piped()).stdout(Stdio::piped()));
    let _keeps_the_child_alive = program.0.stdin.take();
    assert!(BufReader::new(program.0.stdout.take().unwrap()).lines().any(|line| line.unwrap() == "forked"));
    assert_eq!([watts(&rig, 0), watts(&rig, 1)], [400; 2]);
    program.0.kill().unwrap();
    eventually("the caps are back", || [watts(&rig, 0), watts(&rig, 1)] == [740; 2]);
    eventually("the old values are off the record", || {
        fs::read_dir(rig.folder().join("settings")).unwrap().count() == 0
    });
}

fn health(rig: &Rig) -> String {
    String::from_utf8(rig.smitap().args(["health", "--json"]).output().unwrap().stdout).unwrap()
}

/// Starts `stat --set` and kills it together with its watchdog, as the end of a cgroup does.
fn kill_with_watchdog(rig: &Rig, cap: u64) {
    let mut stat = rig.smitap();
    stat.args(["stat", "--gpus", "1", "--set", &format!("power_cap={cap}W"), "cat"]);
    let mut stat = Background::spawn(stat.stdin(Stdio::piped()));
    eventually("the cap is set", || watts(rig, 1) == cap);
    assert!(!health(rig).contains("killed run"), "a run that lives has left nothing behind");
    // Only this run's watchdog has this node's folder among its arguments.
    let is_watchdog = |pid: &i32| {
        let words = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default())
            .into_owned();
        words.contains("restore-gpu-settings") && words.contains(rig.folder().to_str().unwrap())
    };
    let pids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let watchdog = pids.into_iter().find(is_watchdog).unwrap();
    // SAFETY: the call takes only numbers.
    unsafe { libc::kill(watchdog, libc::SIGKILL) };
    stat.0.kill().unwrap();
    eventually("health warns", || health(rig).contains("killed run"));
    assert_eq!(watts(rig, 1), cap);
}

#[test]
#[ignore = "needs the rig"]
fn settings_whose_watchdog_was_killed_too_come_back_with_the_next_job_end_or_set() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    for (cap, next) in [
        (400, "job end 7"),
        (410, "stat --gpus 0 --set power_cap=500W true"),
        (420, "stat --set power_cap=500W true"),
    ] {
        kill_with_watchdog(&rig, cap);
        let output = rig
            .smitap()
            .env("SMITAP_JOBS_DIR", rig.folder().join("jobs"))
            .args(next.split(' '))
            .output()
            .unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(said.contains("undid the power_cap that a killed run had set on device 1"), "{said}");
        assert_eq!([watts(&rig, 0), watts(&rig, 1)], [740; 2], "{next}");
        assert_eq!(fs::read_dir(rig.folder().join("settings")).unwrap().count(), 0);
    }
}
