//! The grammar: Python's expressions, with its precedence.
//!
//! The parser does not call itself. What waits for an operand is on a list of fixed size, so that a deep formula
//! takes no more of a thread's stack than a flat one.

use core::ops::ControlFlow::{self, Break, Continue};

use super::lexer::{Lexer, Token};
use super::{
    Aggregate, Error, MAX_BYTES, MAX_DEPTH, Operation, Operator, Problem, Register, Term, TextRange, Value,
};

type Parsed = Result<Register, Error>;

// How tightly each kind of operator binds.
const OR: u8 = 0;
const AND: u8 = 1;
const COMPARISON: u8 = 2;
const SUM: u8 = 3;
const PRODUCT: u8 = 4;
const SIGN: u8 = 5;

const BINARY: [(&str, u8, Operator); 13] = [
    ("or", OR, Operator::Or),
    ("and", AND, Operator::And),
    ("<", COMPARISON, Operator::Less),
    ("<=", COMPARISON, Operator::LessOrEqual),
    ("==", COMPARISON, Operator::Equal),
    ("!=", COMPARISON, Operator::NotEqual),
    (">=", COMPARISON, Operator::GreaterOrEqual),
    (">", COMPARISON, Operator::Greater),
    ("+", SUM, Operator::Add),
    ("-", SUM, Operator::Subtract),
    ("*", PRODUCT, Operator::Multiply),
    ("/", PRODUCT, Operator::Divide),
    ("%", PRODUCT, Operator::Modulo),
];

/// How a function's arguments are read, and what they become.
#[derive(Clone, Copy)]
enum Builtin {
    Unary(Operator),
    Binary(Operator),
    /// `min` or `max`: an aggregate over the rows if it has one argument, and else the operator among its arguments.
    Extreme(Aggregate, Operator),
    OverRows(Aggregate),
    Quantile,
    Concat,
    /// The first argument, or 0 if that is negative. rocprofiler-compute uses the second only to warn.
    Clamp,
    Delta,
    Rate,
    /// A function of a counter's hardware instances. It holds the words that the second argument may be, and the text
    /// that asks for them in an error.
    Instances(&'static [&'static str], &'static str),
}

const FUNCTIONS: [(&str, Builtin); 17] = [
    ("min", Builtin::Extreme(Aggregate::Min, Operator::Min)),
    ("max", Builtin::Extreme(Aggregate::Max, Operator::Max)),
    ("delta", Builtin::Delta),
    ("rate", Builtin::Rate),
    ("round", Builtin::Binary(Operator::Round)),
    ("mod", Builtin::Binary(Operator::Modulo)),
    ("to_int", Builtin::Unary(Operator::Truncate)),
    ("sum", Builtin::OverRows(Aggregate::Sum)),
    ("avg", Builtin::OverRows(Aggregate::Mean)),
    ("median", Builtin::OverRows(Aggregate::Median)),
    ("std", Builtin::OverRows(Aggregate::StandardDeviation)),
    ("quantile", Builtin::Quantile),
    ("concat", Builtin::Concat),
    ("noise_clamp", Builtin::Clamp),
    ("reduce", Builtin::Instances(&["sum", "avr", "min", "max"], "sum, avr, min or max")),
    ("accumulate", Builtin::Instances(&["NONE", "LOW_RES", "HIGH_RES"], "NONE, LOW_RES or HIGH_RES")),
    ("select", Builtin::Instances(&[], "")),
];

/// An operator, a bracket or a call that has been read, and waits for the value to its right.
#[derive(Clone, Copy)]
enum Unfinished {
    Binary {
        left: Register,
        operator: Operator,
        binding: u8,
    },
    /// A prefix. A plus sign changes nothing, and so has no operator.
    Prefix {
        operator: Option<Operator>,
        binding: u8,
    },
    /// After `if`.
    Condition {
        chosen: Register,
    },
    /// After `else`.
    Alternative {
        chosen: Register,
        condition: Register,
    },
    Parentheses,
    /// `function` is a row of [`FUNCTIONS`], and `earlier` stands for the arguments before this one.
    Call {
        function: u8,
        earlier: Option<Register>,
    },
}

impl Unfinished {
    /// Whether it counts towards [`MAX_DEPTH`].
    fn nests(self) -> bool {
        !matches!(self, Self::Binary { .. } | Self::Condition { .. })
    }

    /// The lowest precedence that an operator may have and still belong to the value that this waits for.
    fn loosest(self) -> u8 {
        match self {
            Self::Binary { binding, .. } => binding.wrapping_add(1),
            Self::Prefix { binding, .. } => binding,
            _ => OR,
        }
    }
}

/// The longest that the parser's list can get. Each level of nesting can hold its bracket, a condition, and one binary
/// operator of each precedence.
const MAX_OPEN: usize = (MAX_DEPTH + 1) * (2 + SIGN as usize);

/// Compiles `text` into the front of `storage` and returns that part. As many terms as the text has
/// bytes are always enough. Letter case does not matter in keywords and function names.
pub fn compile<'a>(text: &str, storage: &'a mut [Term]) -> Result<&'a [Term], Error> {
    if text.len() > MAX_BYTES {
        return Err(Error { problem: Problem::TooLong, offset: 0 });
    }
    let open = &mut [Unfinished::Parentheses; MAX_OPEN];
    let mut parser = Parser { text, lexer: Lexer::new(text)?, storage, used: 0, open, opened: 0, depth: 0 };
    loop {
        let value = parser.operand()?;
        if parser.after_value(value)? == Next::End {
            break;
        }
    }
    if parser.lexer.token != Token::End {
        return Err(parser.lexer.error(Problem::Expected("an operator or the end of the formula")));
    }
    let Parser { storage, used, .. } = parser;
    Ok(storage.get(..used as usize).unwrap_or_default())
}

#[derive(PartialEq)]
enum Next {
    Operand,
    End,
}

struct Parser<'t, 's> {
    text: &'t str,
    lexer: Lexer<'t>,
    storage: &'s mut [Term],
    used: Register,
    open: &'t mut [Unfinished],
    opened: usize,
    depth: usize,
}

impl Parser<'_, '_> {
    fn emit(&mut self, term: Term) -> Parsed {
        let register = self.used;
        *self.storage.get_mut(register as usize).ok_or(self.lexer.error(Problem::Full))? = term;
        self.used = register.wrapping_add(1);
        Ok(register)
    }

    fn apply(&mut self, operator: Operator, a: Register, b: Register) -> Parsed {
        self.emit(Term::Apply(Operation { operator, operands: [a, b, b] }))
    }

    fn sees(&self, spelling: &str) -> bool {
        self.lexer.spelling().eq_ignore_ascii_case(spelling)
    }

    fn accept(&mut self, spelling: &str) -> Result<bool, Error> {
        if self.sees(spelling) { self.lexer.advance().map(|()| true) } else { Ok(false) }
    }

    fn expect(&mut self, spelling: &str, wanted: &'static str) -> Result<(), Error> {
        if self.accept(spelling)? { Ok(()) } else { Err(self.lexer.error(Problem::Expected(wanted))) }
    }

    fn begin(&mut self, open: Unfinished) -> Result<Next, Error> {
        self.depth = self.depth.wrapping_add(open.nests().into());
        let place = self.open.get_mut(self.opened).filter(|_| self.depth <= MAX_DEPTH);
        *place.ok_or(self.lexer.error(Problem::TooDeep))? = open;
        self.opened = self.opened.wrapping_add(1);
        Ok(Next::Operand)
    }

    fn innermost(&self) -> Option<Unfinished> {
        self.open.get(self.opened.checked_sub(1)?).copied()
    }

    fn end_innermost(&mut self) -> Option<Unfinished> {
        let open = self.innermost()?;
        self.depth = self.depth.wrapping_sub(open.nests().into());
        self.opened = self.opened.wrapping_sub(1);
        Some(open)
    }

    fn loosest(&self) -> u8 {
        self.innermost().map_or(OR, Unfinished::loosest)
    }

    /// Reads up to the next number, name or text, and begins the signs, parentheses and calls before it.
    fn operand(&mut self) -> Parsed {
        loop {
            let open = if self.accept("-")? {
                Unfinished::Prefix { operator: Some(Operator::Negate), binding: SIGN }
            } else if self.accept("+")? {
                Unfinished::Prefix { operator: None, binding: SIGN }
            } else if self.loosest() <= COMPARISON && self.accept("not")? {
                Unfinished::Prefix { operator: Some(Operator::Not), binding: COMPARISON }
            } else if self.accept("(")? {
                Unfinished::Parentheses
            } else {
                match self.atom()? {
                    Term::Name(span) if self.accept("(")? => {
                        let name = span.of(self.text);
                        let row = FUNCTIONS.iter().position(|row| row.0.eq_ignore_ascii_case(name));
                        let unknown = Error { problem: Problem::UnknownFunction, offset: span.start.into() };
                        Unfinished::Call { function: row.ok_or(unknown)? as u8, earlier: None }
                    }
                    term => return self.emit(term),
                }
            };
            self.begin(open)?;
        }
    }

    fn atom(&mut self) -> Result<Term, Error> {
        let span = self.lexer.span;
        let keyword = ["if", "else", "and", "or", "not"].iter().any(|word| self.sees(word));
        let term = match self.lexer.token {
            Token::Number(value) => Term::Constant(value),
            Token::Quoted => {
                Term::Text(TextRange { start: span.start.wrapping_add(1), end: span.end.wrapping_sub(1) })
            }
            Token::Word if self.sees("None") => Term::Constant(Value::UNDEFINED),
            Token::Word if !keyword => Term::Name(span),
            _ => return Err(self.lexer.error(Problem::Expected("a number, a name or '('"))),
        };
        self.lexer.advance().map(|()| term)
    }

    /// Applies each waiting operator and call that this value completes, until one needs another operand or none is
    /// left.
    fn after_value(&mut self, mut value: Register) -> Result<Next, Error> {
        let mut is_comparison = false;
        loop {
            if let Some(&(_, binding, operator)) =
                BINARY.iter().find(|row| row.1 >= self.loosest() && self.sees(row.0))
            {
                if is_comparison && binding == COMPARISON {
                    return Err(self.lexer.error(Problem::ChainedComparison));
                }
                self.lexer.advance()?;
                if !(matches!(operator, Operator::Equal | Operator::NotEqual) && self.accept("None")?) {
                    return self.begin(Unfinished::Binary { left: value, operator, binding });
                }
                (value, is_comparison) = (self.apply(Operator::IsNone, value, value)?, true);
                if operator == Operator::NotEqual {
                    value = self.apply(Operator::Not, value, value)?;
                }
                continue;
            }
            let is_part = matches!(
                self.innermost(),
                Some(Unfinished::Binary { .. } | Unfinished::Prefix { .. } | Unfinished::Condition { .. })
            );
            if !is_part && self.accept("if")? {
                return self.begin(Unfinished::Condition { chosen: value });
            }
            let Some(open) = self.end_innermost() else { return Ok(Next::End) };
            is_comparison = matches!(open, Unfinished::Binary { binding: COMPARISON, .. });
            value = match open {
                Unfinished::Binary { left, operator, .. } => self.apply(operator, left, value)?,
                Unfinished::Prefix { operator: Some(operator), .. } => self.apply(operator, value, value)?,
                Unfinished::Prefix { operator: None, .. } => value,
                Unfinished::Condition { chosen } => {
                    self.expect("else", "'else'")?;
                    return self.begin(Unfinished::Alternative { chosen, condition: value });
                }
                Unfinished::Alternative { chosen, condition } => self.emit(Term::Apply(Operation {
                    operator: Operator::If,
                    operands: [condition, chosen, value],
                }))?,
                Unfinished::Parentheses => self.expect(")", "')'").map(|()| value)?,
                Unfinished::Call { function, earlier } => match self.argument(function, earlier, value)? {
                    Continue(earlier) => {
                        self.expect(",", "',' and a second argument")?;
                        return self.begin(Unfinished::Call { function, earlier: Some(earlier) });
                    }
                    Break(result) => self.expect(")", "')'").map(|()| result)?,
                },
            };
        }
    }

    /// Takes one argument. It gives the call's result, or what stands for the arguments so far if another is due.
    fn argument(
        &mut self,
        function: u8,
        earlier: Option<Register>,
        value: Register,
    ) -> Result<ControlFlow<Register, Register>, Error> {
        let row = FUNCTIONS.get(usize::from(function)).ok_or(self.lexer.error(Problem::UnknownFunction))?;
        let result = match (row.1, earlier) {
            (Builtin::Extreme(_, operator), _) if self.sees(",") => {
                return earlier
                    .map_or(Ok(value), |earlier| self.apply(operator, earlier, value))
                    .map(Continue);
            }
            (Builtin::Binary(_) | Builtin::Quantile | Builtin::Concat | Builtin::Clamp, None) => {
                return Ok(Continue(value));
            }
            (Builtin::Unary(operator), _) => self.apply(operator, value, value),
            (Builtin::Binary(operator) | Builtin::Extreme(_, operator), Some(earlier)) => {
                self.apply(operator, earlier, value)
            }
            (Builtin::Extreme(aggregate, _), None) | (Builtin::OverRows(aggregate), _) => {
                self.emit(Term::Aggregate(aggregate, value))
            }
            (Builtin::Quantile, Some(of)) => self.emit(Term::Aggregate(Aggregate::Quantile(value), of)),
            (Builtin::Concat, Some(first)) => self.emit(Term::Concat(first, value)),
            (Builtin::Clamp, Some(difference)) => {
                let zero = self.emit(Term::Constant(Value::Integer(0)))?;
                self.apply(Operator::Max, difference, zero)
            }
            (Builtin::Delta, _) => self.delta(value),
            (Builtin::Rate, _) => {
                let (change, seconds) = (self.delta(value)?, self.emit(Term::Seconds)?);
                self.apply(Operator::Divide, change, seconds)
            }
            (Builtin::Instances(words, wanted), _) => self.instances(value, words, wanted),
        };
        result.map(Break)
    }

    fn delta(&mut self, of: Register) -> Parsed {
        let previous = self.emit(Term::Previous(of))?;
        self.apply(Operator::Subtract, of, previous)
    }

    fn instances(&mut self, of: Register, words: &[&str], wanted: &'static str) -> Parsed {
        if !words.is_empty() {
            self.expect(",", "',' and a second argument")?;
            let word = words.iter().find(|word| self.sees(word)).or(words.first());
            self.expect(word.copied().unwrap_or_default(), wanted)?;
        }
        if self.accept(",")? {
            if !self.lexer.spelling().starts_with('[') {
                return Err(self.lexer.error(Problem::Expected("a list of dimensions")));
            }
            self.lexer.advance()?;
        }
        self.emit(Term::Instances(of))
    }
}
