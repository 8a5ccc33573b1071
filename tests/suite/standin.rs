//! The amdsmi backend against tests/standin, for what the rig's real library cannot be made to do.

use std::ffi::CString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use smitap::{Error, Options, Reading, Smitap, Source, Status};
use smitap_tests::{Rig, opened, stdout_of, workspace};

use crate::amdsmi::{everything, read};

const NO_PERM: i64 = 10;
const BUSY: i64 = 30;

/// Builds a library in a folder, from files of tests/standin.
pub fn compile(folder: &Path, name: &str, sources: &[&str], flags: &[&str]) -> PathBuf {
    let mut cc = Command::new("cc");
    cc.current_dir(workspace().join("tests/standin"))
        .args(["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]);
    cc.arg(format!("-DFOLDER={folder:?}")).arg("-I").arg(Rig::prefix().join("include"));
    stdout_of(cc.args(flags).args(sources).arg("-o").arg(folder.join(name)));
    folder.join(name)
}

/// A build of the stand-in, in the folder that holds its settings and its log.
struct Standin(PathBuf);

impl Standin {
    /// Runs `body` inside a node of two GPUs.
    #[track_caller]
    fn inside(body: impl FnOnce(&Self, &Rig)) {
        Rig::inside("mi300x", &["--gpus", "2"], |rig| {
            let standin = Self(rig.folder().into());
            compile(&standin.0, "libamd_smi.so", &["system.c", "gpu.c"], &[]);
            body(&standin, rig);
        });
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
pub fn assert_values(node: &Smitap, expected: &[(&str, i64)]) {
    for (name, value) in expected {
        assert_eq!(read(node, name), Reading::ok(*value), "{name}");
    }
}

#[track_caller]
pub fn assert_status(node: &Smitap, names: &[&str], status: Status) {
    for name in names {
        assert_eq!(read(node, name).status(), status, "{name}");
    }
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
fn policies_sleep_levels_and_the_error_log_are_read() {
    Standin::inside(|standin, _| {
        let node = standin.open(Source::Amdsmi);
        #[rustfmt::skip]
        assert_values(&node, &[
            ("soc_pstate_policy:device=1", 30), ("soc_pstate_supported", 3), ("ras_eeprom_valid", 0),
            ("clk_sys_deep_sleep", 19), ("clk_sys_min", 500), 
            ("clk_freq_sys_current", 19_000_000),
        ]);
        assert_status(&node, &["power_cap_default"], Status::Unsupported);
        assert_status(&node, &["ras_eeprom_valid:device=1"], Status::Denied);
        standin.set("eeprom_status", 56);
        assert_values(&node, &[("ras_eeprom_valid", 1)]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_library_that_is_busy_at_first_is_tried_again() {
    Standin::inside(|standin, _| {
        standin.set("init_status", BUSY);
        let node = standin.open(Source::Amdsmi);
        let mut set = node.set(&["vram_type:device=1", "power_current"]).unwrap();
        assert_eq!((set.read()[0].status(), set.read()[1]), (Status::Busy, Reading::ok(520)));
        standin.set("init_status", 0);
        let mut again = (0..200).map(|_| {
            std::thread::sleep(Duration::from_millis(25));
            set.read()[0]
        });
        // HBM3 is the fourth kind in `amdsmi_vram_type_t`.
        assert_eq!(again.find_map(Reading::value), Some(4));
        assert_values(&node, &[("power_current:device=1", 301)]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_narrow_all_ones_and_each_error_code_are_a_status() {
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
fn a_struct_that_grew_is_refused_and_overruns_nothing() {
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
fn an_unknown_version_gets_only_the_calls_that_never_changed() {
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
        assert_eq!(standin.calls(), ["init 2"]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_later_minor_version_gives_every_event_although_a_struct_has_grown() {
    Standin::inside(|standin, _| {
        standin.set("minor", 2);
        let node = standin.open(Source::Amdsmi);
        assert_eq!(node.library().unwrap().release, Some("10.2"));
        let names = ["vram_bus_width", "power_current"];
        assert!(names.iter().all(|name| read(&node, name).status() == Status::Ok));
        let width = read(&node, names[0]);
        standin.set("grown", 768);
        assert_eq!(read(&node, names[0]), width);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_missing_symbol_costs_only_its_events() {
    Standin::inside(|standin, _| {
        let whole = everything(&standin.open(Source::Amdsmi));
        let library = compile(
            &standin.0,
            "lacking.so",
            &["system.c", "gpu.c"],
            &["-Damdsmi_get_gpu_vram_info=renamed"],
        );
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
fn a_library_that_cannot_parse_the_table_costs_auto_nothing() {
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
fn rocm_smi_in_the_process_does_not_take_over_the_library() {
    Standin::inside(|standin, _| {
        let decoy = compile(&standin.0, "librocm_smi64.so", &["rocm_smi.c"], &[]);
        let decoy = CString::new(decoy.into_os_string().into_encoded_bytes()).unwrap();
        // SAFETY: the library has no constructor.
        assert!(!unsafe { libc::dlopen(decoy.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) }.is_null());
        assert_values(&standin.open(Source::Amdsmi), &[("power_current:device=1", 301)]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_gpu_is_followed_to_its_new_handle() {
    Standin::inside(|standin, _| {
        let mut set = standin.open(Source::Amdsmi).set(&["power_current", "process_isolation"]).unwrap();
        assert_eq!(set.read(), [300, 0].map(Reading::ok));
        standin.set("swapped", 1);
        // The stand-in's values go by the handle, so these show that the other one is now used.
        assert_eq!(set.read(), [301, 1].map(Reading::ok));
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_stuck_call_hangs_neither_another_thread_nor_a_forked_child() {
    Standin::inside(|standin, _| {
        standin.set("old_tables", 1);
        let node = standin.open(Source::Amdsmi);
        let [mut stuck, mut other, mut in_files] =
            ["temperature", "process_isolation", "mem_usage_GTT"].map(|name| node.set(&[name]).unwrap());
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
