//! A program on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use rustix::pty::{OpenptFlags, grantpt, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::{Background, heed_signals};

/// A running program, and the terminal that it controls.
pub struct Terminal {
    /// The program.
    pub process: Background,
    master: File,
    written: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    /// Starts a command in a session of its own, on a terminal of this size.
    pub fn start(mut command: Command, columns: u16, rows: u16) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(openpt(flags).expect("a pseudo-terminal"));
        grantpt(&master).and_then(|()| unlockpt(&master)).expect("its other side");
        let side = || ioctl_tiocgptpeer(&master, flags).expect("its other side");
        resize(&master, columns, rows);
        heed_signals(&mut command).env("TERM", "xterm-256color").stdin(side()).stdout(side()).stderr(side());
        let take_control = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: the closure makes two system calls, and neither allocates nor locks.
        let process = Background::spawn(unsafe { command.pre_exec(take_control) });
        let written = Arc::<Mutex<Vec<u8>>>::default();
        let (mut output, sink) = (master.try_clone().expect("a descriptor"), written.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 1 << 14];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                sink.lock().expect("no panic").extend(&bytes[..length]);
            }
        });
        Self { process, master, written }
    }

    /// All that the program has written.
    pub fn written(&self) -> Vec<u8> {
        self.written.lock().expect("no panic").clone()
    }

    /// Types these bytes.
    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).expect("an open terminal");
    }

    /// Changes the size, as dragging a window's corner does.
    pub fn resize(&self, columns: u16, rows: u16) {
        resize(&self.master, columns, rows);
    }

    /// Whether it echoes and edits lines, as a shell expects.
    pub fn is_cooked(&self) -> bool {
        tcgetattr(&self.master)
            .expect("its modes")
            .local_modes
            .contains(LocalModes::ECHO | LocalModes::ICANON)
    }
}

fn resize(terminal: &File, ws_col: u16, ws_row: u16) {
    tcsetwinsize(terminal, Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 }).expect("a new size");
}
