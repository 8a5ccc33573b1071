//! Dumps: the files that smitap reads, saved as text that can be checked before it is sent, and replayed.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io::Read;

use rustix::io::Errno;

use super::models::MODELS;
use super::{FileContent, Simulation};
use smitap_node::device::sleep::{is_asleep, wakes};
use smitap_node::device::{Device, path_of};
use smitap_node::error::{Error, Result};
use smitap_node::event::listing;
use smitap_node::event::names::Names;
use smitap_node::gpus::{Gpus, names_of};
use smitap_node::os::files::{Files, PAGE, PathLog};
use smitap_node::source::node::{Node, Source};
use smitap_node::source::sysfs::LINK_ERRORS;

const HEADER: &str = "smitap-dump";
const VERSION: &str = "1";
const MAX_BYTES: u64 = 64 << 20;
/// Files, and lines of the topology, that tell one card from another.
const PRIVATE: [&str; 5] = ["serial_number", "unique_id", "fru_id", "hive_id", "xgmi_device_id"];

/// Opens the node a second time and lists its events, to learn which files smitap reads, and gives those as a dump.
pub fn take(gpus: &Gpus) -> Result<String> {
    let (files, log) = (&names_of(gpus).node.files, PathLog::default());
    let logged = Files { log: Some(log.clone()), ..files.clone() };
    let names = Names::new(Node::open(Source::Sysfs, None, logged)?, None, &[])?;
    listing::list_where(&names, |_| true)?;
    names.node.driver_version();
    Ok(write(files, gpus.devices(), &log))
}

/// The present content of the files in a log, as the text of a dump.
fn write(files: &Files, devices: &[Device], log: &PathLog) -> String {
    let asleep: Vec<_> =
        devices.iter().filter(|gpu| is_asleep(files, gpu)).map(|gpu| path_of(gpu, "")).collect();

    let mut text = format!("{HEADER} {VERSION}\n");
    let paths: BTreeSet<_> = log.lock().map(|paths| paths.iter().cloned().collect()).unwrap_or_default();
    for path in paths.iter().filter(|path| !PRIVATE.iter().any(|name| path.contains(name))) {
        let wakes = asleep.iter().any(|folder| path.starts_with(folder)) && wakes(path);
        // A listed name that is a file has a line of its own.
        let _ = match (path.strip_suffix('/'), files.open(path)) {
            (Some(name), _) if paths.contains(name) => continue,
            (Some(_), _) => writeln!(text, "{path}"),
            (None, Err(Errno::NOENT | Errno::NOTDIR)) => continue,
            (None, Ok(_)) if wakes => writeln!(text, "{path} error {}", Errno::BUSY.raw_os_error()),
            // A read of the first would sleep, and one of the second would clear its errors.
            (None, Ok(_)) if path.ends_with("/pcie_bw") || path.ends_with(LINK_ERRORS) => {
                writeln!(text, "{path} error {}", Errno::NODATA.raw_os_error())
            }
            (None, file) => match file.and_then(|mut file| whole(&mut file)) {
                Ok(bytes) => writeln!(text, "{path} \"{}\"", redacted(path, bytes).escape_ascii()),
                Err(errno) => writeln!(text, "{path} error {}", errno.raw_os_error()),
            },
        };
    }
    text + "end\n"
}

fn whole(file: &mut smitap_node::os::files::Handle) -> Result<Vec<u8>, Errno> {
    let (mut bytes, mut page) = (Vec::new(), [0; PAGE]);
    while let length @ 1.. = file.read_at(&mut page, bytes.len() as u64)? {
        bytes.extend(&page[..length]);
    }
    Ok(bytes)
}

fn redacted(path: &str, bytes: Vec<u8>) -> Vec<u8> {
    let public = |line: &&[u8]| !PRIVATE.iter().any(|name| line.starts_with(name.as_bytes()));
    if path.ends_with("/properties") {
        bytes.split_inclusive(|byte| *byte == b'\n').filter(public).flatten().copied().collect()
    } else {
        bytes
    }
}

/// The inverse of `escape_ascii`.
fn unescaped(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(first) = text.first() {
        let (byte, length) = match text {
            [b'\\', b'x', rest @ ..] => (smitap_core::decode::text::digits(rest.get(..2)?, 16)? as u8, 4),
            [b'\\', letter, ..] => (b"\n\r\t\\'\""[b"nrt\\'\"".iter().position(|known| known == letter)?], 2),
            _ => (Some(*first).filter(|byte| byte.is_ascii() && *byte != b'\\')?, 1),
        };
        bytes.push(byte);
        text = &text[length..];
    }
    Some(bytes)
}

fn entry(line: &str) -> Option<(&str, FileContent)> {
    let (path, rest) =
        line.split_once(char::is_whitespace).map_or((line, ""), |(path, rest)| (path, rest.trim_start()));
    let content = match rest.strip_prefix("error") {
        Some(errno) => FileContent::Error(Errno::from_raw_os_error(
            errno.trim().parse().ok().filter(|n| (1..4096).contains(n))?,
        )),
        None if rest.is_empty() && path.ends_with('/') => FileContent::Folder,
        None => FileContent::Bytes(unescaped(rest.strip_prefix('"')?.strip_suffix('"')?.as_bytes())?),
    };
    path.starts_with('/').then_some((path, content))
}

impl Simulation {
    /// A node whose files are those of a dump, as `smitap dump` writes one. Its values stand still.
    pub fn from_dump(text: &str) -> Result<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        let mut lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        match lines.next().map(|(line, _)| line.split_whitespace().collect::<Vec<_>>()).as_deref() {
            Some([HEADER, VERSION]) => {}
            Some([HEADER, newer]) => {
                return Err(Error::Option(format!(
                    "the dump has version {newer:?}, which needs a newer smitap"
                )));
            }
            _ => {
                return Err(Error::Option(format!(
                    "it is no dump: the first line is not \"{HEADER} {VERSION}\""
                )));
            }
        }
        let simulation = Self::default();
        for (line, number) in lines {
            if line == "end" {
                return Ok(simulation);
            }
            let (path, content) = entry(line).ok_or_else(|| {
                Error::Option(format!("line {number} of the dump is not PATH \"BYTES\", PATH error N or FOLDER/; was it wrapped or cut?"))
            })?;
            simulation.change(|state| state.put(path.into(), None, content));
        }
        Err(Error::Option("the dump is cut short: its last line is not \"end\"".into()))
    }

    pub(super) fn from_dump_file(path: &str) -> Result<Self> {
        let refusal = |reason: &dyn std::fmt::Display| Error::Option(format!("{path:?}: {reason}"));
        let file = std::fs::File::open(path).map_err(|error| {
            let models: Vec<_> = MODELS.iter().map(|model| model.word).collect();
            refusal(&format_args!("it is no model ({}) and no dump: {error}", models.join(", ")))
        })?;
        let mut bytes = Vec::new();
        file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|error| refusal(&error))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(refusal(&"a dump holds at most 64 MB"));
        }
        let text = str::from_utf8(&bytes)
            .map_err(|_| refusal(&"a dump is UTF-8 text, and this file has another encoding"))?;
        Self::from_dump(text).map_err(|error| refusal(&error))
    }
}
