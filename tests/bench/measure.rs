//! Timing, and the lines that the benchmark prints.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// What a ratio is held against.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtMost(f64),
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median time of one call of each job, in ns. The jobs take turns in batches of about 2 ms, so that
/// whatever else the machine does falls on all of them alike.
pub fn interleaved<const N: usize>(rounds: usize, mut jobs: [&mut dyn FnMut(); N]) -> [f64; N] {
    fn batch(job: &mut dyn FnMut(), calls: u32) -> Duration {
        let start = Instant::now();
        (0..calls).for_each(|_| job());
        start.elapsed()
    }
    let calls = jobs.each_mut().map(|job| {
        (0..30)
            .map(|power| 1 << power)
            .find(|calls| batch(*job, *calls) > Duration::from_millis(1))
            .unwrap_or(1)
    });
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for ((job, calls), times) in jobs.iter_mut().zip(calls).zip(&mut times) {
            times.push(batch(*job, calls).as_nanos() as f64 / f64::from(calls));
        }
    }
    times.map(median)
}

/// `14.2 µs` for 14200.
pub fn time(ns: f64) -> String {
    let (unit, size) = [("s", 1e9), ("ms", 1e6), ("µs", 1e3)]
        .into_iter()
        .find(|(_, size)| ns >= *size)
        .unwrap_or(("ns", 1.0));
    format!("{:.1} {unit}", ns / size)
}

/// Prints a figure that is held against nothing.
pub fn figure(what: &str, value: &str) {
    println!("  {what:54}{value:>17}");
}

/// Prints a figure with its ratio to `base`, which names what it is a multiple of.
pub fn ratio(what: &str, value: &str, ratio: f64, base: &str, target: Target) {
    let show = |ratio: f64| if ratio < 0.3 { format!("1/{:.1}", 1.0 / ratio) } else { format!("{ratio:.2}") };
    let verdict = match target {
        Target::None => String::new(),
        Target::AtMost(limit) => {
            format!(" (target {}: {})", show(limit), if ratio <= limit { "met" } else { "MISSED" })
        }
    };
    println!("  {what:54}{value:>17}  {} × {base}{verdict}", show(ratio));
}

/// The resident memory of this process, in bytes.
pub fn resident_bytes() -> f64 {
    resident_bytes_of("self")
}

/// The same of the process with this id.
pub fn resident_bytes_of(process: &str) -> f64 {
    status_bytes(process, "VmRSS:").expect("a living process")
}

fn status_bytes(process: &str, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB"))?;
    Some(kib.parse::<f64>().ok()? * 1024.0)
}

/// What a command used, with the processes that it waited for.
#[derive(Clone, Copy)]
pub struct Usage {
    pub cpu_ns: f64,
    /// The most resident memory that the command itself had.
    pub peak_bytes: f64,
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, {:.0} MB", time(self.cpu_ns), self.peak_bytes / 1e6)
    }
}

/// Runs a command that must succeed, without its output.
#[expect(clippy::zombie_processes, reason = "wait4 waits for it")]
pub fn usage_of(command: &mut Command) -> Usage {
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("it starts");
    // The kernel's own figure for the peak counts the benchmark's memory too, which the child had until its exec.
    let mut peak_bytes = 0.0;
    while let Some(bytes) = status_bytes(&child.id().to_string(), "VmHWM:") {
        peak_bytes = bytes;
        std::thread::sleep(Duration::from_millis(1));
    }
    // SAFETY: zeros are a valid `rusage`, and the call writes only to these two locals.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed());
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        (status, usage)
    };
    assert_eq!(status, 0, "{command:?}");
    let ns = |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
    Usage { cpu_ns: ns(usage.ru_utime) + ns(usage.ru_stime), peak_bytes }
}

/// The least that reading the standard set can cost: two `pread`s for each GPU, and no decoding.
/// Its buffer is aligned as smitap's is, so that the kernel copies to both at the same speed.
#[repr(C, align(64))]
pub struct Floor {
    page: [u8; 4096],
    files: Vec<File>,
}

impl Floor {
    /// For the GPUs of the rig node that this process runs in.
    pub fn new(node: &smitap::Smitap) -> Self {
        let open = |device: &smitap::Device| {
            ["gpu_metrics", "mem_info_vram_used"].map(|name| {
                File::open(format!("/sys/bus/pci/devices/{}/{name}", device.pci)).expect("a file of the rig")
            })
        };
        Self { page: [0; 4096], files: node.devices().iter().flat_map(open).collect() }
    }

    pub fn read(&mut self) {
        for file in &self.files {
            file.read_at(&mut self.page, 0).expect("a readable file");
        }
    }
}
