//! Both backends against what the rig holds, and against AMD's own command.

use serde_json::Value;
use smitap::{Reading, Smitap, Source, Status};
use smitap_tests::{BACKENDS, Rig, json_of, opened, read_once};

/// An event, the table's field and element, and the factor between the two.
#[rustfmt::skip]
const IN_TABLE: &[(&str, &str, usize, i64)] = &[
    ("power_current", "curr_socket_power", 0, 1), ("power_average", "average_socket_power", 0, 1),
    ("temperature", "temperature_hotspot", 0, 1000), ("temp_current_sensor=0", "temperature_edge", 0, 1),
    ("temp_current_sensor=1", "temperature_hotspot", 0, 1), ("temp_current_sensor=2", "temperature_mem", 0, 1),
    ("temp_current_sensor=7", "temperature_vrsoc", 0, 1), ("gfx_activity", "average_gfx_activity", 0, 1),
    ("umc_activity", "average_umc_activity", 0, 1), ("mm_activity", "average_mm_activity", 0, 1),
    ("clk_sys_current", "current_gfxclk", 0, 1), ("clk_mem_current", "current_uclk", 0, 1),
    ("clk_sys_current_xcd=5", "current_gfxclk", 5, 1), ("gfx_activity_xcd=7", "gfx_busy_inst", 7, 1),
    ("vcn_activity_engine=3", "vcn_busy", 3, 1), ("jpeg_activity_engine=31", "jpeg_busy", 31, 1),
    ("xgmi_write_kb_link=2", "xgmi_write_data_acc", 2, 1), ("hbm_thrm_violation_acc", "hbm_thm_residency_acc", 0, 1),
    ("firmware_timestamp", "firmware_timestamp", 0, 10), ("util_counter_mem", "mem_activity_acc", 0, 1),
    ("pcie_speed", "pcie_link_speed", 0, 100), ("pcie_nak_sent_count", "pcie_nak_sent_count_acc", 0, 1),
];

#[rustfmt::skip]
const IN_FILES: &[(&str, &str)] = &[
    ("mem_usage_VRAM", "mem_info_vram_used"), ("mem_total_VRAM", "mem_info_vram_total"),
    ("mem_usage_GTT", "mem_info_gtt_used"), ("mem_total_VIS_VRAM", "mem_info_vis_vram_total"),
    ("power_cap", "hwmon/HWMON/power1_cap"), ("power_cap_range_max", "hwmon/HWMON/power1_cap_max"),
];

fn expected_of(rig: &Rig, gpu: usize, table: &Value) -> Vec<(&'static str, Reading)> {
    let number = |field: &str, element: usize| {
        table[field].as_i64().filter(|_| element == 0).or(table[field][element].as_i64())
    };
    let reading = |value: Option<i64>| value.map_or(Reading::from_parts(0, Status::Unsupported), Reading::ok);
    let in_file = |file: &str| {
        let path = rig.gpu_folder(gpu).join(file.replace("HWMON", &format!("hwmon{}", gpu + 2)));
        std::fs::read_to_string(path).unwrap().trim().parse().ok()
    };
    let microjoules =
        number("energy_accumulator", 0).map(|counts| (i128::from(counts) * 1_000_000 / 65_536) as i64);
    let watts = number("curr_socket_power", 0).or(number("average_socket_power", 0));
    let mut expected = vec![
        ("power", watts.map(|watts| watts * 1_000_000)),
        ("energy", microjoules),
        ("energy_consumed", microjoules),
    ];
    expected.extend(
        IN_TABLE
            .iter()
            .map(|&(name, field, element, factor)| (name, number(field, element).map(|n| n * factor))),
    );
    expected.extend(IN_FILES.iter().map(|&(name, file)| (name, in_file(file))));
    let second_die = watts == Some(0);
    let shared = |name: &str| second_die && (name.starts_with("power") || name.starts_with("energy"));
    expected
        .into_iter()
        .map(|(name, value)| {
            (name, if shared(name) { Reading::from_parts(0, Status::Shared) } else { reading(value) })
        })
        .collect()
}

fn reads_what_the_rig_shows(rig: &Rig) {
    rig.advance(1.7);
    let shown = rig.show();
    for node in [Source::Auto, Source::Sysfs, Source::Amdsmi].map(opened) {
        assert_eq!(node.devices().len(), shown.as_array().unwrap().len());
        for (gpu, shown) in shown.as_array().unwrap().iter().enumerate() {
            assert_eq!(shown["address"], node.devices()[gpu].pci.to_string());
            let expected = expected_of(rig, gpu, &shown["gpu_metrics"]);
            let names: Vec<_> = expected.iter().map(|(name, _)| format!("{name}:device={gpu}")).collect();
            for ((name, expected), found) in expected.iter().zip(node.set(&names).unwrap().read()) {
                assert_eq!(found, expected, "{name} of GPU {gpu} from {}", node.source());
            }
        }
    }
}

/// An event, where `amd-smi metric --json` has it, and the factor between the two.
#[rustfmt::skip]
const IN_AMD_SMI: &[(&str, &str, i64)] = &[
    ("power", "/power/socket_power/value", 1_000_000), ("temperature", "/temperature/hotspot/value", 1000),
    ("temp_current_sensor=2", "/temperature/mem/value", 1), ("gfx_activity", "/usage/gfx_activity/value", 1),
    ("umc_activity", "/usage/umc_activity/value", 1), ("clk_sys_current", "/clock/gfx_0/clk/value", 1),
    ("clk_mem_current", "/clock/mem_0/clk/value", 1), ("vram_used_mb", "/mem_usage/used_vram/value", 1),
    ("vram_total_mb", "/mem_usage/total_vram/value", 1),
];

fn agrees_with_amd_smi(rig: &Rig, gpus: &[usize]) {
    let chosen = gpus.iter().map(ToString::to_string);
    let report = json_of(rig.command("amd-smi").args(["metric", "--json", "-g"]).args(chosen));
    for (node, (gpu, report)) in BACKENDS
        .map(opened)
        .iter()
        .flat_map(|node| gpus.iter().zip(report["gpu_data"].as_array().unwrap()).map(move |gpu| (node, gpu)))
    {
        let read = |name: &str| read_once(node, &format!("{name}:device={gpu}"));
        for (name, pointer, factor) in IN_AMD_SMI {
            let theirs = report.pointer(pointer).and_then(Value::as_i64).expect(pointer) * factor;
            // Its known fault: 0 W for a die that has no sensor.
            let expected = if *name == "power" && theirs == 0 { None } else { Some(theirs) };
            assert_eq!(read(name).value(), expected, "{name} of GPU {gpu} from {}", node.source());
        }
        // Its other known fault: 15.3 µJ for a count of 2^-16 J. It hides energy for some models in a virtual machine.
        if let Some((theirs, ours)) = report
            .pointer("/energy/total_energy_consumption/value")
            .and_then(Value::as_f64)
            .zip(read("energy").value())
        {
            assert!(
                (theirs / 15.3 / 65_536.0 * 1e12 / ours as f64 - 1.0).abs() < 1e-6,
                "{theirs} J against {ours} µJ"
            );
        }
    }
}

#[test]
#[ignore = "needs the rig"]
fn mi300x_reads_true_in_every_table_version() {
    for version in ["1.6", "1.7", "1.8", "1.9"] {
        Rig::inside("mi300x", &["--metrics", version], |rig| {
            reads_what_the_rig_shows(rig);
            agrees_with_amd_smi(rig, &[0, 7]);
        });
    }
}

#[test]
#[ignore = "needs the rig"]
fn mi210_and_mi250x_read_true_with_average_power_only() {
    for model in ["mi210", "mi250x"] {
        Rig::inside(model, &[], |rig| {
            reads_what_the_rig_shows(rig);
            agrees_with_amd_smi(rig, &[0, 1]);
        });
    }
}

#[test]
#[ignore = "needs the rig"]
fn eighty_gpus_read_true() {
    Rig::inside("mi300x", &["--gpus", "80"], |rig| {
        reads_what_the_rig_shows(rig);
        agrees_with_amd_smi(rig, &[0, 64, 79]);
    });
}

fn is_listed(node: &Smitap, name: &str) -> bool {
    !node.list_where(|event| event.name() == name).unwrap().is_empty()
}

#[test]
#[ignore = "needs the rig"]
fn a_field_of_all_ones_is_unsupported_and_not_listed() {
    Rig::inside("mi300x", &["--gpus", "1"], |rig| {
        rig.pin(0, &[("average_gfx_activity", -1), ("gfx_busy_inst", 65_535), ("curr_socket_power", -1)]);
        for node in [Source::Auto, Source::Sysfs, Source::Amdsmi].map(opened) {
            for name in
                ["gfx_activity", "gfx_activity_xcd=0", "power_current", "power_average", "mm_activity"]
            {
                assert_eq!(
                    (read_once(&node, name).status(), is_listed(&node, name)),
                    (Status::Unsupported, false),
                    "{name}"
                );
            }
            assert!(is_listed(&node, "umc_activity"));
        }
    });
}

#[test]
#[ignore = "needs the rig"]
fn later_partitions_take_their_identity_from_the_parent() {
    let rig = Rig::new("mi300x", &["--gpus", "2", "--partition", "CPX"]);
    let devices = json_of(rig.smitap().args(["devices", "--json"]));
    let theirs = json_of(rig.command("amd-smi").args(["list", "--json"]));
    let keys = |device: &Value| device.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!((devices.as_array().unwrap().len(), theirs.as_array().unwrap().len()), (16, 16));
    for (index, device) in devices.as_array().unwrap().iter().enumerate() {
        assert_eq!(keys(device), keys(&devices[0]));
        assert_eq!(
            (&device["name"], &device["package"]),
            (&"AMD Instinct MI300X OAM".into(), &(index / 8).into())
        );
        assert_eq!(device["partition"], theirs[index]["partition_id"]);
        assert_eq!(device["pci"].as_str().unwrap()[..10], theirs[index]["bdf"].as_str().unwrap()[..10]);
    }
}

#[test]
#[ignore = "needs the rig"]
fn partitions_have_their_own_dies_and_share_the_package() {
    for version in ["1.8", "1.9"] {
        Rig::inside("mi300x", &["--gpus", "1", "--partition", "QPX", "--metrics", version], |rig| {
            let clocks = &rig.show()[0]["gpu_metrics"]["current_gfxclk"];
            for node in BACKENDS.map(opened) {
                let read = |name| read_once(&node, name);
                assert_eq!(read("clk_sys_current_xcd=1:device=2").value(), clocks[5].as_i64());
                assert_eq!(read("clk_sys_current:pci=0000:05:00.3").value(), clocks[6].as_i64());
                // The library misplaces the later partitions of table 1.8, so there it gives no value.
                let misread = node.source() == Source::Amdsmi && version == "1.8";
                assert_eq!(read("gfx_activity_xcd=1:device=3").value(), (!misread).then_some(80));
                assert_eq!(read("gfx_activity_xcd=2:device=0").status(), Status::Unsupported);
                assert_eq!(
                    (read("power:device=0"), read("power:device=1").status()),
                    (Reading::ok(520_000_000), Status::Shared)
                );
                assert_eq!(read("temperature:device=3"), Reading::ok(68_000));
            }
        });
    }
}

#[test]
#[ignore = "needs the rig"]
fn telemetry_needs_no_device_node() {
    let rig = Rig::new("mi210", &[]);
    std::fs::remove_dir_all(rig.folder().join("dev/dri")).unwrap();
    std::fs::remove_file(rig.folder().join("dev/kfd")).unwrap();
    let readings = json_of(rig.smitap().args(["read", "power", "--json"]));
    assert_eq!([&readings[0]["value"], &readings[1]["value"]], [190_000_000, 193_000_000]);
}
