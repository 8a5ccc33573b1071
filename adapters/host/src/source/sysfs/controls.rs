//! Writes to the driver's files.

use rustix::io::Errno;
use smitap_core::{Gap, Key, Metric};

use super::levels::LEVEL_FILES;
use super::rows::PERF_LEVELS;
use super::{FileRequest, Form};
use crate::device::Device;
use crate::os::errno::gap_of;
use crate::os::files::Files;

const FAN_MODE: &str = "hwmon/*/pwm1_enable";
const PERF_LEVEL: &str = "power_dpm_force_performance_level";

/// Sets a control whose range has been checked, or with none gives it back to the driver. A failure
/// leaves every setting as it was.
pub(crate) fn write(files: &Files, key: Key, device: &Device, value: Option<i64>) -> Result<(), Gap> {
    let path = |name: &str| {
        let request = FileRequest { path: device.path(name), form: Form::Text };
        request.paths(files).into_iter().next().ok_or(Gap::Unsupported)
    };
    let set = |path: &str, text: &str| {
        files.write(path, &format!("{text}\n")).map_err(|errno| match errno {
            // Containers mount sysfs read-only.
            Errno::ROFS => Gap::Denied,
            errno => gap_of(errno),
        })
    };
    let Some(value) = value else {
        let (switch, automatic) =
            if key.metric() == Metric::FanSpeed { (FAN_MODE, "2") } else { (PERF_LEVEL, "auto") };
        return set(&path(switch)?, automatic);
    };
    // The driver takes a fan speed or a clock level only under manual control.
    let (file, text, manual) = match key.metric() {
        Metric::PowerCap => ("hwmon/*/power1_cap", value.to_string(), None),
        Metric::FanSpeed => ("hwmon/*/pwm1", value.to_string(), Some((FAN_MODE, "1"))),
        Metric::ClockLevelSelected => {
            (LEVEL_FILES[usize::from(key.indices()[0])], value.to_string(), Some((PERF_LEVEL, "manual")))
        }
        Metric::PerfLevel => {
            (PERF_LEVEL, (*PERF_LEVELS.get(value as usize).ok_or(Gap::Unsupported)?).into(), None)
        }
        _ => return Err(Gap::Unsupported),
    };
    let file = path(file)?;
    let Some((switch, manual)) = manual else { return set(&file, &text) };
    let switch = path(switch)?;
    let before = files.line(&switch).ok_or(Gap::Unsupported)?;
    set(&switch, manual)?;
    set(&file, &text).inspect_err(|_| {
        // If this fails too, the first failure is still the one to report.
        let _ = set(&switch, &before);
    })
}
