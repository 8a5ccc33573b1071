//! Processes and notices, from made-up files of the compute driver.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use smitap::{Gap, Reading, Source};
use smitap_tests::{CProgram, Rig, json_of, opened, smitap_bin, stdout_of};

use crate::standin::compile;

const HOST_NAMESPACE: &str = "pid:[4026531836]";

fn write(path: PathBuf, text: impl ToString) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text.to_string()).unwrap();
}

/// A node's compute driver, with the id and render node of each device, and a made-up `/proc`.
struct Driver<'a> {
    rig: &'a Rig,
    devices: Vec<(String, u64, String)>,
}

impl<'a> Driver<'a> {
    fn new(rig: &'a Rig) -> Self {
        let read = json_of(rig.smitap().args(["read", "--json", "kfd_id", "enum_drm_render"]));
        let listed = json_of(rig.smitap().args(["devices", "--json"]));
        let count = listed.as_array().unwrap().len();
        let device = |n: usize| {
            let pci = listed[n]["pci"].as_str().unwrap().into();
            (read[n]["value"].to_string(), read[count + n]["value"].as_u64().unwrap(), pci)
        };
        Self { rig, devices: (0..count).map(device).collect() }
    }

    fn folder(&self, pid: u32) -> PathBuf {
        self.rig.folder().join(format!("sys/class/kfd/kfd/proc/{pid}"))
    }

    /// The driver makes a process's files for every device, used or not.
    fn process(&self, pid: u32, pasid: u32, vram: &[u64]) {
        write(self.folder(pid).join("pasid"), pasid);
        for (device, (id, ..)) in self.devices.iter().enumerate() {
            write(self.folder(pid).join(format!("vram_{id}")), vram.get(device).unwrap_or(&0));
            write(self.folder(pid).join(format!("stats_{id}/cu_occupancy")), 10 + device);
        }
    }

    fn descriptor(&self, pid: u32, number: u32, device: usize, lines: &str) {
        let (folder, (_, minor, pci)) =
            (self.rig.folder().join(format!("proc/{pid}")), &self.devices[device]);
        let head = format!("pos:\t0\nflags:\t02100002\ndrm-driver:\tamdgpu\ndrm-pdev:\t{pci}\n");
        write(folder.join(format!("fdinfo/{number}")), head + lines);
        fs::create_dir_all(folder.join("fd")).unwrap();
        symlink(format!("/dev/dri/renderD{minor}"), folder.join(format!("fd/{number}"))).unwrap();
    }

    fn name(&self, pid: u32, command: &str, uid: u32) {
        let folder = self.rig.folder().join(format!("proc/{pid}"));
        write(folder.join("comm"), format!("{command}\n"));
        write(folder.join("cmdline"), format!("{command}\0-v\0"));
        write(folder.join("status"), format!("Umask:\t0022\nUid:\t{uid}\t1\t1\t1\n"));
    }

    /// Runs smitap with the made-up `/proc`. In that, only the host has a way to the first pid namespace.
    fn smitap(&self, on_host: bool) -> Command {
        let script = format!(
            "mount --rbind /proc '{0}/real' && mount --rbind '{0}/proc' /proc && exec \"$@\"",
            self.rig.folder().display()
        );
        let own = self.rig.folder().join("proc/self");
        fs::create_dir_all(self.rig.folder().join("real")).unwrap();
        let _ = fs::remove_file(&own);
        let absolute = self.rig.folder().join("real").join(if on_host { "self" } else { "self/fdinfo" });
        symlink(absolute, &own).unwrap();
        let mut command = self.rig.command("unshare");
        command.args(["-rm", "sh", "-c", &script, "sh"]).arg(smitap_bin());
        command
    }

    /// Reads the parts of a slot on every device.
    fn read(&self, on_host: bool, parts: &[&str], slot: u32) -> Value {
        let mut command = self.smitap(on_host);
        command.args(["read", "--json", "--source", "sysfs"]);
        values(command.args(parts.iter().map(|part| format!("process_{part}_proc={slot}"))))
    }
}

/// Each reading's value, or else its status.
fn values(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    let read: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    read.iter().map(|read| read[if read["value"].is_null() { "status" } else { "value" }].clone()).collect()
}

fn memory(client: u32, pasid: u32, gtt_kib: u32) -> String {
    format!(
        "drm-client-id:\t{client}\npasid:\t{pasid}\ndrm-memory-vram:\t4 KiB\ndrm-memory-gtt: \t{gtt_kib} KiB\n\
         drm-memory-cpu: \t0 KiB\n"
    )
}

#[test]
#[ignore = "needs the rig"]
fn a_process_on_two_gpus_has_each_gpus_own_figures() {
    let rig = Rig::new("mi300x", &["--gpus", "3"]);
    let driver = Driver::new(&rig);
    driver.process(70, 32770, &[1 << 30, 5 << 30]);
    driver.descriptor(70, 3, 0, &(memory(7, 32770, 1024) + "drm-engine-gfx:\t900 ns\n"));
    // A duplicate of that descriptor, a second client, and the other GPU's with the keys of newer kernels.
    driver.descriptor(70, 4, 0, &(memory(7, 32770, 1024) + "drm-engine-gfx:\t900 ns\n"));
    driver.descriptor(70, 5, 0, &memory(8, 32771, 1));
    let newer = "drm-client-id:\t9\npasid:\t32770\ndrm-resident-cpu:\t0\ndrm-resident-gtt:\t2 MiB\n\
        drm-resident-vram:\t100\n";
    driver.descriptor(70, 6, 1, newer);
    // Only the host's own pid namespace shows the way by pid. Elsewhere the address space leads there.
    let on_host = fs::read_link("/proc/self/ns/pid").unwrap() == Path::new(HOST_NAMESPACE);
    let none = "unsupported";
    assert_eq!(
        driver.read(on_host, &["vram_mem", "gtt_mem", "mem", "eng_gfx", "cu_occupancy"], 0),
        json!([
            1 << 30,
            5u64 << 30,
            none,
            1025 << 10,
            2 << 20,
            none,
            (1 << 30) + (1025 << 10),
            (5u64 << 30) + (2 << 20),
            none,
            900,
            0,
            none,
            10,
            11,
            none,
        ])
    );
}

#[test]
#[ignore = "needs the rig"]
fn in_a_container_a_hosts_pid_is_not_taken_for_a_process_of_its_own() {
    let rig = Rig::new("mi300x", &["--gpus", "1"]);
    let driver = Driver::new(&rig);
    // The host's 70 is the container's 5. The container's 70 and 71 are other processes.
    driver.process(70, 32770, &[4096]);
    driver.process(71, 0, &[8192]);
    driver.descriptor(5, 3, 0, &memory(7, 32770, 5));
    driver.descriptor(70, 3, 0, &memory(8, 32780, 70));
    driver.descriptor(71, 3, 0, &memory(9, 32781, 71));
    assert_eq!(driver.read(false, &["vram_mem", "gtt_mem"], 0), json!([4096, 5120]));
    assert_eq!(driver.read(false, &["vram_mem", "gtt_mem"], 1), json!([8192, "unsupported"]));
}

#[test]
#[ignore = "needs the rig"]
fn in_a_container_ps_names_only_the_process_that_it_is_sure_of_and_as_plain_text() {
    let rig = Rig::new("mi300x", &["--gpus", "1"]);
    let (driver, name) = (Driver::new(&rig), "a\x1b[2J\nb");
    driver.process(70, 32770, &[4096]);
    driver.process(71, 0, &[8192]);
    driver.descriptor(5, 3, 0, &memory(7, 32770, 5));
    driver.name(5, name, 0);
    [70, 71].into_iter().for_each(|pid| driver.name(pid, "bystander", 0));
    let rows = json_of(driver.smitap(false).args(["ps", "--json"]));
    let keys = ["pid", "host_pid", "command", "user", "device", "vram_bytes", "cu_occupancy"];
    assert_eq!(
        json!([0, 1].map(|row| keys.map(|key| &rows[row][key]))),
        json!([[5, 70, name, "root", 0, 4096, 10], [null, 71, null, null, 0, 8192, 10]])
    );
    let table = stdout_of(driver.smitap(false).arg("ps"));
    assert!(table.lines().count() == 3 && !table.contains('\x1b') && !table.contains("bystander"), "{table}");
}

#[test]
#[ignore = "needs the rig"]
fn a_gpu_that_a_process_outside_the_job_uses_is_shared() {
    let rig = Rig::new("mi300x", &["--gpus", "3"]);
    let driver = Driver::new(&rig);
    driver.process(70, 1, &[0, 1 << 30]);
    driver.name(70, "miner", 4321);
    // This one has no memory on a GPU until the command has begun, and belongs to another user too.
    driver.process(71, 2, &[]);
    driver.name(71, "latecomer", 4321);
    let late = driver.folder(71).join(format!("vram_{}", driver.devices[2].0));
    let mut stat = driver.smitap(true);
    let summary =
        json_of(stat.args(["stat", "--json", "-o", "-", "sh", "-c", "echo 4096 > \"$0\""]).arg(late));
    let is_shared = |package: &Value| package["doubts"].as_array().unwrap().contains(&json!("shared"));
    assert_eq!(
        summary["packages"].as_array().unwrap().iter().map(is_shared).collect::<Vec<_>>(),
        [false, true, true]
    );
    assert!(
        summary["warnings"].to_string().contains("a process outside the job has used GPU 1"),
        "{summary}"
    );
}

#[test]
#[ignore = "needs the rig"]
fn another_users_process_that_comes_and_goes_during_a_run_is_found_and_the_jobs_own_is_not() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    let driver = Driver::new(&rig);
    // The command runs as root of its own user namespace.
    let files = [(70, 0), (71, 4321)].map(|(pid, uid)| {
        driver.process(pid, 1, &[]);
        driver.name(pid, "passer-by", uid);
        driver.folder(pid).join(format!("vram_{}", driver.devices[pid as usize - 70].0))
    });
    let mut stat = driver.smitap(true);
    let script = "echo 4096 | tee \"$@\" >/dev/null; sleep 3; echo 0 | tee \"$@\" >/dev/null";
    let summary = json_of(stat.args(["stat", "--json", "-o", "-", "sh", "-c", script, "sh"]).args(files));
    let is_shared = |package: &Value| package["doubts"].as_array().unwrap().contains(&json!("shared"));
    assert_eq!(Vec::from_iter(summary["packages"].as_array().unwrap().iter().map(is_shared)), [false, true]);
}

#[test]
#[ignore = "needs the rig"]
fn ps_takes_a_job_from_the_control_group_or_else_from_the_variables() {
    let rig = Rig::new("mi300x", &["--gpus", "1"]);
    let driver = Driver::new(&rig);
    let far_down = format!("A={}\0MY_SLURM_JOB_ID=1\0FLUX_JOB_ID=ƒ2x\0", "a".repeat(9000));
    for (pid, group, variables) in [
        (5, "0::/system.slice/slurmstepd.scope/job_4711/step_0/user/task_0", "SLURM_JOB_ID=1\0"),
        (6, "4:devices:/slurm/uid_7/job_12/step_batch", ""),
        (7, "0::/user.slice/job_3", &far_down),
        (8, "0::/", "HOME=/\0"),
    ] {
        driver.process(pid, 32770 + pid, &[4096]);
        driver.descriptor(pid, 3, 0, &memory(pid, 32770 + pid, 5));
        driver.name(pid, "app", 0);
        write(rig.folder().join(format!("proc/{pid}/cgroup")), format!("{group}\n"));
        write(rig.folder().join(format!("proc/{pid}/environ")), variables);
    }
    let rows = json_of(driver.smitap(false).args(["ps", "--json"]));
    assert_eq!(crate::energy::each(&rows, "job"), json!(["4711", "12", "ƒ2x", null]));
    assert!(stdout_of(driver.smitap(false).arg("ps")).contains(" 4711 "));
}

#[test]
fn a_simulated_node_has_a_process_on_each_device_that_is_busy_and_allowed() {
    let ps = |node| json_of(Command::new(smitap_bin()).args(["--sim", node, "ps", "--json"]));
    assert_eq!(crate::energy::each(&ps("mi300x:3,idle=1"), "device"), json!([0, 2]));
    assert_eq!(crate::energy::each(&ps("mi300x:1,partition=CPX,allow=3"), "device"), json!([3]));
    assert_eq!(ps("radeon,idle=0"), json!([]));
    // A list that cannot be had is not an empty one.
    let hidden = Command::new(smitap_bin()).args(["--sim", "mi210,allow=none", "ps"]).output().unwrap();
    assert_eq!((hidden.status.code(), hidden.stdout.len()), (Some(1), 0));
}

#[test]
fn c_gets_the_processes_as_rows() {
    let printed = stdout_of(&mut CProgram::new("tests/c/processes.c").simulated("mi210"));
    assert_eq!(printed, format!("5000001 python3 train.py --rank 1 {}\n", (16u64 << 30) - (16 << 20)));
}

#[test]
#[ignore = "needs the rig"]
fn partitions_are_told_apart_by_their_render_nodes() {
    let rig = Rig::new("mi300x", &["--gpus", "1", "--partition", "DPX"]);
    let driver = Driver::new(&rig);
    driver.process(70, 32770, &[4096, 8192]);
    driver.descriptor(70, 3, 0, &memory(7, 32770, 1));
    driver.descriptor(70, 4, 1, &memory(8, 32770, 2));
    assert_eq!(driver.read(false, &["vram_mem", "gtt_mem"], 0), json!([4096, 8192, 1024, 2048]));
}

#[test]
#[ignore = "needs the rig"]
fn processes_come_and_go_under_every_source() {
    Rig::inside("mi300x", &["--gpus", "2"], |rig| {
        // No process has so high an id, so none of these has descriptors.
        let (driver, first) = (Driver::new(rig), 5_000_000);
        let names =
            ["process_count", "process_pid_proc=63", "process_vram_mem_proc=0", "process_gtt_mem_proc=0"];
        let mut sets =
            [Source::Auto, Source::Sysfs, Source::Amdsmi].map(|source| opened(source).set(&names).unwrap());
        let mut assert_read = |expected: [Option<i64>; 4]| {
            for set in &mut sets {
                assert_eq!(set.read().iter().map(|read| read.value()).collect::<Vec<_>>(), expected);
            }
        };
        // A monitor has opened the driver, and uses no GPU.
        driver.process(first - 1, 0, &[]);
        assert_read([Some(0), None, None, None]);
        (0..70).for_each(|n| driver.process(first + n, 0, &[4096]));
        assert_read([Some(70), Some(5_000_063), Some(4096), None]);
        (1..70).for_each(|n| fs::remove_dir_all(driver.folder(first + n)).unwrap());
        write(driver.folder(first).join(format!("context_1/vram_{}", driver.devices[0].0)), 100);
        assert_read([Some(1), None, Some(4196), None]);

        // A queue shows use too, as on an APU whose processes have no VRAM.
        write(driver.folder(first).join("queues/0/gpuid"), &driver.devices[1].0);
        let node = opened(Source::Sysfs);
        let [process] = node.processes(1).unwrap()[..] else { panic!("not one process") };
        assert_eq!(
            (process.host_pid, process.vram_bytes, process.cu_occupancy, process.gtt_bytes),
            (first, Ok(0), Ok(11), Err(Gap::Unsupported))
        );
        write(driver.folder(first).join(format!("vram_{}", driver.devices[0].0)), "junk");
        assert_eq!(sets[0].read()[2], Reading::missing(Gap::Malformed));
    });
}

#[test]
#[ignore = "needs the rig"]
fn thermal_notices_come_from_a_queue_of_smitaps_own() {
    let rig = Rig::new("mi300x", &["--gpus", "2", "--partition", "DPX"]);
    let (driver, device) = (Driver::new(&rig), rig.folder().join("dev/kfd"));
    fs::remove_file(&device).and_then(|()| symlink("/dev/null", &device)).unwrap();
    let mut command = rig.command("env");
    command.arg(format!("LD_PRELOAD={}", compile(rig.folder(), "kfd.so", &["kfd.c"], &[]).display()));
    command.arg(format!("THROTTLED_GPU={}", driver.devices[2].0)).arg(smitap_bin());
    let read = json_of(command.args(["read", "--json", "--source", "sysfs", "thermal_throttle_events"]));
    assert_eq!([0, 1, 2, 3].map(|device| read[device]["value"].as_i64().unwrap()), [0, 0, 200, 200]);
}
