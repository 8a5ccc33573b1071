//! The site's own requirements, each a derived event that must not be 0.

use std::time::Duration;

use anyhow::{Result, bail};
use smitap::{Event, Options, Smitap};
use smitap_trace::rules::Grade::{Fail, Pass, Unknown};

use crate::global::Usage;
use crate::monitor::Check;

/// The time between the two readings that `delta` and `rate` need.
const SPAN: Duration = Duration::from_millis(100);

fn name(number: usize) -> String {
    format!("requirement_{}", number + 1)
}

/// Defines the formulas as events. A mistake in one is told by its text, whatever GPUs this node has.
pub fn define(options: &mut Options, formulas: &[String]) -> Result<()> {
    if formulas.is_empty() {
        return Ok(());
    }
    let mut trial = options.clone().simulation("mi210:1".parse()?).source(smitap::Source::Sysfs);
    Smitap::open_with(&trial)?;
    for (number, formula) in formulas.iter().enumerate() {
        let definition = format!("{}={formula}", name(number));
        trial.defines.push(definition.clone());
        if let Err(error) = Smitap::open_with(&trial) {
            let message = error.to_string();
            bail!(Usage(format!(
                "--require {formula:?}: {}",
                message.split_once(": ").map_or(&*message, |(_, why)| why)
            )));
        }
        trial.defines.pop();
        options.defines.push(definition);
    }
    Ok(())
}

/// Checks one formula wherever it has a value of its own.
pub fn check(node: &Smitap, number: usize, formula: &str) -> Vec<Check> {
    let unknown = |error| vec![Check::new(None, "require", (Unknown, format!("{formula}: {error}")))];
    evaluate(node, number, formula).unwrap_or_else(unknown)
}

fn evaluate(node: &Smitap, number: usize, formula: &str) -> smitap::Result<Vec<Check>> {
    let is_own = |event: &Event| crate::scope::is_first_to_show(node, event);
    let events: Vec<_> = node.events(&name(number))?.into_iter().filter(is_own).collect();
    let mut set = node.set_of(events.clone())?;
    if events.iter().any(Event::spans_readings) {
        set.read();
        std::thread::sleep(SPAN);
    }
    let judge = |(event, reading): (&Event, &smitap::Reading)| {
        let judgement = match (reading.value(), reading.status()) {
            (Some(0), _) => (Fail, format!("{formula} does not hold{}", inputs(node, event, formula))),
            (Some(_), _) => (Pass, format!("{formula} holds")),
            (None, status) => (Unknown, format!("{formula}: {}", node.reason(event, status))),
        };
        Check::new(event.device(), "require", judgement)
    };
    Ok(events.iter().zip(set.read()).map(judge).collect())
}

/// The values of the plain names in a formula, in the units that it compares.
fn inputs(node: &Smitap, event: &Event, formula: &str) -> String {
    let Some(device) = event.device() else { return String::new() };
    let words =
        formula.split("==").flat_map(|part| part.split(|c: char| !c.is_alphanumeric() && !"_=:".contains(c)));
    let value = |word: &str| {
        let mut set = node.set(&[format!("{word}:device={device}")]).ok()?;
        Some(format!("; {word} is {} {}", set.read()[0].value()?, set.events()[0].unit()))
    };
    words.filter_map(|word| value(word.trim_matches('='))).collect()
}
