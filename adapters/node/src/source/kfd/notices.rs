//! Thermal throttling notices, from the compute driver's event stream.
//!
//! The driver gives every subscriber a queue of its own. AMD SMI keeps one for the whole process, so a
//! subscription made through it would replace the host program's.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};

use rustix::fs::{Access, FileType};
use rustix::io::Errno;
use smitap_core::Gap;

use crate::os::descriptor::Descriptor;
use crate::os::fork::fork_generation;

const DEVICE: &str = "/dev/kfd";
/// `AMDKFD_IOC_SMI_EVENTS`: type `K`, number 0x1F, with 8 bytes read and written.
const SUBSCRIBE: u32 = 0xc008_4b1f;
/// `KFD_SMI_EVENT_THERMAL_THROTTLE`
const THERMAL_THROTTLE: u32 = 2;

fn refusal(errno: Option<Errno>) -> Gap {
    match errno {
        Some(Errno::ACCESS | Errno::PERM) => Gap::Denied,
        Some(Errno::AGAIN | Errno::BUSY | Errno::MFILE | Errno::NFILE | Errno::NOMEM) => Gap::Busy,
        _ => Gap::Unsupported,
    }
}

/// Whether notices could be had. Opening the compute driver to find out would make this a GPU process.
pub(super) fn available() -> Result<(), Gap> {
    let kind = rustix::fs::stat(DEVICE).map(|node| FileType::from_raw_mode(node.st_mode));
    if kind != Ok(FileType::CharacterDevice) {
        return Err(Gap::Unsupported);
    }
    rustix::fs::access(DEVICE, Access::READ_OK | Access::WRITE_OK).map_err(|errno| refusal(Some(errno)))
}

pub(super) struct Subscription {
    queue: Descriptor,
    /// A forked child shares the queue, and must not take its parent's notices.
    generation: u32,
}

impl Subscription {
    pub fn open(gpu_id: i64) -> Result<Self, Gap> {
        let refused = |error: std::io::Error| refusal(Errno::from_io_error(&error));
        let driver = File::options().read(true).write(true).open(DEVICE).map_err(refused)?;
        let mut arguments = [gpu_id as u32, 0];
        // SAFETY: the request takes two u32, and on success leaves a new descriptor in the second.
        let queue = unsafe {
            if libc::ioctl(driver.as_raw_fd(), SUBSCRIBE as _, arguments.as_mut_ptr()) != 0 {
                return Err(refused(std::io::Error::last_os_error()));
            }
            File::from_raw_fd(arguments[1] as i32)
        };
        let queue = Descriptor::new(queue).map_err(|errno| refusal(Some(errno)))?;
        let mask = 1u64 << (THERMAL_THROTTLE - 1);
        queue.file().map_err(|_| Gap::Lost)?.write_all(&mask.to_ne_bytes()).map_err(refused)?;
        Ok(Self { queue, generation: fork_generation() })
    }

    /// Empties the queue, and returns how many notices it held. Each is one line.
    pub fn drain(&self) -> Result<i64, Gap> {
        if self.generation != fork_generation() {
            return Err(Gap::Lost);
        }
        let mut queue = self.queue.file().map_err(|_| Gap::Lost)?;
        let (mut text, mut notices) = ([0; 1024], 0);
        loop {
            match queue.read(&mut text) {
                Ok(length @ 1..) => notices += text[..length].iter().filter(|byte| **byte == b'\n').count(),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(notices as i64),
                _ => return Err(Gap::Lost),
            }
        }
    }
}
