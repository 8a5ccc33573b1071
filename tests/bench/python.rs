//! The Python package, beside C, AMD's own module and, if `python3` has it, Zeus.

use std::collections::HashMap;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use smitap_tests::{CProgram, Rig, standard_set, stdout_of, workspace, write_steady_trace};

use crate::measure::{Target, figure, ratio, time};

/// Lays out the package and AMD's module in a folder, as an install would.
fn install(folder: &Path) {
    let built = stdout_of(
        Command::new(env!("CARGO"))
            .current_dir(workspace())
            .args(["build", "--quiet", "--release", "--package=smitap-python", "--features=module"])
            .arg("--message-format=json-render-diagnostics")
            .env("PYO3_BUILD_EXTENSION_MODULE", "1"),
    );
    let module = built.split('"').find(|word| word.ends_with("/libsmitap_python.so")).expect("the module");
    stdout_of(
        Command::new("cp").arg("-r").arg(workspace().join("adapters/python/python/smitap")).arg(folder),
    );
    std::fs::copy(module, folder.join("smitap/_native.abi3.so")).expect("a copy");
    let amdsmi = Rig::prefix().with_file_name("packages/usr/lib/python3/dist-packages/amdsmi");
    symlink(amdsmi, folder.join("amdsmi")).expect("a link");
}

pub fn package() {
    let temporary = tempfile::tempdir().expect("a temporary folder");
    let folder = temporary.path();
    install(folder);
    let library = CProgram::with_flags("tests/bench/python.c", &["-shared", "-fPIC", "-Wno-unused"]);
    let traces = [("short", 25_000), ("long", 250_000)].map(|(name, frames)| {
        write_steady_trace(&folder.join(name), 0, frames, 400);
        folder.join(name)
    });
    let rig = Rig::new("mi300x", &[]);
    let _clock = rig.advance_in_background(0.05);
    let printed = stdout_of(
        rig.command("python3")
            .arg(workspace().join("tests/bench/python.py"))
            .arg(library.path())
            .args(traces)
            .args(standard_set(8))
            .env("PYTHONPATH", folder)
            .env("PYTHONPYCACHEPREFIX", folder)
            .env_remove("PYTHONDONTWRITEBYTECODE"),
    );
    let pairs = printed.lines().filter_map(|line| line.split_once(' '));
    let mut ns: HashMap<_, f64> = pairs.filter_map(|(name, ns)| Some((name, ns.parse().ok()?))).collect();
    ns.insert("short", ns["ten_short"] / 10.0);
    let alone = |what, way: &str| figure(what, &time(ns[way]));
    let against = |what, way: &str, base: &str, name, limit| {
        ratio(what, &time(ns[way]), ns[way] / ns[base], name, Target::AtMost(limit))
    };
    alone("AMD's module: 8 energies", "energies");
    alone("the standard set from C", "c");
    against("the standard set from Python", "read", "c", "C", 1.3);
    alone("an empty context manager", "empty");
    against("entering and leaving a region", "region", "empty", "that", 4.0);
    alone("AMD's module: 8 energies at each edge", "window");
    against("a region with its joules at once", "joules", "window", "that", 1.0 / 50.0);
    if ns.contains_key("zeus") {
        alone("Zeus: a window", "zeus");
        against("a region with its joules at once", "joules", "zeus", "Zeus", 1.0 / 50.0);
    }
    alone("import to first value: AMD's module", "first_amdsmi");
    against("import to first value: smitap", "first_smitap", "first_amdsmi", "that", 0.2);
    alone("load of 100,000 values", "short");
    against("a million values", "long", "short", "that", 11.0);
}
