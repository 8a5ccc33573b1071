//! The folder that holds a file for each running job. `job` writes it, and `serve` reads it.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};
use smitap::job::Launch;
use smitap::{Device, Smitap};
use smitap_core::energy::{Checkpoint, Energy};

use super::host::HostBegin;
use super::identity::Identity;
use super::sums::Sums;

const DEFAULT_FOLDER: &str = "/run/smitap/jobs";
/// Format 1 has lists where format 2 has objects. serde reads a struct from either, by the order of its fields.
const FORMAT: u64 = 2;
/// A file's name has at most 255 bytes, and each byte of an id may become three when it is escaped.
const MAX_ID_BYTES: usize = 80;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// What `job begin` found.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Entry {
    pub id: String,
    pub user: String,
    #[serde(default)]
    pub identity: Identity,
    /// See [`boot_of`].
    pub boot: String,
    /// When it began, by `CLOCK_BOOTTIME` and in seconds since 1970.
    pub time_ns: u64,
    pub unix_s: f64,
    pub packages: Vec<Held>,
    pub host: Vec<HostBegin>,
    /// Whether Slurm gives its devices to no other job until it has ended.
    #[serde(default)]
    pub is_exclusive: bool,
}

/// A package of which the job has all or a part.
#[derive(Clone, Debug, Deserialize, Serialize)]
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
    #[serde(with = "begin")]
    pub begin: Result<Checkpoint, String>,
    #[serde(default)]
    pub share: Option<Share>,
    /// The firmware's running sums at the job's begin.
    #[serde(default)]
    pub sums: Sums,
}

/// A job's share of one package.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Share {
    /// What the job had been charged when its share was last settled.
    pub settled_uj: f64,
    /// The counter at that moment, and the moment by `CLOCK_BOOTTIME`.
    pub counter_uj: u64,
    pub time_ns: u64,
    /// Its part of what the counter has added since.
    pub fraction: f64,
}

/// The content of a job's file.
#[derive(Deserialize, Serialize)]
struct Stored<E> {
    format: u64,
    #[serde(flatten)]
    entry: E,
}

/// Stores a package's begin as its checkpoint, or else as the text of the reason.
mod begin {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use smitap_core::energy::Checkpoint;

    #[derive(Deserialize, Serialize)]
    #[serde(remote = "Checkpoint")]
    struct Fields {
        time_ns: u64,
        microjoules: u64,
        microwatts: Option<u64>,
        system_ns: u64,
        firmware_ns: u64,
    }

    #[derive(Deserialize, Serialize)]
    #[serde(untagged)]
    enum Begin {
        Read(#[serde(with = "Fields")] Checkpoint),
        Missing(String),
    }

    pub fn serialize<S: Serializer>(begin: &Result<Checkpoint, String>, to: S) -> Result<S::Ok, S::Error> {
        begin.clone().map_or_else(Begin::Missing, Begin::Read).serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Result<Checkpoint, String>, D::Error> {
        Ok(match Begin::deserialize(from)? {
            Begin::Read(checkpoint) => Ok(checkpoint),
            Begin::Missing(reason) => Err(reason),
        })
    }
}

impl Held {
    pub fn owner<'a>(&self, node: &'a Smitap) -> Option<&'a Device> {
        node.devices().iter().find(|device| device.pci.to_string() == self.pci)
    }

    /// What the package has used up to a later checkpoint, and in how many ns.
    pub fn energy_until(&self, end: &Checkpoint) -> Option<(Energy, u64)> {
        let (energy, ns) = self.begin.as_ref().ok()?.energy_until(end, self.rated_watts);
        Some((energy.shared(self.overlapped || !self.others.is_empty()), ns))
    }
}

impl Entry {
    pub fn shares_a_package_with(&self, other: &Self) -> bool {
        self.packages.iter().any(|own| other.packages.iter().any(|held| held.pci == own.pci))
    }

    pub fn devices(&self) -> impl Iterator<Item = &usize> {
        self.packages.iter().flat_map(|held| &held.devices)
    }

    /// When it began, or when one of its shares was last settled.
    pub fn changed_ns(&self) -> u64 {
        self.packages.iter().filter_map(|held| Some(held.share?.time_ns)).fold(self.time_ns, u64::max)
    }

    fn read(path: &Path) -> Result<Self> {
        // Opening a pipe would otherwise wait for a writer.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path)?;
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        let stored: Stored<Self> = serde_json::from_slice(&bytes)?;
        if !(1..=FORMAT).contains(&stored.format) {
            bail!("it has format {}, and this release reads 1 to {FORMAT}", stored.format);
        }
        Ok(stored.entry)
    }
}

/// The id that was given, or else the scheduler's.
pub fn job_id(given: &Option<OsString>) -> Result<String> {
    let id = given.as_ref().map(|id| id.to_string_lossy().into_owned()).or(Launch::current().job);
    match id.as_deref().map(str::trim) {
        None | Some("") => bail!("no scheduler has named the job; give its id, as in: smitap job begin 1234"),
        Some(id) if id.len() > MAX_ID_BYTES => bail!("a job's id has at most {MAX_ID_BYTES} bytes"),
        Some(id) => Ok(id.into()),
    }
}

/// Names this boot, and whether the node is simulated. Two readings of a counter are compared only if that is the same.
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
            file.write_all(&serde_json::to_vec(&Stored { format: FORMAT, entry })?)?;
            file.as_file().set_permissions(Permissions::from_mode(0o644))?;
            file.persist(&path)?;
            Ok(())
        };
        stored().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn peek(&self, id: &str) -> Option<Entry> {
        Entry::read(&self.path(id)).ok()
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
