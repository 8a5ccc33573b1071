//! Settings that a guard has left behind, because its program and its watchdog were both killed.
//!
//! They are those whose old values are on file while nobody holds their lock.

use super::saved::{SavedFile, folder};
use crate::error::{Error, Result};
use crate::os::file_lock::FileLock;
use crate::source::node::Node;
use crate::source::sysfs::{ControlFiles, ControlGroup, gap_of_write};

/// The groups that a guard holds or has left behind, each with its file.
fn on_file(node: &Node) -> Vec<(ControlFiles<'_>, SavedFile)> {
    let files = &node.files;
    if files.list(&folder(files)).is_empty() {
        return Vec::new();
    }
    let gpus = node.devices.iter().filter(|device| device.partition == 0);
    let groups = gpus.flat_map(|device| ControlGroup::ALL.map(|group| ControlFiles { files, group, device }));
    groups.filter_map(|control| Some((control, saved(&control)?))).collect()
}

/// The file of a group's old values, if a guard holds the group or has left it behind.
pub(super) fn saved(control: &ControlFiles) -> Option<SavedFile> {
    SavedFile::of(control).filter(|saved| !saved.load(control).is_empty())
}

/// Whether a group's old values are on file while nobody holds its lock. A guard removes its file before it lets go of
/// the lock, so the file is looked for again after the lock.
pub(super) fn is_abandoned(control: &ControlFiles) -> bool {
    control.main_file().is_ok_and(|path| !FileLock::is_held(control.files, &path)) && saved(control).is_some()
}

fn subject(control: &ControlFiles) -> String {
    format!("the {} that a killed run had set on device {}", control.group.name(), control.device.index)
}

/// Each device that has such settings, with a sentence for people. It needs no permission, and wakes no GPU.
pub fn find(node: &Node) -> Vec<(usize, String)> {
    let describe = |control: ControlFiles| {
        let remedy = "the next --set or smitap job end, as root, puts the old values back";
        (control.device.index, format!("a killed run has left its {} set; {remedy}", control.group.name()))
    };
    on_file(node).into_iter().map(|(control, _)| control).filter(is_abandoned).map(describe).collect()
}

/// Writes a group's old values back, if any are on file. The caller holds the group's lock.
pub(super) fn restore_locked(control: &ControlFiles) -> Result<()> {
    let Some(saved) = saved(control) else { return Ok(()) };
    let failure = |reason: String| {
        Error::System(
            format!("cannot undo {}, whose old values are in {}", subject(control), saved.path),
            std::io::Error::other(reason),
        )
    };
    let writes = control.writes(&saved.load(control)).map_err(|gap| failure(gap.status().to_string()))?;
    // A write that fails must not keep the later ones from being made.
    let outcomes: Vec<_> = writes.iter().map(|write| write.apply(control.files)).collect();
    outcomes.into_iter().collect::<Result<(), _>>().map_err(|errno| failure(errno.to_string()))?;
    saved.remove(control.files);
    Ok(())
}

pub(super) fn restore_one(control: &ControlFiles) -> Result<()> {
    let lock = control.main_file().and_then(|path| FileLock::new(control.files, &path).map_err(gap_of_write));
    let refusal = |gap: smitap_core::Gap| {
        Error::Option(format!("cannot undo {}: its file is {}", subject(control), gap.status()))
    };
    lock.map_err(refusal).and_then(|_lock| restore_locked(control))
}

/// Undoes all such settings of the node, and returns a sentence for each that says how it went.
pub fn restore(node: &Node) -> Vec<String> {
    let undo = |control: ControlFiles| {
        restore_one(&control)
            .map_or_else(|error| error.to_string(), |()| format!("undid {}", subject(&control)))
    };
    on_file(node).into_iter().map(|(control, _)| control).filter(is_abandoned).map(undo).collect()
}
