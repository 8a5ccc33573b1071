//! Prepares what the wheel needs beside the crate's own code.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_MODULE").is_none() {
        return;
    }
    link_system_unwinder();
    build_annotations();
    println!("cargo::rerun-if-changed={DEPLOY}");
    let data = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join(DATA);
    copy_deployment(Path::new(DEPLOY), &data, "share/smitap").expect("the files for administrators");
}

const DEPLOY: &str = "../cli/deploy";
/// pip puts what a wheel has in this folder under the environment's prefix.
const DATA: &str = concat!("smitap-", env!("CARGO_PKG_VERSION"), ".data/data");

/// Lays out the files for administrators as install.sh does. It sets their modes, which a source package has lost.
fn copy_deployment(from: &Path, prefix: &Path, folder: &str) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if source.is_dir() {
            copy_deployment(&source, prefix, &format!("{folder}/{name}"))?;
            continue;
        }
        let to = prefix.join(if name.ends_with(".service") { "lib/systemd/system" } else { folder });
        fs::create_dir_all(&to)?;
        fs::copy(source, to.join(&name))?;
        fs::set_permissions(
            to.join(&name),
            fs::Permissions::from_mode(if name.ends_with(".sh") { 0o755 } else { 0o644 }),
        )?;
    }
    Ok(())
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
        if variable("OPT_LEVEL") == "0" { ("dev", "debug") } else { ("library", "library") };
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--manifest-path", "../annotations/Cargo.toml", "--profile", profile]);
    // The outer build holds the lock on its own folder. The linker that maturin has chosen is inherited.
    cargo.arg("--target").arg(&target).arg("--target-dir").arg(out.join("target"));
    assert!(cargo.status().is_ok_and(|status| status.success()), "the annotations library does not build");
    let built = out.join("target").join(target).join(folder).join("libsmitap_annotations.so");
    fs::copy(built, out.join("libsmitap-annotations.so")).expect("cargo has built the library");
}
