//! What a guest in someone else's process needs from the system: time, threads, files and the environment.

pub mod cancel;
pub mod clock;
pub mod descriptor;
pub mod env;
pub mod errno;
pub mod file_lock;
pub mod files;
pub mod fork;
pub mod futex;
pub mod launch;
pub mod launchers;
pub mod memfd;
pub mod output_name;
pub mod shm;
pub mod signals;
pub mod socket;
pub mod thread;
pub mod watchdog;
