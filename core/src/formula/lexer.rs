//! Splits a formula into tokens.

use super::value::scaled;
use super::{Error, Problem, TextRange, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token {
    Number(Value),
    /// A name, a keyword or a function.
    Word,
    /// Text in quotes.
    Quoted,
    /// An operator, a bracket or a comma.
    Symbol,
    End,
}

/// Holds the token that the parser is looking at.
pub(super) struct Lexer<'a> {
    text: &'a str,
    pub token: Token,
    pub span: TextRange,
}

impl<'a> Lexer<'a> {
    /// `text` is at most `MAX_BYTES` long, so its offsets fit a `TextRange`.
    pub fn new(text: &'a str) -> Result<Self, Error> {
        let mut lexer = Self { text, token: Token::End, span: TextRange { start: 0, end: 0 } };
        lexer.advance().map(|()| lexer)
    }

    /// The token as it is written.
    pub fn spelling(&self) -> &'a str {
        self.span.of(self.text)
    }

    pub fn error(&self, problem: Problem) -> Error {
        Error { problem, offset: self.span.start.into() }
    }

    pub fn advance(&mut self) -> Result<(), Error> {
        let rest = self.text.get(self.span.end.into()..).unwrap_or_default().trim_start();
        self.span.start = self.text.len().wrapping_sub(rest.len()) as u16;
        let bytes = rest.as_bytes();
        let (token, length) = match bytes {
            [] => (Token::End, 0),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
                number(bytes).ok_or(self.error(Problem::Number))?
            }
            [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$', ..] => (Token::Word, name_length(bytes)),
            [quote @ (b'"' | b'\''), inside @ ..] => match inside.iter().position(|byte| byte == quote) {
                Some(length) => (Token::Quoted, length.wrapping_add(2)),
                None => return Err(self.error(Problem::Expected("a closing quote"))),
            },
            [b'<' | b'>' | b'=' | b'!', b'=', ..] => (Token::Symbol, 2),
            [b'+' | b'-' | b'*' | b'/' | b'%' | b'<' | b'>' | b'(' | b')' | b',', ..] => (Token::Symbol, 1),
            [b'[', ..] => (Token::Symbol, list_length(bytes).ok_or(self.error(Problem::Expected("']'")))?),
            _ => return Err(self.error(Problem::Character(rest.chars().next().unwrap_or_default()))),
        };
        self.token = token;
        self.span.end = self.span.start.wrapping_add(length as u16);
        Ok(())
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The length of the name with which the bytes begin. A name may be an event's
/// (`temp_current_sensor=1:pci=0000:05:00.0`), a channel's (`TCC_HIT[3]`) or a variable's (`$denom`).
fn name_length(bytes: &[u8]) -> usize {
    let mut rest = bytes.get(1..).unwrap_or_default();
    let mut qualified = false;
    loop {
        rest = match rest {
            [byte, tail @ ..] if is_word(*byte) => tail,
            [b'=', byte, tail @ ..] if is_word(*byte) => tail,
            [b'.', byte, tail @ ..] if qualified && is_word(*byte) => tail,
            [b':', tail @ ..] => {
                qualified = true;
                tail
            }
            _ => break,
        };
    }
    if let [b'[', index @ ..] = rest
        && let (1.., [b']', tail @ ..]) = digits(index, |_| {})
    {
        rest = tail;
    }
    bytes.len().wrapping_sub(rest.len())
}

/// The length of the bracketed list with which the bytes begin. rocprofiler-sdk's lists of dimensions, such as
/// `[DIMENSION_XCC=[0,1]]`, are one token.
fn list_length(bytes: &[u8]) -> Option<usize> {
    let mut open = 0i32;
    let last = bytes.iter().position(|&byte| {
        open = open.wrapping_add(i32::from(byte == b'[')).wrapping_sub(i32::from(byte == b']'));
        open == 0
    });
    last?.checked_add(1)
}

/// Passes on the leading digits, which single underscores may group, and returns their count and the rest.
fn digits(mut bytes: &[u8], mut each: impl FnMut(i64)) -> (usize, &[u8]) {
    let mut count = 0usize;
    loop {
        let (digit, tail) = match bytes {
            [digit @ b'0'..=b'9', tail @ ..] => (digit, tail),
            [b'_', digit @ b'0'..=b'9', tail @ ..] if count > 0 => (digit, tail),
            _ => return (count, bytes),
        };
        each(i64::from(digit & 0xf));
        (count, bytes) = (count.wrapping_add(1), tail);
    }
}

/// Parses the number with which the bytes begin, and gives its length. `core`'s float parser would link in panics. This
/// one is exact to 15 digits and 10^22.
fn number(bytes: &[u8]) -> Option<(Token, usize)> {
    let (mut mantissa, mut exponent, mut whole) = (0i64, 0i64, true);
    let mut take = |digit, in_fraction: bool| {
        let longer = mantissa.checked_mul(10).and_then(|shifted| shifted.checked_add(digit));
        whole &= longer.is_some() && !in_fraction;
        exponent = exponent.wrapping_add(i64::from(longer.is_none())).wrapping_sub(in_fraction.into());
        // Once a digit has been dropped, no later one may fit.
        mantissa = longer.unwrap_or(mantissa.max(i64::MAX / 10 + 1));
    };
    let (_, mut rest) = digits(bytes, |digit| take(digit, false));
    if let [b'.', fraction @ ..] = rest {
        (_, rest) = digits(fraction, |digit| take(digit, true));
    }
    if let [b'e' | b'E', tail @ ..] = rest {
        let (sign, tail) = match tail {
            [b'-', tail @ ..] => (-1, tail),
            [b'+', tail @ ..] | tail => (1, tail),
        };
        let mut power = 0i64;
        let (1.., tail) = digits(tail, |digit| power = power.saturating_mul(10).saturating_add(digit)) else {
            return None;
        };
        (exponent, whole, rest) = (exponent.saturating_add(power.saturating_mul(sign)), false, tail);
    }
    let value = if whole { Value::Integer(mantissa) } else { Value::real(scaled(mantissa as f64, exponent)) };
    let ends_here = rest.first().is_none_or(|&byte| !is_word(byte) && byte != b'.');
    (ends_here && value != Value::UNDEFINED)
        .then_some((Token::Number(value), bytes.len().wrapping_sub(rest.len())))
}
