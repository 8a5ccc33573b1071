//! What a guest in someone else's process needs from the system: time, threads, files and the environment.

pub mod cancel;
pub mod chunks;
pub mod clock;
mod cpus;
pub mod descriptor;
pub mod doorbell;
pub mod env;
pub mod errno;
pub mod file_lock;
pub mod files;
pub mod fork;
pub mod futex;
pub mod launch;
pub mod launchers;
pub mod memfd;
mod numbers;
pub mod output_name;
pub mod pages;
pub mod process;
pub mod shm;
pub mod signals;
pub mod socket;
pub mod spare_table;
pub mod thread;
pub mod watchdog;
