//! `smitap serve` with 80 GPUs, while 20 clients scrape it without a pause for 30 s.

use std::thread;
use std::time::{Duration, Instant};

use smitap_tests::{Rig, Server, http_get, series_values};

use crate::measure::{Target, figure, ratio, resident_bytes_of, time};

const GPUS: usize = 80;
const CLIENTS: usize = 20;
const DURATION: Duration = Duration::from_secs(30);

/// The time of each scrape in ns, or none for one that failed or lacked a GPU.
fn scrape_until(address: &str, end: Instant) -> Vec<Option<f64>> {
    let scrape = || {
        let start = Some(Instant::now()).filter(|now| *now < end)?;
        let page = http_get(address, "/metrics").unwrap_or_default();
        let took = start.elapsed().as_nanos() as f64;
        let whole = page.matches("\nsmitap_power_watts{").count() == GPUS
            && page.contains("\nsmitap_sampler_frame_age");
        Some(whole.then_some(took))
    };
    std::iter::from_fn(scrape).collect()
}

pub fn under_load() {
    let rig = Rig::new("mi300x", &["--gpus", &GPUS.to_string()]);
    let server = Server::start(rig.smitap(), &["-i", "100ms"]);
    let counts = || {
        let page = server.scrape();
        ["frames", "missed"].map(|name| series_values(&page, &format!("smitap_sampler_{name}_total"))[0])
    };
    let (before, end) = (counts(), Instant::now() + DURATION);
    let (scrapes, memory) = thread::scope(|scope| {
        let clients: Vec<_> =
            (0..CLIENTS).map(|_| scope.spawn(|| scrape_until(&server.address, end))).collect();
        let memory = [DURATION / 6, DURATION * 4 / 5].map(|wait| {
            thread::sleep(wait);
            resident_bytes_of(&server.process.0.id().to_string())
        });
        (clients.into_iter().flat_map(|client| client.join().expect("a client")).collect::<Vec<_>>(), memory)
    });
    let (after, page) = (counts(), server.scrape());
    let (frames, missed) = (after[0] - before[0], after[1] - before[1]);
    let mut times: Vec<_> = scrapes.iter().flatten().copied().collect();
    times.sort_by(f64::total_cmp);

    figure("series on the page", &page.lines().filter(|line| !line.starts_with('#')).count().to_string());
    figure("scrapes by 20 clients in 30 s", &scrapes.len().to_string());
    figure("of which failed (target 0)", &(scrapes.len() - times.len()).to_string());
    figure("a scrape, median", &time(times[times.len() / 2]));
    figure("a scrape, 99th percentile", &time(times[times.len() * 99 / 100]));
    figure("frames at a period of 100 ms", &frames.to_string());
    figure("periods missed (target 0)", &missed.to_string());
    let size = format!("{:.1} MB", memory[1] / 1e6);
    ratio("resident memory after 29 s", &size, memory[1] / memory[0], "that after 5 s", Target::AtMost(1.1));
}
