//! Definitions as they were written, with where, so that a message can point at a mistake.

use std::fmt::Display;
use std::rc::Rc;

use smitap_core::Kind;
use smitap_core::formula::Position;

use crate::error::{Error, Result};

/// A file, or the text of one `--define`.
pub(super) struct Document {
    pub name: String,
    pub text: String,
}

/// A string of a document.
#[derive(Clone)]
pub(super) struct Written {
    pub text: String,
    pub document: Rc<Document>,
    /// The byte of the document at which it starts.
    pub start: usize,
}

impl Written {
    /// A mistake at a byte of the string.
    pub fn error(&self, offset: usize, message: impl Display) -> Error {
        let position = Position::in_formula(&self.document.text, self.start, &self.text, offset);
        Error::Option(format!("{}:{position}: {message}", self.document.name))
    }

    /// A string that is a whole document.
    pub fn alone(name: &str, text: &str) -> Self {
        let document = Rc::new(Document { name: name.into(), text: text.into() });
        Self { text: text.into(), document, start: 0 }
    }

    fn part(&self, start: usize, end: usize) -> Self {
        Self { text: self.text[start..end].trim().into(), document: self.document.clone(), start }
    }
}

pub(super) struct Draft {
    pub name: Written,
    pub unit: Option<Written>,
    pub description: Option<String>,
    pub kind: Kind,
    /// Alternatives, best first, each for one architecture or for the rest.
    pub formulas: Vec<(Option<Written>, Written)>,
}

impl Draft {
    /// Reads `NAME=FORMULA` or `NAME[UNIT]=FORMULA`.
    pub fn of_option(text: &str) -> Result<Self> {
        let whole = Written::alone("defines", text);
        let equals = text.find('=').ok_or_else(|| whole.error(text.len(), "expected NAME=FORMULA"))?;
        let head = text[..equals].trim_end();
        let bracket = head.find('[').filter(|_| head.ends_with(']'));
        Ok(Self {
            name: whole.part(0, bracket.unwrap_or(equals)),
            unit: bracket.map(|bracket| whole.part(bracket + 1, head.len() - 1)),
            description: None,
            kind: Kind::Gauge,
            formulas: vec![(None, whole.part(equals + 1, text.len()))],
        })
    }
}
