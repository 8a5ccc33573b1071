//! The nodes that users have: other models and kernels, cgroups, partitions and APUs.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use smitap::{Field, Options, Reading, Simulation, Smitap, Source, Status};
use smitap_tests::{
    BACKENDS, Rig, Server, http_get, json_of, opened, read_once, recordings, simulated, smitap_bin, stdout_of,
};

const UNSUPPORTED: Reading = Reading::from_parts(0, Status::Unsupported);
const GIB: i64 = 1 << 30;

/// Each name has this value, or with `None` is unsupported.
#[track_caller]
fn expect(node: &Smitap, expected: &[(&str, Option<i64>)]) {
    for (name, value) in expected {
        assert_eq!(
            read_once(node, name),
            value.map_or(UNSUPPORTED, Reading::ok),
            "{name} from {}",
            node.source()
        );
    }
}

#[track_caller]
fn expect_of_both(expected: &[(&str, Option<i64>)]) {
    BACKENDS.map(opened).iter().for_each(|node| expect(node, expected));
}

fn places(node: &Smitap) -> Vec<(u8, u8, u8, usize)> {
    node.devices().iter().map(|gpu| (gpu.pci.bus, gpu.partition, gpu.partitions, gpu.package_owner)).collect()
}

fn gauges_named<'a>(summary: &'a Value, name: &str) -> Vec<&'a Value> {
    summary["gauges"].as_array().unwrap().iter().filter(|event| event["event"] == name).collect()
}

#[test]
fn every_simulated_model_has_the_portable_events_on_every_kernel_that_drives_it() {
    let models =
        ["mi300x", "mi300a", "mi355x", "mi400", "mi300x-vf", "mi250x", "mi210", "mi100", "radeon", "apu"];
    let specs = models
        .iter()
        .flat_map(|model| ["6.1", "6.12", "7.2"].map(|linux| format!("{model}:2,linux={linux}")));
    let (known, refused): (Vec<_>, Vec<_>) = specs.partition(|spec| spec.parse::<Simulation>().is_ok());
    assert_eq!((known.len(), refused.len()), (22, 8), "{refused:?}");
    for spec in known {
        let (_, node) = simulated(&spec);
        let names =
            ["package_power", "package_energy", "temperature", "activity", "memory_used", "memory_total"];
        let values = names.map(|name| read_once(&node, &format!("{name}:device=1")).value());
        assert!(
            values.iter().all(Option::is_some) && values[4] > Some(GIB) && values[4] < values[5],
            "{spec}: {values:?}"
        );
        assert_eq!(node.devices()[1].package, usize::from(!spec.starts_with("mi250x")), "{spec}");
        let samples = node.read_all().unwrap();
        assert!(samples.iter().all(|sample| sample.reading.status() != Status::Malformed), "{spec}");
    }
}

#[test]
fn a_bad_option_of_a_simulated_node_is_refused_with_the_choices() {
    for (spec, cause) in [
        ("mi300x,hz=60", "100, 250"),
        ("mi300x,linux=6.1", "6.12, 7.2"),
        ("mi300a,partition=QPX", "no partition mode"),
        ("mi210,partition=CPX", "no partition mode"),
        ("mi300x:17,partition=CPX", "at most 128"),
        ("mi210:2,allow=2", "has 2"),
        ("mi210,allow=200", "such as 3"),
        ("mi210,fast", "no option"),
    ] {
        let error = spec.parse::<Simulation>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_simulated_table_is_refreshed_as_the_drivers_caches_allow() {
    // The steps of the firmware's clock and of the driver's, in ms, for a reader that asks every millisecond.
    for (spec, expected) in [
        ("mi300x:1,hz=1000", [6, 6]),
        ("mi300x:1,hz=250", [12, 12]),
        ("mi300x:1,hz=100", [20, 20]),
        ("mi300x:1,hz=250,linux=6.12", [1, 1]),
        ("mi210:1,hz=250,linux=6.1", [8, 1]),
    ] {
        let (simulation, node) = simulated(spec);
        simulation.set_clock(Duration::from_secs(3600));
        let mut set = node.set(&["firmware_timestamp", "energy_timestamp"]).unwrap();
        let mut seen = [Vec::new(), Vec::new()];
        for _ in 0..61 {
            seen.iter_mut().zip(set.read()).for_each(|(times, reading)| times.push(reading.value().unwrap()));
            simulation.advance(Duration::from_millis(1));
        }
        for (mut times, step_ms) in seen.into_iter().zip(expected) {
            times.dedup();
            let steps: Vec<_> =
                times.windows(2).map(|pair| (pair[1] - pair[0] + 500_000) / 1_000_000).collect();
            assert_eq!(steps, vec![step_ms; 60 / step_ms as usize], "{spec}");
        }
    }
}

#[test]
#[ignore = "needs the rig"]
fn the_rigs_table_is_refreshed_as_the_drivers_caches_allow() {
    // The ms that the firmware's clock and the driver's have moved after 23 ms.
    for (model, linux, hz, expected) in [
        ("mi300x", "7.2", "1000", [18, 18]),
        ("mi300x", "7.2", "250", [12, 12]),
        ("mi300x", "6.12", "100", [23, 23]),
        ("mi210", "6.1", "100", [20, 23]),
    ] {
        let rig = Rig::new(model, &["--gpus", "1", "--linux", linux, "--hz", hz]);
        let clocks = || {
            let table = &rig.show()[0]["gpu_metrics"];
            [
                table["firmware_timestamp"].as_i64().unwrap() * 10,
                table["system_clock_counter"].as_i64().unwrap(),
            ]
        };
        let before = clocks();
        rig.advance(0.023);
        let after = clocks();
        assert_eq!(
            [0, 1].map(|clock| (after[clock] - before[clock]) / 1_000_000),
            expected,
            "{model} {linux} {hz}"
        );
    }
}

#[test]
fn devices_have_the_same_numbers_inside_a_cgroup_as_outside() {
    for (spec, devices) in [
        ("mi300x:3,partition=CPX", 24),
        ("mi300x:3,partition=DPX", 6),
        ("mi300a:3,partition=CPX", 18),
        ("mi300a:3,partition=TPX,linux=6.12", 9),
        ("mi300x-vf:2,partition=CPX", 16),
        ("mi250x:6", 6),
    ] {
        let outside = places(&simulated(spec).1);
        assert_eq!(outside.len(), devices);
        for allowed in ["none", "0", "3", "1+5"] {
            let (_, node) = simulated(&format!("{spec},allow={allowed}"));
            assert_eq!(places(&node), outside, "{spec} with {allowed}");
            let replayed = Simulation::from_dump(&node.dump().unwrap()).unwrap();
            assert_eq!(
                places(&Smitap::open_with(&Options::default().simulation(replayed)).unwrap()),
                outside
            );
        }
    }
}

/// Two MI300X in CPX mode, of which a cgroup allows partition 3 of the second.
const CONFINED: [&str; 6] = ["--gpus", "2", "--partition", "CPX", "--allow", "11"];

#[test]
#[ignore = "needs the rig"]
fn a_confined_process_reads_its_own_partition_from_both_backends() {
    for table in ["1.7", "1.8"] {
        Rig::inside("mi300x", &[&CONFINED[..], &["--metrics", table]].concat(), |rig| {
            let refusal = fs::read("/sys/class/kfd/kfd/topology/nodes/2/properties").unwrap_err();
            assert_eq!(refusal.raw_os_error(), Some(libc::EPERM));
            rig.pin(1, &[("average_gfx_activity", 12), ("gfx_busy_inst", 0), ("xcp3.gfx_busy_inst", 100)]);
            for node in BACKENDS.map(opened) {
                assert_eq!((node.devices().len(), node.visible().unwrap()), (16, vec![11]));
            }
            expect_of_both(&[
                ("activity:visible=0", Some(100)),
                ("activity:device=8", Some(0)),
                ("gfx_activity:visible=0", Some(12)),
                ("partition_count:visible=0", Some(8)),
                ("package_power:visible=0", Some(523_000_000)),
            ]);
            // An MI300X has 304 compute units. Only the library gives this event.
            expect(&opened(Source::Auto), &[("compute_units:visible=0", Some(38))]);
        });
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_job_that_is_confined_to_one_partition_shares_the_package_and_is_shown_its_own_activity() {
    let rig = Rig::new("mi300x", &[&CONFINED[..], &["--linux", "7.2"]].concat());
    let file = rig.folder().join("summary.json");
    stdout_of(rig.smitap().args(["stat", "--json", "-o"]).arg(&file).args(["--", "sleep", "0.05"]));
    let summary: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    assert_eq!(summary["packages"][0]["shared_with"], json!([8, 9, 10, 12, 13, 14, 15]));
    let [activity] = gauges_named(&summary, "activity")[..] else { panic!("{summary}") };
    let own_die = &rig.show()[1]["gpu_metrics"]["gfx_busy_inst"][3];
    assert_eq!((&activity["device"], activity["mean"].as_f64()), (&json!(11), own_die.as_f64()));
    assert_eq!(gauges_named(&summary, "memory_used").len(), 1);
}

#[test]
#[ignore = "needs the rig"]
fn each_partition_has_its_own_video_engines_in_a_tagged_table() {
    for allowed in ["0,1", "none"] {
        Rig::inside("mi355x", &["--gpus", "1", "--partition", "DPX", "--allow", allowed], |_| {
            // The rig's four engines are 35 to 38 % busy.
            let engines =
                [("vcn_activity_engine=2:device=0", None), ("vcn_activity_engine=1:device=1", Some(38))];
            expect_of_both(&engines);
        });
    }
}

#[test]
fn a_partition_has_no_activity_where_the_table_has_only_the_whole_gpus() {
    let (simulation, node) = simulated("mi300x:1,partition=DPX,linux=6.12");
    simulation.pin(0, Field::average_gfx_activity, Some(50));
    expect(
        &node,
        &[
            ("activity:device=0", None),
            ("activity:device=1", None),
            ("vcn_activity_engine=0:device=1", None),
            ("gfx_activity:device=1", Some(50)),
        ],
    );
}

#[test]
fn a_partitions_activity_is_the_mean_of_its_own_dies() {
    for spec in ["mi300x:1,partition=QPX", "mi300x:1,partition=QPX,linux=7.2,allow=none"] {
        let (simulation, node) = simulated(spec);
        // At this time die N of the simulation is 74 + N % busy.
        simulation.set_clock(Duration::from_millis(6283));
        expect(
            &node,
            &[
                ("activity:device=0", Some(74)),
                ("activity:device=1", Some(76)),
                ("activity:device=3", Some(80)),
            ],
        );
    }
}

#[test]
fn watch_and_serve_show_each_partitions_activity_and_the_memory_that_compute_uses() {
    let smitap = |spec| {
        let mut command = std::process::Command::new(smitap_bin());
        command.args(["--sim", spec]);
        command
    };
    let frame = json_of(smitap("mi300x:1,partition=QPX").args(["watch", "-n", "1", "--json"]));
    let count =
        |name| frame["readings"].as_array().unwrap().iter().filter(|read| read["event"] == name).count();
    assert_eq!(["activity", "memory_used", "gfx_activity", "mem_usage_VRAM"].map(count), [4; 4]);

    for (spec, activities, pools) in [
        ("mi300x:1,partition=QPX", 4, &["vram"][..]),
        ("apu", 1, &["vram", "unified"]),
        ("mi300a:1", 1, &["unified"]),
    ] {
        let page = http_get(&Server::start(smitap(spec), &[]).address, "/metrics").unwrap();
        let series = |name| page.lines().filter(move |line| line.starts_with(name));
        let found: Vec<_> =
            series("smitap_memory_used_bytes").map(|line| line.rsplit('"').nth(1).unwrap()).collect();
        assert_eq!((series("smitap_activity_ratio").count(), &found[..]), (activities, pools), "{page}");
    }
}

#[test]
#[ignore = "needs the rig"]
fn error_counts_come_from_aca_files_and_each_block_counts_once() {
    Rig::inside("mi355x", &["--gpus", "1"], |rig| {
        // The rig's seven blocks have 100 to 700 correctable errors, and 1 to 7 uncorrectable ones.
        let totals = |correctable, uncorrectable| {
            expect_of_both(&[
                ("ecc_total_correctable", Some(correctable)),
                ("ecc_total_uncorrectable", Some(uncorrectable)),
                ("ecc_total_deferred", Some(40)),
                ("ecc_umc_correctable", Some(100)),
            ])
        };
        totals(2800, 28);
        let write = |name, text| fs::write(rig.gpu_folder(0).join("ras").join(name), text).unwrap();
        write("umc_err_count", "ue: 1\nce: 100\nde: 40\n");
        write("aca_vcn", "ue: 0\nce: 5\nde: 0\n");
        write("df_err_count", "ue: 2\nce: 0\n");
        totals(2805, 30);
        write("aca_gfx", "garbage\n");
        for node in BACKENDS.map(opened) {
            assert_eq!(read_once(&node, "ecc_total_correctable").status(), Status::Malformed);
        }
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_second_die_whose_power_file_holds_zero_is_shared_and_far_dies_are_several_hops_away() {
    Rig::inside("mi250x", &["--linux", "6.1"], |_| {
        for node in BACKENDS.map(opened) {
            assert_eq!(
                node.devices().iter().map(|gpu| gpu.package).collect::<Vec<_>>(),
                [0, 0, 1, 1, 2, 2, 3, 3]
            );
            assert_eq!(read_once(&node, "power:device=1").status(), Status::Shared);
        }
        for source in [Source::Auto, Source::Amdsmi] {
            let hops = [
                ("link_hops_peer=2:device=0", Some(1)),
                ("link_hops_peer=3:device=0", Some(2)),
                ("link_hops_peer=5:device=2", Some(2)),
            ];
            expect(&opened(source), &hops);
        }
    });
}

#[test]
#[ignore = "needs the rig"]
fn an_apus_memory_is_the_pool_that_compute_uses() {
    for (model, options, used, total) in [
        ("apu", &[][..], 60, 110),
        ("apu", &["--allow", "none"], 60, 110),
        ("mi300a", &["--gpus", "2"], 20, 96),
        ("mi300a", &["--gpus", "2", "--partition", "TPX", "--allow", "1"], 20, 96),
    ] {
        Rig::inside(model, options, |_| {
            expect_of_both(&[("memory_used", Some(used * GIB)), ("memory_total", Some(total * GIB))]);
        });
    }
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn recorded_apus_use_gtt_and_recorded_cards_vram() {
    for (card, pool) in [("phoenix", "gtt"), ("strixpoint", "gtt"), ("rx580", "vram"), ("vega56", "vram")] {
        Rig::inside(recordings().join("radeon").join(card), &[], |rig| {
            let bytes = |name| {
                fs::read_to_string(rig.gpu_folder(0).join(format!("mem_info_{pool}_{name}")))
                    .unwrap()
                    .trim()
                    .parse()
                    .ok()
            };
            expect_of_both(&[("memory_used", bytes("used")), ("memory_total", bytes("total"))]);
        });
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_laptops_apu_leaves_out_the_discrete_gpus_power_and_the_sensors_that_it_lacks() {
    Rig::inside("apu", &[], |rig| {
        rig.pin(
            0,
            &[
                ("average_socket_power", 100_000),
                ("average_apu_power", 20_000),
                ("average_dgpu_power", 80_000),
            ],
        );
        fs::write(rig.gpu_folder(0).join("pp_dpm_mclk"), "2: 400Mhz \n3: 1067Mhz \n   1066Mhz *\n").unwrap();
        expect_of_both(&[
            ("power", Some(20_000_000)),
            ("power_average", Some(20)),
            ("power_current", None),
            ("temp_skin", None),
            ("voltage_vddgfx_current", None),
            ("temp_core=3", None),
            ("temp_soc", Some(46)),
            ("clk_mem_current", Some(1066)),
            ("clk_mem_max", Some(1067)),
            ("clk_freq_mem_current", Some(1_066_000_000)),
            ("clk_freq_mem_index", None),
        ]);
    });
}

#[test]
fn an_apus_energy_leaves_out_a_discrete_gpu_that_wakes_later() {
    let (simulation, node) = simulated("apu:2");
    simulation.set_clock(Duration::from_secs(3600));
    simulation.pin(0, Field::average_apu_power, Some(20_000));
    simulation.pin(0, Field::apu_socket_power, Some(20_000));
    let mut set = node.set(&["energy:device=0"]).unwrap();
    let start = set.read()[0].value().unwrap();
    simulation.pin(0, Field::apu_socket_power, Some(100_000));
    simulation.pin(0, Field::average_dgpu_power, Some(80_000));
    for _ in 0..10 {
        simulation.advance(Duration::from_millis(100));
        set.read();
    }
    assert_eq!(set.read()[0].value(), Some(start + 20_000_000));
}

#[test]
#[ignore = "needs the rig and the recordings"]
fn values_that_a_running_gpu_cannot_have_are_unsupported() {
    Rig::inside("mi300x-vf", &[], |rig| {
        rig.pin(
            0,
            &[
                ("temperature_vrsoc", 0),
                ("current_uclk", 0),
                ("pcie_link_width", 0),
                ("curr_socket_power", 0),
            ],
        );
        let names = "xgmi_link_status_link=1 xgmi_bit_rate xgmi_max_bandwidth temp_vrsoc clk_mem_current pcie_width power";
        expect_of_both(&names.split(' ').map(|name| (name, None)).collect::<Vec<_>>());
    });
    Rig::inside("mi300x", &["--gpus", "1", "--linux", "6.12"], |_| {
        expect_of_both(&[("gpu_throttle_status", None), ("metrics_header_content_rev", Some(5))]);
    });
    Rig::inside(recordings().join("radeon/rx5700xt"), &[], |rig| {
        let hwmon = fs::read_dir(rig.gpu_folder(0).join("hwmon")).unwrap().next().unwrap().unwrap().path();
        fs::write(hwmon.join("temp3_input"), "0\n").unwrap();
        expect_of_both(&[("temp_current_sensor=2", None), ("temp_current_sensor=0", Some(58))]);
    });
}

#[test]
fn a_sensor_that_falls_to_zero_in_a_running_set_has_no_value_until_it_returns() {
    let (simulation, node) = simulated("mi210:1");
    let mut set = node.set(&["temp_vrsoc"]).unwrap();
    for (degrees, expected) in
        [(40, Reading::ok(40)), (1, Reading::ok(1)), (0, UNSUPPORTED), (41, Reading::ok(41))]
    {
        simulation.pin(0, Field::temperature_vrsoc, Some(degrees));
        assert_eq!(set.read(), [expected]);
    }
}

#[test]
fn one_xgmi_total_is_the_sum_over_links_and_no_links_own() {
    // A tagged table with one entry: a u64 under the id of `xgmi_read_data_acc`.
    let tag: u64 = 6 << 20 | 29 << 10 | 1;
    let (simulation, node) = simulated("mi355x:1");
    let table = [&[24, 0, 1, 9, 1, 0, 0, 0][..], &tag.to_le_bytes(), &5000u64.to_le_bytes()].concat();
    simulation.set_file(0, "gpu_metrics", table);
    expect(&node, &[("xgmi_read_kb", Some(5000)), ("xgmi_read_kb_link=0", None)]);
}

#[test]
fn power_in_the_wrong_unit_is_watts_on_a_part_known_for_it_and_otherwise_malformed() {
    // Table 2.1 has the socket's power after the header, 26 bytes of temperatures and activity, and the time.
    let mut table = [&[120, 0, 2, 1][..], &[0xff; 116]].concat();
    table[40..42].copy_from_slice(&47u16.to_ne_bytes());
    let malformed = Reading::from_parts(0, Status::Malformed);
    for (id, power) in [("0x13c0", Reading::ok(47_000_000)), ("0x164e", malformed)] {
        let simulation: smitap::Simulation = "apu".parse().unwrap();
        simulation.set_file(0, "device", format!("{id}\n"));
        simulation.set_file(0, "gpu_metrics", table.clone());
        // This is what Linux 6.12 makes of 47.
        simulation.set_file(0, "hwmon/power1_input", "12000\n");
        simulation.remove_file(0, "hwmon/power1_average");
        let node = Smitap::open_with(&smitap::Options::default().simulation(simulation.clone())).unwrap();
        assert_eq!(["power", "power_current"].map(|name| read_once(&node, name)), [power, malformed], "{id}");
        simulation.set_clock(Duration::from_secs(10));
        let mut energy = node.set(&["energy"]).unwrap();
        energy.read();
        simulation.advance(Duration::from_secs(1));
        assert_eq!(energy.read()[0].value(), power.value(), "{id}");
    }
}

#[test]
fn an_instinct_is_known_for_one_whatever_its_id_and_without_a_partition_mode() {
    let listed =
        ["0x74b9", "0x74b6", "0x74bd", "0x74a8", "0x74a9", "0x75a8"].map(|id| (id, ",allow=none", true));
    // An id that nobody has listed has the PCI class, or else the compute driver's architecture.
    for (id, cgroup, hides_class) in
        listed.into_iter().chain([("0x74bf", ",allow=none", false), ("0x74bf", "", true)])
    {
        let simulation: smitap::Simulation = format!("mi300x-vf,linux=6.12{cgroup}").parse().unwrap();
        simulation.set_file(0, "device", format!("{id}\n"));
        if hides_class {
            simulation.remove_file(0, "class");
        }
        let node = Smitap::open_with(&smitap::Options::default().simulation(simulation)).unwrap();
        assert!(node.devices()[0].is_instinct(), "{id}");
        assert_eq!(read_once(&node, "energy:device=0").status(), Status::Ok, "{id}");
    }
    assert!(!simulated("radeon").1.devices()[0].is_instinct());
}
