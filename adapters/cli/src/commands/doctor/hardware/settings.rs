//! Whether a setting comes back: in the driver's files, and in how the GPU runs. The files show the driver's record,
//! which need not be what the firmware was last told.

use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;
use smitap::Gpus;
use smitap_node::gpus::{abandoned_settings, names_of};
use smitap_node::read::in_force::settings_in_force;

use super::load::{Load, MHZ, Sensor, WATTS};
use super::outcome::{Checked, Judgement, Outcome};
use super::probe::GpuReader;

/// A control, and the sensor that follows it.
struct Trial {
    control: &'static str,
    sensor: Sensor,
    unit: &'static str,
    /// How many of the control's units make one of the sensor's.
    scale: i64,
}

const TRIALS: [Trial; 2] = [
    Trial { control: "power_cap", sensor: WATTS, unit: "W", scale: 1_000_000 },
    Trial { control: "clk_sys_limit", sensor: MHZ, unit: "MHz", scale: 1 },
];
/// As shares of the sensor's lowest mean under the load: the limit that is set, the most that shows it to be in force,
/// and the least that shows it to be gone.
const LIMIT: f64 = 0.75;
const SLOWED: f64 = 0.88;
const RECOVERED: f64 = 0.97;
/// A sensor that gives a moving average takes this long to follow a change.
const AVERAGE_LAG: Duration = Duration::from_secs(5);

/// The driver's settings, and the sensor's mean.
#[derive(Serialize)]
struct Phase {
    settings: IndexMap<String, i64>,
    sensor: f64,
}

#[derive(Serialize)]
struct Figures {
    unit: &'static str,
    limit: i64,
    before: Phase,
    during: Phase,
    after: Phase,
}

impl Trial {
    /// Lowers the control for a while. The second result says whether the load has lasted until the end.
    fn run(
        &self,
        gpus: &Gpus,
        probe: &mut GpuReader,
        load: &Load,
        length: Duration,
    ) -> Result<(Figures, Result<(), String>), Judgement> {
        let unknown = |cause: String| (Outcome::CannotTell, cause);
        let skipped = |error: smitap::Error| (Outcome::Skipped, error.to_string());
        let device = probe.device;
        load.steady().map_err(unknown)?;
        if let Some((_, left)) = abandoned_settings(gpus).into_iter().find(|(own, _)| *own == device) {
            return Err(unknown(left));
        }
        let no_sensor = || unknown(format!("no sensor gave its {}", self.unit));
        let lowest = *load.range(self.sensor).ok_or_else(no_sensor)?.start();
        let name = format!("{}:device={device}", self.control);
        let range = gpus.event(&name).and_then(|event| gpus.range(&event)).map_err(skipped)?;
        let limit = ((lowest * LIMIT) as i64 * self.scale).max(*range.start());
        if limit as f64 > lowest * SLOWED * self.scale as f64 {
            return Err(unknown(format!(
                "the load is too light for even the lowest {} to slow it",
                self.control
            )));
        }
        let settings = || settings_in_force(names_of(gpus), &gpus.devices()[device]).into_iter().collect();
        let settling = if probe.is_averaged { AVERAGE_LAG } else { Duration::ZERO }.max(length / 10);
        let mut watch = || {
            let mut loads =
                [settling, length / 10].map(|time| Load::watch(std::slice::from_mut(probe), time));
            let load = loads[1].remove(0);
            let phase = |sensor| (Phase { settings: settings(), sensor }, load.still_busy());
            load.mean(self.sensor).map(phase).ok_or_else(no_sensor)
        };
        let before = Phase { settings: settings(), sensor: lowest };
        let guard = gpus.guard(&[(&name, &limit.to_string())], None).map_err(skipped)?;
        let during = watch();
        guard.restore().map_err(|error| (Outcome::Fail, error.to_string()))?;
        let ((during, was_busy), (after, is_busy)) = (during?, watch()?);
        Ok((
            Figures { unit: self.unit, limit: limit / self.scale, before, during, after },
            was_busy.and(is_busy),
        ))
    }
}

fn judge(Figures { unit, limit, before, during, after }: &Figures, lasted: &Result<(), String>) -> Judgement {
    let differs = |(name, old): &(&String, &i64)| after.settings.get(*name) != Some(old);
    if let Some((name, old)) = before.settings.iter().find(differs) {
        let new = after.settings.get(name).map_or("unreadable".into(), i64::to_string);
        return (Outcome::Fail, format!("{name} was {old}, and is now {new}"));
    }
    let (before, during, after) = (before.sensor, during.sensor, after.sensor);
    let seen = format!(
        "at least {before:.0} {unit} before, {during:.0} under a limit of {limit}, and {after:.0} after; the driver shows the \
        old settings"
    );
    if let Err(cause) = lasted {
        (Outcome::CannotTell, format!("{seen}, but {cause}"))
    } else if during > before * SLOWED {
        (Outcome::CannotTell, format!("{seen}, but the limit did not slow the GPU"))
    } else if after >= before * RECOVERED {
        (Outcome::Pass, seen)
    } else if (after / during - 1.0).abs() < 1.0 - RECOVERED {
        (Outcome::Fail, format!("{seen}, but the GPU still runs under the limit"))
    } else {
        (Outcome::CannotTell, format!("{seen}, but the load may have changed"))
    }
}

pub(super) fn check(
    gpus: &Gpus,
    probe: &mut GpuReader,
    load: &Load,
    length: Duration,
    no_writes: Option<&str>,
) -> Vec<Checked> {
    let mut refusal = no_writes;
    let run = |trial: &Trial| {
        let result = match refusal {
            Some(reason) => Err((Outcome::Skipped, reason.into())),
            None => trial.run(gpus, probe, load, length),
        };
        let judgement = result.as_ref().map_or_else(Clone::clone, |(figures, lasted)| judge(figures, lasted));
        if judgement.0 == Outcome::Fail {
            refusal = Some("the setting before it did not come back");
        }
        let assumed = json!({"after": "the settings of before", "least_share_of_before": RECOVERED});
        Checked::new(
            trial.control,
            probe.device,
            judgement,
            assumed,
            json!(result.ok().map(|(figures, _)| figures)),
        )
    };
    TRIALS.iter().map(run).collect()
}
