//! The amdsmi backend against the real library.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use smitap::{Reading, Smitap, Source, Status};
use smitap_tests::{Rig, eventually, opened, recordings, smitap_bin, stdout_of};

pub fn read(node: &Smitap, name: &str) -> Reading {
    node.set(&[name]).unwrap().read()[0]
}

pub fn everything(node: &Smitap) -> BTreeMap<String, Reading> {
    node.read_all().unwrap().into_iter().map(|sample| (sample.event.to_string(), sample.reading)).collect()
}

/// Names without their indices and device, for a message that stays short.
fn families<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    let mut families: Vec<_> = names.map(|name| name.split(['=', ':']).next().unwrap()).collect();
    families.dedup();
    families
}

/// Asserts that the backends agree wherever both give a value. Returns the families of the events that
/// only the files give, and the number that both give.
fn compare() -> (String, usize) {
    let (files, library) = (everything(&opened(Source::Sysfs)), everything(&opened(Source::Amdsmi)));
    let both: Vec<_> =
        files.iter().filter_map(|(name, file)| Some((name, file, library.get(name)?))).collect();
    let differing: Vec<_> = both.iter().filter(|(_, file, library)| file != library).collect();
    assert!(differing.is_empty(), "(event, sysfs, amdsmi): {differing:#?}");
    (families(files.keys().filter(|name| !library.contains_key(*name))).join(" "), both.len())
}

#[test]
#[ignore = "needs the rig"]
fn both_backends_agree_on_every_instinct_node() {
    // The library has no call for the first. Of table 1.8 it misreads all after the first partition's block.
    // It has the width of the bus from an ioctl, which the rig cannot answer.
    let always = "mem_usage_PREEMPT vram_bus_width";
    let on_1_8 = "mem_usage_PREEMPT pcie_other_end_recovery_count vram_bus_width";
    let on_1_8_partitioned = "gfx_activity_xcd gfx_below_limit_idle_acc_xcd gfx_below_limit_ppt_acc_xcd \
        gfx_below_limit_thermal_acc_xcd gfx_below_limit_total_acc_xcd jpeg_activity_engine mem_usage_PREEMPT \
        pcie_other_end_recovery_count util_counter_dec util_counter_gfx_xcd vcn_activity_engine vram_bus_width";
    for (model, table, partition, only_in_files) in [
        ("mi210", "1.3", "SPX", always),
        ("mi250x", "1.3", "SPX", always),
        ("mi300x", "1.6", "SPX", always),
        ("mi300x", "1.7", "SPX", always),
        ("mi300x", "1.8", "SPX", on_1_8),
        ("mi300x", "1.9", "SPX", always),
        ("mi300x", "1.6", "DPX", always),
        ("mi300x", "1.7", "CPX", always),
        ("mi300x", "1.8", "QPX", on_1_8_partitioned),
        ("mi300x", "1.9", "CPX", always),
    ] {
        Rig::inside(model, &["--gpus", "2", "--metrics", table, "--partition", partition], |rig| {
            rig.advance(1.5);
            let (missing, compared) = compare();
            assert_eq!(missing, only_in_files);
            assert!(compared > 400, "{compared}");
        });
    }
}

#[test]
#[ignore = "needs the rig"]
fn each_of_80_gpus_gives_its_own_values() {
    Rig::inside("mi300x", &["--gpus", "80"], |rig| {
        let node = opened(Source::Amdsmi);
        let mut set = node.set_of(node.events("power_current").unwrap()).unwrap();
        assert!(set.sources().iter().all(|source| *source == "amdsmi"));
        let shown = rig.show();
        let expected =
            shown.as_array().unwrap().iter().map(|gpu| gpu["gpu_metrics"]["curr_socket_power"].as_i64());
        assert_eq!(
            set.read().iter().map(|reading| reading.value()).collect::<Vec<_>>(),
            expected.collect::<Vec<_>>()
        );
    });
}

fn recorded_cards() -> Vec<PathBuf> {
    let entries = fs::read_dir(recordings().join("radeon")).unwrap().map(|entry| entry.unwrap().path());
    let mut cards: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    cards.sort();
    assert!(cards.len() >= 11);
    cards
}

/// `read --all` as a map. The command must succeed and write nothing but its JSON.
fn read_all_quietly(rig: &Rig, source: &str) -> BTreeMap<String, Value> {
    let output = rig.smitap().args(["read", "--all", "--json", "--source", source]).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{source}: {output:?}");
    let readings: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    readings.into_iter().map(|read| (read["event"].as_str().unwrap().into(), read["value"].clone())).collect()
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn every_recorded_card_is_read_in_silence_and_the_backends_agree() {
    // The library has the power only from the table, which was recorded at another moment than hwmon.
    let sampled_apart = ["power", "package_power", "power_sensor_socket_microwatts_sensor=0"];
    for card in recorded_cards() {
        let rig = Rig::new(&card, &[]);
        let [auto, library] = ["auto", "amdsmi"].map(|source| read_all_quietly(&rig, source));
        assert!(library.len() > 20, "{card:?}");
        for (name, value) in library.iter().filter(|(name, _)| !sampled_apart.contains(&name.as_str())) {
            assert_eq!(auto.get(name).unwrap_or(value), value, "{name} of {card:?}");
        }
    }
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn power_profiles_in_columns_do_not_abort() {
    Rig::inside(recordings().join("radeon/rx7700s"), &[], |_| {
        for source in [Source::Auto, Source::Sysfs, Source::Amdsmi] {
            let node = opened(source);
            // Its first line lists eight profiles, and stars BOOTUP_DEFAULT.
            assert_eq!(read(&node, "power_profiles_count"), Reading::ok(8));
            assert_eq!(read(&node, "power_profile_current"), Reading::ok(0x40));
            assert!(!node.list().unwrap().is_empty());
        }
    });
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn an_apu_table_comes_through_the_library_in_true_units() {
    Rig::inside(recordings().join("radeon/strixpoint"), &[], |rig| {
        let table = fs::read(rig.gpu_folder(0).join("gpu_metrics")).unwrap();
        // In `gpu_metrics_v3_0`, the SoC's hundredths of a degree are at byte 6 and the socket's mW at 112.
        let centidegrees = i64::from(u16::from_le_bytes([table[6], table[7]]));
        let milliwatts = i64::from(u32::from_le_bytes(table[112..116].try_into().unwrap()));
        let node = opened(Source::Amdsmi);
        assert_eq!(read(&node, "temp_soc"), Reading::ok(centidegrees / 100));
        assert_eq!(read(&node, "power"), Reading::ok(milliwatts * 1000));
    });
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn overdrive_ranges_and_the_voltage_curve_are_those_of_the_drivers_file() {
    Rig::inside(recordings().join("radeon/rx5700xt"), &[], |_| {
        let node = opened(Source::Auto);
        for (name, value) in [
            ("od_sclk_limit_max", 2_150_000_000),
            ("od_curr_mclk_max", 875_000_000),
            ("volt_curve_point_volt_point=1", 805),
            ("volt_curve_regions", 3),
            ("volt_curve_volt_max_region=2", 1200),
        ] {
            assert_eq!(read(&node, name), Reading::ok(value), "{name}");
        }
        assert_eq!(read(&node, "od_curr_mclk_min").status(), Status::Unsupported);
    });
}

#[test]
#[ignore = "needs the rig"]
fn all_ones_is_unsupported_and_not_listed() {
    Rig::inside("mi300x", &["--gpus", "1"], |rig| {
        let pinned = [
            ("curr_socket_power", -1, "power_current"),
            ("temperature_hotspot", -1, "temp_current_sensor=1"),
            ("average_gfx_activity", -1, "gfx_activity"),
            ("energy_accumulator", -1, "energy_consumed"),
            // The library widens this one to 64 bits.
            ("pcie_nak_sent_count_acc", -1, "pcie_nak_sent_count"),
            ("gfx_busy_inst", 65535, "gfx_activity_xcd=0"),
        ];
        rig.pin(0, &pinned.map(|(field, value, _)| (field, value)));
        for source in [Source::Auto, Source::Amdsmi] {
            let node = opened(source);
            let listed = node.list().unwrap();
            for name in pinned.map(|(.., name)| name).into_iter().chain(["power_average", "mm_activity"]) {
                assert_eq!(read(&node, name).status(), Status::Unsupported, "{name} from {source}");
                assert!(listed.iter().all(|listing| listing.event.name() != name), "{name} from {source}");
            }
            assert_eq!(read(&node, "umc_activity"), Reading::ok(23));
        }
    });
}

#[test]
#[ignore = "needs the rig"]
fn the_table_that_the_library_kept_never_stands_in_for_one_that_cannot_be_read() {
    Rig::inside("mi300x", &["--gpus", "2"], |rig| {
        let node = opened(Source::Amdsmi);
        let mut set = node.set(&["power_current:device=0", "power_current:device=1"]).unwrap();
        let (path, sound) = (rig.gpu_folder(0).join("gpu_metrics"), [520, 523].map(Reading::ok));
        let table = fs::read(&path).unwrap();
        for length in [0, 2, 20, 100] {
            assert_eq!(set.read(), sound);
            fs::write(&path, &table[..length]).unwrap();
            assert_eq!((set.read()[0].status(), set.read()[1]), (Status::Malformed, sound[1]), "{length}");
            fs::write(&path, &table).unwrap();
        }
        // The library goes on reading by the old card number, which may now be another GPU's.
        let cards = rig.gpu_folder(0).join("drm");
        fs::rename(cards.join("card1"), cards.join("card99")).unwrap();
        rig.pin(0, &[("curr_socket_power", 77)]);
        assert_eq!(set.read(), [Reading::ok(77), sound[1]]);
        assert_eq!(read(&node, "uuid_length:device=0").status(), Status::Lost);
        assert_eq!(read(&node, "compute_units:device=0"), Reading::ok(304));
    });
}

#[test]
#[ignore = "needs the rig"]
fn garbled_files_on_which_the_library_aborts_or_prints_are_malformed() {
    let garbled = [
        ("pp_dpm_mclk", "clk_freq_mem_count"),
        ("ras/features", "ecc_enabled_mask"),
        ("ras/hdp_err_count", "ecc_hdp_correctable"),
        ("ras/gpu_vram_bad_pages", "bad_page_count"),
        ("mem_info_gtt_used", "mem_usage_GTT"),
        ("mem_info_gtt_total", "mem_total_GTT"),
        ("pcie_replay_count", "pci_replay_counter"),
        ("numa_node", "numa_node"),
    ];
    let rig = Rig::new("mi210", &["--gpus", "1"]);
    for (file, _) in garbled {
        fs::write(rig.gpu_folder(0).join(file), "junk x\nmore y\n").unwrap();
    }
    assert_eq!(read_all_quietly(&rig, "amdsmi")["ecc_gfx_correctable"], 300);
    let output =
        rig.smitap().args(["read", "--json", "--source", "amdsmi"]).args(garbled.map(|row| row.1)).output();
    let readings: Vec<Value> = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!(
        readings.iter().map(|read| read["status"].as_str().unwrap()).collect::<Vec<_>>(),
        ["malformed"; 8]
    );
}

#[test]
#[ignore = "needs the rig"]
fn the_process_exits_cleanly_while_a_thread_is_inside_the_library() {
    Rig::inside("mi300x", &["--gpus", "2"], |_| {
        let mut set =
            opened(Source::Amdsmi).set(&["power", "mem_usage_VRAM", "ecc_total_correctable"]).unwrap();
        let (started, wait) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            loop {
                let _ = started.send(set.read()[0]);
            }
        });
        assert_eq!(wait.recv(), Ok(Reading::ok(520_000_000)));
    });
}

#[test]
#[ignore = "needs the rig"]
fn throttling_and_link_traffic_are_read_when_named() {
    Rig::inside("mi300x", &["--gpus", "1"], |rig| {
        fs::write(rig.gpu_folder(0).join("pcie_bw"), "11 22 256\n").unwrap();
        let node = opened(Source::Amdsmi);
        let names = ["pci_throughput_received", "pci_throughput_sent", "pci_throughput_max_packet"];
        assert_eq!(node.set(&names).unwrap().read(), [11, 22, 256].map(Reading::ok));

        let mut set = node
            .set(&["ppt_pwr_violation_pct", "ppt_pwr_violation_active", "vr_thrm_violation_pct"])
            .unwrap();
        assert_eq!(set.read()[0].status(), Status::Pending);
        let _clock = rig.advance_in_background(0.02);
        // The rig throttles for power in one cycle of twenty. It counts whole cycles, so a short window can be far off.
        eventually("5 % of the time is throttled", || {
            let read = set.read();
            matches!(read[0].value(), Some(4..=6)) && read[1..] == [1, 0].map(Reading::ok)
        });
    });
}

#[test]
#[ignore = "needs the rig"]
fn files_that_the_rig_lacks_are_read_through_the_library() {
    Rig::inside("mi300x", &["--gpus", "1", "--partition", "DPX"], |rig| {
        let folder = rig.gpu_folder(0);
        fs::create_dir(folder.join("pm_policy")).unwrap();
        for (file, text) in [
            ("pm_policy/soc_pstate", "0 : soc_pstate_default\n2 : soc_pstate_1*\n3 : soc_pstate_2\n"),
            ("pm_policy/xgmi_plpd", "1 : plpd_default\n2 : plpd_optimized*\n"),
            ("board_info", "type : oam\n"),
            ("pp_dpm_pcie", "0: 2.5GT/s, x8 619Mhz \n1: 32.0GT/s, x16 619Mhz *\n"),
            ("xgmi_error", "2\n"),
        ] {
            fs::write(folder.join(file), text).unwrap();
        }
        let node = opened(Source::Amdsmi);
        for (name, value) in [
            ("soc_pstate_policy", 2),
            ("soc_pstate_supported", 3),
            ("xgmi_plpd", 2),
            ("xgmi_plpd_supported", 2),
            ("pcie_slot_type", 1),
            ("pci_bandwidth_supported", 2),
            ("xgmi_error_status", 2),
            // Seven of the rig's eight ports are up, with 16 lanes of 32 Gb/s.
            ("xgmi_bit_rate", 7 * 32),
            ("xgmi_max_bandwidth", 7 * 32 * 16),
            ("gpu_bdfid", 0x1000_0500),
            ("kfd_current_partition_id", 1),
            ("compute_units", 152),
        ] {
            assert_eq!(read(&node, &format!("{name}:device=1")), Reading::ok(value), "{name}");
        }
    });
}

#[test]
#[ignore = "needs the rig"]
fn bad_pages_that_are_retired_during_a_run_are_read() {
    Rig::inside("mi210", &["--gpus", "1"], |rig| {
        let names =
            ["bad_page_count", "memory_reserved_pages", "bad_page_address_page=1", "bad_page_status_page=1"];
        let mut set = opened(Source::Amdsmi).set(&names).unwrap();
        assert_eq!(
            set.read().iter().map(|read| read.value()).collect::<Vec<_>>(),
            [Some(0), Some(0), None, None]
        );
        let pages = "0x00000010 : 0x00001000 : R\n0x000000ab : 0x00001000 : P\n";
        fs::write(rig.gpu_folder(0).join("ras/gpu_vram_bad_pages"), pages).unwrap();
        assert_eq!(set.read(), [2, 1, 0xab, 1].map(Reading::ok));
        // The driver's own file is read page by page, also when it shrinks again.
        let mut set = opened(Source::Sysfs).set(&names[..2]).unwrap();
        for pairs in [5000, 1, 300] {
            fs::write(rig.gpu_folder(0).join("ras/gpu_vram_bad_pages"), pages.repeat(pairs as usize))
                .unwrap();
            assert_eq!(set.read(), [2 * pairs, pairs].map(Reading::ok));
        }
    });
}

#[test]
#[ignore = "needs the rig"]
fn the_library_is_looked_for_in_the_documented_order() {
    let (rig, folder) = (Rig::new("mi210", &["--gpus", "1"]), tempfile::tempdir().unwrap());
    let real = Rig::prefix().join("lib/libamd_smi.so");
    let root = |name: &str, file: &str| {
        let lib = folder.path().join(name).join(file);
        fs::create_dir_all(lib.parent().unwrap()).unwrap();
        fs::copy(&real, &lib).unwrap();
        (folder.path().join(name), lib)
    };
    let (papi, rocm) = (root("papi", "lib/libamd_smi.so"), root("rocm", "lib64/libamd_smi.so.27"));
    // `env` runs inside the node, after the rig has set its own variables.
    let doctor = |variables: &[(&str, &Path)]| -> Command {
        let mut command = rig.command("env");
        command.args(variables.iter().map(|(name, value)| format!("{name}={}", value.display())));
        command.arg(smitap_bin()).arg("doctor");
        command
    };
    let loads = |variables: &[(&str, &Path)], file: &Path| {
        let report = stdout_of(&mut doctor(variables));
        assert!(report.contains(file.to_str().unwrap()), "{file:?} is not in {report}");
    };
    let nowhere = folder.path().join("nowhere");
    loads(&[("SMITAP_AMDSMI_LIB", &rocm.1), ("PAPI_AMDSMI_ROOT", &papi.0)], &rocm.1);
    loads(&[("PAPI_AMDSMI_ROOT", &papi.0), ("ROCM_PATH", &rocm.0)], &papi.1);
    loads(&[("PAPI_AMDSMI_ROOT", &nowhere), ("ROCM_PATH", &rocm.0)], &rocm.1);

    let refusal = |variables: &[(&str, &Path)]| {
        let output = doctor(variables).args(["--source", "amdsmi"]).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let message = refusal(&[("SMITAP_AMDSMI_LIB", &nowhere)]);
    assert!(message.contains(nowhere.to_str().unwrap()) && message.contains("nowhere else"), "{message}");
    if !Path::new("/opt/rocm").exists() {
        loads(&[("PAPI_AMDSMI_ROOT", &nowhere)], &real);
        let message = refusal(&[("PAPI_AMDSMI_ROOT", &nowhere), ("LD_LIBRARY_PATH", &nowhere)]);
        assert!(message.contains("nowhere/lib") && message.contains("/opt/rocm/lib"), "{message}");
    }
}
