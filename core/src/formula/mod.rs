//! Formulas, for derived events and for rocprofiler's metrics.
//!
//! [`compile`] turns text into [`Term`]s in the caller's storage. Each term has the register of its own
//! index and uses only earlier ones, so evaluation is one pass with no stack, and several formulas can be
//! joined into one list of [`Instruction`]s that shares their common parts.
//!
//! ```
//! use smitap_core::formula::{Term, Value, compile, evaluate};
//!
//! let text = "rate(energy) / 1e6 if busy > 0 else None";
//! let mut storage = [Term::Seconds; 16];
//! let code = compile(text, &mut storage)?;
//!
//! let mut registers = [Value::PENDING; 16];
//! let mut read = |energy| {
//!     let input = |name: &str| Value::Integer(if name == "energy" { energy } else { 80 });
//!     evaluate(text, code, &mut registers, Value::Real(0.5), input)
//! };
//! assert_eq!(read(1 << 62), Value::PENDING);
//! assert_eq!(read((1 << 62) + 150_000_000), Value::Real(300.0));
//! # Ok::<(), smitap_core::formula::Error>(())
//! ```

mod code;
mod error;
mod lexer;
mod parser;
#[cfg(test)]
mod tests;
mod value;

pub use code::{Aggregate, Instruction, Operation, Register, Term, TextRange, evaluate, run};
pub use error::{Error, Position, Problem};
pub use parser::compile;
pub use value::{Operator, Value};

/// The longest formula, in bytes. A formula never has more terms than bytes.
pub const MAX_BYTES: usize = 4096;

/// How deep parentheses, calls, signs and `else` branches may nest.
pub const MAX_DEPTH: usize = 64;

/// The largest file of definitions, in bytes.
pub const MAX_FILE_BYTES: usize = 16 << 20;
