//! Streams a recording's rows through the graph of all the formulas of a run.
//!
//! An aggregate inside another, as in `AVG(x / $numActiveCUs)`, takes a further
//! pass, and only the columns of such passes are kept in memory.

use std::collections::BTreeMap;

use anyhow::Result;
use smitap_core::formula::{self, Aggregate, Instruction, Register, Value};
use smitap_node::event::derived::graph::{Graph, Part};

use super::tally::Tally;

/// A column of one of the recording's files.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Column {
    pub sheet: usize,
    pub index: usize,
}

/// The parts that only rocprofiler's formulas have.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Own {
    Text(String),
    Column(Column),
    Aggregate(Aggregate, Register),
    Concat(Register, Register),
}

fn operands(part: &Part<Own>) -> Vec<Register> {
    match *part {
        Part::Apply(operation) => operation.operands.into(),
        Part::Own(Own::Aggregate(Aggregate::Quantile(a), b) | Own::Concat(a, b)) => vec![a, b],
        Part::Own(Own::Aggregate(_, of)) => vec![of],
        _ => Vec::new(),
    }
}

#[derive(Clone, Copy)]
struct Traits {
    per_row: bool,
    /// How many passes over the rows must be over before it can be computed.
    after: usize,
}

/// What one pass over the rows does.
struct Pass {
    columns: Vec<(Column, usize)>,
    steps: Vec<Instruction>,
    tallies: BTreeMap<usize, Tally>,
}

impl Pass {
    fn add_row(&mut self, registers: &mut [Value]) {
        formula::run(&self.steps, registers);
        self.tallies.iter_mut().for_each(|(&of, tally)| tally.add(registers[of]));
    }
}

#[derive(Default)]
pub struct Program {
    graph: Graph<Own, Traits>,
}

impl Program {
    /// The register of `part`. What depends on no row is computed at once.
    pub fn add(&mut self, part: Part<Own>) -> Register {
        let operands: Vec<_> =
            operands(&part).into_iter().map(|operand| self.graph.traits(operand)).collect();
        let after = operands.iter().map(|operand| operand.after).max().unwrap_or(0);
        let (per_row, after) = match part {
            Part::Own(Own::Column(_)) => (true, 0),
            Part::Own(Own::Aggregate(..)) => (false, after + 1),
            _ => (operands.iter().any(|operand| operand.per_row), after),
        };
        let value = match &part {
            Part::Apply(operation) if !per_row && after == 0 => Some(operation.apply(&self.graph.registers)),
            Part::Apply(_) | Part::Own(_) => Some(Value::UNDEFINED),
            _ => None,
        };
        let register = self.graph.add(part, Traits { per_row, after });
        value.into_iter().for_each(|value| self.graph.registers[register as usize] = value);
        register
    }

    pub fn is_per_row(&self, register: Register) -> bool {
        self.graph.traits(register).per_row
    }

    pub fn value(&self, register: Register) -> Value {
        self.graph.registers[register as usize]
    }

    /// The result of `CONCAT` or of quoted text, if that is what the register is and its numbers have values.
    pub fn text(&self, register: Register) -> Option<String> {
        let piece = |register| match self.value(register) {
            Value::Integer(n) => Some(n.to_string()),
            Value::Real(x) => Some(format!("{x:?}")),
            _ => self.text(register),
        };
        match &self.graph.parts[register as usize].0 {
            Part::Own(Own::Text(text)) => Some(text.clone()),
            Part::Own(Own::Concat(a, b)) => Some(piece(*a)? + &piece(*b)?),
            _ => None,
        }
    }

    /// The registers that `roots` are computed from, and themselves, in order, as far as `follow` lets in.
    fn reachable(&self, roots: impl Iterator<Item = usize>, follow: fn(&Traits) -> bool) -> Vec<usize> {
        let mut marked = vec![false; self.graph.parts.len()];
        roots.for_each(|root| marked[root] = true);
        for (register, (part, traits)) in self.graph.parts.iter().enumerate().rev() {
            marked[register] &= follow(traits);
            if marked[register] {
                operands(part).into_iter().for_each(|operand| marked[operand as usize] = true);
            }
        }
        (0..marked.len()).filter(|&register| marked[register]).collect()
    }

    fn plan_pass(&self, needed: &[usize], number: usize) -> Pass {
        let mut pass = Pass { columns: Vec::new(), steps: Vec::new(), tallies: BTreeMap::new() };
        for (part, traits) in needed.iter().map(|&register| &self.graph.parts[register]) {
            if let (Part::Own(Own::Aggregate(aggregate, of)), true) = (part, traits.after == number + 1) {
                pass.tallies.entry(*of as usize).or_default().expect(*aggregate);
            }
        }
        for register in self.reachable(pass.tallies.keys().copied(), |traits| traits.per_row) {
            match self.graph.parts[register].0 {
                Part::Own(Own::Column(column)) => pass.columns.push((column, register)),
                Part::Apply(operation) => {
                    pass.steps.push(Instruction { operation, target: register as Register })
                }
                _ => {}
            }
        }
        pass
    }

    /// Computes the `results`. `next_row` stores a row's columns in their registers, and says if there was one.
    pub fn run(
        &mut self,
        results: &[Register],
        mut next_row: impl FnMut(&[(Column, usize)], &mut [Value]) -> Result<bool>,
    ) -> Result<()> {
        let needed = self.reachable(results.iter().map(|&result| result as usize), |_| true);
        let count = needed.iter().map(|&register| self.graph.parts[register].1.after).fold(1, usize::max);
        let passes: Vec<_> = (0..count).map(|number| self.plan_pass(&needed, number)).collect();
        let columns_of = |passes: &[Pass]| {
            let mut columns: Vec<_> = passes.iter().flat_map(|pass| pass.columns.clone()).collect();
            columns.sort_by_key(|&(_, register)| register);
            columns.dedup();
            columns
        };
        let (read, kept) = (columns_of(&passes), columns_of(&passes[1..]));

        let (mut rows, mut store) = (0, Vec::new());
        for (number, mut pass) in passes.into_iter().enumerate() {
            if number == 0 {
                while next_row(&read, &mut self.graph.registers)? {
                    store.extend(kept.iter().map(|&(_, register)| self.graph.registers[register]));
                    pass.add_row(&mut self.graph.registers);
                    rows += 1;
                }
            } else {
                for row in 0..rows {
                    for (&(_, register), value) in kept.iter().zip(&store[row * kept.len()..]) {
                        self.graph.registers[register] = *value;
                    }
                    pass.add_row(&mut self.graph.registers);
                }
            }
            self.finish(pass, &needed, number + 1);
        }
        Ok(())
    }

    /// Computes the single values that the end of a pass makes possible.
    fn finish(&mut self, mut pass: Pass, needed: &[usize], passes_over: usize) {
        for &register in needed {
            let (part, Traits { per_row: false, after }) = &self.graph.parts[register] else { continue };
            self.graph.registers[register] = match part {
                _ if *after != passes_over => continue,
                Part::Apply(operation) => operation.apply(&self.graph.registers),
                Part::Own(Own::Aggregate(aggregate, of)) => {
                    pass.tallies.entry(*of as usize).or_default().result(*aggregate, &self.graph.registers)
                }
                _ => continue,
            };
        }
    }
}
