//! The text that names a simulated node: `MODEL[:COUNT][,OPTION=VALUE]...`.

use smitap_core::MAX_DEVICES;

use super::models::{Linux, MODELS, SimulatedModel};

const RELEASES: [(&str, Linux); 3] = [("6.1", Linux::V6_1), ("6.12", Linux::V6_12), ("7.2", Linux::V7_2)];

/// Which counters the host has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum HostKind {
    Bare,
    Powercap,
    /// Powercap's, as any user but root finds them.
    Denied,
    Cray,
}

#[derive(Clone, Copy)]
pub(super) struct Spec {
    pub model: &'static SimulatedModel,
    pub gpus: usize,
    /// None for a driver between 6.12 and 7.2, such as AMD's own.
    pub linux: Option<Linux>,
    /// The kernel's ticks in a second. None for a driver without caches.
    pub hz: Option<u64>,
    /// The compute partition mode.
    pub mode: &'static str,
    pub partitions: usize,
    /// A bit for each device that the cgroup allows.
    pub allowed: u128,
    /// A bit for each GPU that does nothing, and for each that is throttled by its temperature.
    pub idle: u128,
    pub hot: u128,
    pub host: HostKind,
}

/// Whether an option such as `cap=400` has one of these names.
pub(super) fn is_named(option: &str, names: &[&str]) -> bool {
    let name = option.split('=').next().unwrap_or_default().trim();
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// A bit for each number of a list such as `2+3`.
fn bits(list: &str) -> Option<u128> {
    list.split('+').try_fold(0, |all, number| Some(all | 1u128.checked_shl(number.trim().parse().ok()?)?))
}

impl Spec {
    /// None if the text does not start with a model.
    pub fn parse(text: &str) -> Option<Result<Self, String>> {
        let mut parts = text.split(',').map(str::trim);
        let first = parts.next()?;
        let (name, count) = first.split_once(':').map_or((first, None), |(name, count)| (name, Some(count)));
        let model = MODELS.iter().find(|model| model.word.eq_ignore_ascii_case(name.trim()))?;
        Some(Self::of(model, count, parts))
    }

    fn of<'a>(
        model: &'static SimulatedModel,
        count: Option<&str>,
        options: impl Iterator<Item = &'a str>,
    ) -> Result<Self, String> {
        let gpus = count.map_or(Some(model.gpus), |count| count.trim().parse().ok());
        let gpus = gpus.filter(|gpus| (1..=MAX_DEVICES).contains(gpus));
        let gpus = gpus.ok_or_else(|| format!("the count of GPUs goes from 1 to {MAX_DEVICES}"))?;
        let linux = Some(model.since).filter(|since| *since == Linux::V7_2);
        let mut spec = Self {
            model,
            gpus,
            linux,
            hz: None,
            mode: "SPX",
            partitions: 1,
            allowed: u128::MAX,
            idle: 0,
            hot: 0,
            host: HostKind::Bare,
        };
        for option in options {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            spec.set(&name.trim().to_ascii_lowercase(), value.trim())?;
        }
        let devices = gpus * spec.partitions;
        if devices > MAX_DEVICES {
            return Err(format!("a node has at most {MAX_DEVICES} devices, counting each partition"));
        }
        if spec.allowed != u128::MAX && spec.allowed.checked_shr(devices as u32).is_some_and(|rest| rest > 0)
        {
            return Err(format!("allow names a device that is not there: the node has {devices}"));
        }
        if (spec.idle | spec.hot).checked_shr(gpus as u32).is_some_and(|rest| rest > 0) {
            return Err(format!("idle or hot names a GPU that is not there: the node has {gpus}"));
        }
        Ok(spec)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let model = self.model;
        match name {
            "hz" => {
                let hz = value.parse().ok().filter(|hz| [100, 250, 300, 1000].contains(hz));
                self.hz = Some(hz.ok_or("hz is 100, 250, 300 or 1000")?);
            }
            "linux" => {
                let releases = || RELEASES.iter().filter(|(_, linux)| *linux >= model.since);
                let (_, linux) = releases().find(|(word, _)| *word == value).ok_or_else(|| {
                    let words: Vec<_> = releases().map(|(word, _)| *word).collect();
                    format!("for {}, linux is one of {}", model.word, words.join(", "))
                })?;
                self.linux = Some(*linux);
            }
            "partition" => {
                let modes = [("SPX", 1), ("DPX", 2), ("TPX", 3), ("QPX", 4), ("CPX", model.xcds)];
                let fits = |&(mode, count): &(&str, usize)| {
                    mode.eq_ignore_ascii_case(value)
                        && model.is_partitionable()
                        && model.xcds.is_multiple_of(count)
                };
                (self.mode, self.partitions) = modes
                    .into_iter()
                    .find(fits)
                    .ok_or_else(|| format!("{} has no partition mode {value:?}", model.word))?;
            }
            "allow" if value.eq_ignore_ascii_case("none") => self.allowed = 0,
            "allow" => self.allowed = bits(value).ok_or("allow is none, or devices such as 3 or 2+3")?,
            "host" => {
                let hosts = [
                    ("powercap", HostKind::Powercap),
                    ("denied", HostKind::Denied),
                    ("cray", HostKind::Cray),
                ];
                let found = hosts.into_iter().find(|(word, _)| word.eq_ignore_ascii_case(value));
                (_, self.host) = found.ok_or("host is powercap, denied or cray")?;
            }
            "idle" => self.idle = bits(value).ok_or("idle is GPUs such as 3 or 2+3")?,
            "hot" => self.hot = bits(value).ok_or("hot is GPUs such as 3 or 2+3")?,
            _ => {
                return Err(format!(
                    "{name:?} is no option; there are hz, linux, partition, allow, host, idle, hot, cap, clock and load"
                ));
            }
        }
        Ok(())
    }

    /// The version of `gpu_metrics`.
    pub fn table(&self) -> [u8; 2] {
        match (self.model.is_partitionable(), self.linux) {
            (true, Some(Linux::V6_12)) => [1, 5],
            (true, Some(Linux::V7_2)) => [1, 9],
            _ => self.model.table,
        }
    }
}
