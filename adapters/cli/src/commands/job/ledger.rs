//! The folder that holds a file for each running job. `job` writes it, and `serve` reads it.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{FlockOperation, flock};
use serde_json::{Value, from_value, json};
use smitap::{Device, Smitap};
use smitap_core::energy::{Checkpoint, Energy, Verdict};

use super::host::HostBegin;

const DEFAULT_FOLDER: &str = "/run/smitap/jobs";
const FORMAT: u64 = 1;
/// Each byte may take three in a file's name, which has at most 255.
pub const MAX_ID_BYTES: usize = 80;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// What `job begin` found.
#[derive(Clone, Debug)]
pub struct Entry {
    pub id: String,
    pub user: String,
    /// See [`boot_of`].
    pub boot: String,
    /// When it began, by `CLOCK_BOOTTIME` and in seconds since 1970.
    pub time_ns: u64,
    pub unix_s: f64,
    pub packages: Vec<Held>,
    pub host: Vec<HostBegin>,
}

/// A package of which the job has all or a part.
#[derive(Clone, Debug)]
pub struct Held {
    /// The address of the device that reports its energy.
    pub pci: String,
    pub devices: Vec<usize>,
    /// Its devices that are not the job's.
    pub others: Vec<usize>,
    /// Whether another job has had a device of it at the same time.
    pub overlapped: bool,
    pub rated_watts: u16,
    /// The counter at the job's begin, or why there is none.
    pub begin: Result<Checkpoint, String>,
}

impl Held {
    pub fn owner<'a>(&self, node: &'a Smitap) -> Option<&'a Device> {
        node.devices().iter().find(|device| device.pci.to_string() == self.pci)
    }

    /// What the package has used up to a later checkpoint, and in how many ns.
    pub fn energy_until(&self, end: &Checkpoint) -> Option<(Energy, u64)> {
        let (energy, ns) = self.begin.as_ref().ok()?.energy_until(end, self.rated_watts);
        Some((energy.doubted(Verdict::SHARED, self.overlapped || !self.others.is_empty()), ns))
    }

    fn to_json(&self) -> Value {
        let begin = self.begin.as_ref().map_or_else(
            |reason| json!(reason),
            |at| json!([at.time_ns, at.microjoules, at.microwatts, at.system_ns, at.firmware_ns]),
        );
        json!([self.pci, self.devices, self.others, self.overlapped, self.rated_watts, begin])
    }

    fn from_json(value: Value) -> serde_json::Result<Self> {
        let (pci, devices, others, overlapped, rated_watts, begin) = from_value(value)?;
        let begin = match begin {
            Value::String(reason) => Err(reason),
            numbers => {
                let (time_ns, microjoules, microwatts, system_ns, firmware_ns) = from_value(numbers)?;
                Ok(Checkpoint { time_ns, microjoules, microwatts, system_ns, firmware_ns })
            }
        };
        Ok(Self { pci, devices, others, overlapped, rated_watts, begin })
    }
}

impl Entry {
    fn to_json(&self) -> Value {
        json!({
            "format": FORMAT,
            "id": self.id,
            "user": self.user,
            "boot": self.boot,
            "time_ns": self.time_ns,
            "unix_s": self.unix_s,
            "packages": self.packages.iter().map(Held::to_json).collect::<Value>(),
            "host": self.host.iter().map(HostBegin::to_json).collect::<Value>(),
        })
    }

    fn read(path: &Path) -> Result<Self> {
        // Opening a pipe would otherwise wait for a writer.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path)?;
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        let value: Value = serde_json::from_slice(&bytes)?;
        if value["format"] != FORMAT {
            bail!("it is not of format {FORMAT}");
        }
        let member = |key: &str| value[key].clone();
        let packages: Vec<Value> = from_value(member("packages"))?;
        let host: Vec<Value> = from_value(member("host"))?;
        Ok(Self {
            host: host.into_iter().map(HostBegin::from_json).collect::<Result<_, _>>()?,
            id: from_value(member("id"))?,
            user: from_value(member("user"))?,
            boot: from_value(member("boot"))?,
            time_ns: from_value(member("time_ns"))?,
            unix_s: from_value(member("unix_s"))?,
            packages: packages.into_iter().map(Held::from_json).collect::<Result<_, _>>()?,
        })
    }
}

/// What must be the same for two readings of a counter to be compared: the boot, and whether the node is real.
pub fn boot_of(node: &Smitap) -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{}{}", boot.trim(), if node.is_simulated() { " simulated" } else { "" })
}

pub struct Ledger {
    folder: PathBuf,
}

impl Ledger {
    pub fn from_environment() -> Self {
        let named = std::env::var_os("SMITAP_JOBS_DIR").filter(|folder| !folder.is_empty());
        Self { folder: named.map_or_else(|| DEFAULT_FOLDER.into(), PathBuf::from) }
    }

    /// Any id gives a plain name inside the folder, and no two give the same.
    fn path(&self, id: &str) -> PathBuf {
        let encoded = |byte: u8| match byte {
            b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'_' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        self.folder.join(id.bytes().map(encoded).collect::<String>() + ".job")
    }

    /// Makes the folder, and keeps other writers out until the result is dropped.
    pub fn lock(&self) -> Result<File> {
        let locked = || -> io::Result<File> {
            // `serve` runs as another user, whatever mask the scheduler has.
            let mask = rustix::process::umask(0o022.into());
            let made = DirBuilder::new().recursive(true).mode(0o755).create(&self.folder);
            rustix::process::umask(mask);
            made?;
            // Nobody else may open it, so nobody else can hold up a prolog.
            let mut options = File::options();
            options.create(true).append(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
            let file = options.open(self.folder.join(".lock"))?;
            flock(&file, FlockOperation::LockExclusive)?;
            Ok(file)
        };
        locked()
            .with_context(|| format!("cannot use {} (SMITAP_JOBS_DIR names another)", self.folder.display()))
    }

    /// The jobs whose files can be read, the earliest first.
    pub fn entries(&self) -> Vec<Entry> {
        let paths = self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let read = |path: PathBuf| Entry::read(&path).ok().filter(|entry| self.path(&entry.id) == path);
        let mut entries: Vec<_> = paths
            .filter(|path| path.extension().is_some_and(|ending| ending == "job"))
            .filter_map(read)
            .collect();
        entries.sort_by_key(|entry| entry.time_ns);
        entries
    }

    /// Replaces the job's file at once, so that a reader sees it whole.
    pub fn store(&self, entry: &Entry) -> Result<()> {
        let path = self.path(&entry.id);
        let stored = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(entry.to_json().to_string().as_bytes())?;
            file.as_file().set_permissions(Permissions::from_mode(0o644))?;
            file.persist(&path)?;
            Ok(())
        };
        stored().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Removes a job's file, and returns what it held.
    pub fn take(&self, id: &str) -> Result<Entry> {
        let path = self.path(id);
        let entry = Entry::read(&path);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                bail!("the job has no begin, or the node has been rebooted since")
            }
            removed => removed.with_context(|| format!("cannot remove {}", path.display()))?,
        }
        entry.with_context(|| format!("{} is damaged", path.display()))
    }
}
