//! The rig itself, as AMD's own `amd-smi` sees it.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;
use smitap_tests::{Rig, json_of};

#[test]
#[ignore = "needs the rig"]
fn amd_smi_reads_a_pinned_value() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    rig.pin(1, &[("curr_socket_power", 432)]);
    let read = json_of(rig.command("amd-smi").args(["metric", "--power", "--json"]));
    assert_eq!(read["gpu_data"][0]["power"]["socket_power"]["value"], 520);
    assert_eq!(read["gpu_data"][1]["power"]["socket_power"]["value"], 432);
}

#[test]
#[ignore = "needs the rig"]
fn amd_smi_lists_every_partition() {
    for (mode, count) in [("DPX", 2), ("QPX", 4), ("CPX", 8)] {
        let rig = Rig::new("mi300x", &["--gpus", "2", "--partition", mode]);
        let listed = json_of(rig.command("amd-smi").args(["list", "--json"]));
        let found: Vec<_> =
            listed.as_array().unwrap().iter().map(|gpu| gpu["partition_id"].clone()).collect();
        assert_eq!(found, (0..count).chain(0..count).collect::<Vec<_>>(), "{mode}");

        let table = &rig.show()[0]["gpu_metrics"];
        assert_eq!(table["num_partition"], count);
        let last = table[format!("xcp{}.gfx_busy_inst", count - 1)].as_array().unwrap();
        let filled: Vec<_> = last.iter().filter(|busy| **busy != json!(u32::MAX)).collect();
        assert_eq!((filled.len(), filled.last()), (8 / count as usize, Some(&&json!(80))));
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_test_runs_inside_a_node_whose_clock_moves() {
    for (model, id) in [("mi210", "0x740f\n"), ("mi300x", "0x74a1\n")] {
        Rig::inside(model, &["--gpus", "1"], |rig| {
            assert_eq!(fs::read_to_string("/sys/class/drm/card1/device/device").unwrap(), id);
            let table = || fs::read("/sys/class/drm/card1/device/gpu_metrics").unwrap();
            let first = table();
            rig.advance(1.0);
            let second = table();
            assert_ne!(first, second);
            assert_eq!(second, fs::read(rig.gpu_folder(0).join("gpu_metrics")).unwrap());

            let (_clock, start) = (rig.advance_in_background(0.01), Instant::now());
            while table() == second {
                assert!(start.elapsed() < Duration::from_secs(60), "the clock stands still");
                std::thread::sleep(Duration::from_millis(10));
            }
        });
    }
}

#[test]
#[ignore = "needs the rig"]
#[should_panic(expected = "a failure inside")]
fn a_failure_inside_a_node_fails_the_test() {
    Rig::inside("mi210", &["--gpus", "1"], |_| {
        println!("a failure inside");
        std::process::exit(1);
    });
}
