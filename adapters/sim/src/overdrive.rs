//! What the driver shows in `pp_od_clk_voltage`, and does with its commands.
//!
//! `s`, `m` and `f` stage an end of the graphics, memory or fabric clock's range, `c` commits, and `r` resets.

use std::io::{self, Write};

use rustix::io::Errno;

use super::driver::{Driver, FABRIC, GRAPHICS, MEMORY, MhzRange, PerfLevel};
use super::models::{Family, Linux};

/// The most that a Radeon card's graphics clock may be tuned to.
const HIGHEST_TUNED_MHZ: u64 = 5000;

#[derive(Clone, Copy)]
enum OverdriveCommand {
    /// The clock, 0 for its lower end or 1 for its upper one, and the MHz.
    Stage(usize, usize, u64),
    Commit,
    Reset,
}

fn parse(text: &str) -> Option<OverdriveCommand> {
    Some(match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["c"] => OverdriveCommand::Commit,
        ["r"] => OverdriveCommand::Reset,
        [clock, end, mhz] => OverdriveCommand::Stage(
            ["s", "m", "f"].iter().position(|letter| *letter == clock)?,
            end.parse().ok().filter(|end| *end <= 1)?,
            mhz.parse().ok()?,
        ),
        _ => return None,
    })
}

/// The clocks whose range an Instinct's driver can limit.
fn limited_clocks(driver: &Driver) -> &'static [usize] {
    match driver.model.family {
        Family::Mi200 => &[GRAPHICS],
        Family::Mi300 | Family::Mi300A if driver.linux == Some(Linux::V7_2) => &[GRAPHICS, FABRIC, MEMORY],
        _ => &[GRAPHICS, MEMORY],
    }
}

pub(super) fn show(driver: &Driver, out: &mut impl Write) -> io::Result<()> {
    let mut range =
        |title, [lower, upper]: MhzRange| writeln!(out, "OD_{title}:\n0: {lower}Mhz\n1: {upper}Mhz");
    let family = driver.model.family;
    range("SCLK", if family == Family::Radeon { driver.tuned } else { driver.recorded[GRAPHICS] })?;
    if let Family::Radeon | Family::Apu = family {
        let [lowest, top] = driver.whole_range(GRAPHICS);
        let highest = if family == Family::Radeon { HIGHEST_TUNED_MHZ } else { top };
        return writeln!(out, "OD_RANGE:\nSCLK: {lowest:7}Mhz {highest:10}Mhz");
    }
    // MI200 shows this range too, although it takes no command for it.
    range("MCLK", driver.recorded[MEMORY])?;
    if limited_clocks(driver).contains(&FABRIC) { range("FCLK", driver.recorded[FABRIC]) } else { Ok(()) }
}

pub(super) fn edit(driver: &mut Driver, text: &str) -> Result<(), Errno> {
    let accepted = parse(text).and_then(|command| match (driver.model.family, driver.level) {
        (Family::Radeon, _) => edit_radeon(driver, command),
        (Family::Apu, PerfLevel::Manual) => edit_apu(driver, command),
        (_, PerfLevel::Manual | PerfLevel::Determinism) => edit_instinct(driver, command),
        _ => None,
    });
    // The file turns every refusal into this error.
    accepted.ok_or(Errno::INVAL)
}

/// Runs a command on a Radeon card. A card's tuning is independent of its performance level, and the file shows what
/// has been staged.
fn edit_radeon(driver: &mut Driver, command: OverdriveCommand) -> Option<()> {
    let whole = driver.whole_range(GRAPHICS);
    match command {
        OverdriveCommand::Stage(GRAPHICS, end, mhz) if (whole[0]..=HIGHEST_TUNED_MHZ).contains(&mhz) => {
            driver.tuned[end] = mhz;
            return (driver.tuned[0] <= driver.tuned[1]).then_some(());
        }
        OverdriveCommand::Stage(..) => return None,
        OverdriveCommand::Reset => driver.tuned = whole,
        OverdriveCommand::Commit => {}
    }
    let tuned = driver.tuned;
    if tuned != driver.firmware.tuned {
        driver.send(|firmware| firmware.tuned = tuned);
    }
    Some(())
}

/// Runs a command on an APU. An APU's driver stages in its record itself, and every commit sends that.
fn edit_apu(driver: &mut Driver, command: OverdriveCommand) -> Option<()> {
    let (whole, range) = (driver.whole_range(GRAPHICS), driver.recorded[GRAPHICS]);
    match command {
        OverdriveCommand::Stage(GRAPHICS, end, mhz) if is_inside(whole, end, mhz) => {
            driver.recorded[GRAPHICS][end] = mhz
        }
        OverdriveCommand::Reset => driver.recorded[GRAPHICS] = whole,
        OverdriveCommand::Commit if range[0] <= range[1] => driver.set_range(GRAPHICS, range),
        _ => return None,
    }
    Some(())
}

/// The driver checks each end only against the same end of the whole range.
fn is_inside([lowest, highest]: MhzRange, end: usize, mhz: u64) -> bool {
    if end == 0 { mhz >= lowest } else { mhz <= highest }
}

fn edit_instinct(driver: &mut Driver, command: OverdriveCommand) -> Option<()> {
    let clocks = limited_clocks(driver);
    match command {
        // Only the graphics clock has a lower end that can be set.
        OverdriveCommand::Stage(clock, end, mhz)
            if clocks.contains(&clock) && (clock == GRAPHICS || end == 1) =>
        {
            let is_inside = is_inside(driver.whole_range(clock), end, mhz);
            driver.staged[clock][end] = if is_inside { mhz } else { driver.recorded[clock][end] };
            is_inside.then_some(())
        }
        OverdriveCommand::Stage(..) => None,
        OverdriveCommand::Reset => {
            for &clock in clocks {
                let whole = driver.whole_range(clock);
                if clock == GRAPHICS || driver.recorded[clock] != whole || driver.is_old() {
                    limit(driver, clock, whole)?;
                }
            }
            driver.staged = [if driver.is_old() { driver.staged[GRAPHICS] } else { [0; 2] }, [0; 2], [0; 2]];
            Some(())
        }
        // It stops at the first clock that is refused, and those before it stay set.
        OverdriveCommand::Commit => clocks.iter().try_for_each(|&clock| {
            let (staged, recorded) = (driver.staged[clock], driver.recorded[clock]);
            let range = [0, 1].map(|end| if staged[end] > 0 { staged[end] } else { recorded[end] });
            if clock == GRAPHICS {
                driver.staged[GRAPHICS] = range;
            }
            if clock == GRAPHICS || staged[1] > 0 { limit(driver, clock, range) } else { Some(()) }
        }),
    }
}

/// Sends an Instinct's range for one clock, unless the record has it already.
fn limit(driver: &mut Driver, clock: usize, range @ [lower, upper]: MhzRange) -> Option<()> {
    if driver.level == PerfLevel::Determinism {
        // Whichever clock it was given, the driver takes the upper end for the graphics clock.
        let whole = driver.whole_range(GRAPHICS);
        (whole[0]..=whole[1]).contains(&upper).then_some(())?;
        driver.set_range(GRAPHICS, whole);
        driver.send(|firmware| firmware.determinism_mhz = Some(upper));
        driver.recorded[GRAPHICS][1] = upper;
        return Some(());
    }
    let takes_one_frequency =
        matches!(driver.model.family, Family::Mi300 | Family::Mi300A) && !driver.is_old();
    (lower < upper || lower == upper && takes_one_frequency).then_some(())?;
    if driver.recorded[clock] != range {
        driver.set_range(clock, range);
    }
    Some(())
}
