//! A YAML file as a tree that remembers where each part was written, within limits of size and depth.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Error, Result, anyhow, bail};
use saphyr_parser::{Event, Marker, Parser, ScalarStyle};
use smitap_core::formula::{self, MAX_DEPTH, MAX_FILE_BYTES, Position, Problem, Term, Value};

/// A formula with the text that its names point into.
#[derive(Clone)]
pub struct Formula {
    pub text: String,
    pub code: Vec<Term>,
    /// A function that it calls and smitap lacks, as a later rocprofiler may bring. The code is then that of `None`.
    pub unknown_function: Option<String>,
}

impl Formula {
    pub fn new(text: String) -> Result<Self, formula::Error> {
        let mut storage = vec![Term::Seconds; text.len().min(formula::MAX_BYTES)];
        let (code, unknown_function) = match formula::compile(&text, &mut storage) {
            Err(formula::Error { problem: Problem::UnknownFunction, offset }) => {
                let name = text[offset..].split('(').next().unwrap_or_default().trim_end();
                (vec![Term::Constant(Value::UNDEFINED)], Some(name.into()))
            }
            compiled => (compiled?.to_vec(), None),
        };
        Ok(Self { text, code, unknown_function })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.code
            .iter()
            .filter_map(|term| if let Term::Name(span) = term { Some(span.of(&self.text)) } else { None })
    }
}

enum Kind {
    Null,
    Scalar(String),
    List(Vec<Rc<Yaml>>),
    /// Keys and values by turns.
    Map(Vec<Rc<Yaml>>),
}

/// A part of a document. An alias shares its anchor's part, so it is counted but never copied.
pub struct Yaml {
    kind: Kind,
    at: Marker,
    expanded_bytes: usize,
    depth: usize,
}

impl Yaml {
    pub fn text(&self) -> Option<&str> {
        if let Kind::Scalar(text) = &self.kind { Some(text) } else { None }
    }

    /// A map's own entries, then those that it merges in with `<<`. Anything else has none.
    pub fn entries(&self) -> Vec<(&str, &Yaml)> {
        let Kind::Map(parts) = &self.kind else { return Vec::new() };
        let pairs = parts.chunks_exact(2).map(|pair| (pair[0].text().unwrap_or_default(), &*pair[1]));
        let (merges, mut entries): (Vec<_>, Vec<_>) = pairs.partition(|(key, _)| *key == "<<");
        if !merges.is_empty() {
            let mut seen: std::collections::HashSet<_> = entries.iter().map(|(key, _)| *key).collect();
            for (_, merged) in merges {
                let maps = if let Kind::List(maps) = &merged.kind {
                    maps.iter().map(|map| &**map).collect()
                } else {
                    vec![merged]
                };
                entries.extend(maps.into_iter().flat_map(Yaml::entries).filter(|(key, _)| seen.insert(key)));
            }
        }
        entries
    }

    pub fn get(&self, key: &str) -> Option<&Yaml> {
        self.entries().into_iter().rfind(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value)
    }

    pub fn text_of(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }
}

pub struct Document {
    pub path: PathBuf,
    pub root: Rc<Yaml>,
    text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| path.display().to_string())?;
        if bytes.len() > MAX_FILE_BYTES {
            bail!("{}: the file is over {} MB", path.display(), MAX_FILE_BYTES >> 20);
        }
        let text = str::from_utf8(&bytes).with_context(|| format!("{}: save it as UTF-8", path.display()))?;
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let root = parse(&text)
            .map_err(|(at, message)| located(path, at, message + Position::unseen_cause(&text)))?;
        Ok(Self { path: path.into(), root, text })
    }

    pub fn error(&self, part: &Yaml, message: impl Display) -> Error {
        located(&self.path, part.at, message)
    }

    pub fn text<'a>(&self, map: &'a Yaml, key: &str) -> Result<&'a str> {
        map.text_of(key).ok_or_else(|| self.error(map, format!("expected '{key}' here")))
    }

    pub fn list<'a>(&self, map: &'a Yaml, key: &str) -> Result<&'a [Rc<Yaml>]> {
        match map.get(key) {
            Some(Yaml { kind: Kind::List(items), .. }) => Ok(items),
            other => Err(self.error(other.unwrap_or(map), format!("expected a list under '{key}'"))),
        }
    }

    /// The entries of what must be a map, or empty.
    pub fn map<'a>(&self, part: &'a Yaml, what: &str) -> Result<Vec<(&'a str, &'a Yaml)>> {
        match part.kind {
            Kind::Map(_) | Kind::Null => Ok(part.entries()),
            _ => Err(self.error(part, format!("expected {what}"))),
        }
    }

    /// Compiles `text`, which is what `part` holds. An error has the line and column of its cause.
    pub fn formula(&self, part: &Yaml, text: &str, owner: &str) -> Result<Formula> {
        Formula::new(text.into()).map_err(|error| {
            let line: usize = self.text.split_inclusive('\n').take(part.at.line() - 1).map(str::len).sum();
            let column: usize = self.text[line..].chars().take(part.at.col()).map(char::len_utf8).sum();
            let position = Position::in_formula(&self.text, line + column, text, error.offset);
            anyhow!("{}:{position}: {error} (in '{owner}')", self.path.display())
        })
    }
}

fn located(path: &Path, at: Marker, message: impl Display) -> Error {
    anyhow!("{}:{}:{}: {message}", path.display(), at.line(), at.col() + 1)
}

fn parse(text: &str) -> Result<Rc<Yaml>, (Marker, String)> {
    let leaf = |kind, at, bytes: usize| Yaml { kind, at, expanded_bytes: bytes + 1, depth: 1 };
    let mut anchors: HashMap<usize, Rc<Yaml>> = HashMap::new();
    let mut open: Vec<(Yaml, usize)> = Vec::new();
    let (mut root, mut expanded_bytes) = (None, 0);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| (*error.marker(), error.info().to_owned()))?;
        let at = span.start;
        let too_deep = || (at, format!("the YAML is more than {MAX_DEPTH} levels deep"));
        let (part, anchor) = match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                if open.len() >= MAX_DEPTH {
                    return Err(too_deep());
                }
                let kind = if matches!(event, Event::MappingStart(..)) { Kind::Map } else { Kind::List };
                open.push((leaf(kind(Vec::new()), at, 0), anchor));
                expanded_bytes += 1;
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some((part, anchor)) = open.pop() else { continue };
                (Rc::new(part), anchor)
            }
            Event::Scalar(text, style, anchor, _) => {
                let null =
                    style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                let bytes = text.len();
                expanded_bytes += bytes + 1;
                (Rc::new(leaf(if null { Kind::Null } else { Kind::Scalar(text.into()) }, at, bytes)), anchor)
            }
            Event::Alias(anchor) => {
                let part =
                    anchors.get(&anchor).ok_or((at, "an alias is inside its own anchor".to_owned()))?;
                expanded_bytes += part.expanded_bytes;
                (part.clone(), 0)
            }
            _ => continue,
        };
        if expanded_bytes > MAX_FILE_BYTES {
            return Err((
                at,
                format!("the file is over {} MB with its aliases expanded", MAX_FILE_BYTES >> 20),
            ));
        }
        if part.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        if anchor != 0 {
            anchors.insert(anchor, part.clone());
        }
        match open.last_mut() {
            Some((Yaml { kind: Kind::List(parts) | Kind::Map(parts), expanded_bytes, depth, .. }, _)) => {
                *expanded_bytes += part.expanded_bytes;
                *depth = (*depth).max(part.depth + 1);
                parts.push(part);
            }
            _ if part.is_null() => {}
            _ if root.is_some() => return Err((part.at, "a second YAML document starts here".to_owned())),
            _ => root = Some(part),
        }
    }
    root.ok_or((Marker::new(0, 1, 0), "the file is empty".to_owned()))
}
