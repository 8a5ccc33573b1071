//! rocprofiler-compute's panel files: tables of metrics, each with several formulas.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use smitap_core::formula::{MAX_FILE_BYTES, Term};

use super::yaml::{Document, Formula, Yaml};

/// The keys of a metric that hold words. Every other key holds a formula.
const TEXT_KEYS: [&str; 10] = [
    "unit",
    "units",
    "coll_level",
    "tips",
    "description",
    "alias",
    "type",
    "transaction",
    "xfer",
    "coherency",
];

/// What a `simple_box` table makes of a metric's `expr`.
const BOX: [(&str, &str, &str); 5] = [
    ("min", "MIN(", ")"),
    ("q1", "QUANTILE(", ", 0.25)"),
    ("median", "MEDIAN(", ")"),
    ("q3", "QUANTILE(", ", 0.75)"),
    ("max", "MAX(", ")"),
];

/// Stands in for the placeholder while a template is compiled and checked.
const ANY_CHANNEL: &str = "1";
const MAX_CHANNELS: i64 = 4096;

pub struct PanelTable {
    pub file: PathBuf,
    pub id: Option<u64>,
    pub title: String,
}

#[derive(Clone)]
pub struct PanelMetric {
    pub table: Rc<PanelTable>,
    pub name: String,
    pub unit: Option<String>,
    /// The CSV file that holds its counters, without `.csv`, if that is not `pmc_perf`.
    pub level: Option<String>,
    /// By column: `avg`, `min`, `peak` and so on.
    pub formulas: Vec<(String, Formula)>,
    pub template: Option<Rc<Template>>,
}

/// A metric that is repeated for each channel, with the channel's number for the placeholder.
pub struct Template {
    placeholder: String,
    pub count: Formula,
    texts: Vec<String>,
}

impl PanelMetric {
    /// The template's metrics. `budget` is how many more bytes of formulas may be made.
    pub fn for_channels(&self, template: &Template, count: i64, budget: &mut usize) -> Result<Vec<Self>> {
        let place = || format!("{}: '{}'", self.table.file.display(), self.name);
        if !(0..=MAX_CHANNELS).contains(&count) {
            bail!("{}: a placeholder_range goes from 0 to {MAX_CHANNELS}, not to {count}", place());
        }
        let bytes =
            count as usize * (self.name.len() + template.texts.iter().map(String::len).sum::<usize>());
        *budget = budget.checked_sub(bytes).with_context(|| {
            format!(
                "{}: the formulas are over {} MB with their placeholders expanded",
                place(),
                MAX_FILE_BYTES >> 20
            )
        })?;
        let channel = |number: i64| {
            let fill = |text: &str| text.replace(&template.placeholder, &number.to_string());
            let mut metric = Self { name: fill(&self.name), template: None, ..self.clone() };
            for ((_, formula), text) in metric.formulas.iter_mut().zip(&template.texts) {
                *formula = Formula::new(fill(text)).with_context(place)?;
            }
            Ok(metric)
        };
        (0..count).map(channel).collect()
    }
}

/// The metrics of these files, in order. A folder stands for its YAML files.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<PanelMetric>> {
    let mut metrics = Vec::new();
    for path in paths {
        let mut files = vec![path.clone()];
        if path.is_dir() {
            let entries =
                path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            files = entries.with_context(|| path.display().to_string())?;
            files.retain(|file| file.extension().is_some_and(|end| end == "yaml" || end == "yml"));
            files.sort();
            if files.is_empty() {
                bail!("{}: the folder has no .yaml files", path.display());
            }
        }
        for file in files {
            read(&file, &mut metrics)?;
        }
    }
    Ok(metrics)
}

fn read(path: &Path, metrics: &mut Vec<PanelMetric>) -> Result<()> {
    let file = Document::read(path)?;
    let Some(panel) = file.root.get("Panel Config") else {
        return Err(
            file.error(&file.root, "expected 'Panel Config', as in rocprofiler-compute's panel files")
        );
    };
    // Other kinds of source, such as raw_csv_table, have no formulas.
    for source in file.list(panel, "data source")?.iter().filter_map(|source| source.get("metric_table")) {
        let table = Rc::new(PanelTable {
            file: path.into(),
            id: source.text_of("id").and_then(|id| id.parse().ok()),
            title: source.text_of("title").or(panel.text_of("title")).unwrap_or_default().into(),
        });
        let listed = source.get("metric").ok_or_else(|| file.error(source, "expected 'metric' here"))?;
        let range = listed.get("placeholder_range").and_then(|range| range.entries().pop());
        for (name, fields) in file.map(listed, "metrics by name")? {
            if name != "placeholder_range" {
                metrics.push(metric(&file, table.clone(), name, fields, range)?);
            }
        }
    }
    Ok(())
}

fn metric(
    file: &Document,
    table: Rc<PanelTable>,
    name: &str,
    fields: &Yaml,
    range: Option<(&str, &Yaml)>,
) -> Result<PanelMetric> {
    let (mut formulas, mut texts) = (Vec::new(), Vec::new());
    for (key, part) in file.map(fields, "a metric's formulas by column")? {
        let key = key.to_lowercase();
        if TEXT_KEYS.contains(&&*key) {
            continue;
        }
        let written = if part.is_null() { Some("None") } else { part.text() };
        let written = written.ok_or_else(|| file.error(part, "expected a formula"))?;
        let sample =
            range.map_or(written.into(), |(placeholder, _)| written.replace(placeholder, ANY_CHANNEL));
        let formula = file.formula(part, &sample, name)?;
        if formula.code.iter().any(|term| matches!(term, Term::Previous(_) | Term::Instances(_))) {
            return Err(file.error(part, "a panel cannot use delta, rate, reduce, accumulate or select"));
        }
        if key != "expr" {
            formulas.push((key, formula));
            texts.push(written.into());
            continue;
        }
        for (column, before, after) in BOX {
            let boxed = Formula::new(format!("{before}{sample}{after}"));
            formulas.push((column.into(), boxed.map_err(|error| file.error(part, error))?));
            texts.push(format!("{before}{written}{after}"));
        }
    }
    let level = fields.text_of("coll_level");
    if level.is_some_and(|level| level.contains('/')) {
        return Err(file.error(fields, "coll_level names a file in the data folder, so it cannot hold '/'"));
    }
    let template = range.map(|(placeholder, part)| -> Result<_> {
        let count = file.formula(part, part.text().unwrap_or_default(), "placeholder_range")?;
        Ok(Rc::new(Template { placeholder: placeholder.into(), count, texts }))
    });
    Ok(PanelMetric {
        table,
        name: name.into(),
        unit: fields.text_of("unit").or(fields.text_of("units")).map(Into::into),
        level: level.map(Into::into),
        formulas,
        template: template.transpose()?,
    })
}
