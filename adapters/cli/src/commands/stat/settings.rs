//! `--set`: the values as they were typed, and each combination of them.

use anyhow::{Result, bail};
use smitap::{DEFAULT, Settings, Smitap};

use crate::commands::write::refusal;
use crate::experiment::sweep::Point;
use crate::global::Usage;

const MAX_POINTS: usize = 256;

/// A control and its values.
#[derive(Clone)]
pub struct Choices {
    name: String,
    values: Vec<String>,
}

/// The last `=` ends the name, which may have some of its own, as `fan_speed_sensor=0` does.
pub fn parse_choices(text: &str) -> Result<Choices, String> {
    let hint = "write NAME=VALUE, such as power_cap=400W, or power_cap=300W,400W for a sweep";
    let (name, values) = text.rsplit_once('=').ok_or(hint)?;
    let values: Vec<_> = values.split(',').map(|value| value.trim().to_owned()).collect();
    if name.trim().is_empty() || values.iter().any(String::is_empty) {
        return Err(hint.into());
    } else if name.contains(',') {
        return Err("give each control a --set of its own, and name it once before its values".into());
    }
    Ok(Choices { name: name.trim().into(), values })
}

/// One value for each control.
pub struct Combination<'a>(Vec<(&'a str, &'a str)>);

/// With no controls there is one, which is empty. The last control varies fastest.
pub fn combinations(controls: &[Choices]) -> Result<Vec<Combination<'_>>> {
    controls.iter().try_fold(vec![Combination(Vec::new())], |earlier, Choices { name, values }| {
        if earlier.len() * values.len() > MAX_POINTS {
            bail!(Usage(format!("a sweep has at most {MAX_POINTS} points")));
        }
        let pairs = earlier.iter().flat_map(|earlier| values.iter().map(move |value| (earlier, value)));
        Ok(pairs
            .map(|(earlier, value)| {
                Combination([&earlier.0[..], &[(name.as_str(), value.as_str())]].concat())
            })
            .collect())
    })
}

impl Combination<'_> {
    pub fn label(&self) -> String {
        self.0.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    /// The values as a part of a file's name.
    pub fn slug(&self) -> String {
        let kept = |c: &char| c.is_ascii_alphanumeric() || "._".contains(*c);
        self.0
            .iter()
            .map(|(_, value)| value.chars().filter(kept).collect::<String>())
            .collect::<Vec<_>>()
            .join("-")
    }

    /// Checks the values on every GPU, and writes none.
    pub fn check(&self, node: &Smitap, gpus: Option<&str>) -> Result<(Settings, Point)> {
        let check = |settings| node.check_settings(settings, gpus).map_err(refusal);
        let mut point = Point { label: self.label(), ..Point::default() };
        for setting in &self.0 {
            let value = check(std::slice::from_ref(setting))?.values().map(|(_, value)| value).next();
            point.settings.push((setting.0.into(), value.filter(|value| *value != DEFAULT)));
        }
        Ok((check(&self.0)?, point))
    }
}

/// A simulated node lives in one process. These options give the command's own node the same settings.
pub fn simulation_options(settings: &Settings) -> String {
    let option = |(event, value): (&smitap::Event, i64)| match (event.name(), event.device()?) {
        ("power_cap", device) => Some(format!(",cap={}@{device}", value / 1_000_000)),
        ("clk_sys_limit", device) if value != DEFAULT => Some(format!(",clock={value}@{device}")),
        _ => None,
    };
    settings.values().filter_map(option).collect()
}
