//! Binds the names of panels to a recording and evaluates them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use smitap_core::formula::{Aggregate, MAX_FILE_BYTES, Register, Term, Value};
use smitap_node::event::derived::graph::Part;

use super::names;
use super::names::{DENOMINATOR, Normalisation};
use super::panel::PanelMetric;
use super::program::{Column, Own, Program};
use super::recording::{CounterRecording, MAIN};
use super::yaml::Formula;

/// What there is to say about how a metric's names were found.
#[derive(Default)]
pub struct Notes {
    /// Counters and variables that were not recorded.
    pub missing: BTreeSet<String>,
    pub unknown_functions: BTreeSet<String>,
    /// The file of the metric's `coll_level`, if it is not in the folder.
    pub missing_file: Option<String>,
    /// From the formula's spelling to the recording's.
    pub renamed: BTreeMap<String, String>,
    /// Columns whose formula gives a value per dispatch, for want of `AVG` or the like.
    pub not_aggregated: Vec<String>,
}

pub struct Evaluated {
    pub metric: PanelMetric,
    /// One per formula of the metric: a number, text or null.
    pub values: Vec<serde_json::Value>,
    pub notes: Notes,
}

struct Linker<'a> {
    recording: &'a mut CounterRecording,
    denominator: &'a Formula,
    program: Program,
    notes: Notes,
}

impl Linker<'_> {
    /// The formula's register, or None if it uses something that was not recorded.
    fn link(&mut self, formula: &Formula, level: Option<&str>) -> Result<Option<Register>> {
        self.notes.unknown_functions.extend(formula.unknown_function.clone());
        let mut complete = true;
        let mut registers: Vec<Register> = Vec::with_capacity(formula.code.len());
        for term in &formula.code {
            let linked = |register: Register| registers[register as usize];
            let part = match *term {
                Term::Name(span) => {
                    if let Some(register) = self.name(span.of(&formula.text), level)? {
                        registers.push(register);
                        continue;
                    }
                    complete = false;
                    Value::UNDEFINED.into()
                }
                Term::Text(span) => Part::Own(Own::Text(span.of(&formula.text).into())),
                // This is per row, and so it is reported as not aggregated.
                Term::Aggregate(Aggregate::Quantile(fraction), of)
                    if self.program.is_per_row(linked(fraction)) =>
                {
                    Part::Own(Own::Concat(linked(fraction), linked(of)))
                }
                Term::Aggregate(Aggregate::Quantile(fraction), of) => {
                    Part::Own(Own::Aggregate(Aggregate::Quantile(linked(fraction)), linked(of)))
                }
                Term::Aggregate(aggregate, of) => Part::Own(Own::Aggregate(aggregate, linked(of))),
                Term::Concat(a, b) => Part::Own(Own::Concat(linked(a), linked(b))),
                // Panels that use the terms of derived events are refused when they are read.
                term => Part::of(term, &registers),
            };
            registers.push(self.program.add(part));
        }
        Ok(registers.pop().filter(|_| complete))
    }

    fn name(&mut self, name: &str, level: Option<&str>) -> Result<Option<Register>> {
        if name == DENOMINATOR {
            return self.link(self.denominator, level);
        }
        if let Some(formula) = names::derived_variable(name) {
            return self.link(formula, None);
        }
        if let Some(level) = level.filter(|_| self.recording.is_long()) {
            // Each level's accumulator has a name of its own there, and no file.
            let accumulator = format!("{level}_ACCUM");
            return self.name(if name == "SQ_ACCUM_PREV_HIRES" { &accumulator } else { name }, None);
        }
        let part = match name.strip_prefix('$') {
            Some(variable) => self.recording.variable(variable)?.map(Part::from),
            None => self.column(name, level)?.map(|column| Part::Own(Own::Column(column))),
        };
        if part.is_none() {
            self.notes.missing.insert(name.into());
        }
        Ok(part.map(|part| self.program.add(part)))
    }

    fn column(&mut self, name: &str, level: Option<&str>) -> Result<Option<Column>> {
        let Some(sheet) = level.map_or(Ok(Some(MAIN)), |level| self.recording.level(level))? else {
            self.notes.missing_file = level.map(|level| format!("{level}.csv"));
            return Ok(None);
        };
        let found = self.recording.column(sheet, name)?;
        if let (None, Some(other)) = (found, names::other_spelling(name))
            && let Some(column) = self.recording.column(sheet, &other)?
        {
            self.notes.renamed.insert(name.into(), other);
            return Ok(Some(column));
        }
        Ok(found)
    }

    /// Puts a metric per channel in the place of each template whose count is known.
    fn expand(&mut self, metrics: Vec<PanelMetric>) -> Result<Vec<PanelMetric>> {
        let (mut expanded, mut budget) = (Vec::new(), MAX_FILE_BYTES);
        for metric in metrics {
            if let Some(template) = &metric.template
                && let Some(count) = self.link(&template.count, None)?
                && let Some(count) = self.program.value(count).as_integer()
            {
                expanded.extend(metric.for_channels(template, count, &mut budget)?);
            } else {
                expanded.push(metric);
            }
        }
        self.notes = Notes::default();
        Ok(expanded)
    }

    fn metric(&mut self, metric: &PanelMetric) -> Result<(Vec<Option<Register>>, Notes)> {
        let mut results = Vec::new();
        for (key, formula) in &metric.formulas {
            let mut result = match &metric.template {
                Some(template) => self.link(&template.count, None)?.and(None),
                None => self.link(formula, metric.level.as_deref())?,
            };
            if result.take_if(|result| self.program.is_per_row(*result)).is_some() {
                self.notes.not_aggregated.push(key.clone());
            }
            results.push(result);
        }
        Ok((results, std::mem::take(&mut self.notes)))
    }
}

pub fn evaluate(
    metrics: Vec<PanelMetric>,
    recording: &mut CounterRecording,
    normalisation: Normalisation,
) -> Result<Vec<Evaluated>> {
    let denominator = &normalisation.formula();
    let mut linker = Linker { recording, denominator, program: Program::default(), notes: Notes::default() };
    let metrics = linker.expand(metrics)?;
    let linked: Vec<_> = metrics.iter().map(|metric| linker.metric(metric)).collect::<Result<_>>()?;

    let mut program = linker.program;
    let results: Vec<_> = linked.iter().flat_map(|(results, _)| results).flatten().copied().collect();
    program.run(&results, |columns, registers| recording.next_row(columns, registers))?;

    let value = |result: Option<Register>| match result.map(|result| program.value(result)) {
        Some(Value::Integer(n)) => n.into(),
        Some(Value::Real(x)) => x.into(),
        _ => result.and_then(|result| program.text(result)).into(),
    };
    let outcome = |(metric, (results, notes)): (_, (Vec<_>, _))| Evaluated {
        metric,
        values: results.into_iter().map(value).collect(),
        notes,
    };
    Ok(metrics.into_iter().zip(linked).map(outcome).collect())
}
