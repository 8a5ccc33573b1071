//! Derived events. A simulated MI300X is throttled by its power cap for 1 ms in 20 and by heat for 1 in 100,
//! and its power is 520 + 52 sin t watts; the rig's is 520 + 40 sin t.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use smitap::{Fault, Field, Kind, Options, Reading, Scope, Simulation, Smitap, Source, Status};
use smitap_tests::{CProgram, Rig, json_of, smitap_bin, stdout_of};

const START: Duration = Duration::from_secs(1000);
const SECOND: Duration = Duration::from_secs(1);

fn open(model: &str, options: Options) -> smitap::Result<(Simulation, Smitap)> {
    let simulation: Simulation = model.parse()?;
    simulation.set_clock(START);
    Ok((simulation.clone(), Smitap::open_with(&options.simulation(simulation))?))
}

fn defining(model: &str, definitions: &[&str]) -> (Simulation, Smitap) {
    open(model, definitions.iter().fold(Options::default(), |options, text| options.define(*text))).unwrap()
}

fn with_file(model: &str, text: impl AsRef<[u8]>) -> smitap::Result<(Simulation, Smitap)> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("events.toml"), text).unwrap();
    open(model, Options::default().definitions(folder.path().join("events.toml")))
}

fn statuses(readings: &[Reading]) -> Vec<Status> {
    readings.iter().map(|reading| reading.status()).collect()
}

#[track_caller]
fn assert_watts(reading: Reading, watts: f64) {
    assert!(
        reading.value().is_some_and(|uw| (uw as f64 / 1e6 - watts).abs() < 0.001),
        "{reading} is not {watts} W"
    );
}

#[test]
fn the_shipped_events_give_what_the_simulation_holds() {
    let (simulation, node) = defining("mi300x:1", &[]);
    simulation.set_file(0, "mem_info_vram_used", format!("{}\n", node.devices()[0].vram_bytes.unwrap() / 4));
    let shares = ["ppt_pwr", "socket_thrm", "prochot"].map(|cause| format!("throttle_share_{cause}"));
    let names = [
        "power_from_energy",
        &shares[0],
        &shares[1],
        &shares[2],
        "xgmi_read_rate",
        "xgmi_write_rate",
        "vram_share",
    ];
    let mut set = node.set(&names).unwrap();
    simulation.advance(2 * SECOND);
    let readings = set.read();
    assert_watts(readings[0], 520.0 + 52.0 * (1000f64.cos() - 1002f64.cos()) / 2.0);
    assert_eq!(readings[1..], [50_000, 10_000, 0, 7 * 700_000, 7 * 600_000, 250_000].map(Reading::ok));
}

#[test]
fn a_rate_is_timed_by_the_firmware_and_a_repeated_table_is_no_new_sample() {
    let (simulation, node) = defining("mi300x:1", &["counted=delta(energy)"]);
    let table = |joules: u64, ms: u64| {
        simulation.pin(0, Field::energy_accumulator, Some((1 << 55) + (joules << 16)));
        simulation.pin(0, Field::firmware_timestamp, Some(ms * 100_000));
    };
    table(0, 1000);
    let mut set = node.set(&["power_from_energy", "counted"]).unwrap();
    assert_eq!(set.read(), [Reading::PENDING, Reading::ok(0)]);

    table(3, 1010);
    simulation.advance(Duration::from_millis(14));
    assert_eq!(set.read(), [300_000_000, 3_000_000].map(Reading::ok));
    for _ in 0..3 {
        simulation.advance(Duration::from_millis(4));
        assert_eq!(set.read(), [300_000_000, 0].map(Reading::ok));
    }
    simulation.advance(Duration::from_millis(300));
    assert_eq!(set.read()[1].status(), Status::Busy, "the firmware has stopped");
    assert_eq!(set.read()[0].value(), None);

    table(3, 1020);
    assert_eq!(set.read()[0].value(), None, "a counter that has stopped is not 0 W");
}

#[test]
fn a_rate_of_a_text_file_is_timed_by_the_caller() {
    let (simulation, node) = defining("mi210:1", &["growth[bytes/s]=rate(mem_usage_VRAM)"]);
    simulation.set_file(0, "mem_info_vram_used", "9000\n");
    let mut set = node.set(&["growth"]).unwrap();
    simulation.set_file(0, "mem_info_vram_used", "1000\n");
    simulation.advance(4 * SECOND);
    assert_eq!((set.read()[0], set.events()[0].unit()), (Reading::ok(-2000), "bytes/s"));
}

#[test]
fn a_derived_event_adds_no_query() {
    let (simulation, node) = defining("mi300x:1", &["twice=2*power_from_energy+power"]);
    let mut set =
        node.set(&["twice", "power", "throttle_share_ppt_pwr", "xgmi_read_rate", "vram_share"]).unwrap();
    let reads =
        || ["gpu_metrics", "mem_info_vram_used", "mem_info_vram_total"].map(|file| simulation.reads(0, file));
    let before = reads();
    set.read();
    assert_eq!(reads(), [before[0] + 1, before[1] + 1, before[2]]);
}

#[test]
fn the_status_of_an_input_carries_over() {
    let (simulation, node) =
        defining("mi250x:2", &["never=power/(gfx_activity-gfx_activity)", "huge=power*1e12"]);
    let names = [
        "power_from_energy:device=0",
        "power_from_energy:device=1",
        "throttle_share_prochot",
        "never",
        "huge",
    ];
    let mut set = node.set(&names).unwrap();
    simulation.advance(SECOND);
    let expected = [Status::Ok, Status::Shared, Status::Unsupported, Status::Undefined, Status::Undefined];
    assert_eq!(statuses(set.read()), expected);
    assert!(node.reason(&set.events()[2], Status::Unsupported).starts_with("it needs prochot_violation_acc"));

    simulation.set_fault(0, Some(Fault::Resetting { old_driver: false }));
    assert_eq!(set.read()[0].status(), Status::Busy);
    simulation.set_fault(0, None);
    for expected in [Status::Pending, Status::Ok] {
        simulation.advance(SECOND);
        assert_eq!(set.read()[0].status(), expected);
    }

    let (simulation, node) = defining("mi100:1", &[]);
    let mut set = node.set(&["power_from_energy", "vram_share"]).unwrap();
    simulation.advance(SECOND);
    assert_eq!(statuses(set.read()), [Status::Estimated, Status::Ok]);
}

#[test]
fn a_reset_or_a_restart_is_no_step_in_a_delta() {
    let (simulation, node) = defining("mi300x:1", &["cycles=delta(accumulation_counter)"]);
    let mut set = node.set(&["cycles"]).unwrap();
    simulation.advance(SECOND);
    set.reset().unwrap();
    simulation.advance(2 * SECOND);
    assert_eq!(set.read(), [Reading::ok(2000)]);
    set.stop().unwrap();
    assert_eq!(set.read(), [Reading::PENDING]);
    simulation.advance(SECOND);
    set.start().unwrap();
    simulation.advance(3 * SECOND);
    assert_eq!(set.read(), [Reading::ok(3000)]);
}

#[test]
fn a_sampler_publishes_derived_events_among_the_others() {
    let (simulation, node) = defining("mi300x:2", &["both[uW]=power:device=0+power:device=1"]);
    (0..2).for_each(|gpu| simulation.pin(gpu, Field::curr_socket_power, Some(100 + gpu as u64)));
    let events =
        ["both", "power:device=1", "throttle_share_ppt_pwr:device=1"].map(|name| node.event(name).unwrap());
    assert_eq!((events[0].device(), events[0].scope()), (None, Scope::Node));
    let sampler = node.sampler_of(events.into(), 3600 * SECOND).unwrap();
    let mut frames = sampler.frames();
    simulation.advance(SECOND);
    sampler.stop();
    let powers = [Reading::ok(201_000_000), Reading::ok(101_000_000)];
    let expected = [Reading::PENDING, Reading::ok(50_000)].map(|share| vec![powers[0], powers[1], share]);
    assert_eq!([(); 2].map(|()| frames.wait().unwrap().readings.to_vec()), expected);
}

const FILE: &str = "\
version = 1

[events.Hot]
description = \"\"\"
The hottest
  place.\"\"\"
unit = 'degC'
formula = ['temp_current_sensor=0 + 1000', 'temp_current_sensor=1 + 2000']
arch.gfx908 = '3000'

[events.only_mi300]
kind = 'counter'
arch = { GFX942 = 'hot * 2' }
";

#[test]
fn definitions_differ_by_architecture_and_by_what_the_gpu_has() {
    let as_windows_saves_it = format!("\u{feff}{}", FILE.replace('\n', "\r\n").replace("formula", "Formula"));
    for (model, hot, doubled) in
        [("mi210:1", 1040, None), ("mi300x:1", 2060, Some(4120)), ("mi100:1", 3000, None)]
    {
        for text in [FILE, &as_windows_saves_it] {
            let (simulation, node) = with_file(model, text).unwrap();
            simulation.pin(0, Field::temperature_edge, Some(40));
            simulation.pin(0, Field::temperature_hotspot, Some(60));
            let mut set = node.set(&[" hot:device=0", "amd_smi:::ONLY_MI300"]).unwrap();
            assert_eq!(
                set.read().iter().map(|reading| reading.value()).collect::<Vec<_>>(),
                [Some(hot), doubled]
            );

            let [hot, other] = set.events() else { panic!() };
            assert_eq!((hot.name(), hot.unit(), &*hot.description()), ("Hot", "degC", "The hottest place."));
            assert_eq!(
                (other.kind(), &node.event_of(other.code().unwrap()).unwrap()),
                (Kind::Counter, other)
            );
            let listed = node.list().unwrap().iter().any(|listing| listing.event.name() == other.name());
            let read = node.read_all().unwrap().into_iter().find(|sample| sample.event == *other);
            assert_eq!(
                (listed, read.and_then(|sample| sample.reading.value())),
                (doubled.is_some(), doubled)
            );
        }
    }
}

#[test]
fn definitions_that_share_inputs_do_not_multiply() {
    let level = |n: usize| format!("d{n}=max(d{0}, d{0}) + 1", n - 1);
    let definitions: Vec<_> = (1..64).map(level).chain(["d0=0".into()]).collect();
    let (_, node) = defining("mi210:1", &definitions.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(node.set(&["d63"]).unwrap().read(), [Reading::ok(63)]);
}

#[test]
fn a_bad_definition_is_refused_with_its_place_and_cause() {
    let event = |body: &str| format!("[events.x]\n{body}\n");
    let formula = |text: &str| event(&format!("formula = '{text}'"));
    let chain = |step: i32| {
        (0..100)
            .map(|n| {
                format!(
                    "events.a{n}.formula = '{}'\n",
                    if (0..100).contains(&(n + step)) { format!("a{}", n + step) } else { "1".into() }
                )
            })
            .collect()
    };
    for (text, cause) in [
        (event("formula = '''\n  power +\n    * 2'''"), "events.toml:4:5: expected a number, a name or '('"),
        (event("formula =\u{a0}'1'"), "no-break space"),
        (formula("1 + pwoer"), "events.toml:2:16: no event is called \"pwoer\"; nearest: power"),
        (
            formula("y") + "[events.y]\nformula = 'x + 1'",
            "events.toml:1:9: the definitions form a cycle: x -> y -> x",
        ),
        (event("arch.gfx9o8 = '1'"), "events.toml:2:6: unknown architecture \"gfx9o8\""),
        (formula(&"1+".repeat(2049)), "longer than 4096 bytes"),
        (formula(&("(".repeat(65) + "1" + &")".repeat(65))), "more than 64 levels deep"),
        (chain(1), "more than 64 levels deep"),
        (chain(-1), "more than 64 levels deep"),
        ("#".repeat((16 << 20) + 1), "the file is over 16 MB"),
        (formula("avg(power)"), "only delta, rate"),
        (formula("NUMDevices:device=0"), "takes no device qualifier"),
        (event("formula = power"), "events.toml:2:11: string values must be quoted"),
        (event("fromula = '1'"), "events.toml:2:1: unknown key \"fromula\""),
        (event("unit = 'W'"), "x has no formula"),
        (formula("1") + "unit = '=cmd()'", "starts with none of"),
        (formula("1") + "[events.X]", "\"X\" is defined twice"),
        ("[events.power]\nformula = '1'".into(), "power is already an event"),
        ("[events.'a b']\nformula = '1'".into(), "letters, digits and underscores"),
        ("[x]\nformula = '1'".into(), "a definition starts with [events.NAME]"),
        ("new = 1\nversion = 2".into(), "reads only version = 1"),
    ] {
        let message = with_file("mi210:1", text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message} lacks {cause}");
    }
    assert!(with_file("mi210:1", b"\xff\xfev\0").unwrap_err().to_string().contains("save it as UTF-8"));
    let (_, node) = defining("mi210:1", &["far=power:device=7"]);
    assert!(node.set(&["far"]).unwrap_err().to_string().contains("the devices are 0 to 0"));
}

#[test]
fn the_command_takes_definitions_from_options_and_the_environment() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, FILE).unwrap();
    let smitap = |args: &[&str]| {
        let mut command = Command::new(smitap_bin());
        command.env("SMITAP_DEFINITIONS", file.path()).args(["--sim", "mi300x:1", "--json"]).args(args);
        command
    };
    let read = json_of(&mut smitap(&[
        "--define",
        "hot[K] = 7",
        "read",
        "only_mi300",
        "power_from_energy",
        "two",
        "--define",
        "two=2",
    ]));
    assert_eq!([&read[0]["value"], &read[2]["value"]], [14, 2]);
    assert!((468e6..=572e6).contains(&read[1]["value"].as_f64().unwrap()), "{read}");
    let listed = json_of(&mut smitap(&["list", "^hot$"]));
    assert_eq!(json!([listed[0]["unit"], listed[0]["devices"]]), json!(["degC", [0]]));

    let output = smitap(&["read", "x", "--define", "x=power +"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("--define:1:10: expected a number"),
        "{output:?}"
    );
}

#[test]
fn a_recording_and_a_c_program_have_derived_events() {
    let folder = tempfile::tempdir().unwrap();
    let (file, trace) = (folder.path().join("events.toml"), folder.path().join("run.pftrace"));
    std::fs::write(&file, "events.answer = { formula = '42e6 + 0 * power', unit = 'uW' }").unwrap();
    let program = CProgram::new("tests/c/derived.c");
    assert_eq!(
        stdout_of(program.simulated("mi210:1").env("SMITAP_DEFINITIONS", &file)),
        "42000000 42000000\n"
    );

    let mut record = Command::new(smitap_bin());
    record.args(["--sim", "mi210:1", "record", "-e", "answer", "--definitions"]).arg(&file);
    stdout_of(record.arg("-o").arg(&trace).args(["--", "true"]));
    let report = stdout_of(Command::new(smitap_bin()).arg("report").arg(&trace));
    assert!(report.lines().any(|line| line.starts_with("answer") && line.contains("42.0 W")), "{report}");
}

#[test]
#[ignore = "needs the rig"]
fn power_and_throttling_are_those_of_the_rig() {
    Rig::inside("mi300x", &["--gpus", "1"], |rig| {
        let sources = [Source::Sysfs, Source::Amdsmi];
        let open = |source| Smitap::open_with(&Options::default().source(source)).unwrap();
        let mut sets =
            sources.map(|source| open(source).set(&["power_from_energy", "throttle_share_ppt_pwr"]).unwrap());
        rig.advance(2.0);
        for set in &mut sets {
            let readings = set.read();
            assert_watts(readings[0], 520.0 + 40.0 * (1.0 - 2f64.cos()) / 2.0);
            assert_eq!(readings[1], Reading::ok(50_000));
        }
    });
}
