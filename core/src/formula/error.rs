//! Why a formula does not compile, and where.

use core::fmt;

use super::{MAX_BYTES, MAX_DEPTH};

/// What is wrong with a formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Problem {
    /// It is over [`MAX_BYTES`].
    TooLong,
    /// It is over [`MAX_DEPTH`].
    TooDeep,
    /// The caller's storage has too few terms.
    Full,
    /// A character that belongs in no formula.
    Character(char),
    /// A number that is misspelt or out of range.
    Number,
    /// Something else should stand here.
    Expected(&'static str),
    /// A call of a function that does not exist.
    UnknownFunction,
    /// `a < b < c`, which Python and C read differently.
    ChainedComparison,
}

/// A problem and its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Error {
    /// What is wrong.
    pub problem: Problem,
    /// The byte of the formula at which it was found.
    pub offset: usize,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.problem {
            Problem::TooLong => write!(f, "the formula is longer than {MAX_BYTES} bytes"),
            Problem::TooDeep => write!(f, "the formula is more than {MAX_DEPTH} levels deep"),
            Problem::Full => f.write_str("the formula does not fit its storage"),
            Problem::Character('=') => f.write_str("unexpected '='; compare with '=='"),
            Problem::Character(character) => write!(f, "unexpected {character:?}"),
            Problem::Number => f.write_str("malformed number"),
            Problem::Expected(what) => write!(f, "expected {what}"),
            Problem::UnknownFunction => f.write_str("unknown function"),
            Problem::ChainedComparison => f.write_str("comparisons do not chain; join them with 'and'"),
        }
    }
}

impl core::error::Error for Error {}

/// A line and a column of a file, both counted from 1, the column in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

impl Position {
    /// A hint to add to a parser's complaint about `text`, for a cause that an editor does not show. It is empty if
    /// there is none.
    pub fn unseen_cause(text: &str) -> &'static str {
        if text.contains('\u{a0}') { "; the file has a no-break space, which is no space here" } else { "" }
    }

    /// The position of a byte of `file`.
    pub fn of(file: &str, offset: usize) -> Self {
        let before = file.char_indices().take_while(|&(index, _)| index < offset);
        before.fold(Self { line: 1, column: 1 }, |Self { line, column }, (_, character)| match character {
            '\n' => Self { line: line.saturating_add(1), column: 1 },
            _ => Self { line, column: column.saturating_add(1) },
        })
    }

    /// The position in `file` of the byte `offset` of a `formula` that is written there from byte `start`.
    ///
    /// YAML and TOML quote, fold and indent a string, so the two are matched by their visible characters.
    pub fn in_formula(file: &str, start: usize, formula: &str, offset: usize) -> Self {
        let mut written = file.char_indices().skip_while(|&(index, _)| index < start);
        let mut found = start;
        for (index, wanted) in formula.char_indices().filter(|(_, character)| !character.is_whitespace()) {
            let Some((at, _)) = written.find(|&(_, character)| character == wanted) else { break };
            if index >= offset {
                return Self::of(file, at);
            }
            found = at.saturating_add(wanted.len_utf8());
        }
        Self::of(file, found)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}
