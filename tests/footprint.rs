//! What a read takes from its host: no allocation, and no more system calls than files.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use smitap::{Reading, Smitap, Source};
use smitap_tests::{
    Counting, Rig, Ruling, allocated_by_all, allocations, eventually, intercept, opened, simulated,
    standard_set,
};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// In a direct read, in a sampled read, and on the sampler's threads.
fn no_read_allocates(node: &Smitap, names: &[String]) {
    let mut set = None;
    assert!(allocations(|| set = node.set(names).ok()) > 0, "the allocator counts");
    let mut set = set.unwrap();
    assert_eq!(allocations(|| (0..20).for_each(|_| assert!(set.read()[0].value().is_some()))), 0);

    let sampler = node.sampler_of(set.events().into(), Duration::from_millis(20)).unwrap();
    let mut frame = vec![Reading::PENDING; names.len()];
    assert_eq!(allocations(|| (0..20).for_each(|_| _ = sampler.latest(&mut frame).unwrap())), 0);
    // Other tests allocate too, and so does a leader that starts a worker, but neither does for long.
    let mut frames = sampler.frames();
    eventually("no thread allocates for three frames", || {
        while frames.try_next().is_ok() {}
        let before = allocated_by_all();
        (0..4).for_each(|_| _ = frames.wait().unwrap());
        allocated_by_all() == before
    });
}

#[test]
fn a_region_allocates_nothing_once_its_name_is_known() {
    let (_, node) = simulated("mi300x:1");
    let regions = node.regions().unwrap();
    let call = || [regions.enter("a").unwrap(), regions.enter("a").unwrap(), regions.enter("b").unwrap()];
    drop(call());
    assert!(allocations(|| drop(regions.totals())) > 0);
    assert_eq!(allocations(|| (0..100_000).for_each(|_| drop(call()))), 0);
}

#[test]
fn no_read_of_anything_on_a_simulated_node_allocates() {
    for model in ["mi300x:1", "mi100:1", "radeon"] {
        let (_, node) = simulated(model);
        no_read_allocates(
            &node,
            &node.read_all().unwrap().iter().map(|sample| sample.event.to_string()).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn no_read_of_a_derived_event_allocates() {
    for model in ["mi300x:1", "mi100:1"] {
        let names = ["vram_share", "power_from_energy", "throttle_share_ppt_pwr", "power"];
        no_read_allocates(&simulated(model).1, &names.map(String::from));
    }
}

#[test]
#[ignore = "needs the rig"]
fn no_read_of_the_standard_set_allocates_under_either_source() {
    Rig::inside("mi300x", &["--gpus", "2"], |_| {
        for source in [Source::Auto, Source::Amdsmi] {
            no_read_allocates(&opened(source), &standard_set(2));
        }
    });
}

#[test]
#[ignore = "needs the rig"]
fn a_direct_read_is_16_preads_and_a_sampled_read_is_no_system_call() {
    Rig::inside("mi300x", &[], |_| {
        let (node, calls) = (opened(Source::Auto), Arc::new(Mutex::new(Vec::new())));
        let mut set = node.set(&standard_set(8)).unwrap();
        let (sampler, seen) =
            (node.sampler(&standard_set(8), Duration::from_millis(1)).unwrap(), calls.clone());
        // In a process that has other threads, the first read checks each descriptor.
        set.read();
        let reads = move || {
            intercept(&[], move |call| (seen.lock().unwrap().push(call.number), Ruling::Allow).1);
            // `getppid` marks the ends of each read.
            let _ = std::os::unix::process::parent_id();
            set.read();
            let _ = std::os::unix::process::parent_id();
            sampler.latest(&mut [Reading::PENDING; 64]).unwrap();
            let _ = std::os::unix::process::parent_id();
        };
        std::thread::spawn(reads).join().unwrap();
        let calls = calls.lock().unwrap();
        let parts: Vec<_> = calls.split(|number| *number == libc::SYS_getppid).collect();
        assert_eq!(parts[1..3], [&[libc::SYS_pread64; 16][..], &[]]);
        assert!(
            !std::fs::read_to_string("/proc/self/maps").unwrap().contains("libamd_smi"),
            "no event needed the library"
        );
    });
}
