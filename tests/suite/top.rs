//! `smitap top` on a pseudo-terminal, as a terminal emulator shows it.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use smitap_tests::{Background, Rig, Ruling, Terminal, eventually, intercept, smitap_bin};

/// The emulator is as large as any size that a test sets.
fn screen(terminal: &Terminal) -> vt100::Screen {
    let [rows, columns] = [50, 200].map(|size| std::num::NonZero::new(size).unwrap());
    let mut emulator = vt100::Parser::new(rows, columns, 0);
    emulator.process(&terminal.written());
    emulator.screen().clone()
}

pub fn top(node: &str, variables: &[(&str, &str)]) -> Terminal {
    let mut command = Command::new(smitap_bin());
    command.args(["--sim", node, "top", "-i", "100ms"]).env("NO_COLOR", "");
    command
        .env_remove("LC_ALL")
        .env_remove("LC_CTYPE")
        .env("LANG", "C.UTF-8")
        .envs(variables.iter().copied());
    Terminal::start(command, 80, 24)
}

/// Waits for a screen that has all of these texts.
#[track_caller]
pub fn showing(terminal: &Terminal, texts: &[&str]) -> String {
    let start = Instant::now();
    loop {
        let shown = screen(terminal).contents();
        if texts.iter().all(|text| shown.contains(text)) {
            return shown;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "{texts:?} are not all in\n{shown}");
        std::thread::sleep(Duration::from_millis(30));
    }
}

fn is_given_back(terminal: &Terminal) -> bool {
    let screen = screen(terminal);
    terminal.is_cooked() && !screen.alternate_screen() && !screen.hide_cursor()
}

fn signal(terminal: &Terminal, signal: Signal) {
    kill_process(Pid::from_child(&terminal.process.0), signal).unwrap();
}

#[test]
fn eight_gpus_with_their_findings_and_processes_fit_80_by_24() {
    let terminal = top("mi300x,hot=2,idle=5", &[]);
    let findings = ["GPU 2 was throttled by its temperature", "GPU 5 was idle"];
    let shown = showing(&terminal, &[&findings[..], &["python3 train.py", "q quit"]].concat());
    assert_eq!((shown.matches("/750W").count(), shown.matches("/192G").count()), (8, 8), "{shown}");
    assert!(shown.lines().count() == 24 && shown.lines().all(|line| line.chars().count() == 80), "{shown}");
}

#[test]
fn a_package_shows_its_power_once() {
    let dies = showing(&top("mi250x:4", &[]), &["no findings", "q quit"]);
    assert_eq!((dies.matches("/560W").count(), dies.matches("/64G").count()), (2, 4), "{dies}");
    let partitions = showing(&top("mi300x:1,partition=CPX", &[]), &["╰  7", "q quit"]);
    assert_eq!(
        (partitions.matches("/750W").count(), partitions.matches("/192G").count()),
        (1, 1),
        "{partitions}"
    );
}

#[test]
fn the_last_of_128_devices_can_be_reached_and_a_resize_is_followed() {
    let mut terminal = top("mi300x:16,partition=CPX", &[]);
    showing(&terminal, &["of 0-127"]);
    terminal.press("G");
    showing(&terminal, &["╰127", "Processes of GPU 127", "--rank 127"]);
    terminal.resize(3, 2);
    eventually("the panels are gone", || !screen(&terminal).contents().contains("POWER"));
    terminal.resize(200, 50);
    eventually("the screen is filled", || screen(&terminal).cell(49, 199).unwrap().contents() == "╯");
}

#[test]
fn the_largest_node_of_whole_gpus_is_shown() {
    showing(&top("mi355x:128", &[]), &["of 0-127", "q quit"]);
}

#[test]
fn no_color_turns_the_colours_off() {
    for (no_color, expected) in [("", true), ("1", false)] {
        let terminal = top("mi210,hot=1", &[("NO_COLOR", no_color)]);
        showing(&terminal, &["throttled"]);
        let screen = screen(&terminal);
        let mut cells = (0..24).flat_map(|row| (0..80).map(move |column| (row, column)));
        let is_coloured =
            |(row, column)| screen.cell(row, column).unwrap().fgcolor() != vt100::Color::Default;
        assert_eq!(cells.any(is_coloured), expected);
    }
}

#[test]
fn the_terminal_is_given_back_after_a_key_or_a_signal() {
    let signals = [Signal::TERM, Signal::INT, Signal::HUP].map(|signal| ("", Some(signal)));
    for (keys, sent) in [("q", None), ("\x03", None)].into_iter().chain(signals) {
        let mut terminal = top("mi210", &[]);
        showing(&terminal, &["q quit"]);
        assert!(!is_given_back(&terminal));
        terminal.press(keys);
        sent.inspect(|sent| signal(&terminal, *sent));
        let status = terminal.process.0.wait().unwrap();
        assert_eq!((status.success(), status.signal()), (sent.is_none(), sent.map(Signal::as_raw)));
        eventually("the terminal is given back", || is_given_back(&terminal));
    }
}

#[test]
fn the_terminal_is_given_back_while_top_is_suspended() {
    let mut terminal = top("mi210", &[]);
    showing(&terminal, &["q quit"]);
    terminal.press("\x1a");
    let stat = format!("/proc/{}/stat", terminal.process.0.id());
    eventually("it has stopped", || std::fs::read_to_string(&stat).unwrap().contains(") T "));
    eventually("the terminal is given back", || is_given_back(&terminal));
    signal(&terminal, Signal::CONT);
    showing(&terminal, &["POWER", "q quit"]);
    assert!(!terminal.is_cooked());
}

#[test]
fn without_a_terminal_it_points_to_watch() {
    let output = Command::new(smitap_bin()).args(["--sim", "mi210", "top"]).output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    assert!(String::from_utf8_lossy(&output.stderr).contains("smitap watch"));
}

#[test]
fn every_package_of_a_partitioned_node_shows_and_an_idle_one_is_one_finding() {
    let mut terminal = top("mi300x,partition=CPX,idle=5", &[]);
    for (columns, rows) in [(120, 40), (80, 24)] {
        terminal.resize(columns, rows);
        eventually("it is drawn at that size", || {
            let shown = screen(&terminal).contents();
            let last = shown.lines().nth(usize::from(rows) - 1).unwrap_or_default();
            last.chars().count() == usize::from(columns)
                && shown.matches("/750W").count() == 8
                && shown.contains("56-63")
        });
    }
    assert_eq!(showing(&terminal, &["GPU 40-47 was idle"]).matches("was idle").count(), 1);
    terminal.press("G");
    showing(&terminal, &["╰ 63", "Processes of GPU 63"]);
}

#[test]
fn the_processes_scroll() {
    let mut terminal = top("mi300x", &[]);
    assert!(!showing(&terminal, &["1-3 of 8", "--rank 0"]).contains("--rank 7"));
    terminal.press("\x1b[6~");
    showing(&terminal, &["4-6 of 8", "--rank 3"]);
    terminal.press("\tG");
    showing(&terminal, &["6-8 of 8", "--rank 7"]);
    terminal.press("k");
    showing(&terminal, &["5-7 of 8"]);
}

#[test]
fn a_locale_without_utf8_gets_ascii() {
    for locale in [("LANG", "C"), ("LC_ALL", "POSIX"), ("LC_CTYPE", "de_DE.ISO-8859-1")] {
        let terminal = top("mi250x:4,hot=2", &[locale]);
        let shown = showing(&terminal, &["throttled", "##", "q quit"]);
        assert!(terminal.written().is_ascii() && !shown.contains('?'), "{shown}");
    }
}

#[test]
fn the_charts_have_a_gap_for_the_time_in_which_top_was_suspended() {
    let mut terminal = top("mi210:1", &[]);
    showing(&terminal, &["⣿⣿"]);
    terminal.press("\x1a");
    eventually("the terminal is given back", || is_given_back(&terminal));
    let stat = format!("/proc/{}/stat", terminal.process.0.id());
    eventually("it has stopped", || std::fs::read_to_string(&stat).unwrap().contains(") T "));
    // These are six periods.
    std::thread::sleep(Duration::from_millis(600));
    signal(&terminal, Signal::CONT);
    let has_gap = |chart: &str| chart.trim().starts_with('⣿') && chart.trim().contains("     ⣿");
    eventually("a chart has a gap", || screen(&terminal).contents().split('│').any(has_gap));
}

#[test]
fn it_ends_quietly_when_its_terminal_closes() {
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    // A terminal that is not the controlling one sends no SIGHUP, and with a long period nothing is drawn either.
    for (interval, hangs_up) in [("100ms", true), ("100ms", false), ("1h", false)] {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let mut master = std::fs::File::from(openpt(flags).unwrap());
        unlockpt(&master).unwrap();
        let side = || ioctl_tiocgptpeer(&master, flags).unwrap();
        let mut command = Command::new("setsid");
        command
            .args(hangs_up.then_some("--ctty"))
            .arg(smitap_bin())
            .args(["--sim", "mi210", "top", "-i", interval]);
        let mut top =
            Background::spawn(command.env("TERM", "xterm").stdin(side()).stdout(side()).stderr(side()));
        master.read_exact(&mut [0]).unwrap();
        drop(master);
        eventually("it has ended", || top.0.try_wait().unwrap().is_some());
        let status = top.0.wait().unwrap();
        assert!(status.success() || hangs_up && status.signal() == Some(libc::SIGHUP), "{status}");
    }
}

/// From now on, a read of this GPU's table or sensors by the programs that this thread starts never returns.
pub fn hang(rig: &Rig, gpu: usize) {
    let folder = rig.gpu_folder(gpu).file_name().unwrap().to_owned();
    intercept(&[libc::SYS_pread64], move |call| {
        let file = call.file().unwrap_or_default();
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let asks_firmware = ["gpu_metrics", "pp_", "power1_"].iter().any(|start| name.starts_with(start))
            || name.ends_with("_input");
        match asks_firmware && file.iter().any(|part| part == folder) {
            true => Ruling::Hold(Duration::MAX),
            false => Ruling::Allow,
        }
    });
}

#[test]
#[ignore = "needs the rig"]
fn it_starts_beside_a_gpu_that_is_already_stuck_and_shows_it() {
    let rig = Rig::new("mi300x", &["--gpus", "2"]);
    hang(&rig, 1);
    let mut command = rig.smitap();
    command.args(["top", "-i", "100ms"]);
    let shown = showing(&Terminal::start(command, 120, 24), &["GPU 1", "no answer within 5 s", "/740W"]);
    let line = |gpu: &str| shown.lines().find(|line| line.split_whitespace().nth(1) == Some(gpu)).unwrap();
    assert!(line("0").contains("/740W") && !line("0").contains("busy"), "{shown}");
    assert!(!line("1").contains("/740W") && line("1").contains("busy"), "{shown}");
}
