//! What the driver does with a write: what it refuses, what it records, and what it sends to the firmware.
//!
//! It follows the source of Linux 6.12 and 7.2. The files show the driver's record, while the GPU runs by the
//! firmware's state, and some writes change only one of the two. This file has the writes that all families take in
//! much the same way. Those of `pp_od_clk_voltage` are in `overdrive.rs`.

use std::io::{self, Write};

use rustix::io::Errno;

use super::limits::GpuLimits;
use super::models::{Family, Linux, SimulatedModel};
use super::spec::Spec;

/// The lowest and the highest frequency, in MHz.
pub type MhzRange = [u64; 2];

/// The clocks that are modelled, as indices of an array of spans.
pub(super) const GRAPHICS: usize = 0;
pub(super) const MEMORY: usize = 1;
pub(super) const FABRIC: usize = 2;
const CLOCKS: [usize; 3] = [GRAPHICS, MEMORY, FABRIC];

/// The duty that the firmware chooses for the fan.
const AUTOMATIC_DUTY: u8 = 90;

/// A file that takes writes, other than `pp_od_clk_voltage`.
#[derive(Clone, Copy)]
pub(super) enum Knob {
    Cap,
    FanMode,
    FanDuty,
    PerfLevel,
    /// The `pp_dpm_*` of a clock.
    Levels(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PerfLevel {
    Auto,
    Low,
    High,
    Manual,
    Standard,
    Peak,
    LeastMemory,
    LeastGraphics,
    Determinism,
}

const LEVELS: [(&str, PerfLevel); 9] = [
    ("auto", PerfLevel::Auto),
    ("low", PerfLevel::Low),
    ("high", PerfLevel::High),
    ("manual", PerfLevel::Manual),
    ("profile_standard", PerfLevel::Standard),
    ("profile_peak", PerfLevel::Peak),
    ("profile_min_mclk", PerfLevel::LeastMemory),
    ("profile_min_sclk", PerfLevel::LeastGraphics),
    ("perf_determinism", PerfLevel::Determinism),
];

/// The settings by which a simulated GPU really runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Firmware {
    /// The power cap.
    pub cap_watts: u64,
    /// The ranges of the graphics, memory and fabric clocks.
    pub ranges: [MhzRange; 3],
    /// The graphics clock of `perf_determinism`, while that is on.
    pub determinism_mhz: Option<u64>,
    /// A Radeon card's tuned range of the graphics clock, which holds beside the other.
    pub tuned: MhzRange,
    /// None while the firmware controls the fan.
    pub fan_duty: Option<u8>,
}

#[derive(Clone)]
pub(super) struct Driver {
    pub model: &'static SimulatedModel,
    pub linux: Option<Linux>,
    /// False for the second die of an MI250X, which has no cap.
    has_cap: bool,
    pub firmware: Firmware,
    /// How many settings the firmware has been sent.
    pub messages: u64,
    pub level: PerfLevel,
    /// The ranges that the driver takes to be in force.
    pub recorded: [MhzRange; 3],
    /// The ends that wait for an Instinct's commit. 0 stands for the recorded one.
    pub staged: [MhzRange; 3],
    /// The driver's copy of a Radeon card's tuned range, which a commit sends.
    pub tuned: MhzRange,
}

impl Driver {
    pub fn new(spec: &Spec, has_cap: bool) -> Self {
        let model = spec.model;
        let ranges = CLOCKS.map(|clock| ends(steps(model, clock)));
        let (cap_watts, tuned) = (if has_cap { model.cap_watts } else { 0 }, ranges[GRAPHICS]);
        Self {
            model,
            linux: spec.linux,
            has_cap,
            firmware: Firmware { cap_watts, ranges, determinism_mhz: None, tuned, fan_duty: None },
            messages: 0,
            level: PerfLevel::Auto,
            recorded: ranges,
            staged: [[0; 2]; 3],
            tuned,
        }
    }

    /// Whether it is the driver of Linux 6.12 or older.
    pub fn is_old(&self) -> bool {
        self.linux.is_some_and(|linux| linux <= Linux::V6_12)
    }

    pub fn whole_range(&self, clock: usize) -> MhzRange {
        ends(steps(self.model, clock))
    }

    /// The most that the firmware lets a clock run at.
    fn highest_mhz(&self, clock: usize) -> u64 {
        let Firmware { ranges, determinism_mhz, tuned, .. } = self.firmware;
        let also = if clock == GRAPHICS { determinism_mhz.unwrap_or(tuned[1]) } else { u64::MAX };
        ranges[clock][1].min(also)
    }

    fn fan_duty(&self) -> u8 {
        self.firmware.fan_duty.unwrap_or(AUTOMATIC_DUTY)
    }

    /// What holds the GPU back, compared with its state after boot.
    pub fn limits(&self) -> GpuLimits {
        let (cap, mhz) = (self.firmware.cap_watts, self.highest_mhz(GRAPHICS));
        GpuLimits {
            cap_watts: (self.has_cap && cap < self.model.cap_watts).then_some(cap as f64),
            mhz: (mhz < self.whole_range(GRAPHICS)[1]).then_some(mhz),
        }
    }

    pub fn send(&mut self, change: impl FnOnce(&mut Firmware)) {
        self.messages += 1;
        change(&mut self.firmware);
    }

    /// Sends a clock's range, and records it.
    pub fn set_range(&mut self, clock: usize, range: MhzRange) {
        self.send(|firmware| firmware.ranges[clock] = range);
        self.recorded[clock] = range;
    }

    /// The content of a knob's file.
    pub fn show(&self, knob: Knob, out: &mut impl Write) -> io::Result<()> {
        match knob {
            Knob::Cap => writeln!(out, "{}", self.firmware.cap_watts * 1_000_000),
            Knob::FanMode => writeln!(out, "{}", if self.firmware.fan_duty.is_some() { 1 } else { 2 }),
            Knob::FanDuty => writeln!(out, "{}", self.fan_duty()),
            Knob::PerfLevel => LEVELS
                .iter()
                .filter(|known| known.1 == self.level)
                .try_for_each(|(name, _)| writeln!(out, "{name}")),
            Knob::Levels(clock) => self.show_levels(clock, out),
        }
    }

    /// The star marks the frequency of now. A graphics clock that is between its ends gets a line of its own.
    fn show_levels(&self, clock: usize, out: &mut impl Write) -> io::Result<()> {
        let shows_record = self.model.family == Family::Apu || self.model.is_partitionable() && self.is_old();
        let [lowest, highest] =
            if shows_record { self.recorded[GRAPHICS] } else { self.whole_range(GRAPHICS) };
        let now = self.highest_mhz(clock);
        let levels = match clock {
            GRAPHICS if lowest < now && now < highest => &[lowest, now, highest][..],
            GRAPHICS => &[lowest, highest],
            _ => steps(self.model, clock),
        };
        let starred = levels.iter().rposition(|mhz| *mhz <= now).unwrap_or(0);
        let star = |number| if number == starred { "*" } else { "" };
        levels
            .iter()
            .enumerate()
            .try_for_each(|(number, mhz)| writeln!(out, "{number}: {mhz}Mhz {}", star(number)))
    }

    pub fn write(&mut self, knob: Knob, text: &str) -> Result<(), Errno> {
        let number = || text.parse::<u32>().map(u64::from).map_err(|_| Errno::INVAL);
        match knob {
            Knob::Cap => self.set_cap(number()? / 1_000_000),
            Knob::FanMode => {
                let duty = [Some(u8::MAX), Some(self.fan_duty()), None];
                let duty = *duty.get(number()? as usize).ok_or(Errno::INVAL)?;
                self.send(|firmware| firmware.fan_duty = duty);
                Ok(())
            }
            Knob::FanDuty => {
                let duty = self.firmware.fan_duty.and(Some(number()?.min(255) as u8)).ok_or(Errno::INVAL)?;
                self.send(|firmware| firmware.fan_duty = Some(duty));
                Ok(())
            }
            Knob::PerfLevel => {
                self.set_level(LEVELS.iter().find(|(name, _)| *name == text).ok_or(Errno::INVAL)?.1)
            }
            Knob::Levels(clock) => self.select(clock, number()? as usize),
        }
    }

    fn set_cap(&mut self, watts: u64) -> Result<(), Errno> {
        let is_old_guest = self.model.family == Family::VirtualFunction && self.is_old();
        if !self.has_cap || is_old_guest || watts > self.model.cap_watts {
            return Err(Errno::INVAL);
        }
        // The driver takes 0 to mean the present cap.
        self.send(|firmware| firmware.cap_watts = if watts == 0 { firmware.cap_watts } else { watts });
        Ok(())
    }

    /// Sets the performance level. No family sends anything for `manual`, so the clocks stay as the level before has
    /// left them.
    fn set_level(&mut self, level: PerfLevel) -> Result<(), Errno> {
        if level == self.level {
            return Ok(());
        }
        if self.level == PerfLevel::Determinism {
            // This comes before the new level is checked.
            self.send(|firmware| firmware.determinism_mhz = None);
            self.recorded[GRAPHICS][1] = self.whole_range(GRAPHICS)[1];
        }
        let (family, is_mi300_or_later) = (self.model.family, self.model.is_partitionable());
        match level {
            PerfLevel::Manual => {}
            PerfLevel::Determinism
                if family == Family::Mi200 || is_mi300_or_later && family != Family::Mi400 => {}
            PerfLevel::Determinism => return Err(Errno::INVAL),
            PerfLevel::Auto if is_mi300_or_later => {
                // It sends only what its record says has changed, and leaves the fabric clock alone.
                for clock in [GRAPHICS, MEMORY] {
                    if self.recorded[clock] != self.whole_range(clock) {
                        self.set_range(clock, self.whole_range(clock));
                    }
                }
            }
            _ if is_mi300_or_later => return Err(Errno::INVAL),
            _ => self.pin(level),
        }
        if level == PerfLevel::Auto {
            // Linux 6.12 keeps the staged ends of the graphics clock, and a later commit brings them back.
            self.staged = [if self.is_old() { self.staged[GRAPHICS] } else { [0; 2] }, [0; 2], [0; 2]];
        }
        self.level = level;
        Ok(())
    }

    /// Sends the ranges that a level stands for, on the families before MI300.
    fn pin(&mut self, level: PerfLevel) {
        let is_apu = self.model.family == Family::Apu;
        let clocks: &[usize] = match self.model.family {
            Family::Radeon => &CLOCKS,
            Family::Apu => &[GRAPHICS, FABRIC],
            _ => &[GRAPHICS],
        };
        for &clock in clocks {
            let [lowest, highest] = self.whole_range(clock);
            let range = match (level, clock) {
                (PerfLevel::Auto, _) => [lowest, highest],
                (PerfLevel::High | PerfLevel::Peak, _) => [highest; 2],
                (PerfLevel::Low, _)
                | (PerfLevel::LeastGraphics, GRAPHICS)
                | (PerfLevel::LeastMemory, MEMORY) => [lowest; 2],
                (PerfLevel::LeastMemory, FABRIC) if is_apu => [lowest; 2],
                // On the other families these two levels leave the other clocks as they were.
                (PerfLevel::LeastGraphics | PerfLevel::LeastMemory, _) if !is_apu => continue,
                _ => [lowest.midpoint(highest); 2],
            };
            self.set_range(clock, range);
        }
    }

    /// Holds a clock at one of its levels. No family records that.
    fn select(&mut self, clock: usize, number: usize) -> Result<(), Errno> {
        let family = self.model.family;
        match (family, clock) {
            // These files have no write permission.
            (Family::VirtualFunction, _) | (Family::Mi100 | Family::Mi200, MEMORY) => Err(Errno::ACCESS),
            _ if self.level != PerfLevel::Manual => Err(Errno::INVAL),
            // SMU 15.0.8 has no handler, and the driver reports success.
            (Family::Mi400, _) => Ok(()),
            (Family::Apu, GRAPHICS) => Err(Errno::INVAL),
            (_, GRAPHICS) | (Family::Radeon, _) | (Family::Apu, FABRIC) => {
                let mhz = *steps(self.model, clock).get(number).ok_or(Errno::INVAL)?;
                self.send(|firmware| firmware.ranges[clock] = [mhz; 2]);
                Ok(())
            }
            _ => Err(Errno::INVAL),
        }
    }
}

/// The frequencies of a clock's levels.
fn steps(model: &'static SimulatedModel, clock: usize) -> &'static [u64] {
    [&model.graphics_mhz[..], &[900, 1100, 1300], &[1200, 1400, 1800]][clock]
}

fn ends(steps: &[u64]) -> MhzRange {
    [steps[0], steps[steps.len() - 1]]
}
