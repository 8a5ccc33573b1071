//! Names, sets and writes, on simulated nodes.

use std::time::Duration;

use smitap::{Access, Error, Fault, Field, MAX_EVENTS, Reading, Status};
use smitap_tests::{read_once, simulated, standard_set};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn every_model_has_the_three_portable_events() {
    for (model, energy) in [
        ("mi300x", Status::Ok),
        ("mi250x", Status::Ok),
        ("mi210", Status::Ok),
        ("mi100", Status::Estimated),
        ("radeon", Status::Estimated),
    ] {
        let (simulation, node) = simulated(model);
        simulation.set_clock(100 * SECOND);
        let mut set = node.set(&["power", "energy", "temperature"]).unwrap();
        let before = set.read().to_vec();
        simulation.advance(SECOND / 10);
        let after = set.read();
        assert_eq!(
            after.iter().map(|reading| reading.status()).collect::<Vec<_>>(),
            [Status::Ok, energy, Status::Ok]
        );
        let mean_power = (after[1].value().unwrap() - before[1].value().unwrap()) as f64 * 10.0;
        assert!((mean_power / after[0].value().unwrap() as f64 - 1.0).abs() < 0.01, "{model}");
    }
}

#[test]
fn a_name_without_a_qualifier_is_the_first_device_that_has_it() {
    let (simulation, node) = simulated("mi210:3");
    simulation.pin(0, Field::average_umc_activity, Some(u64::MAX));
    assert_eq!(node.event(" AMD_SMI:::UMC_activity ").unwrap().to_string(), "umc_activity:device=1");
    assert_eq!(node.event("power:pci=45:00.0").unwrap().device(), Some(2));
    assert_eq!(node.event("NUMDevices").unwrap().device(), None);
    let event = node.event("temp_current_sensor=2:device=1").unwrap();
    assert_eq!(node.event_of(event.code().unwrap()).unwrap(), event);
}

#[test]
fn one_bad_name_refuses_the_set_and_is_named() {
    let (_, node) = simulated("mi210");
    for (name, words) in [
        ("gfx_activty", ["gfx_activty", "gfx_activity"]),
        ("power:device=2", ["device=2", "0 to 1"]),
        ("power:pci=0000:99:00.0", ["no GPU", "0000:99:00.0"]),
        ("NUMDevices:device=0", ["NUMDevices", "no device qualifier"]),
        (&"x".repeat(1 << 20), ["1048576 bytes", "256"]),
    ] {
        // As `main` prints it.
        let message = format!("{:?}", node.set(&["power", name]).unwrap_err());
        assert!(words.iter().all(|word| message.contains(word)) && message.len() < 200, "{message}");
    }
}

#[test]
fn a_set_holds_4096_events_on_128_devices_and_no_more() {
    let (simulation, node) = simulated("mi300x:128");
    let mut names = standard_set(128).iter().cycle().take(MAX_EVENTS).cloned().collect::<Vec<_>>();
    let mut set = node.set(&names).unwrap();
    let before = simulation.reads(127, "gpu_metrics");
    assert!(set.read().iter().all(|reading| reading.status() == Status::Ok));
    assert_eq!(simulation.reads(127, "gpu_metrics"), before + 1);
    names.push("power".into());
    assert!(matches!(node.set(&names), Err(Error::TooManyEvents)));
    assert!("mi300x:129".parse::<smitap::Simulation>().is_err());
}

#[test]
fn a_second_die_names_the_one_that_reports_for_it() {
    let (_, node) = simulated("mi250x:4");
    assert_eq!(node.devices().iter().map(|device| device.package).collect::<Vec<_>>(), [0, 0, 1, 1]);
    for name in ["power:device=3", "energy:device=3", "power_cap:device=3"] {
        assert_eq!(read_once(&node, name).status(), Status::Shared);
        assert!(node.reason(&node.event(name).unwrap(), Status::Shared).contains("device 2"));
    }
    assert_eq!(read_once(&node, "temperature:device=3").status(), Status::Ok);
}

#[test]
fn the_dies_of_a_package_are_told_apart_during_a_reset_and_without_a_cap() {
    let (simulation, _) = simulated("mi250x:4");
    simulation.set_file(0, "hwmon/power1_cap", "0\n");
    // Older drivers have the file on both dies.
    simulation.fail_file(1, "hwmon/power1_average", libc::EOPNOTSUPP);
    simulation.fail_file(3, "hwmon/power1_average", libc::EOPNOTSUPP);
    (2..4).for_each(|gpu| simulation.set_fault(gpu, Some(Fault::Resetting { old_driver: true })));
    let node = smitap::Smitap::open_with(&smitap::Options::default().simulation(simulation)).unwrap();
    assert_eq!(node.devices().iter().map(|device| device.package_owner).collect::<Vec<_>>(), [0, 0, 2, 2]);
}

#[test]
fn reset_zeroes_one_sets_view_only() {
    let (simulation, node) = simulated("mi210:1");
    simulation.pin(0, Field::energy_accumulator, Some(10 << 16));
    let [mut zeroed, mut other] = [(); 2].map(|()| node.set(&["energy"]).unwrap());
    zeroed.reset().unwrap();
    simulation.pin(0, Field::energy_accumulator, Some(13 << 16));
    assert_eq!([zeroed.read()[0], other.read()[0]], [Reading::ok(3_000_000), Reading::ok(13_000_000)]);
    zeroed.stop().unwrap();
    assert!(zeroed.read()[0] == Reading::PENDING && matches!(zeroed.reset(), Err(Error::NotRunning)));
}

#[test]
fn a_file_that_gives_enodata_costs_its_own_events_only() {
    let (simulation, node) = simulated("mi210:1");
    simulation.fail_file(0, "pcie_bw", libc::ENODATA);
    let mut set = node.set(&["pci_throughput_sent", "power"]).unwrap();
    assert_eq!(
        set.read().iter().map(|reading| reading.status()).collect::<Vec<_>>(),
        [Status::Unsupported, Status::Ok]
    );
}

#[test]
fn a_query_that_sleeps_runs_only_when_named_and_once_for_each_read() {
    let (simulation, node) = simulated("mi300x:1");
    simulation.set_clock(100 * SECOND);
    simulation.set_file(0, "pcie_bw", "11886 2528 256\n");
    assert!(node.list().unwrap().iter().any(|listing| listing.event.name() == "pci_throughput_sent"));
    assert!(
        node.read_all().unwrap().iter().all(
            |sample| !sample.event.name().contains("_pct") && !sample.event.name().contains("throughput")
        )
    );
    let names = [
        "pci_throughput_received",
        "pci_throughput_sent",
        "ppt_pwr_violation_pct",
        "vr_thrm_violation_active",
    ];
    let mut set = node.set(&names).unwrap();
    assert_eq!((simulation.reads(0, "pcie_bw"), simulation.now_ns()), (0, 100_000_000_000));
    assert_eq!(set.read(), [11_886, 2528, 5, 0].map(Reading::ok));
    assert_eq!((simulation.reads(0, "pcie_bw"), simulation.now_ns()), (1, 100_100_000_000));
}

#[test]
fn nothing_is_probed_until_it_is_asked_for() {
    let (simulation, node) = simulated("mi300x:2");
    node.list_where(|event| event.name().starts_with("mem_")).unwrap();
    read_once(&node, "power:device=1");
    assert_eq!([simulation.reads(0, "gpu_metrics"), simulation.reads(1, "pp_dpm_sclk")], [0, 0]);
}

#[test]
fn a_table_that_cannot_be_decoded_gives_way_to_hwmon() {
    for length in [0, 2, 20, 100] {
        let (simulation, node) = simulated("mi210:1");
        simulation.pin(0, Field::average_socket_power, Some(94));
        simulation.set_file(0, "gpu_metrics", &simulation.file(0, "gpu_metrics")[..length]);
        simulation.set_file(0, "mem_info_vram_used", ["", "\n", "lots\n", "-4\n"][length % 7 % 4]);
        assert_eq!(read_once(&node, "power"), Reading::ok(94_000_000));
        for name in ["energy_consumed", "util_counter_gfx", "mem_usage_VRAM"] {
            assert_eq!(read_once(&node, name).status(), Status::Malformed, "{name}");
        }
    }
}

#[test]
fn polling_neither_wakes_a_radeon_nor_keeps_it_awake() {
    let (simulation, node) = simulated("radeon");
    let touches = || {
        ["gpu_metrics", "gpu_busy_percent", "hwmon/power1_average", "pp_dpm_sclk"]
            .map(|file| simulation.reads(0, file))
    };
    simulation.set_clock(100 * SECOND);
    simulation.set_fault(0, Some(Fault::Suspended));
    let mut set = node.set(&["power", "gfx_activity", "mem_usage_VRAM"]).unwrap();
    let mut poll = |seconds: u32| {
        (0..10 * seconds).for_each(|_| (simulation.advance(SECOND / 10), set.read()).0);
        set.read().iter().map(|reading| reading.status()).collect::<Vec<_>>()
    };
    assert_eq!(poll(1), [Status::Asleep, Status::Asleep, Status::Ok]);
    node.read_all().unwrap();
    node.dump().unwrap();
    assert_eq!(touches(), [0; 4]);

    simulation.set_fault(0, None);
    assert_eq!(poll(30), [Status::Ok; 3]);
    simulation.set_fault(0, Some(Fault::Idle));
    poll(15);
    assert_eq!(simulation.file(0, "power/runtime_status"), b"suspended\n");
    simulation.set_fault(0, None);
    assert_eq!(poll(0), [Status::Ok; 3]);
}

#[test]
fn an_idle_radeon_that_something_else_keeps_awake_is_read_again() {
    let (simulation, node) = simulated("radeon");
    simulation.set_clock(100 * SECOND);
    simulation.set_fault(0, Some(Fault::Idle));
    simulation.set_file(0, "power/runtime_status", "active\n");
    let mut set = node.set(&["power"]).unwrap();
    let gaps = (0..120).filter(|_| (simulation.advance(SECOND), set.read()[0].value()).1.is_none()).count();
    assert_eq!(gaps, 6, "one rest of the five-second timer and a second more");
}

#[test]
fn writes_reach_the_drivers_files() {
    let (simulation, node) = simulated("radeon");
    let mut set =
        node.set(&["power_cap", "fan_speed_sensor=0", "clk_freq_mem_index", "clk_freq_mem_current"]).unwrap();
    for (index, value) in [200_000_000, 128, 1].into_iter().enumerate() {
        set.write(index, value).unwrap();
    }
    assert_eq!(set.read(), [200_000_000, 128, 1, 1_100_000_000].map(Reading::ok));
    assert_eq!(simulation.file(0, "hwmon/pwm1_enable"), b"1\n");
    assert_eq!(simulation.file(0, "power_dpm_force_performance_level"), b"manual\n");
}

#[test]
fn a_refused_write_changes_nothing_and_says_why() {
    let (simulation, node) = simulated("radeon");
    let names =
        ["power_cap", "fan_speed_sensor=0", "clk_freq_mem_index", "power", "fan_mode_sensor=0", "perf_level"];
    simulation.set_clock(SECOND);
    let mut set = node.set(&names).unwrap();
    let before = set.read().to_vec();
    let mut refusal = |index, value| set.write(index, value).unwrap_err().to_string();
    assert!(refusal(0, 339_000_001).contains("1000000 to 339000000 uW"));
    assert!(refusal(0, 300).contains("1000000 to"), "watts typed for microwatts would mean the default");
    assert!(
        refusal(1, 256).contains("0 to 255")
            && refusal(2, 3).contains("0 to 2")
            && refusal(2, -1).contains("0 to 2")
    );
    assert!(refusal(3, 1).contains("read-only"));
    simulation.fail_file(0, "hwmon/pwm1", libc::EBUSY);
    assert!(refusal(1, 100).contains("busy"));
    simulation.set_file(0, "hwmon/pwm1", "90\n");
    simulation.set_fault(0, Some(Fault::ReadOnly));
    assert!(refusal(0, 200_000_000).contains("root"));
    assert_eq!(set.read(), before);

    simulation.set_fault(0, None);
    node.set(&names).unwrap().write(0, 200_000_000).expect("a refused write holds no claim");
}

#[test]
fn a_write_or_an_exclusive_set_claims_the_device_and_readers_go_on() {
    let (_, node) = simulated("mi210:2");
    let caps = ["power_cap:device=0", "power_cap:device=1"];
    let [mut first, mut second] = [(); 2].map(|()| node.set(&caps).unwrap());
    first.write(0, 250_000_000).unwrap();
    assert!(matches!(second.write(0, 100_000_000), Err(Error::Conflict(0))));
    assert_eq!(second.read()[0], Reading::ok(250_000_000));
    let mut exclusive =
        node.create_set(vec![node.event("power:device=0").unwrap()], Access::Exclusive).unwrap();
    assert!(matches!(exclusive.start(), Err(Error::Conflict(0))));
    second.write(1, 100_000_000).unwrap();
    drop(first);
    exclusive.start().unwrap();
}

#[test]
fn bad_pages_are_read_past_the_first_page_of_their_file() {
    let (simulation, node) = simulated("mi210:1");
    let pages: String = (0..300).map(|page| format!("0x{page:08x} : 0x00001000 : R\n")).collect();
    simulation.set_file(0, "ras/gpu_vram_bad_pages", pages);
    assert_eq!(
        [read_once(&node, "bad_page_count"), read_once(&node, "bad_page_address_page=299")],
        [300, 299].map(Reading::ok)
    );
}

#[test]
fn a_reset_just_after_a_read_counts_from_that_read() {
    let (simulation, node) = simulated("mi300x:1");
    simulation.set_clock(100 * SECOND);
    let pin_joules = |joules: u64| simulation.pin(0, Field::energy_accumulator, Some(joules << 16));
    pin_joules(1000);
    let mut set = node.set(&["energy", "energy_consumed"]).unwrap();
    set.read();
    // The counter moves between the read and the reset.
    pin_joules(1001);
    set.reset().unwrap();
    simulation.advance(SECOND / 100);
    pin_joules(1005);
    assert_eq!(set.read(), [Reading::ok(5_000_000); 2]);

    // A reset that comes later leaves out what was used before it.
    simulation.advance(SECOND / 100);
    pin_joules(1010);
    set.reset().unwrap();
    simulation.advance(SECOND / 100);
    pin_joules(1014);
    assert_eq!(set.read(), [Reading::ok(4_000_000); 2]);
    set.reset().unwrap();

    // A read that has no value hands its count on to the next.
    simulation.advance(SECOND / 100);
    simulation.pin(0, Field::energy_accumulator, Some(u64::MAX));
    assert_eq!(set.read()[1].value(), None);
    set.reset().unwrap();
    simulation.advance(SECOND / 100);
    pin_joules(1024);
    assert_eq!(set.read()[1], Reading::ok(10_000_000));
}

#[test]
fn a_loop_of_reads_and_resets_adds_up_to_the_counters_rise() {
    let (_, node) = simulated("mi300x:1");
    let [mut zeroed, mut other] = [(); 2].map(|()| node.set(&["energy", "power_from_energy"]).unwrap());
    let mut total = || other.read()[0].value().unwrap();
    let before_first = total();
    zeroed.reset().unwrap();
    let (after_first, mut sum, mut before_last) = (total(), 0, 0);
    // The node draws about 500 W, so this takes half a second.
    while before_last < after_first + 250_000_000 {
        for round in 0..100 {
            before_last = if round == 99 { total() } else { before_last };
            sum += zeroed.read()[0].value().unwrap();
            zeroed.reset().unwrap();
        }
    }
    let (least, most) = (before_last - after_first, total() - before_first);
    assert!((least - least / 100..=most).contains(&sum), "{sum} is not from {least} to {most}");
}
