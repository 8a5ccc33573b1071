//! Regions in Rust, on a simulated package whose counter moves only when the test says so.

use std::cell::Cell;
use std::path::Path;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use smitap::job::RegionSummary;
use smitap::{Error, Fault, Field, Options, RegionError, RegionOptions, Regions, Simulation, Smitap};
use smitap_tests::stdout_of;

use crate::energy::{each, report};
use crate::measured_command::simulated;

struct Package {
    simulation: Simulation,
    smitap: Smitap,
    joules: Cell<u64>,
}

impl Package {
    /// Its sampler's period is so long that only exact edges and requests for totals take samples.
    fn new(gpus: &str, exact: bool, output: Option<&Path>) -> Self {
        let simulation: Simulation = "mi250x:2".parse().unwrap();
        simulation.set_clock(Duration::from_secs(1));
        simulation.pin(0, Field::energy_accumulator, Some(1 << 16));
        let smitap = Smitap::open_with(&Options::default().simulation(simulation.clone())).unwrap();
        let (gpus, period, output) = (Some(gpus.into()), Duration::from_secs(3600), output.map(Into::into));
        smitap.regions_with(&RegionOptions { gpus, period, exact, output }).unwrap();
        Self { simulation, smitap, joules: Cell::new(1) }
    }

    fn regions(&self) -> &Regions {
        self.smitap.regions().unwrap()
    }

    fn spend(&self, joules: u64) {
        thread::sleep(Duration::from_millis(6));
        self.joules.set(self.joules.get() + joules);
        self.simulation.pin(0, Field::energy_accumulator, Some(self.joules.get() << 16));
        self.simulation.advance(Duration::from_secs(joules) / 410);
    }

    fn totals(&self) -> Value {
        let total = |r: RegionSummary| json!([r.name, r.calls, r.energy.joules(), r.energy.quality()]);
        self.regions().totals().unwrap().into_iter().map(total).collect()
    }
}

#[test]
fn exact_regions_nest_overlap_and_cross_threads_and_the_trace_agrees() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let package = Package::new("all", true, Some(file.path()));
    let regions = package.regions();
    package.spend(1000);
    let outer = regions.enter("outer").unwrap();
    package.spend(1);
    for joules in [2, 4] {
        let _calls = [regions.enter("inner").unwrap(), regions.enter("inner").unwrap()];
        package.spend(joules);
    }
    regions.begin("late").unwrap();
    package.spend(8);
    drop(outer);
    package.spend(16);
    assert_eq!(package.totals()[2], json!(["late", 1, 24.0, "measured"]));
    package.spend(32);
    thread::scope(|scope| scope.spawn(|| regions.end("late")).join().unwrap()).unwrap();
    package.spend(1000);

    regions.finish().unwrap();
    let expected =
        json!([["outer", 1, 15.0, "measured"], ["inner", 4, 6.0, "measured"], ["late", 1, 56.0, "measured"]]);
    assert_eq!(package.totals(), expected);
    let stored = report(&[file.path()]);
    let total = |r: &Value| json!([r["name"], r["count"], r["energy_j"], r["quality"]]);
    assert_eq!(stored["regions"].as_array().unwrap().iter().map(total).collect::<Value>(), expected);
    assert_eq!(stored["energy_j"], 2063.0);
}

#[test]
fn a_region_within_one_sensor_update_is_below_resolution() {
    let package = Package::new("all", false, None);
    package.regions().begin("between samples").unwrap();
    package.spend(5);
    package.regions().end("between samples").unwrap();
    assert_eq!(package.totals()[0][3], "below_resolution");

    let exact = Package::new("all", true, None);
    drop(exact.regions().enter("between updates").unwrap());
    assert_eq!(exact.totals(), json!([["between updates", 1, 0.0, "below_resolution"]]));
}

#[test]
fn a_region_on_a_second_die_gets_the_packages_energy_as_shared() {
    let package = Package::new("1", true, None);
    let _region = package.regions().enter("solve").unwrap();
    package.spend(7);
    assert_eq!(package.totals(), json!([["solve", 1, 7.0, "shared"]]));
}

#[test]
fn a_gap_within_a_region_costs_nothing_once_the_counter_has_caught_up() {
    let package = Package::new("all", true, None);
    let hit = package.regions().enter("hit").unwrap();
    package.spend(3);
    package.totals();
    package.simulation.set_fault(0, Some(Fault::Resetting { old_driver: false }));
    package.totals();
    package.simulation.set_fault(0, None);
    drop(hit);
    let _after = package.regions().enter("after").unwrap();
    package.spend(4);
    assert_eq!(package.totals(), json!([["hit", 1, 3.0, "measured"], ["after", 1, 4.0, "measured"]]));
}

#[test]
fn a_flood_from_many_threads_loses_no_call_live_or_in_the_trace() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let package = Package::new("all", false, Some(file.path()));
    let regions = package.regions();
    thread::scope(|scope| {
        for name in ["a", "a", "b", "c"] {
            scope.spawn(move || (0..20_000).for_each(|_| drop(regions.enter(name).unwrap())));
        }
        (0..3).for_each(|_| drop(regions.totals().unwrap()));
    });
    regions.finish().unwrap();
    let live: Value = regions.totals().unwrap().iter().map(|region| region.calls).collect();
    assert_eq!(live.as_array().unwrap().iter().filter_map(Value::as_u64).sum::<u64>(), 80_000);
    assert_eq!(each(&report(&[file.path()])["regions"], "count"), live);
}

#[test]
fn misuse_and_a_full_disk_are_errors() {
    let package = Package::new("all", false, Some(Path::new("/dev/full")));
    let regions = package.regions();
    let refusal = |result| if let Err(Error::Region(reason)) = result { Some(reason) } else { None };
    assert_eq!(refusal(regions.end("never begun")), Some(RegionError::NotOpen));
    drop(regions.enter("once").unwrap());
    assert_eq!(refusal(regions.end("once")), Some(RegionError::NotOpen));
    assert_eq!(
        refusal(package.smitap.regions_with(&RegionOptions::default()).map(drop)),
        Some(RegionError::Started)
    );
    assert!(regions.finish().unwrap_err().to_string().starts_with("cannot write /dev/full: No space"));
    assert_eq!(refusal(regions.begin("late")), Some(RegionError::Finished));
    assert_eq!(package.totals()[0][1], 1);
}

#[test]
fn names_stay_text_in_every_output() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["=1+1", "a,\"b\"\n\x1b[2J", "</text><a>&\u{ffff}"];
    let package = Package::new("all", false, Some(&folder.path().join("run")));
    names.iter().for_each(|name| drop(package.regions().enter(name).unwrap()));
    drop(package);
    assert_eq!(each(&report(&[&folder.path().join("run")])["regions"], "name"), json!(names));
    let csv = stdout_of(&mut simulated(folder.path(), "report run --format csv"));
    assert!(csv.contains("region,,,'=1+1,") && csv.contains(r#"region,,,"a,""b""\n\u{1b}[2J","#), "{csv}");
    let table = stdout_of(&mut simulated(folder.path(), "report run --plot run.svg"));
    let svg = std::fs::read_to_string(folder.path().join("run.svg")).unwrap();
    assert!(
        svg.contains("<title>&lt;/text&gt;&lt;a&gt;&amp;\u{fffd}</title>") && !svg.contains("<a>"),
        "{svg}"
    );
    assert!(!table.contains('\x1b') && !svg.contains('\x1b'));
}
