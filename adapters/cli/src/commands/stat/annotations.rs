//! `--annotations` and `--sync`: has the measured command load the annotations library.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use smitap::job::Summary;

/// Where the library is from the command's folder: after install.sh, in the Python package, and in cargo's output.
const PLACES: [&str; 3] =
    ["../lib/libsmitap-annotations.so", "libsmitap-annotations.so", "libsmitap_annotations.so"];
const KOKKOS_VARIABLE: &str = "KOKKOS_TOOLS_LIBS";
const OLD_KOKKOS_VARIABLE: &str = "KOKKOS_PROFILE_LIBRARY";
const KOKKOS_OPTIONS: [&str; 2] = ["--kokkos-tools-libs=", "--kokkos-tools-library="];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Source {
    /// The ranges of libroctx64 and librocprofiler-sdk-roctx
    Roctx,
    /// Kokkos' regions, sections and kernels
    Kokkos,
}

#[derive(clap::Args)]
pub struct Annotations {
    /// Take regions from these annotations of the command, which needs no change
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    annotations: Vec<Source>,
    /// Wait for the GPU at the edges of those regions, so that each holds its own kernels; this slows the command
    #[arg(long, requires = "annotations")]
    sync: bool,
}

/// The file that holds this code. In the Python package that is not the executable.
fn own_file() -> Option<PathBuf> {
    let address = own_file as *const () as usize;
    std::fs::read("/proc/self/maps").ok()?.split(|byte| *byte == b'\n').find_map(|line| {
        let (from, to) = str::from_utf8(line.split(|byte| *byte == b' ').next()?).ok()?.split_once('-')?;
        let range = usize::from_str_radix(from, 16).ok()?..usize::from_str_radix(to, 16).ok()?;
        let path = &line[line.iter().position(|byte| *byte == b'/')?..];
        range.contains(&address).then(|| OsStr::from_bytes(path).into())
    })
}

fn library() -> Result<PathBuf> {
    let own = own_file().context("cannot find smitap's own file in /proc/self/maps")?;
    let found = PLACES.iter().find_map(|place| own.with_file_name(place).canonicalize().ok());
    let library = found.with_context(|| {
        format!(
            "--annotations needs libsmitap-annotations.so beside {} or in ../lib from there; \
            install.sh and the Python package install it",
            own.display()
        )
    })?;
    ensure!(
        !library.as_os_str().as_bytes().iter().any(|byte| b":;".contains(byte)),
        "a program cannot be told to load {}; install smitap in a folder with no colon or semicolon in its path",
        library.display()
    );
    Ok(library)
}

/// The library, then the entries of a list. An outer smitap's library is dropped, or each range would count twice.
fn led_by(library: &Path, list: &[u8], separators: &[u8]) -> OsString {
    let is_own = |entry: &[u8]| PLACES[1..].iter().any(|name| entry.ends_with(name.as_bytes()));
    let others =
        list.split(|byte| separators.contains(byte)).filter(|entry| !entry.is_empty() && !is_own(entry));
    let all: Vec<_> = [library.as_os_str().as_bytes()].into_iter().chain(others).collect();
    OsString::from_vec(all.join(&separators[0]))
}

fn inherited(name: &str) -> Vec<u8> {
    env::var_os(name).unwrap_or_default().into_vec()
}

/// Adds to a variable whose entries are separated by colons.
fn append(command: &mut Command, name: &str, entry: &OsStr) {
    let before = inherited(name);
    let separator: &[u8] = if before.is_empty() { b"" } else { b":" };
    command.env(name, OsStr::from_bytes(&[&before, separator, entry.as_bytes()].concat()));
}

fn preload(command: &mut Command, mut library: &Path) {
    // A space ends an entry of LD_PRELOAD, but not one of LD_LIBRARY_PATH.
    if library.as_os_str().as_bytes().contains(&b' ')
        && let Some((folder, name)) = library.parent().zip(library.file_name())
    {
        append(command, "LD_LIBRARY_PATH", folder.as_os_str());
        library = Path::new(name);
    }
    command.env("LD_PRELOAD", led_by(library, &inherited("LD_PRELOAD"), b": "));
    // A program that is built with AddressSanitizer would refuse to start behind any preloaded library.
    append(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
}

/// Puts the library before the user's tools, wherever those are named. Kokkos stops if two such lists differ.
fn name_as_kokkos_tool(command: &mut Command, library: &Path, arguments: &mut [OsString]) {
    let option = |word: &OsStr| {
        KOKKOS_OPTIONS.into_iter().find(|option| word.as_bytes().starts_with(option.as_bytes()))
    };
    let given = arguments.iter().rev().find_map(|word| Some(word.as_bytes()[option(word)?.len()..].to_vec()));
    let mut lists = given.into_iter().chain([KOKKOS_VARIABLE, OLD_KOKKOS_VARIABLE].map(inherited));
    let list = led_by(library, &lists.find(|list| !list.is_empty()).unwrap_or_default(), b";");
    for word in arguments {
        if let Some(option) = option(word) {
            *word = OsString::from_iter([option.as_ref(), list.as_os_str()]);
        }
    }
    command.env(KOKKOS_VARIABLE, &list);
    // A newer Kokkos warns of the old variable, so the library sets it only in a process that needs it.
    command.envs(env::var_os(OLD_KOKKOS_VARIABLE).map(|_| (OLD_KOKKOS_VARIABLE, &list)));
}

impl Annotations {
    /// The command of these words, set up for the annotations if any are asked for.
    pub fn command(&self, words: &[OsString]) -> Result<Command> {
        let (mut command, mut arguments) = (Command::new(&words[0]), words[1..].to_vec());
        if !self.annotations.is_empty() {
            let library = library()?;
            preload(&mut command, &library);
            if self.annotations.contains(&Source::Kokkos) {
                name_as_kokkos_tool(&mut command, &library, &mut arguments);
            }
            command.env("SMITAP_ANNOTATIONS", self.names().join(","));
            command.envs(self.sync.then_some(("SMITAP_SYNC", "1")));
        }
        command.args(arguments);
        Ok(command)
    }

    fn names(&self) -> Vec<String> {
        let values = self.annotations.iter().filter_map(clap::ValueEnum::to_possible_value);
        values.map(|value| value.get_name().to_owned()).collect()
    }

    /// Adds a warning if annotations were asked for and no region has come.
    pub fn checked(&self, mut summary: Summary) -> Summary {
        if !self.annotations.is_empty() && summary.regions.is_empty() {
            summary.warnings.push(format!(
                "no {} range has come: the command made none, is linked statically, \
                looks the functions up in their library, or ran them on another node",
                self.names().join(" or ")
            ));
        }
        summary
    }
}
