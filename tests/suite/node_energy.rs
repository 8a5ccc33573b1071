//! The energy of the CPUs, the memory and the whole node.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use smitap::{Domain, Reading, Source, Status};
use smitap_node::literal;
use smitap_node::source::cpu::domains::HostCounter;
use smitap_regions::frame::{Column, Ending, Frame};
use smitap_tests::traces::{MS, header};
use smitap_tests::{
    Rig, Server, json_of, opened, read_once, series_values, simulated, smitap_bin, stdout_of,
};
use smitap_trace::job::Job;

const ZONE: &str = "sys/class/powercap/intel-rapl:0";

fn simulating(model: &str) -> Command {
    let mut command = Command::new(smitap_bin());
    command.args(["--sim", model]);
    command
}

/// The watts of each event over 1,000 s of a simulated node, read every 50 s.
fn watts<const N: usize>(model: &str, names: [&str; N]) -> [i64; N] {
    let (simulation, node) = simulated(model);
    simulation.set_clock(Duration::from_secs(5000));
    let mut set = node.set(&names).unwrap();
    set.reset().unwrap();
    for _ in 0..20 {
        simulation.advance(Duration::from_secs(50));
        assert!(set.read().iter().all(|reading| reading.status() == Status::Ok), "{:?}", set.read());
    }
    std::array::from_fn(|event| (set.read()[event].value().unwrap() as f64 / 1e9).round() as i64)
}

#[test]
fn each_kind_of_counter_gives_its_events() {
    // The sockets' counters wrap three times on the way.
    assert_eq!(
        watts("mi210,host=powercap", ["energy_socket=0", "energy_socket=1", "memory_energy"]),
        [200, 180, 60]
    );
    assert_eq!(watts("mi355x,host=cray", ["cpu_energy", "memory_energy", "node_energy"]), [380, 60, 9390]);
    let parts = [
        "energy_socket=0",
        "energy_cpu_socket=0",
        "energy_gpu_socket=0",
        "energy_io_socket=0",
        "memory_energy",
    ];
    assert_eq!(watts("mi300a:1", parts), [430, 86, 215, 77, 52]);
    assert_eq!(read_once(&simulated("mi210").1, "node_energy").status(), Status::Unsupported);
    assert_eq!(read_once(&simulated("mi210,host=denied").1, "energy_socket=0").status(), Status::Denied);
}

#[test]
fn a_reading_after_a_lap_that_nobody_watched_is_estimated() {
    let (simulation, node) = simulated("mi210,host=powercap");
    simulation.set_clock(Duration::from_secs(5000));
    let mut set = node.set(&["energy_socket=0"]).unwrap();
    set.read();
    simulation.advance(Duration::from_secs(400));
    assert_eq!([set.read()[0].status(), set.read()[0].status()], [Status::Estimated, Status::Ok]);
}

#[test]
#[ignore = "needs the rig"]
fn a_powercap_counter_is_followed_through_its_wraps_at_any_period() {
    use std::os::unix::fs::FileExt;

    Rig::inside("mi210", &["--host", "powercap"], |rig| {
        // With so small a range the counter is looked at every 50 ms. It then rises by 60 J every 300 ms.
        fs::write(rig.folder().join(ZONE).join("max_energy_range_uj"), "199999999\n").unwrap();
        let file = fs::File::create(rig.folder().join(ZONE).join("energy_uj")).unwrap();
        let show = |joules: u64| {
            file.write_all_at(format!("{:09}\n", joules % 200 * 1_000_000).as_bytes(), 0).unwrap()
        };
        show(0);
        let node = opened(Source::Sysfs);
        let sampler = node.sampler(&["energy_socket=0"], Duration::from_secs(3600)).unwrap();
        let mut set = node.set(&["energy_socket=0"]).unwrap();
        set.read();
        for step in 1..=8 {
            show(60 * step);
            std::thread::sleep(Duration::from_millis(300));
        }
        let mut sampled = [Reading::PENDING];
        sampler.sample_now();
        sampler.latest(&mut sampled).unwrap();
        assert_eq!([sampled[0].value(), set.read()[0].value()], [Some(480_000_000); 2]);
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_package_that_the_kernel_lists_twice_counts_once() {
    let rig = Rig::new("mi210", &["--host", "powercap"]);
    let zones = rig.folder().join("sys/class/powercap");
    fs::write(zones.join("intel-rapl:0/name"), "package-0-die-0\n").unwrap();
    for (folder, name) in [("intel-rapl-mmio:0", "package-0\n"), ("intel-rapl:2", "package-0-die-1\n")] {
        fs::create_dir(zones.join(folder)).unwrap();
        fs::write(zones.join(folder).join("name"), name).unwrap();
        for file in ["energy_uj", "max_energy_range_uj"] {
            fs::copy(zones.join("intel-rapl:0").join(file), zones.join(folder).join(file)).unwrap();
        }
    }
    let read = |text: &str| {
        fs::write(zones.join("intel-rapl:0/energy_uj"), text).unwrap();
        let output =
            rig.smitap().args(["read", "--json", "--source", "sysfs", "energy_socket=0"]).output().unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()[0].take()
    };
    assert_eq!(read("1234\n")["value"], 1234);
    for garbage in ["", "-5\n", "n/a\n", "99999999999999\n"] {
        assert_eq!(read(garbage)["status"], "malformed", "{garbage}");
    }
}

#[test]
fn serve_has_the_hosts_counters_but_not_an_mi300as_socket_a_second_time() {
    let page = Server::start(simulating("mi210,host=powercap"), &[]).scrape();
    let count = |page: &str, name: &str| series_values(page, &format!("smitap_{name}_joules_total")).len();
    assert_eq!(["energy_socket", "memory_energy", "node_energy"].map(|name| count(&page, name)), [2, 1, 0]);
    let page = Server::start(simulating("mi300a:2,host=cray"), &[]).scrape();
    assert_eq!(
        ["energy_socket", "package_part_energy", "node_energy"].map(|name| count(&page, name)),
        [0, 8, 1]
    );
}

/// Checks a real run's domains against their watts, and whether they are shared. A late sample widens their bounds, so
/// `measured` is tested on a made-up clock.
#[track_caller]
fn assert_domains(summary: &Value, expected: &[(&str, f64, bool)]) {
    let (domains, seconds) = (summary["domains"].as_array().unwrap(), summary["elapsed_s"].as_f64().unwrap());
    assert_eq!(domains.len(), expected.len(), "{domains:?}");
    for (found, &(domain, watts, is_shared)) in domains.iter().zip(expected) {
        let error = found["energy_j"].as_f64().unwrap() / seconds / watts - 1.0;
        let doubts = found["doubts"].as_array().unwrap().iter().filter(|doubt| *doubt != "below_resolution");
        let is_right = found["domain"] == domain && doubts.eq(is_shared.then_some("shared"));
        assert!(is_right && error.abs() < 0.15, "{found} in {seconds} s");
    }
}

#[test]
fn a_domain_is_measured_once_its_run_is_long_against_its_counters_renewals() {
    for (refresh_ms, frames, quality) in
        [(1, 100, "measured"), (100, 10, "below_resolution"), (100, 1000, "measured")]
    {
        let (mut header, mut job) = (header("a", 0, &[0, 1]), Job::default());
        let (event, refresh_ns) = ("cpu_energy".to_string(), refresh_ms * MS);
        header.columns.push(literal!(Column { event: event.clone() }));
        header.host.counters.push(literal!(HostCounter { event, domain: Some(Domain::Cpu), refresh_ns }));
        job.begin(&header);
        for time_ns in (0..=frames).map(|frame| frame * 10 * MS) {
            // The package draws 100 W, and the CPU 200 W.
            let readings = [time_ns / 10, 100_000_000, time_ns / refresh_ns * refresh_ns / 5];
            let readings = readings.map(|value| Reading::ok(value as i64));
            job.push(&Frame { time_ns, readings: &readings, ..Frame::default() });
        }
        job.end(Ending::default());
        let energy = job.summary().domains[0].energy;
        let ((least, most), truth) = (energy.bounds().unwrap(), 2.0 * frames as f64);
        assert!(energy.quality() == quality && least <= truth && truth <= most, "{energy:?}");
    }
}

fn stat(mut smitap: Command, options: &[&str], seconds: &str) -> Value {
    json_of(smitap.args(["stat", "--json", "-o", "-"]).args(options).args(["--", "sleep", seconds]))
}

#[test]
fn a_run_has_its_domains_beside_the_gpus_energy() {
    let summary = stat(simulating("mi210:1,host=powercap"), &[], "1");
    assert_domains(&summary, &[("cpu", 380.0, false), ("memory", 60.0, false)]);
    assert_eq!(summary["energy_j"], summary["packages"][0]["energy_j"]);

    // The node's counter has a GPU that is not the job's, and the CPU cores are those of the job's package alone.
    let summary = stat(simulating("mi300a:2,host=cray"), &["--gpus", "1"], "4");
    assert_domains(&summary, &[("cpu", 86.6, false), ("memory", 52.0, false), ("node", 1010.0, true)]);
    assert_eq!(
        [0, 1, 2].map(|domain| summary["domains"][domain]["in_packages"] == true),
        [true, true, false]
    );
    assert_eq!(stat(simulating("mi210,host=cray"), &[], "1")["domains"][2]["quality"], "below_resolution");

    let summary = stat(simulating("mi210:1,host=denied"), &[], "0");
    assert_domains(&summary, &[]);
    assert!(
        matches!(&summary["warnings"].as_array().unwrap()[..], [line] if line.as_str().unwrap().contains("needs root"))
    );
}

#[test]
fn ranks_that_read_the_same_socket_count_it_once() {
    let folder = tempfile::tempdir().unwrap();
    let traces = ["0", "1"].map(|gpu| folder.path().join(format!("{gpu}.pftrace")));
    let ranks = ["0", "1"].into_iter().zip(&traces).map(|(gpu, trace)| {
        let mut record = simulating("mi210,host=powercap");
        record.args(["record", "--gpus", gpu, "-o"]).arg(trace).args(["--", "sleep", "1"]);
        record.stderr(std::process::Stdio::null()).spawn().unwrap()
    });
    assert!(ranks.collect::<Vec<_>>().iter_mut().all(|rank| rank.wait().unwrap().success()));
    let summary = json_of(Command::new(smitap_bin()).args(["report", "--json"]).args(&traces));
    assert_domains(&summary, &[("cpu", 380.0, false), ("memory", 60.0, false)]);
}

#[test]
fn a_region_has_the_domains_of_its_own_time() {
    let (_, node) = simulated("mi210:1,host=powercap");
    let regions = node.regions().unwrap();
    std::thread::sleep(Duration::from_millis(300));
    let call = regions.enter("solve").unwrap();
    std::thread::sleep(Duration::from_secs(1));
    drop(call);
    let region = regions.totals().unwrap().remove(0);
    let cpu = &region.domains[0];
    let watts = cpu.energy.joules().unwrap() / region.elapsed_s();
    assert!(cpu.domain == Domain::Cpu && (340.0..420.0).contains(&watts), "{region:?}");
}

#[test]
#[ignore = "needs the rig"]
fn a_socket_is_shared_if_the_job_may_use_only_some_of_its_cpus() {
    // The rig shows the real machine's CPUs.
    let (rig, status) =
        (Rig::new("mi210", &["--host", "powercap"]), fs::read_to_string("/proc/self/status").unwrap());
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim();
    let cpu = allowed.split(['-', ',']).next().unwrap();
    let siblings =
        fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/core_siblings_list")).unwrap();
    let mut pinned = rig.command("taskset");
    pinned.args(["--cpu-list", cpu]).arg(smitap_bin());
    let summary = stat(pinned, &[], "0");
    let is_shared = |key: &str| summary[key][0]["doubts"].to_string().contains("shared");
    assert_eq!([is_shared("domains"), is_shared("packages")], [siblings.trim() != cpu, false], "{summary}");
}

#[test]
#[ignore = "needs the rig"]
fn a_job_has_its_domains_unless_a_counter_may_have_wrapped_unseen() {
    let rig = Rig::new("mi210", &["--host", "powercap"]);
    let job = |edge: &str| {
        stdout_of(rig.smitap().env("SMITAP_JOBS_DIR", rig.folder()).args(["job", edge, "7", "--json"]))
    };
    let count =
        |microjoules: &str| fs::write(rig.folder().join(ZONE).join("energy_uj"), microjoules).unwrap();
    let cpu_joules = || {
        rig.advance(1.0);
        count("100000000\n");
        let summary: Value = serde_json::from_str(&job("end")).unwrap();
        let cpu = summary["domains"].as_array().unwrap().iter().find(|domain| domain["domain"] == "cpu");
        cpu.map(|cpu| cpu["energy_j"].as_f64().unwrap().round())
    };
    // Socket 0 wraps with 50 J to go and counts 100 J more, and socket 1 draws 180 W.
    count("65482610988\n");
    job("begin");
    assert_eq!(cpu_joules(), Some(150.0 + 180.0));

    count("1\n");
    fs::write(rig.folder().join(ZONE).join("max_energy_range_uj"), "100000000\n").unwrap();
    job("begin");
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(cpu_joules(), None);
}

#[test]
fn a_baseboard_gives_its_power_its_limits_and_an_estimate_of_the_nodes_energy() {
    let (simulation, node) = simulated("mi355x");
    simulation.set_clock(Duration::from_secs(1000));
    (0..8).for_each(|device| simulation.set_load(device, 1000.0).unwrap());
    let names = [
        "node_power",
        "node_power_limit",
        "node_power_limit_max",
        "baseboard_power",
        "baseboard_power_limit",
    ];
    assert_eq!(
        node.set(&names).unwrap().read(),
        [8000, 11_000, 11_200, 8100, 12_200].map(|watts| Reading::ok(watts * 1_000_000))
    );
    let mut set = node.set(&["node_energy", "node_power_violation_acc"]).unwrap();
    set.reset().unwrap();
    simulation.advance(Duration::from_secs(40));
    assert_eq!(set.read(), [Reading::estimated(40 * 8_100_000_000), Reading::ok(2)]);

    let source =
        || node.host_counters(&[]).counters.pop().map(|counter| (counter.domain, counter.from_power));
    assert_eq!(source(), Some((Some(Domain::Node), true)));
    // The firmware gives all ones for a sensor that it lacks, and 0 while node power management is off.
    simulation.set_file(0, "board/baseboard_power", "65535\n");
    assert_eq!(
        (read_once(&node, "baseboard_power").status(), source().is_some()),
        (Status::Unsupported, true)
    );
    simulation.set_file(0, "board/node_power", "0\n");
    assert_eq!((read_once(&node, "node_energy").status(), source()), (Status::Unsupported, None));
}

#[test]
fn a_baseboard_counts_once_and_is_the_nodes_only_if_all_its_gpus_are() {
    for (model, watts) in [("mi400", 4000), ("mi355x:2", 2000)] {
        let (simulation, node) = simulated(model);
        (0..node.devices().len()).for_each(|device| simulation.set_load(device, 1000.0).unwrap());
        assert_eq!(read_once(&node, "node_power"), Reading::ok(watts * 1_000_000));
        assert_eq!(node.host_counters(&[]).counters, []);
    }
    let (simulation, node) = simulated("mi355x:16");
    for (gpu, watts) in [(0, "9000\n"), (8, "7000\n")] {
        simulation.set_file(gpu, "xgmi_physical_id", "0\n");
        simulation.set_file(gpu, "board/baseboard_power", watts);
    }
    assert_eq!(read_once(&node, "baseboard_power"), Reading::ok(16_000_000_000));
    assert_eq!(read_once(&node, "node_power").status(), Status::Unsupported, "one board's is not the node's");
}

#[test]
#[ignore = "needs the rig"]
fn the_platforms_zone_which_may_leave_out_the_gpus_is_never_the_nodes_energy() {
    Rig::inside("mi300x", &["--gpus", "1", "--host", "powercap"], |rig| {
        let zone = rig.folder().join("sys/class/powercap/intel-rapl:2");
        fs::create_dir(&zone).unwrap();
        for (name, text) in
            [("name", "psys"), ("max_energy_range_uj", "262143328850"), ("energy_uj", "160000000")]
        {
            fs::write(zone.join(name), format!("{text}\n")).unwrap();
        }
        let node = opened(Source::Sysfs);
        assert_eq!(read_once(&node, "platform_energy"), Reading::ok(160_000_000));
        assert_eq!(read_once(&node, "node_energy").status(), Status::Unsupported);
        assert!(node.host_counters(&[0]).counters.iter().all(|counter| counter.domain != Some(Domain::Node)));
    });
}

#[test]
fn a_run_has_a_baseboards_estimate_and_a_jobs_two_readings_leave_it_out() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("summary.json");
    stdout_of(simulating("mi355x").args(["stat", "-o"]).arg(&file).args(["sleep", "0.3"]));
    let run: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let node = &run["domains"][0];
    assert!(
        node["domain"] == "node" && node["quality"] == "estimated" && node["energy_bounds_j"].is_null(),
        "{node}"
    );
    // Its eight GPUs draw 1,110 W each, give or take 110 W, and the board 100 W.
    let watts = node["energy_j"].as_f64().unwrap() / run["elapsed_s"].as_f64().unwrap();
    assert!((7000.0..11_000.0).contains(&watts), "{watts}");

    let job = |edge| {
        stdout_of(
            simulating("mi355x").env("SMITAP_JOBS_DIR", folder.path()).args(["job", edge, "7", "--json"]),
        )
    };
    job("begin");
    let end = job("end");
    assert!(end.contains("\"domains\":[]") && !end.contains("node_energy"), "{end}");
}
