//! Settings come back in the firmware, whatever state the GPU was in and however the run ends.
//!
//! The truth is the simulation's model of the driver, which keeps the firmware's state apart from the files.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rustix::io::Errno;
use smitap::{Gpus, Simulation, Source, Status};
use smitap_core::Claims;
use smitap_node::event::names::Names;
use smitap_node::gpus::{abandoned_settings, gpus_of, restore_abandoned_settings};
use smitap_node::os::files::{Files, VirtualFile, VirtualFiles};
use smitap_node::source::node::Node;
use smitap_sim::{Firmware, firmware};

const FOLDER: &str = "/sys/bus/pci/devices/0000:05:00.0";
const LEVEL: &str = "power_dpm_force_performance_level";
const OVERDRIVE: &str = "pp_od_clk_voltage";

/// What other tools do to a GPU. A bare word is a performance level, and a line without a file is for `OVERDRIVE`.
#[rustfmt::skip]
const COMMANDS: [&str; 20] = [
    "auto", "low", "high", "manual", "profile_standard", "profile_peak", "profile_min_mclk", "profile_min_sclk",
    "perf_determinism", "s 1 1400;c", "s 0 900;c", "s 0 1400;s 1 1400;c", "m 1 1100;c", "m 1 900;c", "f 1 1400;c", "r;c",
    "pp_dpm_sclk=0", "pp_dpm_mclk=1", "pp_dpm_fclk=0", "hwmon/hwmon0/power1_cap=200000000;hwmon/hwmon0/pwm1_enable=1;hwmon/hwmon0/pwm1=77",
];
/// Ends that an Instinct's driver has staged and never shows.
const STAGED: [&str; 4] = ["s 0 1300", "s 1 700", "m 1 1100", "f 1 1400"];

const CONTROLS: [(&str, &[&str]); 7] = [
    ("power_cap", &["150W", "default"]),
    ("fan_speed_sensor=0", &["200", "default"]),
    ("clk_sys_limit", &["1000", "1450", "2300", "default"]),
    (
        "perf_level",
        &["auto", "manual", "low", "high", "profile_standard", "profile_min_mclk", "profile_min_sclk"],
    ),
    ("clk_freq_sys_index", &["0", "1", "default"]),
    ("clk_freq_mem_index", &["0", "default"]),
    ("clk_freq_df_index", &["1"]),
];

/// A node as one process sees it, until that is killed after a number of writes.
#[derive(Debug)]
struct Mortal {
    node: Simulation,
    writes_left: AtomicUsize,
}

impl VirtualFiles for Mortal {
    fn write(&self, path: &str, text: &str) -> Result<(), Errno> {
        self.writes_left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).map_err(|_| Errno::SRCH)?;
        self.node.write(path, text)
    }
    fn now_ns(&self) -> u64 {
        self.node.now_ns()
    }
    fn is_stopped(&self) -> bool {
        self.node.is_stopped()
    }
    fn pause(&self, time: Duration) {
        self.node.pause(time);
    }
    fn claims(&self) -> Arc<Claims> {
        self.node.claims()
    }
    fn open(&self, path: &str) -> Result<Box<dyn VirtualFile>, Errno> {
        self.node.open(path)
    }
    fn open_and_read(&self, path: &str, buffer: &mut [u8]) -> Result<Result<usize, Errno>, Errno> {
        self.node.open_and_read(path, buffer)
    }
    fn visit(&self, folder: &str, visit: &mut dyn FnMut(&str)) {
        self.node.visit(folder, visit);
    }
}

fn opened(node: &Simulation, writes: usize) -> Gpus {
    let simulation = Arc::new(Mortal { node: node.clone(), writes_left: writes.into() });
    let node = Node::open(Source::Sysfs, None, Files { simulation: Some(simulation), log: None }).unwrap();
    gpus_of(Names::new(node, None, &[]).unwrap())
}

/// A GPU after some commands. The driver may refuse any of them.
fn after(model: &str, commands: &[&str]) -> Simulation {
    let node: Simulation = model.parse().unwrap();
    for line in commands.iter().flat_map(|command| command.split(';')) {
        let file = if line.len() > 1 && !line.contains(' ') { LEVEL } else { OVERDRIVE };
        let (file, text) = line.split_once('=').unwrap_or((file, line));
        let _ = node.write(&format!("{FOLDER}/{file}"), text);
    }
    node
}

/// The level and the ranges, as the files show them.
fn shown(node: &Simulation) -> [String; 2] {
    let files = Files { simulation: Some(Arc::new(node.clone())), log: None };
    let text = |file| String::from_utf8(files.read(&format!("{FOLDER}/{file}")).unwrap_or_default()).unwrap();
    [LEVEL, OVERDRIVE].map(|file| text(file).trim().into())
}

/// The shortest way to each state that the commands can reach.
fn reachable(model: &str) -> Vec<Vec<&'static str>> {
    let (mut seen, mut ways, mut waiting) = (HashSet::new(), Vec::new(), VecDeque::from([Vec::new()]));
    while let Some(way) = waiting.pop_front() {
        let node = after(model, &way);
        if seen.insert(format!("{:?}", (firmware(&node, 0).0, shown(&node)))) {
            waiting.extend(COMMANDS.map(|command| [&way[..], &[command]].concat()));
            ways.push(way);
        }
    }
    ways
}

/// The firmware as an Instinct's files describe it. That differs from the truth where another tool has made the driver
/// lose track, by forcing a clock's level or by entering `perf_determinism` with no clock.
fn described(model: &str, node: &Simulation) -> Firmware {
    let (mut described, [level, ranges]) = (firmware(node, 0).0, shown(node));
    let mhz = |line: &str| line[3..].trim_end_matches("Mhz").parse().unwrap();
    if model.starts_with("mi") && !ranges.is_empty() && level != "perf_determinism" {
        described.ranges[0] = [1, 2].map(|line| mhz(ranges.lines().nth(line).unwrap()));
    }
    described
}

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % count
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

#[track_caller]
fn assert_in_force(setting: (&str, &str), now: Firmware, context: &str) {
    let is_pinned = |clock: usize| now.ranges[clock][0] == now.ranges[clock][1];
    let holds = match setting {
        ("power_cap", "150W") => now.cap_watts == 150,
        ("fan_speed_sensor=0", "200") => now.fan_duty == Some(200),
        ("clk_sys_limit", mhz) if mhz != "default" => {
            [Some(now.ranges[0][1]), Some(now.tuned[1]), now.determinism_mhz].contains(&mhz.parse().ok())
        }
        ("clk_freq_sys_index", "0") | ("perf_level", "low") => now.ranges[0] == [500; 2],
        ("clk_freq_mem_index", "0") => is_pinned(1),
        ("clk_freq_df_index", "1") => is_pinned(2),
        _ => true,
    };
    assert!(holds, "{setting:?} has no effect in {now:?}: {context}");
}

/// Runs one guard from one state, and tells whether its settings were taken.
fn run(model: &str, way: &[&str], points: &[Vec<(&str, &str)>; 2], killed_after: Option<usize>) -> bool {
    let (node, context) =
        (after(model, way), format!("{model} after {way:?}, {points:?}, killed after {killed_after:?}"));
    let ((first, sent), as_described, files) = (firmware(&node, 0), described(model, &node), shown(&node));
    let gpus = opened(&node, killed_after.unwrap_or(usize::MAX));
    let guard = gpus.guard(&points[0], Some("0")).map(|mut guard| {
        if first == as_described {
            points[0].iter().for_each(|setting| assert_in_force(*setting, firmware(&node, 0).0, &context));
        }
        let _ = gpus.check_settings(&points[1], Some("0")).and_then(|next| guard.switch_to(&next));
        let restored = guard.restore();
        assert!(restored.is_ok() || killed_after.is_some(), "{restored:?}: {context}");
    });
    let next = opened(&node, usize::MAX);
    if killed_after.is_some() {
        restore_abandoned_settings(&next);
    } else if let Err(refusal) = &guard {
        // Of several controls, the driver may refuse one after it has taken another, which is then undone.
        let came_late = points[0].len() > 1 && refusal.to_string().contains("the driver refuses");
        assert!(
            firmware(&node, 0).1 == sent || came_late,
            "{refusal}, and yet something was sent: {context}"
        );
    }
    assert_eq!(abandoned_settings(&next), [], "{context}");
    let last = firmware(&node, 0).0;
    assert!(last == first || last == as_described, "{first:?} has become {last:?}: {context}");
    assert_eq!(shown(&node), files, "{context}");
    guard.is_ok()
}

/// A write for good takes effect or changes nothing, and never leads to a state that the files hide.
fn write(model: &str, way: &[&str], setting @ (name, value): (&str, &str)) {
    let (node, context) = (after(model, way), format!("{model} after {way:?}, {setting:?}"));
    let (gpus, first) = (opened(&node, usize::MAX), firmware(&node, 0).0);
    if first != described(model, &node)
        || shown(&node)[0] == "perf_determinism" && first.determinism_mhz.is_none()
    {
        return;
    }
    let event = gpus.event(&format!("{name}:device=0")).unwrap();
    let written = gpus.setting(&event, value).and_then(|value| gpus.set_of(vec![event])?.write(0, value));
    let last = firmware(&node, 0).0;
    match written {
        Ok(()) => assert_in_force(setting, last, &context),
        Err(refusal) => assert_eq!(last, first, "{refusal}: {context}"),
    }
    assert_eq!(last, described(model, &node), "{context}");
}

/// `SMITAP_TEST_ROUNDS` makes it try more from each state.
fn settings_come_back_from_every_state(models: &[&str]) {
    let rounds = std::env::var("SMITAP_TEST_ROUNDS").map_or(4, |rounds| rounds.parse().unwrap());
    for model in models {
        let (mut dice, ways, mut taken, mut runs) = (Dice(model.len() as u64), reachable(model), 0, 0);
        for (number, way) in ways.iter().enumerate() {
            // Most GPUs are as they were at boot.
            for _ in 0..if number == 0 { 40 * rounds } else { rounds } {
                let mut way = way.clone();
                way.extend((model.starts_with("mi") && dice.below(2) == 0).then(|| dice.pick(&STAGED)));
                let mut controls: Vec<_> =
                    (0..dice.pick(&[1, 1, 2, 3])).map(|_| dice.pick(&CONTROLS)).collect();
                controls.dedup();
                let points = [(); 2].map(|()| {
                    controls.iter().map(|(name, values)| (*name, dice.pick(values))).collect::<Vec<_>>()
                });
                write(model, &way, points[0][0]);
                runs += 1;
                if run(model, &way, &points, None) {
                    taken += 1;
                    run(model, &way, &points, Some(dice.below(14)));
                }
            }
        }
        println!("{model}: {} states, {runs} runs, of which {taken} were not refused", ways.len());
        assert!(taken > 10, "{model} refuses nearly everything");
    }
}

#[test]
fn mi100_and_mi200_get_their_firmwares_state_back_or_are_sent_nothing() {
    settings_come_back_from_every_state(&["mi100:1", "mi250x:2,linux=6.12", "mi210:1,linux=7.2"]);
}

#[test]
fn mi300_and_later_get_their_firmwares_state_back_or_are_sent_nothing() {
    settings_come_back_from_every_state(&[
        "mi300x:1,linux=6.12",
        "mi300a:1",
        "mi355x:1",
        "mi300x-vf,linux=6.12",
        "mi400:1",
    ]);
}

#[test]
fn radeon_cards_and_apus_get_their_firmwares_state_back_or_are_sent_nothing() {
    settings_come_back_from_every_state(&["radeon", "apu"]);
}

#[test]
fn the_simulated_driver_loses_settings_where_the_real_one_does() {
    let graphics = |model, commands: &[&str]| firmware(&after(model, commands), 0).0.ranges[0];
    let forced = ["manual", "pp_dpm_sclk=0", "auto"];
    assert_eq!(graphics("mi300x:1", &forced), [500, 500]);
    assert_eq!(shown(&after("mi300x:1", &forced)), shown(&after("mi300x:1", &[])));
    assert_eq!(graphics("mi210:1", &forced), [500, 1700]);
    assert_eq!(graphics("mi400:1", &forced[..2]), [500, 2400]);
    assert_eq!(graphics("radeon", &["low", "manual"]), [500, 500]);
    let stale = ["manual", "s 0 900;c", "auto", "manual", "s 1 1400;c"];
    assert_eq!(
        ["mi300x:1,linux=6.12", "mi300x:1,linux=7.2"].map(|model| graphics(model, &stale)[0]),
        [900, 500]
    );
    let at_one_frequency = after("mi210:1", &["low", "manual"]);
    assert_eq!(at_one_frequency.write(&format!("{FOLDER}/{OVERDRIVE}"), "c"), Err(Errno::INVAL));
}

#[test]
fn what_could_not_be_undone_is_refused_with_the_way_out() {
    for (model, commands, setting, advice) in [
        ("mi300x:1", &[][..], ("clk_freq_sys_index", "0"), "clk_sys_limit holds"),
        ("mi400:1", &[], ("clk_freq_sys_index", "0"), "would ignore"),
        ("radeon", &["manual"], ("perf_level", "low"), "write auto to perf_level"),
        ("mi210:1", &["low"], ("clk_sys_limit", "1000"), "perf_level is low"),
        ("mi300x:1", &["perf_determinism", "s 1 1900;c"], ("clk_sys_limit", "1000"), "write auto"),
    ] {
        let refusal =
            opened(&after(model, commands), usize::MAX).guard(&[setting], None).unwrap_err().to_string();
        assert!(refusal.contains(advice), "{model}: {refusal}");
    }
    let both = [("perf_level", "low"), ("clk_sys_limit", "1000")];
    assert!(
        opened(&after("radeon", &[]), 0).guard(&both, None).unwrap_err().to_string().contains("together")
    );
}

#[test]
fn an_mi300s_memory_limit_comes_back_after_automatic_control() {
    let node = after("mi300x:1,linux=6.12", &["manual", "s 1 1400;m 1 1100;c"]);
    let guard = opened(&node, usize::MAX).guard(&[("perf_level", "auto")], None).unwrap();
    assert_eq!(firmware(&node, 0).0.ranges[..2], [[500, 2100], [900, 1300]]);
    guard.restore().unwrap();
    assert_eq!(firmware(&node, 0).0.ranges[..2], [[500, 1400], [900, 1100]]);
}

#[test]
fn a_write_that_the_driver_takes_without_any_effect_is_an_error() {
    let node = after("mi300x:1", &[]);
    node.set_file(0, OVERDRIVE, node.file(0, OVERDRIVE));
    let gpus = opened(&node, usize::MAX);
    let written = gpus.set(&["clk_sys_limit"]).unwrap().write(0, 1500);
    for refusal in [written.unwrap_err(), gpus.guard(&[("clk_sys_limit", "1500")], None).unwrap_err()] {
        assert!(
            matches!(refusal, smitap::Error::Unavailable { status: Status::Unsupported, .. }),
            "{refusal}"
        );
    }
    assert_eq!(shown(&node)[0], "auto");
}

#[test]
fn a_write_for_good_is_not_undone_by_what_a_killed_run_has_left() {
    let node = after("mi300x:1", &[]);
    drop(opened(&node, 2).guard(&[("power_cap", "400W")], None).unwrap());
    let gpus = opened(&node, usize::MAX);
    assert_eq!((firmware(&node, 0).0.cap_watts, abandoned_settings(&gpus).len()), (400, 1));
    gpus.set(&["power_cap"]).unwrap().write(0, 600_000_000).unwrap();
    assert_eq!((restore_abandoned_settings(&gpus).len(), firmware(&node, 0).0.cap_watts), (0, 600));
}

#[test]
fn a_limit_that_has_ended_does_not_return_with_another_tools_commit() {
    let node = after("mi300x:1,linux=6.12", &[]);
    opened(&node, usize::MAX).guard(&[("clk_sys_limit", "1000")], None).unwrap().restore().unwrap();
    for (file, text) in [(LEVEL, "manual"), (OVERDRIVE, "s 0 900"), (OVERDRIVE, "c")] {
        node.write(&format!("{FOLDER}/{file}"), text).unwrap();
    }
    assert_eq!(firmware(&node, 0).0.ranges[0], [900, 2100]);
}
