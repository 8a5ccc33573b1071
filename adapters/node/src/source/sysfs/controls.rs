//! Writes to the driver's files, and the writes that undo them.

use std::ops::RangeInclusive;

use rustix::io::Errno;
use smitap_core::{Gap, Key, Metric};

use super::clock_controls::{Clocks, PERF_LEVEL, WriteStep};
use super::rows::PERF_LEVELS;
use super::{FileRequest, Form, clock_limit, overdrive};
use crate::device::Device;
use crate::os::errno::{gap_of, gap_of_read};
use crate::os::files::{FileWrite, Files};

const CAP: &str = "hwmon/*/power1_cap";
const FAN_DUTY: &str = "hwmon/*/pwm1";
const FAN_MODE: &str = "hwmon/*/pwm1_enable";
const MANUAL_FAN: i64 = 1;
const AUTOMATIC_FAN: i64 = 2;
const MICROWATTS: i64 = 1_000_000;

/// What an error from opening or writing a control's file means.
pub(crate) fn gap_of_write(errno: Errno) -> Gap {
    // Containers mount sysfs read-only.
    if errno == Errno::ROFS { Gap::Denied } else { gap_of(errno) }
}

/// Controls whose writes change one another, and that are therefore locked and restored together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ControlGroup {
    Cap,
    Fan,
    Clocks,
}

impl ControlGroup {
    pub const ALL: [Self; 3] = [Self::Cap, Self::Fan, Self::Clocks];

    pub fn of(key: Key) -> Self {
        match key.metric() {
            Metric::PowerCap => Self::Cap,
            Metric::FanSpeed => Self::Fan,
            _ => Self::Clocks,
        }
    }

    pub fn name(self) -> &'static str {
        ["power_cap", "fan", "clocks"][self as usize]
    }

    /// The files that a restore writes to. The first stands for the group.
    pub fn files(self) -> &'static [&'static str] {
        [&[CAP][..], &[FAN_MODE, FAN_DUTY], &[PERF_LEVEL, overdrive::FILE]][self as usize]
    }
}

/// What a group's files showed at one time.
#[derive(Clone, Debug)]
pub(crate) enum ControlState {
    Cap {
        microwatts: i64,
        is_settable: bool,
    },
    /// The duty matters only under manual control.
    Fan {
        mode: i64,
        duty: Option<i64>,
    },
    Clocks(Clocks),
}

impl ControlState {
    /// The writes that set a value whose range has been checked, or with none give the control back to the driver.
    pub fn setting(&self, key: Key, value: Option<i64>) -> Vec<WriteStep> {
        match (self, value) {
            (Self::Cap { microwatts, .. }, _) => vec![(CAP, value.unwrap_or(*microwatts).to_string())],
            (Self::Fan { .. }, Some(duty)) => {
                vec![(FAN_MODE, MANUAL_FAN.to_string()), (FAN_DUTY, duty.to_string())]
            }
            (Self::Fan { .. }, None) => vec![(FAN_MODE, AUTOMATIC_FAN.to_string())],
            (Self::Clocks(clocks), _) => clocks.setting(key, value),
        }
    }

    /// Why a write of this value could not be undone, if it could not.
    pub fn loss(&self, key: Key, value: Option<i64>) -> Option<&'static str> {
        match self {
            Self::Cap { is_settable: false, .. } => {
                Some("the present cap is outside the range that the driver takes")
            }
            Self::Clocks(clocks) => clocks.loss(key, value),
            _ => None,
        }
    }

    /// The writes that bring this state back after a write to a control.
    pub fn restoring(&self, key: Key) -> Vec<WriteStep> {
        match self {
            Self::Cap { microwatts, .. } => vec![(CAP, microwatts.to_string())],
            Self::Fan { mode, duty } => [(FAN_MODE, mode.to_string())]
                .into_iter()
                .chain(duty.map(|duty| (FAN_DUTY, duty.to_string())))
                .collect(),
            Self::Clocks(clocks) => clocks.restoring(key),
        }
    }

    /// What it shows of a control, and what it would show once a value had taken effect. A fan's duty and a clock's
    /// level read as what the hardware does, which may differ from what was set, so their modes stand for them.
    fn shown_and_wanted(&self, key: Key, value: Option<i64>) -> Option<(i64, i64)> {
        let number =
            |name: &str| PERF_LEVELS.iter().position(|known| *known == name).map(|place| place as i64);
        Some(match (self, key.metric(), value) {
            (Self::Cap { microwatts, .. }, ..) => (microwatts / MICROWATTS, value? / MICROWATTS),
            (Self::Fan { mode, .. }, ..) => (*mode, value.map_or(AUTOMATIC_FAN, |_| MANUAL_FAN)),
            (Self::Clocks(clocks), Metric::ClockLimit, Some(mhz)) => (clocks.limit()?, mhz),
            (Self::Clocks(clocks), Metric::ClockLevelSelected, Some(_)) => {
                (number(clocks.level())?, number("manual")?)
            }
            (Self::Clocks(clocks), ..) => (number(clocks.level())?, value.unwrap_or(0)),
        })
    }
}

/// The files of one group of controls on one GPU.
#[derive(Clone, Copy)]
pub(crate) struct ControlFiles<'a> {
    pub files: &'a Files,
    pub group: ControlGroup,
    pub device: &'a Device,
}

impl ControlFiles<'_> {
    fn path(&self, name: &str) -> Result<String, Gap> {
        let request = FileRequest { path: self.device.path(name), form: Form::Text };
        request.paths(self.files).into_iter().next().ok_or(Gap::Unsupported)
    }

    fn read(&self, name: &str) -> Result<Vec<u8>, Gap> {
        self.files.read(&self.path(name)?).map_err(gap_of_read)
    }

    fn number(&self, name: &str) -> Result<i64, Gap> {
        smitap_core::decode::text::number(&self.read(name)?, 0)
    }

    /// Gives each step the path of its file.
    pub fn writes(&self, steps: &[WriteStep]) -> Result<Vec<FileWrite>, Gap> {
        steps
            .iter()
            .map(|(name, text)| Ok(FileWrite { path: self.path(name)?, text: text.clone() }))
            .collect()
    }

    /// The file that stands for the group.
    pub fn main_file(&self) -> Result<String, Gap> {
        self.path(self.group.files()[0])
    }

    pub fn clocks(&self) -> Result<Clocks, Gap> {
        let level =
            String::from_utf8_lossy(smitap_core::decode::text::label(&self.read(PERF_LEVEL)?, 0)?).into();
        // Only a GPU that has no such file has no limit. One that cannot be read now may hide one.
        let ranges = self
            .read(overdrive::FILE)
            .or_else(|gap| if gap == Gap::Unsupported { Ok(Vec::new()) } else { Err(gap) })?;
        Ok(Clocks::new(self.device, level, &ranges))
    }

    pub fn state(&self) -> Result<ControlState, Gap> {
        Ok(match self.group {
            ControlGroup::Cap => {
                let [microwatts, lowest, highest] =
                    ["", "_min", "_max"].map(|end| self.number(&format!("{CAP}{end}")));
                let microwatts = microwatts?;
                // The driver takes a cap of 0 to mean the one in force.
                ControlState::Cap {
                    microwatts,
                    is_settable: (lowest?.max(1)..=highest?).contains(&microwatts),
                }
            }
            ControlGroup::Fan => {
                let mode = self.number(FAN_MODE)?;
                ControlState::Fan {
                    mode,
                    duty: (mode == MANUAL_FAN).then(|| self.number(FAN_DUTY)).transpose()?,
                }
            }
            ControlGroup::Clocks => ControlState::Clocks(self.clocks()?),
        })
    }

    pub fn clock_limit_range(&self) -> Result<RangeInclusive<i64>, Gap> {
        clock_limit::range(&self.read(overdrive::FILE)?, self.clocks()?.is_automatic())
    }

    /// Whether a control still shows what it did `before` a write of another value. The driver reports success for a
    /// write that a GPU has no handler for.
    pub fn has_ignored(&self, key: Key, value: Option<i64>, before: &ControlState) -> bool {
        let shown = before.shown_and_wanted(key, value).filter(|(shown, wanted)| shown != wanted);
        shown.is_some() && self.state().is_ok_and(|now| now.shown_and_wanted(key, value) == shown)
    }
}
