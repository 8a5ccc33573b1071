//! The library's handles of GPUs, CPU sockets and cores. They change whenever it is started again.

use smitap_core::decode::text;

use super::functions::Function;
use super::library::{Buffer, LibraryHandle, LibraryLock};
use super::locators;
use super::structs::{POINTER, RECORDS, TEXT};
use super::subject::Subject;

const TYPE_GPU: i64 = 1;
const TYPE_SOCKET: i64 = 2;
const TYPE_CORE: i64 = 5;
const PARTITION_BITS: i64 = 0xf << 28;

#[derive(Clone, Copy)]
pub(super) struct Processor {
    pub handle: LibraryHandle,
    /// For a GPU, its `amdsmi_get_gpu_bdf_id` in any of its forms.
    subject: Subject,
    /// What the library answered for the handle: a GPU's `amdsmi_bdf_t`, or a CPU's type and number.
    mark: (i64, i64),
}

impl Processor {
    pub fn is_gpu(&self) -> bool {
        matches!(self.subject, Subject::Gpu(_))
    }

    pub fn is(&self, subject: Subject) -> bool {
        let (Subject::Gpu(theirs), Subject::Gpu(id)) = (self.subject, subject) else {
            return self.subject == subject;
        };
        // Later drivers put the partition in the function's bits, and the library passes that on.
        let partition = (id & PARTITION_BITS) >> 28;
        [id, id | partition, id & !PARTITION_BITS | partition].contains(&theirs)
    }

    /// Whether the handle still stands for it. A shutdown frees the handles, and a later start may reuse one
    /// for another processor. The library checks a handle before it follows it.
    pub fn is_current(&self, locked: &mut LibraryLock, buffer: &mut Buffer) -> bool {
        // SAFETY: the library checks a processor handle before it follows it.
        unsafe { mark(locked, self.handle, self.is_gpu(), buffer) == Some(self.mark) }
    }
}

/// # Safety
/// The handle is one that the locked library gave out, or 0 for a function that takes none.
unsafe fn mark(
    locked: &mut LibraryLock,
    handle: LibraryHandle,
    is_gpu: bool,
    buffer: &mut Buffer,
) -> Option<(i64, i64)> {
    if is_gpu {
        // SAFETY: the caller's terms.
        return Some((TYPE_GPU, unsafe { locked.number(Function::Address, handle, [0; 2], buffer) }.ok()?));
    }
    // SAFETY: the caller's terms.
    let kind = unsafe { locked.number(Function::ProcessorType, handle, [0; 2], buffer) }.ok()?;
    // SAFETY: the caller's terms.
    unsafe { locked.fill(Function::ProcessorIndex, handle, [0; 2], buffer) }.ok()?;
    Some((kind, text::integer(locators::string(buffer.bytes(), locators::spot(TEXT, 0)).ok()?).ok()?))
}

/// # Safety
/// The handle is one that the locked library gave out, or 0 for a function that takes none.
unsafe fn handles(
    locked: &mut LibraryLock,
    function: Function,
    of: LibraryHandle,
    kind: i64,
    buffer: &mut Buffer,
) -> Vec<LibraryHandle> {
    // SAFETY: the caller's terms.
    let end = unsafe { locked.fill(function, of, [kind as u64, 0], buffer) }.unwrap_or(RECORDS);
    let records = buffer.bytes()[RECORDS..end].chunks_exact(POINTER[0].1.into());
    records.filter_map(|record| record.try_into().ok().map(LibraryHandle::from_ne_bytes)).collect()
}

/// Every processor that the library knows now. Its plain list holds only GPUs, and a build without CPU
/// support has no lists by type.
pub(super) fn list(locked: &mut LibraryLock, buffer: &mut Buffer) -> Vec<Processor> {
    let (mut found, mut cores, mut sockets) = (Vec::new(), Vec::new(), 0);
    // SAFETY: the library has just listed the handle, if there is one, under this lock.
    for group in unsafe { handles(locked, Function::Sockets, 0, 0, buffer) } {
        // SAFETY: the library has just listed the handle, if there is one, under this lock.
        for handle in unsafe { handles(locked, Function::Processors, group, 0, buffer) } {
            // SAFETY: the library has just listed the handle, if there is one, under this lock.
            let id = unsafe { locked.number(Function::AddressAndPartition, handle, [0; 2], buffer) };
            // SAFETY: the library has just listed the handle, if there is one, under this lock.
            if let (Ok(id), Some(mark)) = (id, unsafe { mark(locked, handle, true, buffer) }) {
                found.push(Processor { handle, subject: Subject::Gpu(id), mark });
            }
        }
        // SAFETY: the library has just listed the handle, if there is one, under this lock.
        let Some(&handle) =
            unsafe { handles(locked, Function::ProcessorsOfType, group, TYPE_SOCKET, buffer) }.first()
        else {
            continue;
        };
        // SAFETY: the library has just listed the handle, if there is one, under this lock.
        let Some(socket @ (TYPE_SOCKET, number)) = (unsafe { mark(locked, handle, false, buffer) }) else {
            continue;
        };
        found.push(Processor { handle, subject: Subject::Socket(number as u16), mark: socket });
        sockets += 1;
        // SAFETY: the library has just listed the handle, if there is one, under this lock.
        let listed = unsafe { handles(locked, Function::ProcessorsOfType, group, TYPE_CORE, buffer) };
        for (place, handle) in (0..).zip(listed) {
            let subject = Subject::Core(number as u16, place);
            // SAFETY: the library has just listed the handle, if there is one, under this lock.
            cores.extend(unsafe { mark(locked, handle, false, buffer) }.map(|mark| Processor {
                handle,
                subject,
                mark,
            }));
        }
    }
    // The library numbers each socket's cores from 0, cuts the number to 8 bits and reads the kernel's CPU of
    // that number. That CPU is usually on the first socket, but some firmware deals them out in turn.
    let package = |cpu: i64| {
        let file = std::fs::read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"));
        text::number(&file.ok()?, 0).ok()
    };
    let kernel_knows = sockets > 1 && package(cores.len() as i64 - 1).is_some();
    let is_read_truly = |core: &&Processor| {
        let (Subject::Core(socket, _), (_, cpu)) = (core.subject, core.mark) else { return false };
        let is_first =
            || cores.iter().find(|other| other.mark == core.mark).is_some_and(|first| first.is(core.subject));
        cpu < 256 && if kernel_knows { package(cpu) == Some(socket.into()) } else { is_first() }
    };
    found.extend(cores.iter().filter(is_read_truly));
    found
}
