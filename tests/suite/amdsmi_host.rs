//! The real AMD SMI over a made-up E-SMI and perf device, and beside a host program that uses it too.

use std::ffi::{CStr, CString, c_void};
use std::fs;
use std::path::Path;

use smitap::{Reading, Source, Status};
use smitap_tests::{CProgram, Rig, opened, smitap_bin, stdout_of};

use crate::amdsmi::read;
use crate::standin::{assert_status, assert_values, compile};

const CPUS: u64 = 1;
const GPUS: u64 = 2;

fn load(file: &Path, scope: i32) -> *mut c_void {
    let file = CString::new(file.as_os_str().as_encoded_bytes()).unwrap();
    // SAFETY: these libraries' constructors need nothing of the caller.
    let library = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_NOW | scope) };
    assert!(!library.is_null(), "{file:?}");
    library
}

#[track_caller]
fn with_cpus(body: impl FnOnce(&Rig)) {
    Rig::inside("mi300x", &["--gpus", "2"], |rig| {
        load(&compile(rig.folder(), "esmi.so", &["esmi.c"], &[]), libc::RTLD_GLOBAL);
        body(rig);
    });
}

/// The host program's own copy of the library, in a place where smitap does not look.
struct Host(*mut c_void);

impl Host {
    fn new(rig: &Rig) -> Self {
        let copy = rig.folder().join("libamd_smi-0a1b2c.so");
        fs::copy(Rig::prefix().join("lib/libamd_smi.so"), &copy).unwrap();
        Self(load(&copy, libc::RTLD_LOCAL))
    }

    fn call(&self, name: &CStr, first: u64, second: *mut u32) -> u32 {
        type Entry = unsafe extern "C" fn(u64, *mut u32) -> u32;
        // SAFETY: each function that is named here takes at most these two arguments.
        unsafe {
            std::mem::transmute::<*mut c_void, Entry>(libc::dlsym(self.0, name.as_ptr()))(first, second)
        }
    }

    fn start(&self, flags: u64) {
        assert_eq!(self.call(c"amdsmi_init", flags, std::ptr::null_mut()), 0);
    }

    fn stop(&self) {
        assert_eq!(self.call(c"amdsmi_shut_down", 0, std::ptr::null_mut()), 0);
    }

    /// The library has a socket for each GPU and for each CPU.
    fn sockets(&self) -> u32 {
        let mut count = 0u32;
        self.call(
            c"amdsmi_get_socket_handles",
            (&raw mut count).expose_provenance() as u64,
            std::ptr::null_mut(),
        );
        count
    }
}

#[test]
#[ignore = "needs the rig"]
fn cpu_sockets_cores_and_dimms_are_read() {
    with_cpus(|_| {
        let node = opened(Source::Auto);
        #[rustfmt::skip]
        assert_values(&node, &[
            ("power_socket=1", 215_001), ("power_cap_socket=1", 360_001), ("power_cap_max_socket=1", 400_001),
            ("svi_power_socket=1", 190_001), ("energy_socket=1", 9_000_000_000_001), ("cclk_limit_socket=1", 3401),
            ("freq_max_socket=1", 3801), ("freq_min_socket=1", 400), ("freq_limit_socket=1", 3301),
            ("fclk_socket=1", 1801), ("mclk_socket=1", 2400), ("ddr_bw_max_socket=1", 461),
            ("ddr_bw_utilized_socket=1", 115), ("ddr_bw_utilized_pct_socket=1", 25),
            ("hsmp_driver_major_socket=1", 2), ("hsmp_driver_minor_socket=1", 3), ("hsmp_proto_ver_socket=1", 5),
            ("prochot_status_socket=0", 0), ("prochot_status_socket=1", 1), ("smu_fw_version_socket=1", 0x55_4401),
            ("io_bw_P4_write_socket=1", 441), ("io_bw_P1_agg_socket=0", 110), ("xgmi_bw_G7_read_socket=1", 721),
            ("energy_socket=0_core=2", 70_000_000_002), ("freq_limit_socket=0_core=3", 3103),
            ("boostlimit_socket=0_core=0", 3700), ("dimm_temp_socket=1_dimm=3", 45),
            ("dimm_power_socket=1_dimm=3", 5031), ("dimm_temp_range_socket=0_dimm=5", 5),
            ("dimm_refresh_rate_socket=0_dimm=5", 0), ("dimm_refresh_rate_socket=1_dimm=0", 1),
            ("threads_per_core", 2), ("cpu_family", 0x19), ("cpu_model", 0x11),
        ]);
        let absent = [
            "power_socket=2",
            "energy_socket=0_core=4",
            "dimm_temp_socket=0_dimm=12",
            "dimm_power_socket=0_dimm=12",
        ];
        assert_status(&node, &absent, Status::Unsupported);
        // The library would give the first socket's core for this one.
        assert_status(&node, &["energy_socket=1_core=2"], Status::Unsupported);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_success_for_which_the_library_wrote_nothing_is_no_value() {
    with_cpus(|_| {
        let names = [
            "power_socket=0",
            "energy_socket=0",
            "prochot_status_socket=0",
            "freq_limit_socket=0",
            "energy_socket=0_core=1",
            "dimm_power_socket=0_dimm=0",
            "dimm_refresh_rate_socket=0_dimm=0",
        ];
        let mut set = opened(Source::Auto).set(&names).unwrap();
        let before = set.read().to_vec();
        for status in ["21", "22", "23"] {
            // SAFETY: this process runs one test, and no other thread of it reads the environment.
            unsafe { std::env::set_var("ESMI_STATUS", status) };
            assert_eq!(set.read().iter().map(|read| read.status()).collect::<Vec<_>>(), [Status::Busy; 7]);
        }
        // SAFETY: as above.
        unsafe { std::env::remove_var("ESMI_STATUS") };
        assert_eq!((before[0], set.read()), (Reading::ok(215_000), &before[..]));
    });
}

#[test]
#[ignore = "needs the rig"]
fn the_hosts_copy_is_used_and_keeps_its_cpus_when_smitap_starts_it_first() {
    with_cpus(|rig| {
        let host = Host::new(rig);
        let node = opened(Source::Amdsmi);
        assert_eq!(node.library().unwrap().path, rig.folder().join("libamd_smi-0a1b2c.so"));
        assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains("libamd_smi.so"));
        host.start(CPUS | GPUS);
        assert_eq!(host.sockets(), 4);
        host.stop();
        assert_values(&node, &[("uuid_length:device=1", 36), ("power_socket=0", 215_000)]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_host_that_starts_the_library_again_gets_its_new_flags_and_events_return() {
    with_cpus(|rig| {
        let host = Host::new(rig);
        host.start(CPUS);
        let node = opened(Source::Amdsmi);
        let mut set = node.set(&["power:device=1", "uuid_length:device=1", "power_socket=1"]).unwrap();
        let values = |read: &[Reading]| read.iter().map(|reading| reading.value()).collect::<Vec<_>>();
        for (flags, sockets, expected) in [
            (GPUS, 2, [Some(523_000_000), Some(36), None]),
            (CPUS | GPUS, 4, [Some(523_000_000), Some(36), Some(215_001)]),
        ] {
            host.stop();
            host.start(flags);
            assert_eq!((host.sockets(), values(set.read())), (sockets, expected.into()));
        }
        host.stop();
        assert_eq!(
            (set.read()[2], read(&node, "link_hops_peer=0:device=1")),
            (Reading::ok(215_001), Reading::ok(1))
        );
    });
}

#[test]
#[ignore = "needs the rig"]
fn cpus_that_the_host_left_out_appear_with_its_next_start() {
    with_cpus(|rig| {
        let host = Host::new(rig);
        host.start(GPUS);
        let node = opened(Source::Auto);
        assert_status(&node, &["power_socket=1"], Status::Unsupported);
        host.stop();
        host.start(CPUS);
        assert_eq!((host.sockets(), read(&node, "power_socket=1")), (2, Reading::ok(215_001)));
    });
}

#[test]
#[ignore = "needs the rig"]
fn events_return_after_a_shutdown_that_takes_smitaps_own_start_away() {
    Rig::inside("mi300x", &["--gpus", "2"], |rig| {
        let host = Host::new(rig);
        let mut set = opened(Source::Amdsmi).set(&["xgmi_error_status:device=1"]).unwrap();
        assert_eq!(set.read(), [Reading::ok(0)]);
        host.stop();
        assert_eq!(host.sockets(), 0);
        fs::write(rig.gpu_folder(1).join("xgmi_error"), "2\n").unwrap();
        assert_eq!((set.sources()[0], set.read()), ("amdsmi", &[Reading::ok(2)][..]));
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_static_program_is_told_why_it_has_no_library() {
    let (program, rig) =
        (CProgram::with_flags("tests/c/static.c", &["-static"]), Rig::new("mi300x", &["--gpus", "1"]));
    let output = stdout_of(&mut rig.command(program.path()));
    assert!(output.starts_with("520000000 unsupported") && output.contains("statically linked"), "{output}");
}

#[test]
#[ignore = "needs the rig"]
fn an_xgmi_counter_opens_the_drivers_event_for_its_link() {
    let rig = Rig::new("mi210", &["--gpus", "2"]);
    // The files of the driver's `amdgpu_pmu.c`, for the first GPU, which is card 1.
    let device = rig.folder().join("sys/bus/event_source/devices/amdgpu_df_1");
    for (file, text) in [
        ("type", "11"),
        ("format/event", "config:0-7"),
        ("format/instance", "config:8-15"),
        ("format/umask", "config:16-23"),
        ("events/cake0_ftiinstat_reqalloc", "event=0xb,instance=0x46,umask=0x4"),
        ("events/cake1_pcsout_txdata", "event=0x7,instance=0x47,umask=0x2"),
    ] {
        fs::create_dir_all(device.join(file).parent().unwrap()).unwrap();
        fs::write(device.join(file), format!("{text}\n")).unwrap();
    }
    let mut command = rig.command("env");
    command.arg(format!("LD_PRELOAD={}", compile(rig.folder(), "perf.so", &["perf.c"], &[]).display()));
    command.arg(smitap_bin()).args(["read", "--json", "xgmi_request_tx_link=0", "xgmi_beats_tx_link=1"]);
    let output = command.output().unwrap();
    let read: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    // The library asks for root by itself.
    let expected = match rustix::process::geteuid().is_root() {
        true => [(Some(0x04_46_0b), "ok"), (Some(0x02_47_07), "ok")],
        false => [(None, "denied"); 2],
    };
    let found = [0, 2].map(|at| (read[at]["value"].as_i64(), read[at]["status"].as_str().unwrap()));
    assert_eq!((found, read[1]["status"].as_str()), (expected, Some("unsupported")), "{output:?}");
}
