//! How `report --kernels` grows with a profiler's file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;

use smitap_tests::{smitap_bin, stdout_of, write_steady_trace};

use crate::measure::{Target, figure, interleaved, ratio, time, usage_of};

const SECOND_NS: u64 = 1_000_000_000;
/// When the first host of `write_steady_trace` begins, by its own clock and by the time of day.
const BOOT_NS: u64 = 3600 * SECOND_NS;
const DAY_NS: u64 = 1_800_000_000 * SECOND_NS;
/// A kernel of 15 µs begins every 20 µs, and a range lasts for a hundred of them.
const EVERY_US: u64 = 20;

fn name(kernel: u64) -> String {
    format!("void at::native::elementwise_kernel<128, {}, float>(int, float*, float const*)", kernel % 50)
}

/// Each kernel comes with its launch, and the ranges come last, as in a real trace.
fn pytorch(out: &mut dyn Write, kernels: u64) -> io::Result<()> {
    let mut event = |separator, cat: &str, name: &str, kernel: u64, us: u64| {
        let (ts, args) =
            (kernel * EVERY_US, format!(r#"{{"device": 2, "stream": 0, "correlation": {kernel}}}"#));
        write!(out, r#"{separator} {{"ph": "X", "cat": "{cat}", "name": "{name}", "pid": 2, "tid": 0, "#)?;
        writeln!(out, r#""ts": {ts}.125, "dur": {us}.5, "args": {args}}}"#)
    };
    for kernel in 0..kernels {
        let separator = if kernel == 0 { r#"{"traceEvents": ["# } else { "," };
        event(separator, "cuda_runtime", "hipLaunchKernel", kernel, 2)?;
        event(",", "kernel", &name(kernel), kernel, 15)?;
    }
    (0..kernels).step_by(100).try_for_each(|first| event(",", "gpu_user_annotation", "step", first, 1995))?;
    writeln!(out, r#"], "baseTimeNanoseconds": {DAY_NS}}}"#)
}

fn rocprof(out: &mut dyn Write, kernels: u64) -> io::Result<()> {
    writeln!(out, "Agent_Id,Stream_Id,Kernel_Name,Start_Timestamp,End_Timestamp")?;
    (0..kernels).try_for_each(|kernel| {
        let start_ns = BOOT_NS + kernel * EVERY_US * 1000;
        writeln!(out, "\"Agent 4\",1,\"{}\",{start_ns},{}", name(kernel), start_ns + 15_000)
    })
}

/// `report` in the folder of a run with so many kernels.
fn report(folder: &Path, kernels: u64) -> Command {
    let mut command = Command::new(smitap_bin());
    command.current_dir(folder).args(["report", &format!("{kernels}.pftrace"), "--merge", "/dev/null"]);
    command.args(["--kernels", &kernels.to_string()]);
    command
}

pub fn scaling() {
    type Profiler = fn(&mut dyn Write, u64) -> io::Result<()>;
    for (profiler, write) in [("PyTorch", pytorch as Profiler), ("rocprofv3", rocprof)] {
        let (folder, sizes) = (tempfile::tempdir().expect("a temporary folder"), [100_000, 1_000_000]);
        let folder = folder.path();
        for kernels in sizes {
            write_steady_trace(
                &folder.join(format!("{kernels}.pftrace")),
                0,
                kernels * EVERY_US / 10_000 + 2,
                400,
            );
            let mut file =
                BufWriter::new(File::create(folder.join(kernels.to_string())).expect("a new file"));
            write(&mut file, kernels).and_then(|()| file.flush()).expect("room for the kernels");
        }
        let run = |kernels| drop(stdout_of(&mut report(folder, kernels)));
        // Ten of the small to one of the large, so that both are equally likely to be disturbed.
        let [ten, one] = interleaved(5, [&mut || (0..10).for_each(|_| run(sizes[0])), &mut || run(sizes[1])]);
        figure(&format!("{profiler}, 100,000 kernels, with --merge"), &time(ten / 10.0));
        ratio("a million kernels", &time(one), one / (ten / 10.0), "that", Target::AtMost(11.0));
        let [small, large] = sizes.map(|kernels| usage_of(&mut report(folder, kernels)).peak_bytes);
        figure("peak memory, 100,000 kernels", &format!("{:.1} MB", small / 1e6));
        ratio(
            "a million kernels",
            &format!("{:.1} MB", large / 1e6),
            large / small,
            "that",
            Target::AtMost(1.1),
        );
    }
}
