//! The energy of the CPUs, the memory and the whole node.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use smitap::{Reading, Source, Status};
use smitap_tests::{Rig, Server, opened, read_once, series_values, simulated, smitap_bin};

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
