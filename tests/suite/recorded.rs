//! The sysfs backend on files that were recorded from real GPUs.

use std::path::{Path, PathBuf};

use smitap::{Options, Simulation, Smitap, Source, Status};
use smitap_tests::{Rig, opened, read_once, recordings, simulated};

fn cards() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(recordings().join("radeon")).unwrap();
    let cards: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert_eq!(cards.len(), 11);
    cards
}

fn hwmon(rig: &Rig) -> PathBuf {
    std::fs::read_dir(rig.gpu_folder(0).join("hwmon")).unwrap().next().unwrap().unwrap().path()
}

fn number(folder: &Path, name: &str) -> Option<i64> {
    std::fs::read_to_string(folder.join(name)).ok()?.trim().parse().ok()
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn every_radeon_agrees_with_its_own_hwmon_files() {
    for card in cards() {
        Rig::inside(card, &[], |rig| {
            let (node, folder) = (opened(Source::Auto), hwmon(rig));
            let file = |name| number(&folder, name);
            for (name, expected) in [
                ("power", file("power1_input").or(file("power1_average"))),
                ("temperature", file("temp2_input").or(file("temp1_input"))),
                ("temp_current_sensor=0", file("temp1_input").map(|milli| milli / 1000)),
                ("temp_current_sensor=2", file("temp3_input").map(|milli| milli / 1000)),
                ("temp_critical_sensor=0", file("temp1_crit").map(|milli| milli / 1000)),
                ("power_cap", file("power1_cap")),
                ("clk_sys_current", file("freq1_input").map(|hertz| hertz / 1_000_000)),
                ("voltage_vddgfx_current", file("in0_input").filter(|millivolts| *millivolts > 0)),
                ("fan_rpms_sensor=0", file("fan1_input")),
                ("fan_speed_sensor=0", file("pwm1")),
                ("gfx_activity", number(&rig.gpu_folder(0), "gpu_busy_percent")),
                ("mem_usage_VRAM", number(&rig.gpu_folder(0), "mem_info_vram_used")),
            ] {
                assert_eq!(read_once(&node, name).value(), expected, "{name}");
            }
            let powered = read_once(&node, "power").value().is_some();
            assert_eq!(
                read_once(&node, "energy").status(),
                if powered { Status::Estimated } else { Status::Unsupported }
            );
            let profiles =
                std::fs::read_to_string(rig.gpu_folder(0).join("pp_power_profile_mode")).unwrap_or_default();
            assert_eq!(read_once(&node, "power_profile_current").value().is_some(), profiles.contains('*'));
        });
    }
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn a_table_alone_agrees_with_hwmon_in_its_units() {
    for card in ["phoenix", "strixpoint", "rx6900xt", "rx7800xt"] {
        Rig::inside(recordings().join("radeon").join(card), &[], |rig| {
            let folder = hwmon(rig);
            let (power, edge) =
                (number(&folder, "power1_average").unwrap(), number(&folder, "temp1_input").unwrap());
            std::fs::remove_dir_all(&folder).unwrap();
            let node = opened(Source::Sysfs);
            // The files were copied one after another, so power had moved a little.
            let share = read_once(&node, "power").value().unwrap() as f64 / power as f64;
            assert!((0.85..1.15).contains(&share), "{share}");
            assert_eq!(read_once(&node, "temp_current_sensor=0").value(), Some(edge / 1000));
        });
    }
}

#[test]
#[ignore = "needs the recordings"]
fn mi100_energy_is_estimated_from_power() {
    let (simulation, node) = simulated("mi100:1");
    let load = |name| {
        simulation.set_file(0, "gpu_metrics", std::fs::read(recordings().join("mi100").join(name)).unwrap())
    };
    load("gpu_metrics.first");
    let mut set =
        node.set(&["energy", "energy_consumed", "power", "temperature", "temp_current_sensor=0"]).unwrap();
    let first = set.read().to_vec();
    assert_eq!(
        first[2..].iter().map(|reading| reading.value().unwrap()).collect::<Vec<_>>(),
        [36_000_000, 49_000, 45]
    );
    load("gpu_metrics.second");
    let second = set.read().to_vec();
    assert_eq!((second[0].value().unwrap() - first[0].value().unwrap()) / 1_000_000, 365);
    assert_eq!((second[0].status(), second[1].status()), (Status::Estimated, Status::Unsupported));
    assert!(node.reason(&set.events()[1], Status::Unsupported).contains("known unit"));
}

#[test]
#[ignore = "needs the recordings"]
fn a_recorded_cpx_topology_gives_a_device_for_each_partition() {
    let (mut dump, mut expected) = (String::from("smitap-dump 1\n"), Vec::new());
    for entry in std::fs::read_dir(recordings().join("kfd/mi300x-cpx/nodes")).unwrap().map(Result::unwrap) {
        let (node, text) = (
            entry.file_name().into_string().unwrap(),
            std::fs::read_to_string(entry.path().join("properties")).unwrap(),
        );
        let get = |name: &str| {
            text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u32>().ok()).unwrap()
        };
        dump += &format!(
            "/sys/class/kfd/kfd/topology/nodes/{node}/properties \"{}\"\n",
            text.as_bytes().escape_ascii()
        );
        if get("simd_count ") > 0 {
            dump += &format!("/sys/bus/pci/drivers/amdgpu/0000:{:02x}:00.0/\n", get("location_id ") >> 8);
            expected.push((get("location_id "), node.parse().ok()));
        }
    }
    expected.sort_unstable();
    let node =
        Smitap::open_with(&Options::default().simulation(Simulation::from_dump(&(dump + "end")).unwrap()))
            .unwrap();
    let found: Vec<_> = node
        .devices()
        .iter()
        .map(|device| (u32::from(device.pci.bus) << 8 | u32::from(device.partition), device.kfd_node))
        .collect();
    assert_eq!((found.len(), found), (63, expected));
    assert_eq!(
        node.devices().last().map(|device| (device.package, device.arch.as_deref())),
        Some((7, Some("gfx942")))
    );
}
