//! Several formulas as one graph, in which a part that they share is computed once.

use std::collections::HashMap;
use std::hash::Hash;

use smitap_core::Status;
use smitap_core::formula::{Operation, Register, Term, Value};

/// What a register holds. `Own` is what only one kind of formula has, such as an event or a file's column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part<Own> {
    /// A constant.
    Integer(i64),
    /// A constant, as the bits of a float.
    Real(u64),
    /// No value, for this reason.
    Missing(Status),
    /// An operation on earlier registers.
    Apply(Operation),
    /// Anything else.
    Own(Own),
}

impl<Own> From<Value> for Part<Own> {
    fn from(value: Value) -> Self {
        match value {
            Value::Integer(n) => Self::Integer(n),
            Value::Real(x) => Self::Real(x.to_bits()),
            Value::Missing(status) => Self::Missing(status),
        }
    }
}

impl<Own> Part<Own> {
    /// The part for a term that means the same in every kind of formula; any other is undefined. `linked` has the
    /// register of each earlier term.
    pub fn of(term: Term, linked: &[Register]) -> Self {
        match term {
            Term::Constant(value) => value.into(),
            Term::Apply(Operation { operator, operands }) => {
                Self::Apply(Operation { operator, operands: operands.map(|term| linked[term as usize]) })
            }
            _ => Value::UNDEFINED.into(),
        }
    }
}

/// The parts in an order in which they can be computed, each with the `Traits` that its builder keeps track of.
#[derive(Debug)]
pub struct Graph<Own, Traits> {
    /// For each register.
    pub parts: Vec<(Part<Own>, Traits)>,
    /// The constants have their values, and the rest are pending.
    pub registers: Vec<Value>,
    known: HashMap<Part<Own>, Register>,
}

impl<Own, Traits> Default for Graph<Own, Traits> {
    fn default() -> Self {
        Self { parts: Vec::new(), registers: Vec::new(), known: HashMap::new() }
    }
}

impl<Own: Clone + Eq + Hash, Traits: Copy> Graph<Own, Traits> {
    /// The register of a part, which is new unless an equal part has one.
    pub fn add(&mut self, part: Part<Own>, traits: Traits) -> Register {
        *self.known.entry(part.clone()).or_insert_with(|| {
            self.registers.push(match part {
                Part::Integer(n) => Value::Integer(n),
                Part::Real(bits) => Value::Real(f64::from_bits(bits)),
                Part::Missing(status) => Value::Missing(status),
                Part::Apply(_) | Part::Own(_) => Value::PENDING,
            });
            self.parts.push((part, traits));
            self.parts.len() as Register - 1
        })
    }

    /// The traits that a register was added with.
    pub fn traits(&self, register: Register) -> Traits {
        self.parts[register as usize].1
    }
}
