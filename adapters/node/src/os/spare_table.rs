//! Lets a process that has used up its descriptors still tell its recorder of its regions.

use std::ffi::{c_int, c_void};

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;

use super::pages::map_private;
use super::signals::BlockedSignals;

const STACK_BYTES: usize = 256 << 10;

/// Whether fewer than two descriptors are free.
pub fn lacks_descriptors() -> bool {
    let open = || eventfd(0, EventfdFlags::CLOEXEC);
    open().and_then(|_first| open()).err() == Some(Errno::MFILE)
}

/// Runs `work`, which may have two descriptors open at a time but must keep none.
///
/// If they are not free, it runs in a kernel task that shares all with this thread but a copy of the table of
/// descriptors. Closing two there leaves the program's own open. This thread sleeps meanwhile, so the task can stand in
/// for it, and the C library never learns of another thread.
pub fn with_two_descriptors(work: &mut dyn FnMut()) {
    extern "C" fn run(work: *mut c_void) -> c_int {
        // SAFETY: the table is this task's own. The pointer is to the caller's `work`, which outlives the task.
        unsafe {
            (0..2).for_each(|number| _ = libc::syscall(libc::SYS_close, number));
            (*work.cast::<&mut dyn FnMut()>())();
        }
        0
    }
    let Some(Ok(stack)) = lacks_descriptors().then(|| map_private(STACK_BYTES)) else { return work() };
    let (mut work, _signals) = (work, BlockedSignals::new());
    let flags = libc::CLONE_VM | libc::CLONE_SIGHAND | libc::CLONE_THREAD | libc::CLONE_VFORK;
    // SAFETY: with `CLONE_VFORK` the call returns only when the task has left the stack. Until then this thread does
    // nothing, so its locals and its thread-local variables have one user.
    let task = unsafe {
        let task = libc::clone(run, stack.byte_add(STACK_BYTES), flags, (&raw mut work).cast());
        rustix::mm::munmap(stack, STACK_BYTES).ok();
        task
    };
    if task < 0 {
        work();
    }
}
