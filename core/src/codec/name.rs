//! A name without its qualifier, to and from a [`Key`].

use core::fmt;

use super::Key;
use super::error::NameError;
use super::qualifier::{POINT, digits};
use crate::catalog::{Axis, MAX_AXES, Metric};

struct Matcher<'a> {
    indices: [u16; MAX_AXES],
    /// The index and its limit, if the name matches but for an index that is too high.
    excess: Option<(&'a [u8], u16)>,
}

impl<'a> Matcher<'a> {
    /// Whether the name fits the pattern. Words can be prefixes of one another (`max`, `max_hyst`), so each is tried
    /// with the rest.
    fn matches(&mut self, mut pattern: &[u8], axes: &[&Axis], position: usize, mut name: &'a [u8]) -> bool {
        let (axis, pattern) = loop {
            match (pattern, name) {
                ([], _) => return name.is_empty(),
                ([b'{', b'}', rest @ ..], _) => break (axes.get(position), rest),
                ([wanted, rest @ ..], [given, tail @ ..]) if wanted.eq_ignore_ascii_case(given) => {
                    (pattern, name) = (rest, tail);
                }
                ([b'=', rest @ ..], [POINT, tail @ ..]) => (pattern, name) = (rest, tail),
                _ => return false,
            }
        };
        let Some(axis) = axis else { return false };
        let value = if axis.is_number() {
            let length = name.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let Some((number, rest)) = name.split_at_checked(length) else { return false };
            if length == 0 || !self.matches(pattern, axes, position + 1, rest) {
                return false;
            }
            let value = digits(number, 10).filter(|value| *value < axis.count.into());
            self.excess = self.excess.or(value.is_none().then_some((number, axis.count)));
            Some(value.unwrap_or(0) as u16)
        } else {
            let found = axis.words().position(|word| {
                name.split_at_checked(word.len()).is_some_and(|(head, rest)| {
                    head.eq_ignore_ascii_case(word.as_bytes())
                        && self.matches(pattern, axes, position + 1, rest)
                })
            });
            found.map(|value| value as u16)
        };
        value.zip(self.indices.get_mut(position)).map(|(value, index)| *index = value).is_some()
    }
}

impl Key {
    /// Looks up a name that has no prefix or qualifier, in any letter case.
    pub fn parse(name: &str) -> Result<Self, NameError<'_>> {
        for &metric in Metric::ALL {
            let mut matcher = Matcher { indices: [0; MAX_AXES], excess: None };
            if matcher.matches(metric.pattern().as_bytes(), metric.row().axes, 0, name.as_bytes()) {
                return match matcher.excess {
                    Some((index, limit)) => Err(NameError::Index(str::from_utf8(index).unwrap_or(""), limit)),
                    None => Self::new(metric, &matcher.indices).ok_or(NameError::Unknown(name)),
                };
            }
        }
        Err(NameError::Unknown(name))
    }

    /// The name, without prefix or qualifier.
    pub fn name(self) -> Expansion {
        Expansion { template: self.metric().pattern(), key: self }
    }

    /// The description.
    pub fn description(self) -> Expansion {
        Expansion { template: self.metric().about(), key: self }
    }
}

/// A name or a description with its indices filled in.
#[derive(Clone, Copy, Debug)]
pub struct Expansion {
    template: &'static str,
    key: Key,
}

impl Expansion {
    /// Hands over the text byte by byte, without the formatting machinery, which can panic.
    pub fn emit(self, mut put: impl FnMut(u8)) {
        let (mut rest, mut next) = (self.template.as_bytes(), 0);
        loop {
            let position;
            (position, rest) = match rest {
                [] => return,
                [b'{', b'}', tail @ ..] => (next, tail),
                [b'{', digit @ b'0'..=b'9', b'}', tail @ ..] => (usize::from(digit - b'0'), tail),
                [byte, tail @ ..] => {
                    put(*byte);
                    rest = tail;
                    continue;
                }
            };
            next += 1;
            match (self.key.word(position), self.key.indices().get(position)) {
                ("", Some(&number)) => [10_000, 1000, 100, 10, 1]
                    .into_iter()
                    .filter(|place| number >= *place || *place == 1)
                    .for_each(|place| put(b'0' + (number.checked_div(place).unwrap_or(0) % 10) as u8)),
                (word, _) => word.bytes().for_each(&mut put),
            }
        }
    }
}

impl fmt::Display for Expansion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut result = Ok(());
        // The catalog is ASCII, so a byte is a character.
        self.emit(|byte| result = result.and_then(|()| fmt::Write::write_char(f, byte.into())));
        result
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}
