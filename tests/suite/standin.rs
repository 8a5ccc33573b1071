//! The amdsmi backend against tests/standin, for what the rig's real library cannot be made to do.

use std::ffi::CString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use smitap::{Error, Options, Reading, Smitap, Source, Status};
use smitap_tests::{Rig, opened, stdout_of, workspace};

use crate::amdsmi::{everything, read};

const NO_PERM: i64 = 10;

/// A build of the stand-in, in the folder that holds its settings and its log.
struct Standin(PathBuf);

impl Standin {
    /// Runs `body` inside a node of two GPUs.
    #[track_caller]
    fn inside(body: impl FnOnce(&Self, &Rig)) {
        Rig::inside("mi300x", &["--gpus", "2"], |rig| {
            let standin = Self(rig.folder().into());
            standin.compile("libamd_smi.so", &["system.c", "gpu.c", "cpu.c"], &[]);
            body(&standin, rig);
        });
    }

    fn compile(&self, name: &str, sources: &[&str], flags: &[&str]) -> PathBuf {
        let mut cc = Command::new("cc");
        cc.current_dir(workspace().join("tests/standin"))
            .args(["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]);
        cc.arg(format!("-DFOLDER={:?}", self.0)).arg("-I").arg(Rig::prefix().join("include"));
        stdout_of(cc.args(flags).args(sources).arg("-o").arg(self.0.join(name)));
        self.0.join(name)
    }

    fn options(&self, source: Source) -> Options {
        Options::default().source(source).library(self.0.join("libamd_smi.so"))
    }

    fn open(&self, source: Source) -> Smitap {
        Smitap::open_with(&self.options(source)).unwrap()
    }

    fn set(&self, setting: &str, value: i64) {
        fs::write(self.0.join(setting), value.to_string()).unwrap();
    }

    /// The calls since the last look.
    fn calls(&self) -> Vec<String> {
        let log = fs::read_to_string(self.0.join("log")).unwrap_or_default();
        fs::write(self.0.join("log"), "").unwrap();
        log.lines().map(Into::into).collect()
    }

    /// Makes a device node that anyone may open.
    fn device(&self, node: &str) {
        let _ = fs::remove_file(node);
        symlink("null", node).unwrap();
    }
}

#[track_caller]
fn assert_values(node: &Smitap, expected: &[(&str, i64)]) {
    for (name, value) in expected {
        assert_eq!(read(node, name), Reading::ok(*value), "{name}");
    }
}

#[track_caller]
fn assert_status(node: &Smitap, names: &[&str], status: Status) {
    for name in names {
        assert_eq!(read(node, name).status(), status, "{name}");
    }
}

#[test]
#[ignore = "needs the rig"]
fn cpu_sockets_cores_and_dimms_are_read() {
    Standin::inside(|standin, _| {
        standin.device("/dev/hsmp");
        let node = standin.open(Source::Auto);
        #[rustfmt::skip]
        assert_values(&node, &[
            ("power_socket=1", 215_001), ("power_cap_socket=1", 360_001), ("power_cap_max_socket=1", 400_001),
            ("svi_power_socket=1", 190_001), ("energy_socket=1", 9_000_000_000_001), ("cclk_limit_socket=1", 3401),
            ("freq_max_socket=1", 3801), ("freq_min_socket=1", 400), ("freq_limit_socket=1", 3301),
            ("fclk_socket=1", 1801), ("mclk_socket=1", 2400), ("ddr_bw_max_socket=1", 461),
            ("ddr_bw_utilized_socket=1", 115), ("ddr_bw_utilized_pct_socket=1", 25),
            ("hsmp_driver_major_socket=1", 2), ("hsmp_driver_minor_socket=1", 4), ("hsmp_proto_ver_socket=1", 6),
            ("prochot_status_socket=1", 1), ("smu_fw_version_socket=1", 0x55_4401),
            ("io_bw_P4_write_socket=1", 441), ("io_bw_P1_agg_socket=0", 110), ("xgmi_bw_G7_read_socket=1", 721),
            ("energy_socket=1_core=2", 70_000_000_006), ("freq_limit_socket=0_core=3", 3103),
            ("boostlimit_socket=1_core=0", 3704), ("dimm_temp_socket=1_dimm=3", 45),
            ("dimm_power_socket=1_dimm=3", 5031), ("dimm_temp_range_socket=0_dimm=5", 5),
            ("dimm_refresh_rate_socket=0_dimm=5", 0), ("dimm_refresh_rate_socket=1_dimm=0", 1),
            ("threads_per_core", 2), ("cpu_family", 0x19), ("cpu_model", 0x11),
        ]);
        let absent = ["power_socket=2", "energy_socket=0_core=4", "dimm_temp_socket=0_dimm=12"];
        assert_status(&node, &absent, Status::Unsupported);
        assert_eq!(standin.calls(), ["init 3"]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_core_that_the_library_confuses_with_another_has_no_value() {
    Standin::inside(|standin, _| {
        standin.device("/dev/hsmp");
        standin.set("cores_restart", 1);
        let node = standin.open(Source::Auto);
        assert_values(&node, &[("energy_socket=0_core=2", 70_000_000_002)]);
        assert_status(&node, &["energy_socket=1_core=2"], Status::Unsupported);
    });
}

#[test]
#[ignore = "needs the rig"]
fn gpus_work_when_the_cpus_fail_to_start() {
    Standin::inside(|standin, _| {
        standin.device("/dev/hsmp");
        standin.set("cpus_fail", 1);
        let node = standin.open(Source::Amdsmi);
        assert_eq!(standin.calls(), ["init 3", "init 2"]);
        assert_values(&node, &[("power_current:device=1", 301)]);
        assert_status(&node, &["power_socket=0", "cpu_family"], Status::Unsupported);
    });
}

#[test]
#[ignore = "needs the rig"]
fn the_library_starts_once_and_the_standard_set_takes_two_calls_for_each_gpu() {
    Standin::inside(|standin, _| {
        assert_values(&standin.open(Source::Auto), &[("power_current", 520)]);
        assert_eq!(standin.calls(), [""; 0]);
        drop(standin.open(Source::Amdsmi));
        let node = standin.open(Source::Amdsmi);
        assert_eq!(standin.calls(), ["init 2"]);

        let names = "power_current energy_consumed gfx_activity umc_activity temp_current_sensor=1 \
            temp_current_sensor=2 clk_sys_current mem_usage_VRAM";
        let mut set =
            node.set_of(names.split(' ').flat_map(|name| node.events(name).unwrap()).collect()).unwrap();
        standin.calls();
        assert_eq!(set.read()[..2], [300, 301].map(Reading::ok));
        assert_eq!(standin.calls(), ["table 0", "table 1", "memory 0", "memory 1"]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_counter_is_created_started_summed_stopped_and_destroyed() {
    Standin::inside(|standin, _| {
        let node = standin.open(Source::Auto);
        let listed = node.list_where(|event| event.name() == "xgmi_beats_tx_link=1").unwrap();
        assert_eq!((&listed[0].devices[..], standin.calls()), (&[0][..], vec!["init 2".into()]));

        let mut set = node.set(&["xgmi_request_tx_link=0", "xgmi_beats_tx_link=1"]).unwrap();
        assert_eq!(standin.calls(), ["create 1", "start 1", "create 7", "start 7"]);
        assert_eq!(set.read(), [200, 800].map(Reading::ok));
        assert_eq!(set.read(), [400, 1600].map(Reading::ok));
        assert!(matches!(node.set(&["xgmi_nop_tx_link=0"]), Err(Error::Conflict(0))));
        set.stop().unwrap();
        assert_eq!(standin.calls(), ["stop 1", "destroy 1", "stop 7", "destroy 7"]);

        set.start().unwrap();
        assert_eq!(set.read(), [600, 2400].map(Reading::ok));
        standin.set("running", 400);
        assert_eq!(set.read()[0].status(), Status::Busy);
        standin.calls();
        drop(set);
        assert_eq!(standin.calls(), ["stop 1", "destroy 1", "stop 7", "destroy 7"]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_counter_that_cannot_start_says_why_and_leaves_nothing() {
    Standin::inside(|standin, _| {
        let node = standin.open(Source::Auto);
        standin.set("counter_status", NO_PERM);
        assert_status(&node, &["xgmi_nop_tx_link=0"], Status::Denied);
        assert_eq!(standin.calls(), ["init 2", "create 0", "start 0", "stop 0", "destroy 0"]);
        standin.set("free_counters", 0);
        assert_status(&node, &["xgmi_nop_tx_link=0"], Status::Busy);
        assert_eq!(standin.calls(), [""; 0]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn sets_share_one_lasting_subscription_for_each_gpu() {
    Standin::inside(|standin, _| {
        standin.device("/dev/kfd");
        let node = standin.open(Source::Auto);
        assert_eq!(node.list_where(|event| event.name() == "thermal_throttle_events").unwrap().len(), 1);
        assert_eq!(standin.calls(), ["init 2"]);

        let mut first = node.set_of(node.events("thermal_throttle_events").unwrap()).unwrap();
        standin.set("notices0", 3);
        let mut second = node.set(&["thermal_throttle_events:device=0"]).unwrap();
        // More than one call can fetch.
        standin.set("notices0", 103);
        standin.set("notices1", 7);
        assert_eq!(second.read(), [Reading::ok(100)]);
        assert_eq!(first.read(), [103, 7].map(Reading::ok));
        assert_eq!(first.read(), [103, 7].map(Reading::ok));
        assert_eq!(standin.calls(), ["subscribe 0", "subscribe 1"]);
        drop(first);
        assert_eq!(standin.calls(), ["unsubscribe 1"]);
        second.stop().unwrap();
        assert_eq!(standin.calls(), ["unsubscribe 0"]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn processes_come_and_go_and_an_empty_slot_has_no_value() {
    Standin::inside(|standin, _| {
        let node = standin.open(Source::Auto);
        let parts = ["pid", "mem", "eng_gfx", "eng_enc", "gtt_mem", "cpu_mem", "vram_mem", "cu_occupancy"];
        let mut slot = node.set(&parts.map(|part| format!("process_{part}_proc=20:device=0"))).unwrap();
        for (processes, values) in
            [(0, None), (21, Some([1020, 2020, 3020, 4020, 5020, 6020, 7020, 100])), (20, None)]
        {
            standin.set("processes", processes);
            let read: Vec<_> = slot.read().iter().filter_map(|reading| reading.value()).collect();
            assert_eq!(read, values.map_or(Vec::new(), Vec::from));
        }
        standin.set("processes", 200);
        assert_values(
            &node,
            &[("process_count", 200), ("process_pid_proc=63", 1063), ("process_count:device=1", 0)],
        );
    });
}

#[test]
#[ignore = "needs the rig"]
fn policies_sleep_levels_and_the_error_log_are_read() {
    Standin::inside(|standin, _| {
        let node = standin.open(Source::Amdsmi);
        #[rustfmt::skip]
        assert_values(&node, &[
            ("soc_pstate_policy:device=1", 30), ("soc_pstate_supported", 3), ("ras_eeprom_valid", 0),
            ("clk_sys_deep_sleep", 19), ("clk_sys_min", 500), ("clk_freq_sys_count", 3),
            ("clk_freq_sys_current", 19_000_000), ("clk_freq_sys_level_0", 500_000_000),
        ]);
        assert_status(&node, &["clk_freq_sys_index", "power_cap_default"], Status::Unsupported);
        assert_status(&node, &["ras_eeprom_valid:device=1"], Status::Denied);
        standin.set("eeprom_status", 56);
        assert_values(&node, &[("ras_eeprom_valid", 1)]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn writes_reach_the_library_and_a_refusal_names_the_permission() {
    Standin::inside(|standin, _| {
        let node = standin.open(Source::Amdsmi);
        let names = ["power_cap", "fan_speed_sensor=0", "clk_freq_mem_index", "perf_level"];
        let mut set = node.set(&names.map(|name| format!("{name}:device=1"))).unwrap();
        standin.calls();
        for (control, value) in [600_000_000, 128, 2, 3].into_iter().enumerate() {
            set.write(control, value).unwrap();
        }
        assert_eq!(standin.calls(), ["cap 1 0 600000000", "fan 1 0 128", "clock 1 4 4", "level 1 0 3"]);

        assert!(matches!(set.write(0, 700_000_001), Err(Error::OutOfRange { max: 700_000_000, .. })));
        standin.set("write_status", NO_PERM);
        let refusal = set.write(0, 500_000_000).unwrap_err();
        assert!(matches!(refusal, Error::Unavailable { status: Status::Denied, .. }), "{refusal}");
        assert!(refusal.to_string().contains("root"), "{refusal}");
        assert_eq!(standin.calls(), [""; 0]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn case_14_a_narrow_all_ones_and_each_error_code_are_a_status() {
    Standin::inside(|standin, _| {
        let node = standin.open(Source::Amdsmi);
        let mut set = node.set(&["temp_critical_sensor=1"]).unwrap();
        assert_eq!(set.read(), [Reading::ok(46)]);
        standin.set("old_tables", 1);
        // The rig's files have no edge sensor that could stand in.
        let mut set = node.set(&["temp_current_sensor=0"]).unwrap();
        assert_eq!(set.read(), [Reading::ok(40)]);
        // "Not supported" from a call that has answered is how the library reports a reset.
        for (code, status) in [
            (2, Status::Busy),
            (NO_PERM, Status::Denied),
            (30, Status::Busy),
            (32, Status::Lost),
            (43, Status::Malformed),
        ] {
            standin.set("temperature_status", code);
            assert_eq!(set.read()[0].status(), status, "{code}");
        }
        standin.set("temperature_status", 0);
        standin.set("temperature", 65535);
        assert_eq!(set.read()[0].status(), Status::Unsupported);
    });
}

#[test]
#[ignore = "needs the rig"]
fn case_23_a_struct_that_grew_is_refused_and_overruns_nothing() {
    Standin::inside(|standin, _| {
        let node = standin.open(Source::Amdsmi);
        assert_values(&node, &[("vram_bus_width", 8192), ("power_current", 300)]);
        for bytes in [8, 768, 60_000] {
            standin.set("grown", bytes);
            assert_status(&node, &["vram_bus_width", "power_current"], Status::Unsupported);
            assert_values(&node, &[("mem_usage_GTT", 16384), ("temp_current_sensor=1", 41)]);
        }
    });
}

#[test]
#[ignore = "needs the rig"]
fn case_23_an_unknown_version_gets_only_the_calls_that_never_changed() {
    Standin::inside(|standin, _| {
        standin.set("major", 31);
        let node = standin.open(Source::Amdsmi);
        let library = node.library().unwrap();
        assert_eq!((library.version[0], library.release), (31, None));
        assert_values(
            &node,
            &[("gfx_activity:device=1", 61), ("energy", 100_000_000), ("temperature", 41_000)],
        );
        assert_status(&node, &["vram_bus_width", "power_current", "mm_activity"], Status::Unsupported);
        assert!(node.set(&["power_cap"]).unwrap().write(0, 500_000_000).is_err());
        assert_eq!(standin.calls(), ["init 2"]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn case_24_a_missing_symbol_costs_only_its_events() {
    Standin::inside(|standin, _| {
        let whole = everything(&standin.open(Source::Amdsmi));
        let library =
            standin.compile("lacking.so", &["system.c", "gpu.c"], &["-Damdsmi_get_gpu_vram_info=renamed"]);
        let node = Smitap::open_with(&standin.options(Source::Amdsmi).library(library)).unwrap();
        let lacking = everything(&node);
        let missing: Vec<_> =
            whole.iter().filter(|(name, value)| lacking.get(*name) != Some(value)).map(|row| row.0).collect();
        assert_eq!(
            missing,
            [
                "vram_bus_width:device=0",
                "vram_bus_width:device=1",
                "vram_type:device=0",
                "vram_type:device=1"
            ]
        );
    });
}

#[test]
#[ignore = "needs the rig"]
fn case_25_a_library_that_cannot_parse_the_table_costs_auto_nothing() {
    Standin::inside(|standin, _| {
        standin.set("old_tables", 1);
        let auto = everything(&standin.open(Source::Auto));
        for (name, reading) in everything(&opened(Source::Sysfs)) {
            assert_eq!(auto.get(&name), Some(&reading), "{name}");
        }
        let node = standin.open(Source::Amdsmi);
        assert_status(&node, &["power_current"], Status::Unsupported);
        assert_values(&node, &[("temp_current_sensor=2", 42), ("clk_sys_current", 19)]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_table_that_only_the_library_can_parse_is_read_through_it() {
    Standin::inside(|standin, rig| {
        let path = rig.gpu_folder(0).join("gpu_metrics");
        let mut table = fs::read(&path).unwrap();
        table[3] = 10;
        fs::write(&path, table).unwrap();
        standin.set("table_minor", 10);
        let node = standin.open(Source::Auto);
        let mut set = node.set(&["pcie_link_width:device=1", "energy_timestamp:device=0"]).unwrap();
        assert_eq!(
            (set.sources().to_vec(), set.read().to_vec()),
            (vec!["sysfs", "amdsmi"], vec![Reading::ok(16), Reading::ok(777)])
        );
    });
}

#[test]
#[ignore = "needs the rig"]
fn case_26_rocm_smi_in_the_process_does_not_take_over_the_library() {
    Standin::inside(|standin, _| {
        let decoy = standin.compile("librocm_smi64.so", &["rocm_smi.c"], &[]);
        let decoy = CString::new(decoy.into_os_string().into_encoded_bytes()).unwrap();
        // SAFETY: the library has no constructor.
        assert!(!unsafe { libc::dlopen(decoy.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) }.is_null());
        assert_values(&standin.open(Source::Amdsmi), &[("power_current:device=1", 301)]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_handle_that_now_stands_for_another_gpu_is_not_followed() {
    Standin::inside(|standin, _| {
        let mut set = standin.open(Source::Amdsmi).set(&["power_current", "process_count"]).unwrap();
        assert_eq!(set.read(), [300, 0].map(Reading::ok));
        standin.set("swapped", 1);
        // The rig's own table has 520 W.
        assert_eq!((set.read()[0], set.read()[1].status()), (Reading::ok(520), Status::Lost));
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_stuck_call_hangs_neither_another_thread_nor_a_forked_child() {
    Standin::inside(|standin, _| {
        standin.set("old_tables", 1);
        let node = standin.open(Source::Amdsmi);
        let [mut stuck, mut other, mut in_files] =
            ["temperature", "process_count", "mem_usage_GTT"].map(|name| node.set(&[name]).unwrap());
        let in_the_rigs_file = [Reading::ok(24 << 20)];
        standin.set("stuck", 1);
        let reader = std::thread::spawn(move || stuck.read()[0]);
        while !standin.calls().contains(&"stuck".into()) {
            std::thread::sleep(Duration::from_millis(5));
        }
        // SAFETY: the child only reads a set, which allocates nothing, and leaves without running destructors.
        let code = unsafe {
            let (child, mut code) = (libc::fork(), 0);
            if child == 0 {
                libc::_exit(if in_files.read() == in_the_rigs_file {
                    other.read()[0].status() as i32
                } else {
                    99
                });
            }
            libc::waitpid(child, &mut code, 0);
            libc::WEXITSTATUS(code)
        };
        assert_eq!(code, Status::Lost as i32);
        assert_eq!((in_files.read(), other.read()[0].status()), (&in_the_rigs_file[..], Status::Busy));
        standin.set("stuck", 0);
        assert_eq!(reader.join().unwrap(), Reading::ok(41_000));
        assert_eq!([other.read()[0], in_files.read()[0]], [0, 16384].map(Reading::ok));
    });
}

#[test]
#[ignore = "needs the rig"]
fn vram_is_not_asked_for_where_the_library_would_fork() {
    Standin::inside(|standin, rig| {
        for file in ["mem_info_vram_total", "mem_info_vram_used"] {
            fs::write(rig.gpu_folder(0).join(file), "0\n").unwrap();
        }
        let node = standin.open(Source::Amdsmi);
        assert_status(&node, &["mem_usage_VRAM:device=0", "vram_used_mb:device=0"], Status::Unsupported);
        assert_eq!(standin.calls(), ["init 2"]);
    });
}
