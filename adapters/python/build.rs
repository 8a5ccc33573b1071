//! Prepares what the wheel needs beside the crate's own code.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_MODULE").is_none() {
        return;
    }
    link_system_unwinder();
    build_annotations();
}

/// Python ends a daemon thread at exit with `pthread_exit`, which unwinds with libgcc. As a linker, zig would put in an
/// unwinder of its own, and the process would crash where the two meet.
fn link_system_unwinder() {
    let found = Command::new("cc").arg("-print-file-name=libgcc_s.so.1").output().expect("a C compiler");
    let library = PathBuf::from(String::from_utf8_lossy(&found.stdout).trim());
    if library.is_absolute() && env::var("HOST") == env::var("TARGET") {
        println!("cargo::rustc-cdylib-link-arg={}", library.display());
    }
}

/// Builds the annotations library into `OUT_DIR`, from where maturin puts it into the wheel. It cannot be a part of
/// the extension module, which loads only into Python.
fn build_annotations() {
    for sources in ["../annotations", "../host", "../../core"] {
        println!("cargo::rerun-if-changed={sources}");
    }
    let variable = |name| env::var_os(name).expect("cargo sets it");
    let (out, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    let (profile, folder) =
        if variable("PROFILE") == "release" { ("library", "library") } else { ("dev", "debug") };
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--manifest-path", "../annotations/Cargo.toml", "--profile", profile]);
    // The outer build holds the lock on its own folder. The linker that maturin has chosen is inherited.
    cargo.arg("--target").arg(&target).arg("--target-dir").arg(out.join("target"));
    assert!(cargo.status().is_ok_and(|status| status.success()), "the annotations library does not build");
    let built = out.join("target").join(target).join(folder).join("libsmitap_annotations.so");
    std::fs::copy(built, out.join("libsmitap-annotations.so")).expect("cargo has built the library");
}
