//! Settings that last for a while, after which the old ones come back.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustix::io::Errno;
use smitap_core::{Metric, Status};

use super::abandoned;
use super::control::{Control, DEFAULT, control, controls, setting};
use super::saved::SavedFile;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::event::names::Names;
use crate::os::file_lock::FileLock;
use crate::os::files::FileWrite;
use crate::os::fork::{fork_generation, watch_forks};
use crate::os::watchdog::Watchdog;
use crate::source::sysfs::{ControlGroup, ControlState, PERF_LEVELS, gap_of_write};

/// One control on one GPU.
#[derive(Clone, Debug)]
struct Target {
    event: Event,
    /// None gives the control back to the driver.
    value: Option<i64>,
    /// The value as the user gave it.
    text: String,
}

impl Target {
    fn refuse_loss(&self, control: &Control, before: &ControlState) -> Result<()> {
        let Self { event, text, .. } = self;
        let refusal =
            |loss| Error::NotASetting(format!("{event} could not be put back after {text}: {loss}"));
        before.loss(control.key, control.value).map_or(Ok(()), |loss| Err(refusal(loss)))
    }
}

/// The name of the performance level that a control sets, if it sets one.
fn level_of(control: &Control) -> Option<&'static str> {
    control
        .value
        .filter(|_| control.key.metric() == Metric::PerfLevel)
        .map(|number| PERF_LEVELS[number as usize])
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
                let control = control(names, &event, setting(names, &event, text)?)?;
                let target = Target { event: event.clone(), value: control.value, text: (*text).into() };
                // While a guard holds the control, its present state is not the one that will have to come back.
                if abandoned::saved(&control.files).is_none() {
                    target.refuse_loss(&control, &control.state()?)?;
                }
                targets.push(target);
            }
        }
        let settings = Self { names: names.clone(), targets };
        settings.refuse_contradiction().map(|()| settings)
    }

    /// Each control on each GPU, with its value in the event's unit or [`DEFAULT`].
    pub fn values(&self) -> impl Iterator<Item = (&Event, i64)> {
        self.targets.iter().map(|target| (&target.event, target.value.unwrap_or(DEFAULT)))
    }

    /// Writes them. If a write is refused, the others are undone.
    pub fn apply(&self) -> Result<SettingsGuard> {
        let controls = self.controls()?;
        let locks = self.lock(&controls)?;
        controls.iter().try_for_each(|control| abandoned::restore_locked(&control.files))?;
        // Only now is it certain that the present values are not another run's.
        let undo = |(target, control): (&Target, &Control)| {
            let before = control.state()?;
            target.refuse_loss(control, &before)?;
            let writes =
                control.files.writes(&before.restoring(control.key)).map_err(|gap| control.refusal(gap))?;
            Ok(Undo { before, writes, is_due: false })
        };
        let undos = self.targets.iter().zip(&controls).map(undo).collect::<Result<Vec<_>>>()?;

        let mut old_values = BTreeMap::<_, Vec<_>>::new();
        for (control, undo) in controls.iter().zip(&undos).rev() {
            if let Some(saved) = SavedFile::of(&control.files) {
                old_values.entry(saved.path).or_default().extend(undo.before.restoring(control.key));
            }
        }
        let keeper = if self.names.node.is_simulated() || undos.is_empty() {
            Keeper::ThisProcess { _locks: locks }
        } else {
            let writes: Vec<_> = undos.iter().rev().flat_map(|undo| &undo.writes).collect();
            let removed: Vec<_> = old_values.keys().map(String::as_str).collect();
            let held: Vec<_> = locks.iter().filter_map(FileLock::descriptor).collect();
            let context = "cannot start /bin/sh, which would restore the settings after a kill";
            let watchdog = Watchdog::start(&writes, &removed, &held);
            Keeper::Watchdog(watchdog.map_err(|error| Error::System(context.into(), error))?)
        };
        watch_forks();
        let mut guard = SettingsGuard {
            settings: self.clone(),
            undos,
            saved: Vec::new(),
            unsaved: None,
            keeper: Some(keeper),
            generation: fork_generation(),
        };
        // A user who may write the controls but not this folder still has the watchdog.
        for (path, steps) in old_values {
            let saved = SavedFile { path };
            if let Err(error) = saved.store(&self.names.node.files, &steps) {
                guard.unsaved = Some(Error::System(format!("cannot write {}", saved.path), error));
            }
            guard.saved.push(saved);
        }
        guard.write().map(|()| guard)
    }

    fn controls(&self) -> Result<Vec<Control<'_>>> {
        self.targets.iter().map(|target| Control::checked(&self.names, &target.event, target.value)).collect()
    }

    /// A limit or a clock's level needs manual control, so it cannot hold together with a level that pins the clocks.
    fn refuse_contradiction(&self) -> Result<()> {
        let controls = self.controls()?;
        for pinning in controls
            .iter()
            .filter(|one| level_of(one).is_some_and(|name| !["auto", "manual"].contains(&name)))
        {
            let contradicts = |other: &Control| {
                let is_same_gpu = other.files.device.pci == pinning.files.device.pci;
                is_same_gpu
                    && other.files.group == ControlGroup::Clocks
                    && other.value.is_some()
                    && level_of(other).is_none()
            };
            if let (Some(other), Some(level)) = (controls.iter().position(contradicts), level_of(pinning)) {
                let event = &self.targets[other].event;
                return Err(Error::NotASetting(format!(
                    "{event} cannot be set together with perf_level={level}"
                )));
            }
        }
        Ok(())
    }

    /// Locks every group of controls. The locks are taken in the order of their paths, so that of two runs which start
    /// together one gets them all.
    fn lock(&self, controls: &[Control]) -> Result<Vec<FileLock>> {
        let mut wanted = BTreeMap::new();
        for (target, control) in self.targets.iter().zip(controls) {
            let path = control.files.main_file().map_err(|gap| control.refusal(gap))?;
            wanted.entry(path).or_insert((target, control));
        }
        let lock = |(path, (target, control)): (String, (&Target, &Control))| {
            FileLock::new(&self.names.node.files, &path).map_err(|errno| match errno {
                Errno::WOULDBLOCK => {
                    let reason = "another run holds a setting of it; wait for that run, or if it is a rank of \
                        this job, let one process set each GPU";
                    Error::Unavailable { event: target.event.to_string(), status: Status::Busy, reason: reason.into() }
                }
                errno => control.refusal(gap_of_write(errno)),
            })
        };
        wanted.into_iter().map(lock).collect()
    }
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.values()).finish()
    }
}

#[derive(Debug)]
struct Undo {
    before: ControlState,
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
    /// The files that hold the old values, and why one could not be written.
    saved: Vec<SavedFile>,
    unsaved: Option<Error>,
    /// None once the old settings are back.
    keeper: Option<Keeper>,
    generation: u32,
}

/// Why a guard's old values are not on file, if they are not. A kill of the whole cgroup would then leave its settings.
pub fn unsaved(guard: &SettingsGuard) -> Option<&Error> {
    guard.unsaved.as_ref()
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
        for ((target, control), undo) in settings.targets.iter().zip(settings.controls()?).zip(&self.undos) {
            target.refuse_loss(&control, &undo.before)?;
        }
        // The clocks would otherwise keep a part of the values before.
        self.write_back(|undo| matches!(undo.before, ControlState::Clocks(_)))?;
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

    /// Writes the settings. Those that give the clocks back to the driver come first, since they would undo the clocks'
    /// other values. Those other values come next, since only they can still be refused by the driver.
    fn write(&mut self) -> Result<()> {
        let controls = self.settings.controls()?;
        let turn = |control: &Control| match control.files.group {
            ControlGroup::Clocks if control.value.is_none() || level_of(control) == Some("auto") => 0,
            ControlGroup::Clocks => 1,
            ControlGroup::Cap | ControlGroup::Fan => 2,
        };
        for wanted in 0..=2 {
            for (control, undo) in
                controls.iter().zip(&mut self.undos).filter(|(control, _)| turn(control) == wanted)
            {
                control.write(&undo.before, &mut undo.is_due)?;
            }
        }
        Ok(())
    }

    /// Restores the old values that `wanted` accepts. One GPU that fails must not keep the others from their old
    /// values.
    fn write_back(&self, wanted: impl Fn(&Undo) -> bool) -> Result<()> {
        let mut result = Ok(());
        for (target, undo) in self.settings.targets.iter().zip(&self.undos).rev() {
            for write in undo.writes.iter().filter(|_| undo.is_due && wanted(undo)) {
                let failure =
                    |errno: Errno| Error::System(format!("cannot restore {}", target.event), errno.into());
                result = result.and(write.apply(&self.settings.names.node.files).map_err(failure));
            }
        }
        result
    }

    fn undo(&mut self) -> Result<()> {
        if !self.is_in_charge() {
            return Ok(());
        }
        let keeper = self.keeper.take();
        self.write_back(|_| true)?;
        self.saved.iter().for_each(|saved| saved.remove(&self.settings.names.node.files));
        if let Some(Keeper::Watchdog(watchdog)) = keeper {
            watchdog.dismiss();
        }
        Ok(())
    }
}

impl Drop for SettingsGuard {
    fn drop(&mut self) {
        let _ = self.undo();
    }
}
