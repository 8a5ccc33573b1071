//! The grammar: Python's expressions, with its precedence.

use super::lexer::{Lexer, Token};
use super::{
    Aggregate, Error, MAX_BYTES, MAX_DEPTH, Node, Operation, Operator, Problem, Register, Span, Value,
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
enum Function {
    Unary(Operator),
    Binary(Operator),
    /// With one argument over the rows, with several among them.
    Extreme(Aggregate, Operator),
    OverRows(Aggregate),
    Quantile,
    Concat,
    Delta,
    Rate,
    /// The words that its second argument may be, and how to ask for them.
    Instances(&'static [&'static str], &'static str),
}

const FUNCTIONS: [(&str, Function); 16] = [
    ("min", Function::Extreme(Aggregate::Min, Operator::Min)),
    ("max", Function::Extreme(Aggregate::Max, Operator::Max)),
    ("delta", Function::Delta),
    ("rate", Function::Rate),
    ("round", Function::Binary(Operator::Round)),
    ("mod", Function::Binary(Operator::Modulo)),
    ("to_int", Function::Unary(Operator::Truncate)),
    ("sum", Function::OverRows(Aggregate::Sum)),
    ("avg", Function::OverRows(Aggregate::Mean)),
    ("median", Function::OverRows(Aggregate::Median)),
    ("std", Function::OverRows(Aggregate::StandardDeviation)),
    ("quantile", Function::Quantile),
    ("concat", Function::Concat),
    ("reduce", Function::Instances(&["sum", "avr", "min", "max"], "sum, avr, min or max")),
    ("accumulate", Function::Instances(&["NONE", "LOW_RES", "HIGH_RES"], "NONE, LOW_RES or HIGH_RES")),
    ("select", Function::Instances(&[], "")),
];

/// Compiles `text` into the front of `storage` and returns that part. As many nodes as the text has
/// bytes are always enough. Letter case does not matter in keywords and function names.
pub fn compile<'a>(text: &str, storage: &'a mut [Node]) -> Result<&'a [Node], Error> {
    if text.len() > MAX_BYTES {
        return Err(Error { problem: Problem::TooLong, offset: 0 });
    }
    let mut parser = Parser { text, lexer: Lexer::new(text)?, storage, used: 0, depth: 0 };
    parser.expression()?;
    if parser.lexer.token != Token::End {
        return Err(parser.lexer.error(Problem::Expected("an operator or the end of the formula")));
    }
    let Parser { storage, used, .. } = parser;
    Ok(storage.get(..used as usize).unwrap_or_default())
}

struct Parser<'t, 's> {
    text: &'t str,
    lexer: Lexer<'t>,
    storage: &'s mut [Node],
    used: Register,
    depth: usize,
}

impl Parser<'_, '_> {
    fn emit(&mut self, node: Node) -> Parsed {
        let register = self.used;
        *self.storage.get_mut(register as usize).ok_or(self.lexer.error(Problem::Full))? = node;
        self.used = register.wrapping_add(1);
        Ok(register)
    }

    fn apply(&mut self, operator: Operator, a: Register, b: Register) -> Parsed {
        self.emit(Node::Apply(Operation { operator, operands: [a, b, b] }))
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

    /// Every path on which the parser calls itself without bound goes through here.
    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.depth >= MAX_DEPTH {
            return Err(self.lexer.error(Problem::TooDeep));
        }
        self.depth = self.depth.wrapping_add(1);
        let parsed = parse(self);
        self.depth = self.depth.wrapping_sub(1);
        parsed
    }

    fn expression(&mut self) -> Parsed {
        let chosen = self.binary(OR)?;
        if !self.accept("if")? {
            return Ok(chosen);
        }
        let condition = self.binary(OR)?;
        self.expect("else", "'else'")?;
        let other = self.nested(Self::expression)?;
        self.emit(Node::Apply(Operation { operator: Operator::If, operands: [condition, chosen, other] }))
    }

    fn binary(&mut self, loosest: u8) -> Parsed {
        let mut left = self.operand(loosest)?;
        let mut compared = false;
        while let Some(&(_, binding, operator)) =
            BINARY.iter().find(|row| row.1 >= loosest && self.sees(row.0))
        {
            if compared && binding == COMPARISON {
                return Err(self.lexer.error(Problem::ChainedComparison));
            }
            compared = binding == COMPARISON;
            self.lexer.advance()?;
            if matches!(operator, Operator::Equal | Operator::NotEqual) && self.accept("None")? {
                left = self.apply(Operator::IsNone, left, left)?;
                if operator == Operator::NotEqual {
                    left = self.apply(Operator::Not, left, left)?;
                }
                continue;
            }
            let right = self.binary(binding.wrapping_add(1))?;
            left = self.apply(operator, left, right)?;
        }
        Ok(left)
    }

    fn operand(&mut self, loosest: u8) -> Parsed {
        let (operator, binding) = if self.accept("-")? {
            (Some(Operator::Negate), SIGN)
        } else if self.accept("+")? {
            (None, SIGN)
        } else if loosest <= COMPARISON && self.accept("not")? {
            (Some(Operator::Not), COMPARISON)
        } else {
            return self.atom();
        };
        let operand = self.nested(|parser| parser.binary(binding))?;
        operator.map_or(Ok(operand), |operator| self.apply(operator, operand, operand))
    }

    fn atom(&mut self) -> Parsed {
        if self.accept("(")? {
            let inside = self.nested(Self::expression)?;
            return self.expect(")", "')'").map(|()| inside);
        }
        let span = self.lexer.span;
        let keyword = ["if", "else", "and", "or", "not"].iter().any(|word| self.sees(word));
        let node = match self.lexer.token {
            Token::Number(value) => Node::Constant(value),
            Token::Quoted => {
                Node::Text(Span { start: span.start.wrapping_add(1), end: span.end.wrapping_sub(1) })
            }
            Token::Word if self.sees("None") => Node::Constant(Value::UNDEFINED),
            Token::Word if !keyword => Node::Name(span),
            _ => return Err(self.lexer.error(Problem::Expected("a number, a name or '('"))),
        };
        self.lexer.advance()?;
        if !matches!(node, Node::Name(_)) || !self.accept("(")? {
            return self.emit(node);
        }
        let name = span.of(self.text);
        let Some(&(_, function)) = FUNCTIONS.iter().find(|row| row.0.eq_ignore_ascii_case(name)) else {
            return Err(Error { problem: Problem::UnknownFunction, offset: span.start.into() });
        };
        let result = self.nested(|parser| parser.arguments(function))?;
        self.expect(")", "')'").map(|()| result)
    }

    fn second_argument(&mut self) -> Parsed {
        self.expect(",", "',' and a second argument")?;
        self.expression()
    }

    fn delta(&mut self, of: Register) -> Parsed {
        let previous = self.emit(Node::Previous(of))?;
        self.apply(Operator::Subtract, of, previous)
    }

    fn arguments(&mut self, function: Function) -> Parsed {
        let first = self.expression()?;
        match function {
            Function::Unary(operator) => self.apply(operator, first, first),
            Function::Binary(operator) => self.second_argument().and_then(|b| self.apply(operator, first, b)),
            Function::Extreme(_, operator) if self.sees(",") => {
                let mut extreme = first;
                while self.sees(",") {
                    extreme = self.second_argument().and_then(|next| self.apply(operator, extreme, next))?;
                }
                Ok(extreme)
            }
            Function::Extreme(aggregate, _) | Function::OverRows(aggregate) => {
                self.emit(Node::Aggregate(aggregate, first))
            }
            Function::Quantile => {
                let fraction = self.second_argument()?;
                self.emit(Node::Aggregate(Aggregate::Quantile(fraction), first))
            }
            Function::Concat => self.second_argument().and_then(|b| self.emit(Node::Concat(first, b))),
            Function::Delta => self.delta(first),
            Function::Rate => {
                let (change, seconds) = (self.delta(first)?, self.emit(Node::Seconds)?);
                self.apply(Operator::Divide, change, seconds)
            }
            Function::Instances(words, wanted) => {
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
                self.emit(Node::Instances(first))
            }
        }
    }
}
