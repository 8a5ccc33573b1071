//! The writes that set a GPU's clocks and that put them back, by the source of Linux 6.12 and 7.2.
//!
//! Three facts of the driver shape them. `manual` sends nothing, so the clocks stay as the level before has left
//! them. No file shows which of a clock's levels were chosen. And from MI300 on, `auto` undoes only what
//! `pp_od_clk_voltage` shows.

use smitap_core::{Key, Metric};

use super::levels::LEVEL_FILES;
use super::rows::PERF_LEVELS;
use super::{clock_limit, overdrive};
use crate::device::Device;

pub(super) const PERF_LEVEL: &str = "power_dpm_force_performance_level";
const AUTO: &str = "auto";
const MANUAL: &str = "manual";
/// The performance levels that set every clock, whatever was set before.
const PINNING: [&str; 4] = ["low", "high", "profile_standard", "profile_peak"];
const ONE_FREQUENCY: &str = "a clock is held to one frequency, which the driver may not take as a range; write auto to perf_level first";

/// A file of the GPU, and a line to write to it.
pub(crate) type WriteStep = (&'static str, String);

fn level(name: &str) -> WriteStep {
    (PERF_LEVEL, name.into())
}

fn command(text: impl Into<String>) -> WriteStep {
    (overdrive::FILE, text.into())
}

/// Whether the driver sends a choice among this clock's levels to the firmware, and `auto` undoes that.
pub(crate) fn takes_levels(device: &Device, key: Key) -> bool {
    let file = LEVEL_FILES[usize::from(key.indices()[0])];
    let (clock, arch) = (file.trim_start_matches("pp_dpm_"), device.arch.as_deref().unwrap_or_default());
    let is_video = clock.starts_with("vclk") || clock.starts_with("dclk");
    match arch {
        "gfx908" => clock == "sclk",
        // MI300 takes a level of the graphics clock and does not record it, so that nothing brings the clock back.
        // On MI200 it would hide behind the limit, and the later ones ignore it.
        _ if device.instinct => false,
        "gfx902" | "gfx909" => matches!(clock, "sclk" | "mclk"),
        "gfx90c" => matches!(clock, "sclk" | "mclk" | "socclk" | "fclk"),
        "gfx1036" => is_video,
        _ if device.ryzen => is_video || matches!(clock, "socclk" | "fclk"),
        _ if is_video => arch.starts_with("gfx11") || arch.starts_with("gfx12"),
        _ => clock != "dcefclk",
    }
}

/// What a GPU's files show of its clocks' settings.
#[derive(Clone, Debug)]
pub(crate) struct Clocks {
    level: String,
    /// The ends of the graphics clock's range, if it has a limit.
    graphics: Option<[i64; 2]>,
    /// Whether the upper one is a value that the driver takes.
    is_settable: bool,
    /// The other clocks that have a limit: the letter of each one's command, and its ends.
    others: Vec<(char, [i64; 2])>,
    /// Whether it is a Radeon card, whose limit is a part of its tuning and independent of its level.
    is_card: bool,
    is_instinct: bool,
}

impl Clocks {
    /// `ranges` is the content of `pp_od_clk_voltage`, or empty.
    pub fn new(device: &Device, level: String, ranges: &[u8]) -> Self {
        let graphics = clock_limit::ends(ranges).ok();
        let other = |(letter, title)| Some((letter, overdrive::ends(ranges, title)?));
        let others =
            [('m', &b"OD_MCLK:"[..]), ('f', b"OD_FCLK:")].into_iter().filter(|_| device.is_mi300_or_later());
        let is_settable = |[_, upper]: [i64; 2]| {
            clock_limit::range(ranges, false).is_ok_and(|range| range.contains(&upper))
        };
        Self {
            level,
            graphics,
            is_settable: graphics.is_some_and(is_settable),
            others: others.filter_map(other).collect(),
            is_card: !device.instinct && !device.ryzen,
            is_instinct: device.instinct,
        }
    }

    pub fn level(&self) -> &str {
        &self.level
    }

    pub fn limit(&self) -> Option<i64> {
        self.graphics.map(|[_, upper]| upper)
    }

    pub fn is_automatic(&self) -> bool {
        self.level == AUTO
    }

    /// Whether manual control holds a clock to one frequency, which most drivers refuse as a range. Those that have a
    /// limit for the fabric clock take it for that clock.
    fn is_at_one_frequency(&self) -> bool {
        let memory = self.others.iter().filter(|(letter, _)| *letter == 'm').map(|(_, ends)| ends);
        let mut ranges = self.graphics.iter().filter(|_| !self.is_card).chain(memory);
        self.level == MANUAL && ranges.any(|[lower, upper]| lower >= upper)
    }

    /// Why a limit or a clock's level cannot be set now, if it cannot.
    pub fn hindrance(&self) -> Option<String> {
        match self.level() {
            _ if self.is_at_one_frequency() => Some(ONE_FREQUENCY.into()),
            AUTO | MANUAL => None,
            name => Some(format!("perf_level is {name}, which holds the clocks; write auto to it first")),
        }
    }

    /// Stages every end that a commit sends, since one that somebody staged long ago would otherwise take effect.
    fn limit_steps(&self, upper: i64) -> Vec<WriteStep> {
        let mut steps = vec![level(MANUAL)];
        steps.extend(
            self.graphics.filter(|_| !self.is_card).map(|[lower, _]| command(format!("s 0 {lower}"))),
        );
        steps.push(command(format!("s 1 {upper}")));
        // `auto` has dropped what was staged for these.
        let others = self.others.iter().filter(|_| self.level == MANUAL);
        steps.extend(others.map(|(letter, [_, upper])| command(format!("{letter} 1 {upper}"))));
        steps.push(command("c"));
        steps
    }

    /// The writes that set a value which has passed its checks, or with none give the clocks back to the driver.
    pub fn setting(&self, key: Key, value: Option<i64>) -> Vec<WriteStep> {
        match (key.metric(), value) {
            (Metric::ClockLimit, Some(mhz)) => self.limit_steps(mhz),
            (Metric::ClockLimit, None) if self.is_card => {
                vec![level(MANUAL), command("r"), command("c"), level(AUTO)]
            }
            (Metric::ClockLevelSelected, Some(number)) => {
                vec![level(MANUAL), (LEVEL_FILES[usize::from(key.indices()[0])], number.to_string())]
            }
            (_, Some(number @ 1..)) => {
                // Some levels keep a part of the one before, so each is reached from `auto`.
                let name = PERF_LEVELS[number as usize];
                let is_direct = self.is_automatic() || self.level == name;
                if is_direct { vec![level(name)] } else { vec![level(AUTO), level(name)] }
            }
            _ => vec![level(AUTO)],
        }
    }

    /// Why [`restoring`](Self::restoring) would not undo a write of this value, if it would not.
    pub fn loss(&self, key: Key, value: Option<i64>) -> Option<&'static str> {
        let is_limit = key.metric() == Metric::ClockLimit;
        let keeps_levels = is_limit && value.is_some()
            || key.metric() == Metric::PerfLevel
                && value.is_some_and(|number| PERF_LEVELS[number as usize] == MANUAL);
        Some(match self.level() {
            _ if self.is_card && is_limit && value.is_none() => {
                "on this GPU that also resets the voltage and the memory clock; give a number"
            }
            _ if self.is_card && is_limit && !self.is_settable => {
                "the driver would not take the present limit"
            }
            AUTO => return None,
            name if PINNING.contains(&name) => return None,
            MANUAL if self.is_at_one_frequency() => ONE_FREQUENCY,
            MANUAL if keeps_levels || self.is_instinct && self.graphics.is_some() => return None,
            MANUAL => {
                "the clocks are under manual control, and the driver does not tell which levels were chosen; write auto to \
                perf_level first"
            }
            _ => "the driver does not tell all that the present perf_level has set; write auto to it first",
        })
    }

    /// The writes that bring these settings back. They work after any part of a setting's writes, and any number of times.
    pub fn restoring(&self, key: Key) -> Vec<WriteStep> {
        let mut steps = match self.limit() {
            Some(upper) if self.is_card && key.metric() == Metric::ClockLimit => {
                vec![command(format!("s 1 {upper}")), command("c")]
            }
            Some(upper) if !self.is_card && self.level == MANUAL => return self.limit_steps(upper),
            // Linux 6.12 keeps a staged end after `auto`, and the next commit of any tool would bring ours back.
            Some(upper) if self.is_instinct && self.is_automatic() && key.metric() == Metric::ClockLimit => {
                vec![level(MANUAL), command(format!("s 1 {upper}"))]
            }
            _ => Vec::new(),
        };
        steps.extend(PINNING.contains(&self.level()).then(|| level(AUTO)));
        steps.push(level(&self.level));
        steps
    }
}
