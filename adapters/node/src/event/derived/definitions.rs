//! Checked definitions: every formula compiles, every name is known, and none leads back to itself.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use smitap_core::formula::{self, MAX_DEPTH, Term};
use smitap_core::{Category, Code, Key, NameError, Scope, Selector, split_name};

use super::draft::{Draft, Written};
#[cfg(feature = "toml")]
use super::file::read as read_file;
use super::shipped;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::event::{Choice, Definition, Event, suggest};

const MAX_WORD_BYTES: usize = 64;

/// The architectures of the GPUs that amdgpu reports telemetry for. Those of the node count too.
const ARCHITECTURES: &str = "gfx803 gfx900 gfx902 gfx906 gfx908 gfx909 gfx90a gfx90c gfx940 gfx941 gfx942 gfx950 \
    gfx1010 gfx1011 gfx1012 gfx1013 gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 gfx1100 gfx1101 \
    gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1200 gfx1201";

/// The derived events of a node.
pub struct Definitions {
    all: Vec<Arc<Definition>>,
    /// By name in lower case.
    numbers: HashMap<String, usize>,
}

impl Definitions {
    /// The shipped definitions, then the file's, then the options'. A later one replaces one of its name.
    pub fn load(file: Option<&Path>, defines: &[String], devices: &[Device]) -> Result<Self> {
        if !cfg!(feature = "derived") {
            let none = Self { all: Vec::new(), numbers: HashMap::new() };
            let wanted = file.is_some() || !defines.is_empty();
            return if wanted { Err(Error::missing_feature("a derived event", "derived")) } else { Ok(none) };
        }
        let from_file = file.map(read_file).transpose()?.unwrap_or_default();
        let given: Vec<_> = defines.iter().map(|text| Draft::of_option(text)).collect::<Result<_>>()?;
        let (mut drafts, mut numbers) = (Vec::new(), HashMap::new());
        for draft in shipped::drafts().into_iter().chain(from_file).chain(given) {
            match *numbers.entry(draft.name.text.to_ascii_lowercase()).or_insert(drafts.len()) {
                Code::MAX_DERIVED => {
                    return Err(draft
                        .name
                        .error(0, format!("there are over {} definitions", Code::MAX_DERIVED)));
                }
                number if number == drafts.len() => drafts.push(draft),
                number => drafts[number] = draft,
            }
        }
        let checked = vec![None; drafts.len()];
        let mut checker = Checker { drafts: &drafts, numbers: &numbers, devices, checked };
        let all = (0..drafts.len()).map(|number| checker.with_inputs(number)).collect::<Result<_>>()?;
        Ok(Self { all, numbers })
    }

    /// Whether the name is of an event that this build would have with the feature `derived`.
    pub fn is_left_out(name: &str) -> bool {
        !cfg!(feature = "derived")
            && shipped::drafts().iter().any(|draft| draft.name.text.eq_ignore_ascii_case(name))
    }

    pub fn find(&self, name: &str) -> Option<Event> {
        self.get(*self.numbers.get(&name.to_ascii_lowercase())?)
    }

    pub fn get(&self, number: usize) -> Option<Event> {
        self.all.get(number).cloned().map(Event::derived)
    }

    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.all.iter().cloned().map(Event::derived)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|definition| &*definition.name)
    }
}

#[cfg(not(feature = "toml"))]
fn read_file(path: &Path) -> Result<Vec<Draft>> {
    Err(Error::missing_feature(format_args!("the definitions file {}", path.display()), "toml"))
}

struct Checker<'a> {
    drafts: &'a [Draft],
    numbers: &'a HashMap<String, usize>,
    devices: &'a [Device],
    checked: Vec<Option<Arc<Definition>>>,
}

impl Checker<'_> {
    /// Checks a definition after those that it builds on. A list takes the place of recursion, so that a long chain
    /// needs no more stack than a short one.
    fn with_inputs(&mut self, number: usize) -> Result<Arc<Definition>> {
        // Each definition that is waiting, with the inputs that it has yet to ask for.
        let mut path = Vec::<(usize, Vec<usize>)>::new();
        loop {
            if let Some(definition) = &self.checked[number] {
                return Ok(definition.clone());
            }
            let next = path.last_mut().map_or(Some(number), |(_, inputs)| inputs.pop());
            match next {
                Some(next) if self.checked[next].is_some() => {}
                Some(next) => {
                    let name = &self.drafts[next].name;
                    let waiting = path.iter().map(|(waiting, _)| *waiting);
                    let mut cycle = waiting.skip_while(|waiting| *waiting != next).peekable();
                    if cycle.peek().is_some() {
                        let cycle: Vec<_> = cycle.chain([next]).map(|n| &*self.drafts[n].name.text).collect();
                        return Err(
                            name.error(0, format!("the definitions form a cycle: {}", cycle.join(" -> ")))
                        );
                    } else if path.len() >= MAX_DEPTH {
                        return Err(too_deep(name));
                    }
                    check_name(name)?;
                    path.push((next, self.derived_inputs(next)?));
                }
                None => {
                    let (ready, _) = path.pop().expect("only a waiting definition runs out of inputs");
                    self.checked[ready] = Some(self.definition(ready)?);
                }
            }
        }
    }

    /// The definitions that one's formulas name, last first.
    fn derived_inputs(&self, number: usize) -> Result<Vec<usize>> {
        let mut inputs = Vec::new();
        for (_, written) in &self.drafts[number].formulas {
            for node in compile(written)? {
                if let Term::Name(span) = node
                    && let Ok((name, _)) = split_name(span.of(&written.text))
                {
                    inputs.extend(self.numbers.get(&name.to_ascii_lowercase()));
                }
            }
        }
        inputs.reverse();
        Ok(inputs)
    }

    fn definition(&self, number: usize) -> Result<Arc<Definition>> {
        let Draft { name, unit, description, kind, formulas } = &self.drafts[number];
        let (_, first) =
            formulas.first().ok_or_else(|| name.error(0, format!("{} has no formula", name.text)))?;
        let choices: Vec<_> =
            formulas.iter().map(|(arch, text)| self.choice(arch.as_ref(), text)).collect::<Result<_>>()?;

        let inputs = || choices.iter().flat_map(|choice| &choice.inputs).map(|(event, _)| event);
        let depth = 1 + inputs().filter_map(|event| Some(event.definition()?.depth)).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(too_deep(name));
        }
        let remembers = |choice: &Choice| choice.code.iter().any(|node| matches!(node, Term::Previous(_)));
        let words: Vec<_> = description.as_ref().unwrap_or(&first.text).split_whitespace().collect();
        let category = inputs().next().map_or(Category::Identity, Event::category);
        let spans_readings = choices.iter().any(remembers) || inputs().any(Event::spans_readings);
        let definition = Arc::new(Definition {
            name: name.text.clone(),
            number,
            unit: unit.as_ref().map(checked_unit).transpose()?.unwrap_or_default(),
            description: words.join(" ").replace(char::is_control, "\u{fffd}"),
            kind: *kind,
            scope: scope_of(&choices),
            category,
            spans_readings,
            depth,
            choices,
        });
        Ok(definition)
    }

    fn choice(&self, arch: Option<&Written>, written: &Written) -> Result<Choice> {
        let code = compile(written)?;
        let mut inputs = Vec::new();
        for node in &code {
            match node {
                Term::Name(span) => {
                    let refuse = |message| written.error(span.start.into(), message);
                    inputs.push(self.input(span.of(&written.text), refuse)?);
                }
                Term::Aggregate(..) | Term::Instances(_) | Term::Text(_) | Term::Concat(..) => {
                    let functions = "delta, rate, round, mod, to_int, and min and max of two or more values";
                    return Err(
                        written.error(0, format!("a derived event has no text, and only {functions}"))
                    );
                }
                _ => {}
            }
        }
        Ok(Choice { arch: arch.map(|arch| self.architecture(arch)).transpose()?, code, inputs })
    }

    fn input(&self, text: &str, refuse: impl Fn(String) -> Error) -> Result<(Event, Selector)> {
        let (name, selector) = split_name(text).map_err(|error| refuse(error.to_string()))?;
        let event = match self.numbers.get(&name.to_ascii_lowercase()) {
            Some(&number) => Event::derived(self.checked[number].clone().expect("inputs are checked first")),
            None => Key::parse(name).map(|key| Event::new(key, None)).map_err(|error| match error {
                NameError::Unknown(_) => {
                    let nearest = suggest::nearest(name, self.drafts.iter().map(|draft| &*draft.name.text));
                    refuse(Error::UnknownName { name: name.into(), nearest }.to_string())
                }
                _ => refuse(error.to_string()),
            })?,
        };
        if event.scope() == Scope::Node && selector != Selector::Any {
            return Err(refuse(format!("{name} takes no device qualifier")));
        }
        if selector == Selector::AllVisible {
            return Err(refuse(format!(
                "in a formula, {name} stands for one value, so it cannot be on all GPUs"
            )));
        }
        Ok((event, selector))
    }

    fn architecture(&self, written: &Written) -> Result<String> {
        let arch = written.text.to_ascii_lowercase();
        let here = self.devices.iter().filter_map(|device| device.arch.as_deref());
        if ARCHITECTURES.split(' ').chain(here).any(|known| known == arch) {
            return Ok(arch);
        }
        Err(written
            .error(0, format!("unknown architecture {arch:?}; `smitap devices` shows names such as gfx942")))
    }
}

fn compile(written: &Written) -> Result<Vec<Term>> {
    let mut storage = vec![Term::Seconds; written.text.len().min(formula::MAX_BYTES)];
    let code = formula::compile(&written.text, &mut storage);
    code.map(<[Term]>::to_vec).map_err(|error| written.error(error.offset, error))
}

fn too_deep(name: &Written) -> Error {
    name.error(0, format!("definitions build on one another more than {MAX_DEPTH} levels deep"))
}

fn check_name(name: &Written) -> Result<()> {
    let text = &name.text;
    let is_word =
        text.len() <= MAX_WORD_BYTES && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_word || !matches!(formula::compile(text, &mut [Term::Seconds]), Ok([Term::Name(_)])) {
        let rule = format!(
            "a name is at most {MAX_WORD_BYTES} letters, digits and underscores, and no number or keyword"
        );
        return Err(name.error(0, rule));
    }
    match Key::parse(text) {
        Ok(key) => Err(name.error(0, format!("{key} is already an event"))),
        Err(_) => Ok(()),
    }
}

/// Checks a definition's unit. A unit goes into CSV files as it is, so it must not start a spreadsheet's formula.
fn checked_unit(unit: &Written) -> Result<String> {
    let text = unit.text.trim();
    if text.len() > MAX_WORD_BYTES
        || text.contains(char::is_control)
        || text.starts_with(['=', '+', '-', '@'])
    {
        return Err(unit
            .error(0, format!("a unit is at most {MAX_WORD_BYTES} bytes, and starts with none of = + - @")));
    }
    Ok(text.into())
}

/// The scope of a derived event. A formula with a package's value exists once per package; one that names all its
/// devices, once per node.
fn scope_of(choices: &[Choice]) -> Scope {
    let inputs = || choices.iter().flat_map(|choice| &choice.inputs);
    let uses = |scope: &Scope| {
        inputs().any(|(event, selector)| *selector == Selector::Any && event.scope() == *scope)
    };
    let of_node = inputs().next().is_some() && choices.iter().all(|choice| choice.arch.is_none());
    let widest = [Scope::Package, Scope::Partition, Scope::Device].into_iter().find(uses);
    widest.unwrap_or(if of_node { Scope::Node } else { Scope::Device })
}
