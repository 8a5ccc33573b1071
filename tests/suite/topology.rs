//! Identity and topology from the driver's files, with the real library as the judge.

use std::collections::BTreeSet;
use std::fs;

use smitap::{Reading, Source};
use smitap_tests::{Rig, json_of, opened, stdout_of};

use crate::amdsmi::{everything, read};

/// What the library gives in the rig by an ioctl, from its own tables or about itself.
const ONLY_BY_LIBRARY: [&str; 9] = [
    "driver_date_hash",
    "gpu_virtualization_mode",
    "lib_version_major",
    "lib_version_minor",
    "lib_version_release",
    "subsystem_name_hash",
    "uuid_hash",
    "uuid_length",
    "vendor_name_hash",
];

/// Asserts that the files give all else that the library gives, with the same values.
fn assert_files_match_library() {
    let (files, library) = (everything(&opened(Source::Sysfs)), everything(&opened(Source::Amdsmi)));
    let differing: Vec<_> = library
        .iter()
        .filter(|(name, _)| !ONLY_BY_LIBRARY.contains(&name.split(':').next().unwrap()))
        .map(|(name, reading)| (name, files.get(name), reading))
        .filter(|(_, file, library)| *file != Some(library))
        .collect();
    assert!(differing.is_empty(), "(event, sysfs, amdsmi): {differing:?}");
    assert!(library.contains_key("compute_units:device=0"));
}

#[test]
#[ignore = "needs the rig"]
fn the_files_give_what_the_library_gives_for_partitions_and_far_dies() {
    for (model, options) in
        [("mi300x", &["--gpus", "2", "--partition", "DPX"][..]), ("mi250x", &["--gpus", "4"])]
    {
        Rig::inside(model, options, |_| assert_files_match_library());
    }
}

#[test]
#[ignore = "needs the rig"]
fn ways_over_pcie_kinds_of_cache_and_policies_are_those_of_the_library() {
    // The ninth GPU is in a hive of its own.
    Rig::inside("mi210", &["--gpus", "9"], |rig| {
        let (gpu, kfd) = (rig.gpu_folder(0), rig.folder().join("sys/class/kfd/kfd/topology/nodes/2"));
        let put = |path: std::path::PathBuf, text: &str| {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let caches = [(1, 9, 32, "1,0"), (1, 10, 64, "1,1"), (1, 10, 64, "1,0"), (3, 11, 8192, "1,1,1")];
        for (entry, (level, kind, size, siblings)) in (2..).zip(caches) {
            let text = format!("level {level}\nsize {size}\ntype {kind}\nsibling_map {siblings}\n");
            put(kfd.join(format!("caches/{entry}/properties")), &text);
        }
        let properties = fs::read_to_string(kfd.join("properties")).unwrap();
        put(kfd.join("properties"), &properties.replace("caches_count 2", "caches_count 6"));
        let link = fs::read_to_string(kfd.join("io_links/0/properties")).unwrap();
        put(kfd.join("p2p_links/0/properties"), &link.replace("node_to 0", "node_to 10"));
        put(
            gpu.join("pm_policy/soc_pstate"),
            "0 : soc_pstate_default\n2 : soc_pstate_1*\n3 : soc_pstate_2\n",
        );
        put(gpu.join("pm_policy/xgmi_plpd"), "1 : plpd_default*\n2 : plpd_optimized\n");
        put(gpu.join("pp_features"), "features high: 0x0 low: 0x1\n00. DATA_CALCULATIONS ( 0) : enabled\n");
        put(gpu.join("enforce_isolation"), "1\n");
        put(gpu.join("board_info"), "type : cem\n");
        assert_files_match_library();
        let node = opened(Source::Sysfs);
        for (name, value) in [
            ("L1_dcache_instances_type_0", 2),
            ("L1_icache_cu_shared_type_3", 1),
            ("L3_cache_size_type_4", 8 << 20),
            ("link_type_peer=8", 1),
            ("pcie_nearest_count", 1),
            ("soc_pstate_policy", 2),
            ("pm_enabled", 1),
            ("process_isolation", 1),
            ("pcie_slot_type", 2),
            ("vram_bus_width", 8192),
        ] {
            assert_eq!(read(&node, &format!("{name}:device=0")), Reading::ok(value), "{name}");
        }
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_table_of_everything_starts_no_library_and_names_what_that_leaves_out() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    let names = |table: &str| -> BTreeSet<String> {
        table.lines().skip(1).map(|line| line.split(' ').next().unwrap().into()).collect()
    };
    for arguments in [&["list"][..], &["read", "--all"]] {
        let quick = rig.smitap().args(arguments).env("LD_DEBUG", "files").output().unwrap();
        let [table, messages] = [quick.stdout, quick.stderr].map(|text| String::from_utf8(text).unwrap());
        assert!(messages.contains("libc.so") && !messages.contains("libamd_smi"));
        let complete = names(&stdout_of(rig.smitap().args(arguments).arg("--complete")));
        let left_out: Vec<_> = complete.difference(&names(&table)).cloned().collect();
        assert_eq!(left_out, ONLY_BY_LIBRARY);
        let note = messages.lines().find(|line| line.contains("--complete to")).unwrap();
        let covers = |pattern: &str, name: &str| {
            pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
        };
        for name in left_out {
            assert!(note.split([' ', ',']).any(|pattern| covers(pattern, &name)), "{name}");
        }
        let json = json_of(rig.smitap().args(arguments).arg("--json"));
        let in_json = json.as_array().unwrap().iter().map(|row| row["event"].as_str().unwrap().to_owned());
        assert_eq!(in_json.collect::<BTreeSet<_>>(), complete);
    }
    assert!(names(&stdout_of(rig.smitap().args(["list", "uuid"]))).contains("uuid_hash"));
}

#[test]
#[ignore = "needs the rig"]
fn hips_numbers_have_no_gap_where_a_cgroup_withholds_a_gpu() {
    Rig::inside("mi210", &["--gpus", "3", "--allow", "0,2"], |_| {
        for node in [Source::Sysfs, Source::Amdsmi].map(opened) {
            let ids = [0, 1, 2].map(|device| read(&node, &format!("enum_hip_id:device={device}")).value());
            assert_eq!(ids, [Some(0), None, Some(1)]);
        }
    });
}
