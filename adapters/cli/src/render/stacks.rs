//! The call tree as folded stacks, which flame-graph viewers read: a path and its own microjoules on each line.

use std::io::{self, Write};

use smitap::job::{PathSummary, Summary};
use smitap_regions::path_table::escaped;

/// What stands for the time in which no call was open.
pub const OUTSIDE: &str = "(outside any region)";

pub fn write(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    level(out, "", &summary.tree)?;
    line(out, OUTSIDE, summary.outside_joules())
}

fn level(out: &mut impl Write, above: &str, paths: &[PathSummary]) -> io::Result<()> {
    for path in paths {
        let stack = format!("{above}{}", frame(&path.name));
        line(out, &stack, path.self_joules())?;
        level(out, &(stack + ";"), &path.children)?;
    }
    Ok(())
}

fn line(out: &mut impl Write, stack: &str, joules: Option<f64>) -> io::Result<()> {
    joules.into_iter().try_for_each(|joules| writeln!(out, "{stack} {:.0}", joules.abs() * 1e6))
}

/// Viewers take a number at the end of a stack for a second count, so `layer 3` becomes `layer_3`.
fn frame(name: &str) -> String {
    let name = escaped(name);
    match name.rsplit_once(char::is_whitespace) {
        Some((words, last)) if last.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => {
            format!("{words}_{last}")
        }
        _ => name,
    }
}
