//! `smitap serve`: its cost beside node-exporter's, and 80 GPUs scraped without a pause.

use std::net::TcpListener;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use smitap_tests::{Background, Rig, Server, eventually, http_get, series_values};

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
    let intervals = DURATION.as_secs_f64() * 10.0;
    ratio(
        "reads at an interval of 100 ms",
        &frames.to_string(),
        frames / intervals,
        "the intervals",
        Target::AtMost(1.25),
    );
    figure("scrapes that a GPU missed (target 0)", &missed.to_string());
    let size = format!("{:.1} MB", memory[1] / 1e6);
    ratio("resident memory after 29 s", &size, memory[1] / memory[0], "that after 5 s", Target::AtMost(1.1));
}

/// The time in ns for which a process has run, with its threads that have ended.
fn cpu_ns(process: &Background) -> f64 {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both calls write only to the live locals that they are given.
    let status = unsafe {
        libc::clock_getcpuclockid(process.0.id() as i32, &mut clock) | libc::clock_gettime(clock, &mut time)
    };
    assert_eq!(status, 0, "the process has no clock");
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// Both run on one node of 8 GPUs for a minute, which holds one read of the costly values.
pub fn beside_node_exporter() {
    const SCRAPES: u32 = 4;
    const EVERY: Duration = Duration::from_secs(15);
    let rig = Rig::new("mi300x", &[]);
    let server = Server::start(rig.smitap(), &[]);
    let address =
        TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a port").to_string();
    let collectors = ["--collector.disable-defaults", "--collector.drm", "--collector.hwmon"];
    let mut command = rig.command("prometheus-node-exporter");
    command.args(collectors).args(["--web.disable-exporter-metrics", "--web.listen-address", &address]);
    let peer = Background::spawn(command.stderr(Stdio::null()));
    eventually("node-exporter serves the GPUs", || {
        http_get(&address, "/metrics").is_ok_and(|page| page.contains("node_drm_gpu_busy_percent"))
    });
    server.scrape();

    let (before, mut idle_ns) = ([&server.process, &peer].map(cpu_ns), 0.0);
    for _ in 0..SCRAPES {
        // The server is still closing the connection when a scrape returns.
        thread::sleep(EVERY / 100);
        let asleep = cpu_ns(&server.process);
        thread::sleep(EVERY - EVERY / 100);
        idle_ns += cpu_ns(&server.process) - asleep;
        assert_eq!(series_values(&server.scrape(), "smitap_power_watts").len(), 8);
        http_get(&address, "/metrics").expect("a scrape of node-exporter");
    }
    let [own, peers] = [(&server.process, before[0]), (&peer, before[1])]
        .map(|(process, before)| (cpu_ns(process) - before) / f64::from(SCRAPES));
    figure("node-exporter's CPU time for each scrape", &time(peers));
    ratio("serve's, scraped every 15 s", &time(own), own / peers, "node-exporter", Target::AtMost(0.5));
    figure("of which between scrapes", &time(idle_ns / f64::from(SCRAPES)));
}
