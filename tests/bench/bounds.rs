//! How often the bounds miss the truth, and how sharp they are, on a made-up clock.

use smitap_tests::loads::{Cache, Judged, Scene};

use crate::measure::{Target, figure, median, ratio};

const LOADS: u64 = 100_000;
const MS: u64 = 1_000_000;

pub fn seeded_loads() {
    let (mut figures, mut misses) = (0, 0);
    for seed in 0..LOADS {
        let judged = Scene::random(seed).play();
        figures += judged.len();
        for miss in judged.iter().filter(|judged| !judged.holds()) {
            println!("  seed {seed}: {miss:?}");
            misses += 1_u32;
        }
    }
    let what = format!("figures whose bounds miss the truth, of {LOADS} loads");
    ratio(&what, &format!("{misses} of {figures}"), misses.into(), "one", Target::AtMost(0.0));

    // A trace's period keeps the driver's cache warm, so fewer reads at the edges get a fresh table.
    for (name, cache) in ["no", "a 6 ms", "a 12 ms"].into_iter().zip(Cache::ALL) {
        let widths = [250, 10].map(|period_ms| {
            let is_call = |judged: &Judged| judged.what == "a call";
            let calls = Scene::steps(100 * MS, 100, cache, period_ms * MS).play().into_iter().filter(is_call);
            100.0 * median(calls.filter_map(|call| call.energy.uncertainty()).collect())
        });
        figure(
            &format!("steps of 100 ms, {name} cache: stat; a trace"),
            &format!("± {:.1} %; ± {:.1} %", widths[0], widths[1]),
        );
    }
}
