//! How often the tables are read when many processes sample. The kernel counts the reads.

use std::time::{Duration, Instant};

use smitap_tests::{Rig, Watcher};

use crate::measure::{Target, figure, ratio};

const PROCESSES: usize = 64;
const GPUS: usize = 8;
const PERIOD: Duration = Duration::from_millis(10);

pub fn table_reads() {
    let rig = Rig::current().expect("the section runs in the rig");
    for (share, target) in [("0", Target::None), ("1", Target::AtMost(1.25))] {
        let watchers: Vec<_> =
            (0..PROCESSES).map(|_| Watcher::start(&rig, "energy", "10ms", share)).collect();
        watchers.iter().for_each(|watcher| watcher.await_values(3 * GPUS));
        let values = || watchers.iter().map(|watcher| watcher.values().len()).sum::<usize>();
        let reads = || (Instant::now(), watchers.iter().map(Watcher::reads).sum::<u64>());
        let (counted, values_before, (start, reads_before)) = (Instant::now(), values(), reads());
        std::thread::sleep(Duration::from_secs(5));
        let ((end, reads), due, values) = (reads(), counted.elapsed().div_duration_f64(PERIOD), values());
        let per_tick = (reads - reads_before) as f64 / GPUS as f64 / (end - start).div_duration_f64(PERIOD);
        let what = format!("reads per GPU and tick, {PROCESSES} processes, SMITAP_SHARE={share}");
        ratio(&what, &format!("{per_tick:.2}"), per_tick, "one read", target);
        let taken = (values - values_before) as f64 / (PROCESSES * GPUS) as f64 / due;
        figure("share of their samples that they took", &format!("{:.0} %", 100.0 * taken));
    }
}
