//! The file in which a guard notes the writes that would undo its settings.
//!
//! It outlasts a kill of the whole cgroup, which also ends the watchdog. Each line is the name of one of the GPU's
//! files and the text for it. Only a group's own files are taken from it, so it cannot direct root's writes elsewhere.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

use crate::os::env::variable;
use crate::os::files::{Files, PAGE};
use crate::source::sysfs::{ControlFiles, WriteStep};

const DEFAULT_FOLDER: &str = "/run/smitap/settings";

/// The folder of these files. A simulated node has the default folder among its own files.
pub fn folder(files: &Files) -> String {
    let named = variable("SMITAP_SETTINGS_DIR").filter(|_| files.simulation.is_none());
    // The watchdog works in another folder than its program.
    let named = named.and_then(|folder| std::path::absolute(folder).ok());
    named.map_or(DEFAULT_FOLDER.into(), |folder| folder.to_string_lossy().into())
}

/// The old values of one group of controls on one GPU.
#[derive(Debug)]
pub struct SavedFile {
    pub path: String,
}

impl SavedFile {
    /// The file for a group of controls. A reboot or a reload of the driver resets the settings, so the name has the
    /// boot's id and the control's inode.
    pub fn of(control: &ControlFiles) -> Option<Self> {
        let ControlFiles { files, group, device } = control;
        let inode = match files.simulation {
            Some(_) => 0,
            None => rustix::fs::stat(control.main_file().ok()?).ok()?.st_ino,
        };
        let boot = files.line("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Some(Self { path: format!("{}/{}-{}-{inode}-{boot}", folder(files), device.pci, group.name()) })
    }

    /// The writes that the file lists, or none if there is no such file.
    pub fn load(&self, control: &ControlFiles) -> Vec<WriteStep> {
        // Opening a pipe would wait for a writer.
        let is_plain = control.files.simulation.is_some()
            || fs::symlink_metadata(&self.path).is_ok_and(|file| file.is_file());
        let bytes = is_plain.then(|| control.files.read(&self.path).ok()).flatten().unwrap_or_default();
        let step = |line: &str| {
            let (name, text) = line.split_once(' ')?;
            Some((*control.group.files().iter().find(|own| **own == name)?, text.into()))
        };
        String::from_utf8_lossy(&bytes).lines().filter_map(step).collect()
    }

    /// Writes the file. Call it only with the group's lock held.
    pub fn store(&self, files: &Files, steps: &[WriteStep]) -> io::Result<()> {
        let text: String = steps.iter().map(|(name, text)| format!("{name} {text}\n")).collect();
        if files.simulation.is_some() {
            return Ok(files.write(&self.path, &text)?);
        }
        // Passing the limit on file size would raise SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < PAGE as u64) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Path::new(&self.path).parent().map_or(Ok(()), make_folder)?;
        self.remove(files);
        let mut file = File::create_new(&self.path)?;
        file.set_permissions(Permissions::from_mode(0o644))?;
        file.write_all(text.as_bytes())
    }

    pub fn remove(&self, files: &Files) {
        let _ = match files.simulation {
            Some(_) => files.write(&self.path, "").map_err(io::Error::from),
            None => fs::remove_file(&self.path),
        };
    }
}

/// `health` and `serve` may run as other users, so what is made here is readable whatever the program's mask is.
fn make_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    folder.parent().map_or(Ok(()), make_folder)?;
    match fs::create_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| fs::set_permissions(folder, Permissions::from_mode(0o755))),
    }
}
