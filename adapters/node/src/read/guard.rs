//! Settings that last for a while, after which the old ones come back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use smitap_core::{Gap, Status};

use super::control::{control, controls, setting};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::event::names::Names;
use crate::event::reason::unavailable;
use crate::os::file_lock::FileLock;
use crate::os::files::FileWrite;
use crate::os::fork::{fork_generation, watch_forks};
use crate::os::watchdog::Watchdog;
use crate::source::sysfs::{ControlFiles, gap_of_write};

/// How long a lock is waited for. The watchdog of a run that has just ended holds it for a moment more.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(5);

/// One control on one GPU.
#[derive(Clone, Debug)]
struct Target {
    event: Event,
    value: i64,
    writes: Vec<FileWrite>,
}

/// Values for controls, which have passed their checks and have not been written.
#[derive(Clone)]
pub struct Settings {
    names: Arc<Names>,
    targets: Vec<Target>,
}

impl Settings {
    pub(crate) fn new(names: &Arc<Names>, wanted: &[(&str, &str)], gpus: Option<&str>) -> Result<Self> {
        let mut targets = Vec::<Target>::new();
        for (name, text) in wanted {
            // A qualifier names its own device.
            for event in controls(names, name, gpus.filter(|_| !name.contains(':')))? {
                if targets.iter().any(|earlier| earlier.event == event) {
                    return Err(Error::Option(format!("{event} is set twice")));
                }
                let value = setting(names, &event, text)?;
                let control = control(names, &event, value)?;
                if let Some(loss) = control.files.loss(control.value) {
                    return Err(Error::NotASetting(format!(
                        "{event} could not be put back after {text}: {loss}"
                    )));
                }
                let writes =
                    control.files.setting(control.value).map_err(|gap| refusal(names, &event, gap))?;
                targets.push(Target { value: control.value.unwrap_or(value), event, writes });
            }
        }
        Ok(Self { names: names.clone(), targets })
    }

    /// Each control on each GPU, with its value in the event's unit or [`DEFAULT`](crate::DEFAULT).
    pub fn values(&self) -> impl Iterator<Item = (&Event, i64)> {
        self.targets.iter().map(|target| (&target.event, target.value))
    }

    /// Writes them. If a write is refused, the others are undone.
    pub fn apply(&self) -> Result<SettingsGuard> {
        let locks = self.lock()?;
        // Only now is it certain that the present values are not another run's.
        let restoring = |target: &Target| {
            let writes = self.files_of(target).restoring();
            writes
                .map(|writes| Undo { writes, is_due: false })
                .map_err(|gap| refusal(&self.names, &target.event, gap))
        };
        let undos = self.targets.iter().map(restoring).collect::<Result<Vec<_>>>()?;
        let keeper = if self.names.node.is_simulated() || undos.is_empty() {
            Keeper::ThisProcess { _locks: locks }
        } else {
            let writes: Vec<_> = undos.iter().rev().flat_map(|undo| &undo.writes).collect();
            let held: Vec<_> = locks.iter().filter_map(FileLock::descriptor).collect();
            let context = "cannot start /bin/sh, which would restore the settings after a kill";
            Keeper::Watchdog(
                Watchdog::start(&writes, &held).map_err(|error| Error::System(context.into(), error))?,
            )
        };
        watch_forks();
        let mut guard = SettingsGuard {
            settings: self.clone(),
            undos,
            keeper: Some(keeper),
            generation: fork_generation(),
        };
        guard.write().map(|()| guard)
    }

    fn files_of(&self, target: &Target) -> ControlFiles<'_> {
        let (key, device) =
            target.event.key().zip(target.event.device()).expect("a control has passed its checks");
        ControlFiles { files: &self.names.node.files, key, device: &self.names.devices()[device] }
    }

    /// The locks are taken in the order of their paths, so that of two runs which start together one gets them all.
    fn lock(&self) -> Result<Vec<FileLock>> {
        let (names, mut wanted) = (&self.names, std::collections::BTreeMap::new());
        for target in &self.targets {
            let path = self.files_of(target).main_file().map_err(|gap| refusal(names, &target.event, gap))?;
            wanted.entry(path).or_insert(&target.event);
        }
        let deadline = Instant::now() + if names.node.is_simulated() { Duration::ZERO } else { PATIENCE };
        let lock = |(path, event): (String, &Event)| loop {
            match FileLock::try_new(&names.node.files, &path) {
                Err(Errno::WOULDBLOCK) if Instant::now() < deadline => std::thread::sleep(RETRY),
                Err(Errno::WOULDBLOCK) => {
                    let reason = "another run holds a setting of it; wait for that run, or if it is a rank of \
                        this job, let one process set each GPU";
                    return Err(Error::Unavailable {
                        event: event.to_string(),
                        status: Status::Busy,
                        reason: reason.into(),
                    });
                }
                result => return result.map_err(|errno| refusal(names, event, gap_of_write(errno))),
            }
        };
        wanted.into_iter().map(lock).collect()
    }
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.values()).finish()
    }
}

fn refusal(names: &Names, event: &Event, gap: Gap) -> Error {
    unavailable(names, event, gap.status())
}

#[derive(Debug)]
struct Undo {
    writes: Vec<FileWrite>,
    /// Whether the control has been written to.
    is_due: bool,
}

/// Who holds the locks.
#[derive(Debug)]
enum Keeper {
    Watchdog(Watchdog),
    /// A simulated node ends with its process, and so needs no watchdog.
    ThisProcess {
        _locks: Vec<FileLock>,
    },
}

/// Settings that are in force. The old ones come back when it is dropped, or when the process ends in any way, `kill -9`
/// included. Until then, no other guard of any process can set the same controls. A forked child has no part in it.
#[derive(Debug)]
#[must_use = "the old settings come back as soon as this is dropped"]
pub struct SettingsGuard {
    settings: Settings,
    /// One for each of the settings' targets.
    undos: Vec<Undo>,
    /// None once the old settings are back.
    keeper: Option<Keeper>,
    generation: u32,
}

impl SettingsGuard {
    /// What it has set.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Writes other values to the same controls. What comes back at the end is still what was there at first.
    pub fn switch_to(&mut self, settings: &Settings) -> Result<()> {
        let events =
            |settings: &Settings| settings.values().map(|(event, _)| event.clone()).collect::<Vec<_>>();
        if !Arc::ptr_eq(&settings.names, &self.settings.names) || events(settings) != events(&self.settings) {
            return Err(Error::Option("a guard can switch only to other values of its own controls".into()));
        } else if !self.is_in_charge() {
            return Err(Error::Option(
                "the guard belongs to the parent process, or its descriptor was closed".into(),
            ));
        }
        self.settings = settings.clone();
        self.write()
    }

    /// Puts the old settings back, as dropping does, and reports a failure. The watchdog then goes on trying.
    pub fn restore(mut self) -> Result<()> {
        self.undo()
    }

    fn is_in_charge(&self) -> bool {
        let has_fired = matches!(&self.keeper, Some(Keeper::Watchdog(watchdog)) if watchdog.has_fired());
        self.keeper.is_some() && self.generation == fork_generation() && !has_fired
    }

    fn write(&mut self) -> Result<()> {
        let names = &self.settings.names;
        for (target, undo) in self.settings.targets.iter().zip(&mut self.undos) {
            for write in &target.writes {
                write.apply(&names.node.files).map_err(|errno| match errno {
                    Errno::INVAL => Error::NotASetting(format!(
                        "the driver refuses {:?} for {}",
                        write.text, target.event
                    )),
                    errno => refusal(names, &target.event, gap_of_write(errno)),
                })?;
                undo.is_due = true;
            }
        }
        Ok(())
    }

    fn undo(&mut self) -> Result<()> {
        if !self.is_in_charge() {
            return Ok(());
        }
        let mut result = Ok(());
        // One GPU that fails must not keep the others from their old values.
        for (target, undo) in
            self.settings.targets.iter().zip(&self.undos).rev().filter(|(_, undo)| undo.is_due)
        {
            for write in &undo.writes {
                let failure =
                    |errno: Errno| Error::System(format!("cannot restore {}", target.event), errno.into());
                result = result.and(write.apply(&self.settings.names.node.files).map_err(failure));
            }
        }
        if let (Some(Keeper::Watchdog(watchdog)), Ok(())) = (self.keeper.take(), &result) {
            watchdog.dismiss();
        }
        result
    }
}

impl Drop for SettingsGuard {
    fn drop(&mut self) {
        let _ = self.undo();
    }
}
