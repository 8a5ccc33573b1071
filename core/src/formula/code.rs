//! Compiled formulas and their evaluation.

use super::{Operator, Value};

/// The index of a term, and of the place that holds its value.
pub type Register = u32;

/// A range of bytes in a formula's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TextRange {
    /// The first byte.
    pub start: u16,
    /// The byte after the last.
    pub end: u16,
}

impl TextRange {
    /// The part of `text` that this covers.
    pub fn of(self, text: &str) -> &str {
        text.get(usize::from(self.start)..usize::from(self.end)).unwrap_or_default()
    }
}

/// An operator with the registers of its operands. One that takes fewer than three repeats its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Operation {
    /// What to compute.
    pub operator: Operator,
    /// What to compute it of.
    pub operands: [Register; 3],
}

#[inline(always)]
fn load(registers: &[Value], register: Register) -> Value {
    registers.get(register as usize).copied().unwrap_or(Value::UNDEFINED)
}

#[inline(always)]
fn store(registers: &mut [Value], register: Register, value: Value) {
    if let Some(place) = registers.get_mut(register as usize) {
        *place = value;
    }
}

impl Operation {
    /// The result, given the registers.
    pub fn apply(&self, registers: &[Value]) -> Value {
        let [a, b, c] = self.operands;
        self.operator.apply(load(registers, a), load(registers, b), || load(registers, c))
    }
}

/// A function of all the rows of a table. Whoever has the rows computes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[allow(missing_docs, reason = "the names say it")]
pub enum Aggregate {
    Sum,
    Mean,
    Min,
    Max,
    Median,
    /// The standard deviation of a sample, whose divisor is one less than the count.
    StandardDeviation,
    /// A quantile. The register holds its fraction, from 0 to 1.
    Quantile(Register),
}

/// One part of a compiled formula. The last term is the result.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Term {
    /// A number, or `None`.
    Constant(Value),
    /// An input.
    Name(TextRange),
    /// Arithmetic on earlier terms.
    Apply(Operation),
    /// What a term was at the previous evaluation; `delta` subtracts it.
    Previous(Register),
    /// The time since the previous evaluation; `rate` divides the term just before this one by it.
    Seconds,
    /// rocprofiler-compute's functions over dispatches.
    Aggregate(Aggregate, Register),
    /// rocprofiler-sdk's `reduce`, `accumulate` and `select`, which act on a counter's hardware instances.
    Instances(Register),
    /// Quoted text, without the quotes.
    Text(TextRange),
    /// Two terms joined as text.
    Concat(Register, Register),
}

/// Evaluates the `code` that was compiled from `text`, asking `input` for the value of each name.
///
/// `registers` needs a place per term, [`Value::PENDING`] at first, and carries what `delta` and `rate`
/// need from one call to the next; `seconds` is the time between the two. Text and functions of rows or
/// instances have no value here.
pub fn evaluate(
    text: &str,
    code: &[Term],
    registers: &mut [Value],
    seconds: Value,
    mut input: impl FnMut(&str) -> Value,
) -> Value {
    let mut result = Value::UNDEFINED;
    for (index, term) in code.iter().enumerate() {
        result = match term {
            Term::Constant(value) => *value,
            Term::Name(span) => input(span.of(text)),
            Term::Apply(operation) => operation.apply(registers),
            Term::Previous(_) => continue,
            Term::Seconds => seconds,
            Term::Aggregate(..) | Term::Instances(_) | Term::Text(_) | Term::Concat(..) => Value::UNDEFINED,
        };
        let Some(register) = registers.get_mut(index) else { return Value::UNDEFINED };
        *register = result;
    }
    for (index, term) in code.iter().enumerate() {
        if let Term::Previous(of) = *term {
            store(registers, index as Register, load(registers, of).remembered());
        }
    }
    result
}

/// An operation and the register that takes its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Instruction {
    /// What to compute.
    pub operation: Operation,
    /// Where to put it.
    pub target: Register,
}

/// Runs the arithmetic of joined formulas, whose constants and inputs are already in their registers.
///
/// This is the inner loop of a derived event's read. The two usual cases store their results directly,
/// without the call and the copies of the general one.
#[inline]
pub fn run(steps: &[Instruction], registers: &mut [Value]) {
    for Instruction { operation: operation @ Operation { operator, operands: [a, b, _] }, target } in steps {
        let (Some(a), Some(b)) = (registers.get(*a as usize), registers.get(*b as usize)) else { continue };
        if *operator == Operator::Divide
            && let (Some(x), Some(y)) = (a.as_real(), b.as_real())
        {
            match x / y {
                quotient if quotient.is_finite() => store(registers, *target, Value::Real(quotient)),
                _ => store(registers, *target, Value::UNDEFINED),
            }
        } else if let (&Value::Integer(a), &Value::Integer(b)) = (a, b)
            && let Some(n) = operator.exact(a, b)
        {
            store(registers, *target, Value::Integer(n));
        } else {
            store(registers, *target, operation.apply(registers));
        }
    }
}
