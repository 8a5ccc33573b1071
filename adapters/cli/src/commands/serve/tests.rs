//! What a scrape shows of simulated GPUs, sound and faulty.

use std::time::{Duration, Instant};

use anyhow::Result;
use smitap::{Fault, Field, Options, Simulation, Smitap};

use super::health::Health;
use super::page::Page;
use super::text::escaped;
use super::{DEFAULT_EVENTS, events_of};

fn start(simulation: &Simulation, names: &[&str]) -> Result<Page> {
    let options =
        Options::default().simulation(simulation.clone()).define("power_watts=1").define("devices=1");
    let node = Smitap::open_with(&options)?;
    let health = (names.len() >= DEFAULT_EVENTS.len()).then(|| Health::new(&node, None));
    Page::start(&node, events_of(&node, names.iter().copied())?, health, Duration::from_millis(5))
}

fn wait_for(page: &mut Page, wanted: impl Fn(&str) -> bool) -> String {
    let began = Instant::now();
    loop {
        let text = page.render();
        if wanted(&text) {
            return text;
        }
        assert!(began.elapsed() < Duration::from_secs(30), "{text}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn series<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    text.lines().filter_map(|line| line.strip_prefix(name)).collect()
}

fn value(text: &str, name: &str) -> f64 {
    series(text, name)[0].rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn values_are_in_base_units_and_a_package_has_one_series() {
    let simulation: Simulation = "mi250x:4".parse().unwrap();
    simulation.pin(2, Field::average_socket_power, Some(432));
    simulation.pin(3, Field::average_gfx_activity, Some(7));
    simulation.pin(3, Field::current_gfxclk, Some(1700));
    simulation.pin(1, Field::temperature_hotspot, Some(0xffff));
    let text = start(&simulation, &[&DEFAULT_EVENTS[..], &["power"]].concat()).unwrap().render();
    for line in [
        r#"smitap_power_watts{device="2",pci="0000:45:00.0",package="1",partition="0"} 432"#,
        r#"smitap_gfx_activity_ratio{device="3",pci="0000:65:00.0",package="1",partition="0"} 0.07"#,
        r#"smitap_clock_hertz{device="3",pci="0000:65:00.0",package="1",partition="0",clk="sys"} 1700000000"#,
        "# TYPE smitap_energy_joules_total counter",
    ] {
        assert!(text.lines().any(|found| found == line), "{line} is not in\n{text}");
    }
    assert_eq!(
        [series(&text, "smitap_power_watts").len(), series(&text, "smitap_energy_joules_total").len()],
        [2, 2]
    );
    assert_eq!(series(&text, "smitap_sensor_temperature_celsius").len(), 4 * 3 - 1);
    assert!(!text.contains("smitap_throttled_cycles") && !text.contains("smitap_estimated{"), "{text}");
}

#[test]
fn a_gpu_that_disappears_loses_its_series_until_it_returns() {
    let simulation: Simulation = "mi300x:2".parse().unwrap();
    let mut page = start(&simulation, &[&DEFAULT_EVENTS[..], &["vram_share"]].concat()).unwrap();
    let count = |text: &str, gpu: &str| text.matches(&format!("pci=\"0000:{gpu}:00.0\"")).count();
    let before = count(&page.render(), "25");
    assert!(before > 15);

    simulation.set_fault(1, Some(Fault::Removed));
    let text = wait_for(&mut page, |text| count(text, "25") == 0 && count(text, "05") == before);
    assert_eq!(
        series(&text, "smitap_devices"),
        [r#"{state="present"} 1"#, r#"{state="lost"} 1"#, r#"{state="failed"} 0"#]
    );
    simulation.set_fault(1, None);
    wait_for(&mut page, |text| count(text, "25") == before && !text.contains("smitap_estimated{"));
}

#[test]
fn totals_start_from_zero_so_that_a_restart_shows_no_rise() {
    let simulation: Simulation = "mi210:1".parse().unwrap();
    simulation.set_clock(Duration::from_secs(5000));
    simulation.set_file(0, "ras/umc_err_count", "ue: 3\nce: 0\n");
    let mut page = start(&simulation, &["energy", "ecc_total_uncorrectable"]).unwrap();
    let values = |text: &str| {
        ["energy_joules_total", "ecc_errors_total", "ecc_errors_lifetime"]
            .map(|name| series(text, &format!("smitap_{name}"))[0].rsplit(' ').next().unwrap().to_owned())
    };
    assert_eq!(values(&page.render()), ["0", "0", "3"]);
    simulation.set_file(0, "ras/umc_err_count", "ue: 5\nce: 0\n");
    wait_for(&mut page, |text| values(text) == ["0", "2", "5"]);
}

#[test]
fn a_gpu_whose_firmware_hangs_is_failed_until_it_answers() {
    let simulation: Simulation = "mi300x:2".parse().unwrap();
    let mut page = start(&simulation, &DEFAULT_EVENTS).unwrap();
    for errno in [libc::ETIME, libc::EREMOTEIO, libc::EACCES] {
        simulation.fail_file(1, "gpu_metrics", errno);
        wait_for(&mut page, |text| text.contains("smitap_devices{state=\"failed\"} 1"));
        simulation.restore_table(1);
        wait_for(&mut page, |text| text.contains("smitap_devices{state=\"present\"} 2"));
    }
}

#[test]
fn nothing_is_read_between_scrapes_and_error_counts_only_now_and_then() {
    let simulation: Simulation = "mi300x:1".parse().unwrap();
    let node = Smitap::open_with(&Options::default().simulation(simulation.clone())).unwrap();
    let interval = Duration::from_millis(100);
    let mut page = Page::start(
        &node,
        events_of(&node, DEFAULT_EVENTS).unwrap(),
        Some(Health::new(&node, None)),
        interval,
    )
    .unwrap();
    wait_for(&mut page, |text| text.contains("smitap_power_watts") && text.contains("smitap_ecc_errors"));
    let reads = || ["gpu_metrics", "ras/umc_err_count"].map(|file| simulation.reads(0, file));
    let [tables, counts] = reads();
    std::thread::sleep(4 * interval);
    assert_eq!(reads(), [tables, counts]);
    assert!(page.render().contains("smitap_ecc_errors_total"));
    assert_eq!(reads(), [tables + 1, counts]);
}

#[test]
fn a_stuck_gpu_loses_its_values_and_holds_up_no_scrape() {
    let simulation: Simulation = "mi300x:3".parse().unwrap();
    let mut page = start(&simulation, &DEFAULT_EVENTS).unwrap();
    simulation.set_fault(1, Some(Fault::Slow(Duration::from_secs(3600))));
    let powers =
        |text: &str| series(text, "smitap_power_watts").iter().map(|line| &line[9..10]).collect::<String>();
    let text = wait_for(&mut page, |text| powers(text) == "02");
    assert!(value(&text, "smitap_sampler_missed_total") > 0.0);
    assert!(value(&text, "smitap_sampler_frame_age_seconds") > 0.25);
}

#[test]
fn a_slow_gpu_is_still_served() {
    let simulation: Simulation = "mi300x:1".parse().unwrap();
    let mut page = start(&simulation, &["power"]).unwrap();
    simulation.set_fault(0, Some(Fault::Slow(Duration::from_millis(400))));
    simulation.pin(0, Field::curr_socket_power, Some(123));
    wait_for(&mut page, |text| text.contains("partition=\"0\"} 123\n"));
}

#[test]
fn a_reset_between_two_scrapes_stays_visible() {
    let simulation: Simulation = "mi300x:1".parse().unwrap();
    simulation.set_clock(Duration::from_secs(5000));
    let mut page = start(&simulation, &["energy"]).unwrap();
    let steps = |text: &str| value(text, "smitap_estimated_steps_total");
    assert_eq!(steps(&wait_for(&mut page, |text| text.contains("steps_total"))), 0.0);
    simulation.set_fault(0, Some(Fault::Resetting { old_driver: false }));
    simulation.set_fault(0, None);
    simulation.advance(Duration::from_secs(15));
    let text = wait_for(&mut page, |text| text.contains("smitap_estimated{"));
    let joules = value(&text, "smitap_energy_joules_total");
    assert!((15.0 * 468.0..15.0 * 572.0).contains(&joules), "{text}");
    simulation.advance(Duration::from_secs(15));
    assert!(
        steps(
            &wait_for(&mut page, |text| text.contains("steps_total") && !text.contains("smitap_estimated{"))
        ) >= 1.0
    );
}

#[test]
fn energy_without_a_counter_is_integrated_between_scrapes() {
    let simulation: Simulation = "mi100:1".parse().unwrap();
    simulation.set_clock(Duration::from_secs(5000));
    simulation.pin(0, Field::average_socket_power, Some(100));
    let mut page = start(&simulation, &["energy"]).unwrap();
    wait_for(&mut page, |text| text.contains("smitap_energy_joules_total"));
    // A burst that neither scrape sees, of 400 J above the 300 J that the two would suggest.
    for watts in [300, 300, 100] {
        simulation.pin(0, Field::average_socket_power, Some(watts));
        simulation.advance(Duration::from_secs(1));
        let (reads, began) = (simulation.reads(0, "gpu_metrics"), Instant::now());
        while simulation.reads(0, "gpu_metrics") < reads + 2 {
            assert!(began.elapsed() < Duration::from_secs(30));
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    let text = wait_for(&mut page, |text| text.contains("smitap_energy_joules_total"));
    assert!((value(&text, "smitap_energy_joules_total") - 700.0).abs() <= 100.0, "{text}");
    assert!(
        matches!(series(&text, "smitap_estimated{")[..], [line] if line.ends_with(r#"event="energy"} 1"#))
    );
}

#[test]
fn text_from_a_device_is_escaped() {
    let simulation: Simulation = "radeon".parse().unwrap();
    simulation.set_file(0, "product_name", "A\"} 1 \\ b\n");
    let text = start(&simulation, &["power"]).unwrap().render();
    assert!(text.contains(r#"name="A\"} 1 \\ b","#), "{text}");
    assert_eq!(escaped("a\nb\rc\"", false), "a\\nb\u{fffd}c\"");
}

#[test]
fn what_cannot_be_a_metric_is_refused() {
    for (names, cause) in [
        (&["power", "power_watts"][..], "as smitap_power_watts, which is taken"),
        (&["devices"], "which is taken"),
        (&["vbios_version_hash"], "is text"),
    ] {
        let error = start(&"mi210:1".parse().unwrap(), names).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
