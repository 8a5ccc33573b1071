//! All the formulas of a run as one graph, in which a part that several share is computed once.
//!
//! Rows stream through it. An aggregate inside another, as in `AVG(x / $numActiveCUs)`, takes a further
//! pass, and only the columns of such passes are kept in memory.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use smitap_core::formula::{self, Aggregate, Instruction, Operation, Register, Value};

use super::summary::Summary;

/// A column of one of the recording's files.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Column {
    pub sheet: usize,
    pub index: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Part {
    Undefined,
    Integer(i64),
    /// The bits of a float.
    Real(u64),
    Text(String),
    Column(Column),
    Apply(Operation),
    Aggregate(Aggregate, Register),
    Concat(Register, Register),
}

impl From<Value> for Part {
    fn from(value: Value) -> Self {
        match value {
            Value::Integer(n) => Self::Integer(n),
            Value::Real(x) => Self::Real(x.to_bits()),
            Value::Missing(_) => Self::Undefined,
        }
    }
}

impl Part {
    fn operands(&self) -> Vec<Register> {
        match *self {
            Self::Apply(operation) => operation.operands.into(),
            Self::Aggregate(Aggregate::Quantile(a), b) | Self::Concat(a, b) => vec![a, b],
            Self::Aggregate(_, of) => vec![of],
            _ => Vec::new(),
        }
    }
}

struct Entry {
    part: Part,
    per_row: bool,
    /// How many passes over the rows must be over before it can be computed.
    after: usize,
}

/// What one pass over the rows does.
struct Pass {
    columns: Vec<(Column, usize)>,
    steps: Vec<Instruction>,
    summaries: BTreeMap<usize, Summary>,
}

impl Pass {
    fn add_row(&mut self, registers: &mut [Value]) {
        formula::run(&self.steps, registers);
        self.summaries.iter_mut().for_each(|(&of, summary)| summary.add(registers[of]));
    }
}

#[derive(Default)]
pub struct Program {
    entries: Vec<Entry>,
    known: HashMap<Part, Register>,
    registers: Vec<Value>,
}

impl Program {
    /// The register of `part`. What depends on no row is computed at once.
    pub fn add(&mut self, part: Part) -> Register {
        if let Some(&register) = self.known.get(&part) {
            return register;
        }
        let operands: Vec<_> =
            part.operands().iter().map(|&operand| &self.entries[operand as usize]).collect();
        let after = operands.iter().map(|operand| operand.after).max().unwrap_or(0);
        let (per_row, after) = match part {
            Part::Column(_) => (true, 0),
            Part::Aggregate(..) => (false, after + 1),
            _ => (operands.iter().any(|operand| operand.per_row), after),
        };
        self.registers.push(match &part {
            Part::Integer(n) => Value::Integer(*n),
            Part::Real(bits) => Value::Real(f64::from_bits(*bits)),
            Part::Apply(operation) if !per_row && after == 0 => operation.apply(&self.registers),
            _ => Value::UNDEFINED,
        });
        let register = self.entries.len() as Register;
        self.known.insert(part.clone(), register);
        self.entries.push(Entry { part, per_row, after });
        register
    }

    pub fn is_per_row(&self, register: Register) -> bool {
        self.entries[register as usize].per_row
    }

    pub fn value(&self, register: Register) -> Value {
        self.registers[register as usize]
    }

    /// The result of `CONCAT` or of quoted text, if that is what the register is and its numbers have values.
    pub fn text(&self, register: Register) -> Option<String> {
        let piece = |register| match self.value(register) {
            Value::Integer(n) => Some(n.to_string()),
            Value::Real(x) => Some(format!("{x:?}")),
            _ => self.text(register),
        };
        match &self.entries[register as usize].part {
            Part::Text(text) => Some(text.clone()),
            Part::Concat(a, b) => Some(piece(*a)? + &piece(*b)?),
            _ => None,
        }
    }

    /// The registers that `roots` are computed from, and themselves, in order, as far as `follow` lets in.
    fn reachable(&self, roots: impl Iterator<Item = usize>, follow: fn(&Entry) -> bool) -> Vec<usize> {
        let mut marked = vec![false; self.entries.len()];
        roots.for_each(|root| marked[root] = true);
        for (register, entry) in self.entries.iter().enumerate().rev() {
            marked[register] &= follow(entry);
            if marked[register] {
                entry.part.operands().into_iter().for_each(|operand| marked[operand as usize] = true);
            }
        }
        (0..marked.len()).filter(|&register| marked[register]).collect()
    }

    fn plan_pass(&self, needed: &[usize], number: usize) -> Pass {
        let mut pass = Pass { columns: Vec::new(), steps: Vec::new(), summaries: BTreeMap::new() };
        for entry in needed.iter().map(|&register| &self.entries[register]) {
            if let (Part::Aggregate(aggregate, of), true) = (&entry.part, entry.after == number + 1) {
                pass.summaries.entry(*of as usize).or_default().expect(*aggregate);
            }
        }
        for register in self.reachable(pass.summaries.keys().copied(), |entry| entry.per_row) {
            match self.entries[register].part {
                Part::Column(column) => pass.columns.push((column, register)),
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
        let count = needed.iter().map(|&register| self.entries[register].after).fold(1, usize::max);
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
                while next_row(&read, &mut self.registers)? {
                    store.extend(kept.iter().map(|&(_, register)| self.registers[register]));
                    pass.add_row(&mut self.registers);
                    rows += 1;
                }
            } else {
                for row in 0..rows {
                    for (&(_, register), value) in kept.iter().zip(&store[row * kept.len()..]) {
                        self.registers[register] = *value;
                    }
                    pass.add_row(&mut self.registers);
                }
            }
            self.finish(pass, &needed, number + 1);
        }
        Ok(())
    }

    /// Computes the single values that the end of a pass makes possible.
    fn finish(&mut self, mut pass: Pass, needed: &[usize], passes_over: usize) {
        for &register in needed {
            let Entry { part, per_row: false, after } = &self.entries[register] else { continue };
            self.registers[register] = match part {
                _ if *after != passes_over => continue,
                Part::Apply(operation) => operation.apply(&self.registers),
                Part::Aggregate(aggregate, of) => {
                    pass.summaries.entry(*of as usize).or_default().result(*aggregate, &self.registers)
                }
                _ => continue,
            };
        }
    }
}
