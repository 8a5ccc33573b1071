//! Ids, stacks, work and single calls in Rust, on simulated packages.

use std::thread;
use std::time::Duration;

use smitap::{Error, Field, RegionError, RegionOptions};
use smitap_tests::simulated;

#[test]
fn calls_of_one_name_that_overlap_on_one_thread_each_get_their_own_joules() {
    let (simulation, node) = simulated("mi250x:4");
    simulation.set_clock(Duration::from_secs(1));
    let mut joules = 1;
    let mut spend = |more: u64| {
        thread::sleep(Duration::from_millis(6));
        joules += more;
        simulation.pin(0, Field::energy_accumulator, Some((joules * 400) << 16));
        simulation.pin(2, Field::energy_accumulator, Some((joules * 420) << 16));
        simulation.advance(Duration::from_secs(more));
    };
    spend(0);
    let options =
        RegionOptions { period: Duration::from_secs(3600), exact: true, ..RegionOptions::default() };
    let regions = node.regions_with(&options).unwrap();
    let id = regions.id("request").unwrap();
    let mut first = regions.begin_call(id).unwrap();
    spend(1);
    let mut second = regions.begin_call(id).unwrap();
    spend(2);
    regions.end_call(&mut first).unwrap();
    let at_once = regions.measure(&first).unwrap();
    spend(4);
    regions.end_call(&mut second).unwrap();
    regions.work(id, 70.0).unwrap();
    regions.finish().unwrap();

    for (used, seconds) in
        [(at_once, 3.0), (regions.measure(&first).unwrap(), 3.0), (regions.measure(&second).unwrap(), 6.0)]
    {
        let packages: Vec<_> = used.packages.iter().map(|p| (p.devices.clone(), p.energy.joules())).collect();
        assert_eq!(packages, [(vec![0, 1], Some(400.0 * seconds)), (vec![2, 3], Some(420.0 * seconds))]);
        assert_eq!((used.energy.joules(), used.energy.quality()), (Some(820.0 * seconds), "measured"));
    }
    let total = regions.total("request").unwrap().unwrap();
    assert_eq!((total.calls, total.energy.joules(), total.joules_per_work()), (2, Some(5740.0), Some(82.0)));
}

#[test]
fn each_thread_pops_its_own_stack_and_many_short_threads_lose_no_call() {
    let (_, node) = simulated("mi250x:2");
    let regions = node.regions().unwrap();
    regions.push("outer").unwrap();
    regions.push("inner").unwrap();
    // More threads at once than there are queues.
    let all_have_pushed = std::sync::Barrier::new(300);
    thread::scope(|scope| {
        for _ in 0..300 {
            scope.spawn(|| {
                assert!(matches!(regions.pop(), Err(Error::Region(RegionError::NotPushed))));
                regions.push("worker").unwrap();
                all_have_pushed.wait();
                regions.pop().unwrap();
            });
        }
    });
    regions.pop().unwrap();
    let totals = regions.totals().unwrap();
    let states: Vec<_> =
        totals.iter().map(|total| (total.name.as_str(), total.calls, total.unfinished)).collect();
    assert_eq!(states, [("outer", 1, true), ("inner", 1, false), ("worker", 300, false)]);
}

#[test]
fn each_name_keeps_its_id_and_those_past_the_limit_are_counted_together() {
    let (_, node) = simulated("mi250x:2");
    let regions = node.regions().unwrap();
    assert!(matches!(regions.id("x".repeat(1025)), Err(Error::Region(RegionError::BadName))));
    let ids: Vec<_> = (0..65_536).map(|n| regions.id(n.to_string()).unwrap()).collect();
    for name in ["one more", "and another"] {
        regions.begin(name).unwrap();
        regions.end(name).unwrap();
    }
    assert_eq!(regions.total("(other names)").unwrap().unwrap().calls, 2);
    assert!(matches!(regions.total("one more"), Err(Error::Region(RegionError::TooManyNames))));
    for n in [0, 63, 64, 65_535] {
        regions.begin_id(ids[n]).unwrap();
        regions.end(n.to_string()).unwrap();
        assert_eq!(regions.total(&n.to_string()).unwrap().unwrap().calls, 1);
    }
    assert!(regions.total("1").unwrap().is_none());
}
