//! The sampler's threads, on simulated nodes.

use std::sync::mpsc;
use std::time::Duration;

use smitap::{Fault, FrameError, Reading, Sampler, Status};
use smitap_tests::{eventually, simulated, standard_set};

const PERIOD: Duration = Duration::from_millis(1);

fn statuses(sampler: &Sampler) -> Vec<Status> {
    let mut frame = vec![Reading::PENDING; sampler.events().len()];
    sampler.latest(&mut frame).unwrap();
    frame.iter().map(|reading| reading.status()).collect()
}

#[test]
fn the_first_frame_precedes_the_return_and_the_last_follows_the_stop() {
    let (_, node) = simulated("mi210");
    let (sender, stamps) = mpsc::channel();
    let events = node.events("energy").unwrap();
    let sampler = node
        .sampler_with(events, Duration::from_secs(3600), move |stamp, _| sender.send(stamp).unwrap())
        .unwrap();
    assert_eq!(statuses(&sampler), [Status::Ok; 2]);
    let (reader, stopped_ns) = (sampler.reader(), smitap::now_ns());
    sampler.stop();
    let stamps: Vec<_> = stamps.iter().collect();
    assert_eq!(
        stamps.iter().map(|stamp| (stamp.number, stamp.time_ns >= stopped_ns)).collect::<Vec<_>>(),
        [(1, false), (2, true)]
    );
    assert_eq!(reader.frame(1, &mut [Reading::PENDING; 2]), Ok(stamps[0]));
    assert_eq!(reader.frame(3, &mut [Reading::PENDING; 2]), Err(FrameError::NotYet));
    assert_eq!(reader.latest(&mut []), Err(FrameError::Length));
}

#[test]
fn a_period_out_of_range_is_refused() {
    let (_, node) = simulated("mi210");
    for period in [Duration::ZERO, Duration::MAX] {
        assert!(node.sampler(&["power"], period).unwrap_err().to_string().contains("period"));
    }
}

#[test]
fn a_query_that_sleeps_is_pending_at_first_and_delays_no_frame() {
    let (simulation, node) = simulated("mi300x:1");
    let (sender, frames) = mpsc::channel();
    let events = ["power", "ppt_pwr_violation_pct"].map(|name| node.event(name).unwrap()).into();
    let _sampler = node.sampler_with(events, PERIOD, move |_, frame| _ = sender.send(frame[1])).unwrap();
    let pending = frames.iter().take_while(|share| share.status() == Status::Pending).count();
    assert!(pending > 1, "frames were published while the query slept");
    assert!(frames.recv().unwrap().value().is_some_and(|share| (4..=6).contains(&share)));
    assert!(simulation.reads(0, "gpu_metrics") > 4);
}

#[test]
fn gpus_that_wait_for_firmware_are_read_at_most_once_a_tick() {
    let (simulation, node) = simulated("mi300x:8");
    (0..8).for_each(|gpu| simulation.set_fault(gpu, Some(Fault::Slow(Duration::from_micros(130)))));
    let sampler = node.sampler(&standard_set(8), PERIOD).unwrap();
    eventually("200 frames are published", || sampler.latest_stamp().unwrap().number > 200);
    eventually("a frame is whole", || sampler.latest_stamp().unwrap().complete);
    let reads: Vec<_> = (0..8).map(|gpu| simulation.reads(gpu, "gpu_metrics")).collect();
    let now = smitap::now_ns();
    eventually("another frame is published", || sampler.latest_stamp().unwrap().time_ns > now);
    let ticks = sampler.latest_stamp().unwrap().number + sampler.missed();
    assert!(reads.iter().all(|reads| *reads <= ticks + 2), "{reads:?} reads in {ticks} ticks");
}

#[test]
fn every_gpu_may_be_stuck_at_once_and_each_comes_back() {
    let (simulation, node) = simulated("mi210:3");
    let sampler = node.sampler_of(node.events("power").unwrap(), PERIOD).unwrap();
    (0..3).for_each(|gpu| simulation.set_fault(gpu, Some(Fault::Slow(Duration::from_secs(1)))));
    eventually("all are busy", || statuses(&sampler) == [Status::Busy; 3]);
    (0..3).for_each(|gpu| simulation.set_fault(gpu, None));
    eventually("all are back", || statuses(&sampler) == [Status::Ok; 3]);
}
