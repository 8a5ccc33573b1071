//! rocprofiler-sdk's `counter_defs.yaml`: which counters each architecture defines.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, anyhow, bail};

use super::names::{other_spelling, without_channel};
use super::yaml::{Document, Formula, Yaml};

pub enum CounterOrigin {
    Hardware { block: String, event: String },
    Derived(Formula),
}

pub struct Counter {
    pub description: Rc<str>,
    pub source: CounterOrigin,
}

/// One architecture's counters, by name.
pub type Architecture = BTreeMap<Rc<str>, Rc<Counter>>;

pub struct CounterDefinitions {
    pub path: PathBuf,
    pub architectures: BTreeMap<String, Architecture>,
}

impl CounterDefinitions {
    pub fn read(path: &Path) -> Result<Self> {
        let file = Document::read(path)?;
        let Some(sdk) = file.root.get("rocprofiler-sdk") else {
            return Err(file.error(&file.root, "expected 'rocprofiler-sdk', as in its counter_defs.yaml"));
        };
        if let Some(version) =
            sdk.get("counters-schema-version").filter(|version| version.text() != Some("1"))
        {
            return Err(file.error(version, "only counters-schema-version 1 is known"));
        }
        let mut architectures = BTreeMap::<String, Architecture>::new();
        for entry in file.list(sdk, "counters")? {
            let name: Rc<str> = file.text(entry, "name")?.into();
            let description: Rc<str> = entry.text_of("description").unwrap_or_default().trim().into();
            for definition in file.list(entry, "definitions")? {
                let counter = Rc::new(Counter {
                    description: description.clone(),
                    source: source(&file, definition, &name)?,
                });
                for architecture in file.list(definition, "architectures")? {
                    let key = architecture
                        .text()
                        .ok_or_else(|| file.error(architecture, "expected an architecture"))?;
                    architectures
                        .entry(key.to_ascii_lowercase())
                        .or_default()
                        .insert(name.clone(), counter.clone());
                }
            }
        }
        Ok(Self { path: path.into(), architectures })
    }

    /// The architecture's counters, if it is known and none of them is defined in terms of itself.
    pub fn architecture(&self, name: &str) -> Result<&Architecture> {
        let path = self.path.display();
        // A target id such as gfx90a:sramecc+:xnack- names the same counters.
        let key = name.trim().split(':').next().unwrap_or_default().to_ascii_lowercase();
        let counters = self.architectures.get(&key).ok_or_else(|| {
            let known: Vec<_> = self.architectures.keys().map(String::as_str).collect();
            anyhow!("unknown architecture '{name}'; {path} has {}", known.join(", "))
        })?;
        if let Some(cycle) = find_cycle(counters) {
            bail!("{path}: the definitions for {key} form a cycle: {}", cycle.join(" -> "));
        }
        Ok(counters)
    }

    /// The architectures that define `name`.
    pub fn defining(&self, name: &str) -> Vec<&str> {
        let found =
            self.architectures.iter().filter(|(_, counters)| counters.contains_key(without_channel(name)));
        found.map(|(architecture, _)| architecture.as_str()).collect()
    }
}

/// Whether the architecture has the counter under either spelling.
pub fn has_any_spelling(counters: &Architecture, name: &str) -> bool {
    let name = without_channel(name);
    counters.contains_key(name) || other_spelling(name).is_some_and(|other| counters.contains_key(&*other))
}

fn source(file: &Document, definition: &Yaml, name: &str) -> Result<CounterOrigin> {
    Ok(match definition.get("expression") {
        Some(part) => CounterOrigin::Derived(file.formula(part, part.text().unwrap_or_default(), name)?),
        None => CounterOrigin::Hardware {
            block: file.text(definition, "block")?.into(),
            event: file.text(definition, "event")?.into(),
        },
    })
}

/// A depth-first search with its own stack, since a file may chain any number of definitions.
fn find_cycle(counters: &Architecture) -> Option<Vec<&str>> {
    let inputs = |name: &str| match counters.get(name).map(|counter| &counter.source) {
        Some(CounterOrigin::Derived(formula)) => formula.names().collect(),
        _ => Vec::new(),
    };
    let mut on_path = HashMap::new();
    let mut path = vec![("", counters.keys().rev().map(|name| &**name).collect::<Vec<_>>())];
    while let Some((current, unvisited)) = path.last_mut() {
        let Some(next) = unvisited.pop() else {
            on_path.insert(*current, false);
            path.pop();
            continue;
        };
        match on_path.get(next) {
            Some(true) => {
                return Some(
                    path.iter()
                        .map(|(name, _)| *name)
                        .skip_while(|name| *name != next)
                        .chain([next])
                        .collect(),
                );
            }
            Some(false) => {}
            None => {
                on_path.insert(next, true);
                path.push((next, inputs(next)));
            }
        }
    }
    None
}
