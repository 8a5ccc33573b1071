//! Finds the names that formulas use and an architecture does not define.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::counters::{Architecture, CounterDefinitions, CounterOrigin};
use super::names;
use super::names::{DENOMINATOR, DEVICE_CONSTANTS, DISPATCH_COLUMNS, SYSTEM_VARIABLES};
use super::panel::PanelMetric;
use super::yaml::Formula;

pub struct UndefinedName<'a> {
    pub file: &'a Path,
    /// None for a derived counter of the definitions file.
    pub table: Option<&'a str>,
    pub metric: &'a str,
    pub name: &'a str,
    pub is_function: bool,
    pub suggestion: Option<String>,
}

/// Each metric's undefined names, from the panels and from the architecture's own derived counters.
pub fn check<'a>(
    definitions: &'a CounterDefinitions,
    counters: &'a Architecture,
    metrics: &'a [PanelMetric],
) -> Vec<UndefinedName<'a>> {
    let mut uses = Vec::new();
    let mut suggestions = HashMap::new();
    let mut report = |file, table, metric, formulas: Vec<&'a Formula>, others: &[&str]| {
        let (mut seen, mut used) = (HashSet::new(), Vec::new());
        for formula in formulas {
            inputs(formula, &mut used);
            if let Some(name) = formula.unknown_function.as_deref().filter(|name| seen.insert(*name)) {
                uses.push(UndefinedName { file, table, metric, name, is_function: true, suggestion: None });
            }
        }
        for name in used.into_iter().filter(|name| seen.insert(*name)) {
            if !others.contains(&name) && !counters.contains_key(names::without_channel(name)) {
                let suggestion =
                    suggestions.entry(name).or_insert_with(|| suggest(definitions, counters, others, name));
                uses.push(UndefinedName {
                    file,
                    table,
                    metric,
                    name,
                    is_function: false,
                    suggestion: suggestion.clone(),
                });
            }
        }
    };
    let in_panels = [&DISPATCH_COLUMNS[..], &SYSTEM_VARIABLES, &[DENOMINATOR]].concat();
    for metric in metrics {
        let count = metric.template.as_ref().map(|template| &template.count);
        let formulas = metric.formulas.iter().map(|(_, formula)| formula).chain(count).collect();
        report(&metric.table.file, Some(&*metric.table.title), &*metric.name, formulas, &in_panels);
    }
    for (name, counter) in counters {
        if let CounterOrigin::Derived(formula) = &counter.source {
            report(&definitions.path, None, name, vec![formula], &DEVICE_CONSTANTS);
        }
    }
    uses
}

/// A formula's names, with those behind its derived variables.
fn inputs<'a>(formula: &'a Formula, used: &mut Vec<&'a str>) {
    for name in formula.names() {
        match names::derived_variable(name) {
            Some(formula) => inputs(formula, used),
            None => used.push(name),
        }
    }
}

fn suggest(
    definitions: &CounterDefinitions,
    counters: &Architecture,
    others: &[&str],
    name: &str,
) -> Option<String> {
    let counter = names::without_channel(name);
    let channel = &name[counter.len()..];
    if let Some(other) = names::other_spelling(counter).filter(|other| counters.contains_key(&**other)) {
        return Some(other + channel);
    }
    // A real counter of another architecture is no typing error, and its look-alike counts something else.
    if !definitions.defining(counter).is_empty() {
        return None;
    }
    let wanted = counter.to_ascii_lowercase();
    let known = counters.keys().map(|name| &**name).chain(others.iter().copied());
    let (edits, nearest) = known
        .filter(|known| known.len().abs_diff(wanted.len()) <= 2)
        .map(|known| (strsim::osa_distance(&known.to_ascii_lowercase(), &wanted), known))
        .min()?;
    (edits <= (wanted.len() / 4).min(2)).then(|| format!("{nearest}{channel}"))
}
