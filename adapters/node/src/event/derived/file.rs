//! A TOML file of definitions.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use smitap_core::Kind;
use smitap_core::formula::{MAX_FILE_BYTES, Position};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

use super::draft::{Document, Draft, Written};
use crate::error::{Error, Result};
use crate::order::Order;

/// The format that this release writes about and reads.
const VERSION: &str = "1";

/// How deeply a file may nest. A valid one goes no deeper than the list `events.NAME.arch.ARCH`. One more level is allowed,
/// so that a small mistake gets a message about itself, and not about nesting.
const MAX_LEVELS: usize = 5;

type TomlValue<'a> = Spanned<DeValue<'a>>;

pub(super) fn read(path: &Path) -> Result<Vec<Draft>> {
    let name = path.display().to_string();
    let refusal = |why: String| Error::Option(format!("{name}: {why}"));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| refusal(error.to_string()))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(refusal(format!("the file is over {} MB", MAX_FILE_BYTES >> 20)));
    }
    let text = str::from_utf8(&bytes).map_err(|error| refusal(format!("save it as UTF-8: {error}")))?;
    TomlReader(Rc::new(Document { text: text.trim_start_matches('\u{feff}').into(), name })).drafts()
}

struct TomlReader(Rc<Document>);

impl TomlReader {
    fn error(&self, at: usize, message: &str) -> Error {
        Error::Option(format!("{}:{}: {message}", self.0.name, Position::of(&self.0.text, at)))
    }

    fn written(&self, text: &str, start: usize) -> Written {
        Written { text: text.into(), document: self.0.clone(), start }
    }

    fn string(&self, value: &TomlValue<'_>) -> Result<Written> {
        let start = value.span().start;
        let text = value.get_ref().as_str().ok_or_else(|| self.error(start, "expected text in quotes"))?;
        Ok(self.written(text, start))
    }

    /// The entries in the order of the file.
    fn entries<'a, 'i>(&self, table: &'a DeTable<'i>) -> Vec<(Written, &'a TomlValue<'i>)> {
        let mut entries: Vec<_> =
            table.iter().map(|(key, value)| (self.written(key.get_ref(), key.span().start), value)).collect();
        entries.order_by(|(key, _)| key.start);
        entries
    }

    fn table<'a, 'i>(
        &self,
        value: &'a TomlValue<'i>,
        example: &str,
    ) -> Result<Vec<(Written, &'a TomlValue<'i>)>> {
        let refusal = || self.error(value.span().start, &format!("expected a table, as in {example}"));
        Ok(self.entries(value.get_ref().as_table().ok_or_else(refusal)?))
    }

    /// One formula, or a list of alternatives.
    fn formulas(&self, value: &TomlValue<'_>) -> Result<Vec<Written>> {
        match value.get_ref().as_array() {
            Some(alternatives) => alternatives.iter().map(|formula| self.string(formula)).collect(),
            None => Ok(vec![self.string(value)?]),
        }
    }

    /// Refuses a file that nests beyond [`MAX_LEVELS`]. The parser takes more of the caller's stack for each bracket
    /// and each part of a key.
    fn refuse_deep_nesting(&self) -> Result<()> {
        let (mut brackets, mut dots) = (0usize, 0);
        for token in toml_parser::Source::new(&self.0.text).lex() {
            match token.kind() {
                TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => brackets += 1,
                TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                    brackets = brackets.saturating_sub(1)
                }
                TokenKind::Dot => dots += 1,
                TokenKind::Equals | TokenKind::Comma | TokenKind::Newline => dots = 0,
                _ => {}
            }
            if brackets > MAX_LEVELS || dots > MAX_LEVELS {
                let message =
                    format!("over {MAX_LEVELS} levels of keys or brackets; is a quote or a bracket missing?");
                return Err(self.error(token.span().start(), &message));
            }
        }
        Ok(())
    }

    fn drafts(&self) -> Result<Vec<Draft>> {
        self.refuse_deep_nesting()?;
        let root = DeTable::parse(&self.0.text).map_err(|error| {
            let message = error.message().to_owned() + Position::unseen_cause(&self.0.text);
            self.error(error.span().map_or(0, |span| span.start), &message)
        })?;
        let mut entries = self.entries(root.get_ref());
        // A newer file should be refused for its version, not for a key that it brought.
        entries.order_by(|(key, _)| !key.text.eq_ignore_ascii_case("version"));
        let (mut drafts, mut names) = (Vec::new(), HashSet::new());
        for (key, value) in entries {
            match &*key.text.to_ascii_lowercase() {
                "version"
                    if value.get_ref().as_integer().is_some_and(|number| number.as_str() == VERSION) => {}
                "version" => return Err(key.error(0, format!("this smitap reads only version = {VERSION}"))),
                "events" => {
                    for (name, fields) in self.table(value, "[events.NAME]")? {
                        if !names.insert(name.text.to_ascii_lowercase()) {
                            return Err(name.error(0, format!("{:?} is defined twice", name.text)));
                        }
                        drafts.push(self.draft(name, fields)?);
                    }
                }
                _ => {
                    return Err(key.error(
                        0,
                        format!("unknown key {:?}; a definition starts with [events.NAME]", key.text),
                    ));
                }
            }
        }
        Ok(drafts)
    }

    fn draft(&self, name: Written, fields: &TomlValue<'_>) -> Result<Draft> {
        let mut draft =
            Draft { name, unit: None, description: None, kind: Kind::Gauge, formulas: Vec::new() };
        for (key, value) in self.table(fields, "[events.NAME]")? {
            match &*key.text.to_ascii_lowercase() {
                "formula" => {
                    draft.formulas.extend(self.formulas(value)?.into_iter().map(|formula| (None, formula)))
                }
                "unit" => draft.unit = Some(self.string(value)?),
                "description" => draft.description = Some(self.string(value)?.text),
                "kind" => {
                    let word = self.string(value)?;
                    let kind = [Kind::Gauge, Kind::Counter]
                        .into_iter()
                        .find(|kind| kind.name().eq_ignore_ascii_case(&word.text));
                    draft.kind = kind.ok_or_else(|| word.error(0, "the kind is gauge or counter"))?;
                }
                "arch" => {
                    for (arch, value) in self.table(value, "arch.gfx90a = \"FORMULA\"")? {
                        let formulas = self.formulas(value)?.into_iter();
                        draft.formulas.extend(formulas.map(|formula| (Some(arch.clone()), formula)));
                    }
                }
                _ => {
                    let known = "formula, arch, unit, description and kind";
                    return Err(key.error(0, format!("unknown key {:?}; the keys are {known}", key.text)));
                }
            }
        }
        Ok(draft)
    }
}
