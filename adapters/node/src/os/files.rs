//! The driver's files, real or simulated. All that is above this runs the same on both.

use std::fmt::{Arguments, Debug};
use std::io::{Cursor, Write};
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::fs::{Access, OFlags, RawDir};
use rustix::io::Errno;
use smitap_core::{Claims, Gap};

use super::descriptor::{HeldFile, Inode, Pass, open};
use super::errno::{gap_of, gap_of_read};
use crate::order::Order;

/// The most that sysfs gives for one attribute.
pub const PAGE: usize = 4096;

/// The paths that were opened or listed, with repeats. A folder's path ends in a slash.
pub type PathLog = Arc<Mutex<Vec<String>>>;

/// A tree of files that stands in for the kernel's, with a clock of its own.
pub trait VirtualFiles: Send + Sync {
    fn now_ns(&self) -> u64;
    /// Whether the clock moves only by hand.
    fn is_stopped(&self) -> bool;
    fn pause(&self, time: Duration);
    /// The claims on its devices, which are apart from those on the machine's.
    fn claims(&self) -> Arc<Claims>;
    fn open(&self, path: &str) -> Result<Box<dyn VirtualFile>, Errno>;
    /// Opens a file and reads its start, without allocating. The outer error is the opening's.
    fn open_and_read(&self, path: &str, buffer: &mut [u8]) -> Result<Result<usize, Errno>, Errno>;
    fn visit(&self, folder: &str, visit: &mut dyn FnMut(&str));
    fn write(&self, path: &str, text: &str) -> Result<(), Errno>;
}

/// An open file of such a tree.
pub trait VirtualFile: Send + Sync {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize, Errno>;
}

// As a supertrait, `Debug` would put the code that prints the whole simulation into every program.
impl Debug for dyn VirtualFiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("VirtualFiles")
    }
}

impl Debug for dyn VirtualFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("VirtualFile")
    }
}

#[derive(Clone, Debug, Default)]
pub struct Files {
    pub simulation: Option<Arc<dyn VirtualFiles>>,
    pub log: Option<PathLog>,
}

/// A line for one of the driver's files.
#[derive(Clone, Debug)]
pub struct FileWrite {
    pub path: String,
    pub text: String,
}

impl FileWrite {
    pub fn apply(&self, files: &Files) -> Result<(), Errno> {
        files.write(&self.path, &format!("{}\n", self.text))
    }
}

#[derive(Debug)]
pub enum Handle {
    Real(HeldFile),
    Simulated(Box<dyn VirtualFile>),
}

impl Handle {
    /// None for a simulated file, which no other process has.
    #[inline]
    pub fn inode(&self) -> Option<Inode> {
        match self {
            Self::Real(file) => Some(file.inode()),
            Self::Simulated(_) => None,
        }
    }

    /// A read at offset 0 makes the driver produce the content anew.
    pub fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> Result<usize, Errno> {
        self.read_in(&mut Pass::default(), buffer, offset)
    }

    /// The same as one of a set's reads, which share the proof that their descriptors are still ours.
    #[inline]
    pub fn read_in(&mut self, pass: &mut Pass, buffer: &mut [u8], offset: u64) -> Result<usize, Errno> {
        match self {
            Self::Real(file) => file.read_at(buffer, offset, pass),
            Self::Simulated(file) => file.read_at(buffer, offset),
        }
    }
}

/// Does some work with a path that is put together on the stack, so that a read allocates nothing.
pub(crate) fn with_path<T>(path: Arguments<'_>, work: impl FnOnce(&str) -> T) -> T {
    let mut room = Cursor::new([0; 512]);
    let length = room.write_fmt(path).map_or(0, |()| room.position() as usize);
    work(str::from_utf8(&room.get_ref()[..length]).unwrap_or_default())
}

impl Files {
    /// The time that goes with these files.
    #[inline]
    pub fn now_ns(&self) -> u64 {
        self.simulation.as_ref().map_or_else(super::clock::now_ns, |simulation| simulation.now_ns())
    }

    /// Lets that time pass.
    pub fn pause(&self, time: Duration) {
        self.simulation
            .as_ref()
            .map_or_else(|| std::thread::sleep(time), |simulation| simulation.pause(time));
    }

    fn note(&self, path: impl FnOnce() -> String) {
        if let Some(Ok(mut log)) = self.log.as_ref().map(|log| log.lock()) {
            log.push(path());
        }
    }

    /// Opens a file that will be read again and again.
    pub fn open(&self, path: &str) -> Result<Handle, Errno> {
        self.note(|| path.into());
        match &self.simulation {
            Some(simulation) => simulation.open(path).map(Handle::Simulated),
            None => HeldFile::open(path).map(Handle::Real),
        }
    }

    /// Reads the start of a file once, without allocating.
    pub fn read_into(&self, path: &str, buffer: &mut [u8]) -> Result<usize, Errno> {
        self.open_and_read(path, buffer)?
    }

    /// The same, with what the failure means. That depends on whether it came from the opening or the reading.
    pub fn read_sensor(&self, path: &str, buffer: &mut [u8]) -> Result<usize, Gap> {
        self.open_and_read(path, buffer).map_err(gap_of)?.map_err(gap_of_read)
    }

    fn open_and_read(&self, path: &str, buffer: &mut [u8]) -> Result<Result<usize, Errno>, Errno> {
        self.note(|| path.into());
        if let Some(simulation) = &self.simulation {
            return simulation.open_and_read(path, buffer);
        }
        let file = open(path, OFlags::RDONLY)?;
        Ok(rustix::io::retry_on_intr(|| rustix::io::pread(&file, &mut *buffer, 0)))
    }

    /// Whether a file or a folder is there, without opening it.
    pub fn find(&self, path: &str) -> Result<(), Gap> {
        match &self.simulation {
            Some(simulation) => simulation.open(path).map(drop),
            None => rustix::fs::access(path, Access::EXISTS),
        }
        .map_err(gap_of)
    }

    pub fn read(&self, path: &str) -> Result<Vec<u8>, Errno> {
        // The page is on the heap, since this is called deep inside a stack that may be small.
        let mut page = vec![0; PAGE];
        let length = self.read_into(path, &mut page)?;
        Ok(page[..length].to_vec())
    }

    /// The first line, if the file can be read and it is not blank.
    pub fn line(&self, path: &str) -> Option<String> {
        let bytes = self.read(path).ok()?;
        smitap_core::decode::text::label(&bytes, 0).ok().map(|line| String::from_utf8_lossy(line).into())
    }

    pub fn number(&self, path: &str) -> Option<i64> {
        smitap_core::decode::text::number(&self.read(path).ok()?, 0).ok()
    }

    pub fn write(&self, path: &str, text: &str) -> Result<(), Errno> {
        match &self.simulation {
            Some(simulation) => simulation.write(path, text),
            None => rustix::io::write(open(path, OFlags::WRONLY | OFlags::TRUNC)?, text.as_bytes()).map(drop),
        }
    }

    /// Visits the names in a folder without allocating. A missing folder has none.
    pub fn visit(&self, folder: &str, mut visit: impl FnMut(&str)) {
        self.visit_dyn(folder, &mut visit);
    }

    /// The body of [`visit`](Self::visit). It is not generic, so that a program has one copy of it.
    fn visit_dyn(&self, folder: &str, visit: &mut dyn FnMut(&str)) {
        let mut visit = |name: &str| {
            self.note(|| format!("{folder}/{name}/"));
            visit(name);
        };
        if let Some(simulation) = &self.simulation {
            return simulation.visit(folder, &mut visit);
        }
        let Ok(fd) = open(folder, OFlags::RDONLY | OFlags::DIRECTORY) else { return };
        let mut buffer = [MaybeUninit::uninit(); PAGE];
        let mut entries = RawDir::new(fd, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            entry.file_name().to_str().into_iter().filter(|name| !name.starts_with('.')).for_each(&mut visit);
        }
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let mut names = Vec::new();
        self.visit(folder, |name| names.push(name.to_owned()));
        names.order_with(Ord::cmp);
        names
    }
}
