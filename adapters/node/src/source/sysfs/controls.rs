//! Writes to the driver's files, and the writes that undo them.

use std::ops::RangeInclusive;

use rustix::io::Errno;
use smitap_core::{Gap, Key, Metric};

use super::levels::LEVEL_FILES;
use super::rows::PERF_LEVELS;
use super::{FileRequest, Form, clock_limit, overdrive};
use crate::device::Device;
use crate::os::errno::{gap_of, gap_of_read};
use crate::os::files::{FileWrite, Files};

const CAP: &str = "hwmon/*/power1_cap";
const FAN_DUTY: &str = "hwmon/*/pwm1";
const FAN_MODE: &str = "hwmon/*/pwm1_enable";
const PERF_LEVEL: &str = "power_dpm_force_performance_level";
const MANUAL: &str = "manual";
/// Under this level the clock's limit is the clock that the GPU keeps to. Leaving the level drops the limit.
const DETERMINISM: &str = "perf_determinism";

/// What an error from opening or writing a control's file means.
pub(crate) fn gap_of_write(errno: Errno) -> Gap {
    // Containers mount sysfs read-only.
    if errno == Errno::ROFS { Gap::Denied } else { gap_of(errno) }
}

/// The files of one control on one GPU.
pub struct ControlFiles<'a> {
    pub files: &'a Files,
    pub key: Key,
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

    fn line(&self, name: &str) -> Result<String, Gap> {
        let line = String::from_utf8_lossy(&self.read(name)?).trim().to_owned();
        if line.is_empty() { Err(Gap::Malformed) } else { Ok(line) }
    }

    fn writes(&self, steps: Vec<(&str, String)>) -> Result<Vec<FileWrite>, Gap> {
        steps.into_iter().map(|(name, text)| Ok(FileWrite { path: self.path(name)?, text })).collect()
    }

    /// The file that stands for the control, and for all others that its writes can change.
    pub fn main_file(&self) -> Result<String, Gap> {
        self.path(match self.key.metric() {
            Metric::PowerCap => CAP,
            Metric::FanSpeed => FAN_MODE,
            _ => PERF_LEVEL,
        })
    }

    pub fn clock_limit_range(&self) -> Result<RangeInclusive<i64>, Gap> {
        clock_limit::range(&self.read(overdrive::FILE)?, self.line(PERF_LEVEL)? == "auto")
    }

    /// Whether automatic control also lifts the clock's limit. On a Radeon card that takes a reset of all its tuning.
    fn auto_lifts_limit(&self) -> bool {
        self.device.instinct || self.device.ryzen
    }

    /// The driver stages each end, and `c` commits them. With no `upper`, the ends are those of now.
    fn limit_steps(&self, upper: Option<i64>) -> Result<Vec<(&'static str, String)>, Gap> {
        let [lower, present] = clock_limit::ends(&self.read(overdrive::FILE)?)?;
        let level = if self.line(PERF_LEVEL)? == DETERMINISM { DETERMINISM } else { MANUAL };
        let mut steps = vec![(PERF_LEVEL, level.into())];
        // A commit would otherwise bring back a lower end that was staged long ago.
        steps.extend(self.auto_lifts_limit().then(|| (overdrive::FILE, format!("s 0 {lower}"))));
        steps.extend(
            [format!("s 1 {}", upper.unwrap_or(present)), "c".into()].map(|text| (overdrive::FILE, text)),
        );
        Ok(steps)
    }

    /// The writes that set a value whose range has been checked, or with none give the control back to the driver.
    pub fn setting(&self, value: Option<i64>) -> Result<Vec<FileWrite>, Gap> {
        let level = |name: &str| (PERF_LEVEL, name.to_owned());
        // The driver takes a fan speed or a clock only under manual control.
        self.writes(match (self.key.metric(), value) {
            (Metric::PowerCap, Some(value)) => vec![(CAP, value.to_string())],
            (Metric::FanSpeed, Some(value)) => vec![(FAN_MODE, "1".into()), (FAN_DUTY, value.to_string())],
            (Metric::FanSpeed, None) => vec![(FAN_MODE, "2".into())],
            (Metric::ClockLevelSelected, Some(value)) => {
                vec![level(MANUAL), (LEVEL_FILES[usize::from(self.key.indices()[0])], value.to_string())]
            }
            (Metric::PerfLevel, Some(value)) => {
                vec![level(PERF_LEVELS.get(value as usize).ok_or(Gap::Unsupported)?)]
            }
            (Metric::ClockLimit, Some(_)) => self.limit_steps(value)?,
            (Metric::ClockLimit, None) if !self.auto_lifts_limit() => {
                vec![
                    level(MANUAL),
                    (overdrive::FILE, "r".into()),
                    (overdrive::FILE, "c".into()),
                    level("auto"),
                ]
            }
            (Metric::ClockLevelSelected | Metric::PerfLevel | Metric::ClockLimit, None) => {
                vec![level("auto")]
            }
            _ => return Err(Gap::Unsupported),
        })
    }

    /// Why a write of this value could not be undone, if it could not.
    pub fn loss(&self, value: Option<i64>) -> Option<&'static str> {
        match self.key.metric() {
            Metric::ClockLevelSelected if self.line(PERF_LEVEL).is_ok_and(|level| level == MANUAL) => Some(
                "the clocks are under manual control, and the driver does not tell which levels were chosen",
            ),
            Metric::ClockLimit if value.is_none() && !self.auto_lifts_limit() => {
                Some("on this GPU that also resets the voltage and the memory clock; give a number")
            }
            _ => None,
        }
    }

    /// The writes that would bring the control back to what it is now.
    pub fn restoring(&self) -> Result<Vec<FileWrite>, Gap> {
        let present = |name| self.line(name).map(|text| (name, text));
        self.writes(match self.key.metric() {
            Metric::PowerCap => vec![present(CAP)?],
            Metric::FanSpeed if self.line(FAN_MODE)? == "1" => vec![present(FAN_MODE)?, present(FAN_DUTY)?],
            Metric::FanSpeed => vec![present(FAN_MODE)?],
            Metric::ClockLimit => [self.limit_steps(None)?, vec![present(PERF_LEVEL)?]].concat(),
            // A change of the level can drop a limit that was set under the old one.
            _ => {
                let level = present(PERF_LEVEL)?;
                let has_limit = self.auto_lifts_limit() && [MANUAL, DETERMINISM].contains(&level.1.as_str());
                let limit = if has_limit { self.limit_steps(None).unwrap_or_default() } else { Vec::new() };
                [limit, vec![level]].concat()
            }
        })
    }

    /// Sets a value for good. A failure leaves every setting as it was.
    pub fn write(&self, value: Option<i64>) -> Result<(), Gap> {
        let writes = self.setting(value)?;
        let switch = self.main_file()?;
        let before =
            if writes.len() > 1 { Some(self.files.line(&switch).ok_or(Gap::Unsupported)?) } else { None };
        for (done, write) in writes.iter().enumerate() {
            if let Err(errno) = write.apply(self.files) {
                // If this fails too, the first failure is still the one to report.
                let _ = before
                    .filter(|_| done > 0)
                    .map(|text| FileWrite { path: switch, text }.apply(self.files));
                return Err(gap_of_write(errno));
            }
        }
        Ok(())
    }
}
