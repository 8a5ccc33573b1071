//! `docs/reference/events.md` is made from the catalog. `SMITAP_REGENERATE=1 cargo test reference` writes it anew.

use std::collections::{BTreeMap, BTreeSet};

use smitap_core::{Axis, Category, Metric};
use smitap_tests::workspace;

const INTRODUCTION: &str = "\
# Events

Every name that smitap knows. `smitap list` shows those that exist on your machine, and
[Reading events](reading.md#values) explains kinds and scopes. An event is a gauge of a device unless its row says
otherwise. The values of a placeholder such as `{SENSOR}` stand in its row or above its table. This page is made from
the catalog in `core/src/catalog/rows.rs`.
";

/// The values of a placeholder, as a sentence.
fn legend(axis: &Axis) -> String {
    let values = match axis.count {
        _ if !axis.is_number() => axis.words().collect::<Vec<_>>().join(", "),
        1 => "0".into(),
        count => format!("0 to {}", count - 1),
    };
    format!("{}: {values}.", axis.label.to_uppercase())
}

/// The legends of the placeholders that recur in a table and mean the same in all its rows.
fn shared_legends(metrics: &[&Metric]) -> BTreeSet<String> {
    let mut uses = BTreeMap::<_, Vec<_>>::new();
    for axis in metrics.iter().flat_map(|metric| metric.row().axes) {
        uses.entry(axis.label).or_default().push(legend(axis));
    }
    let is_shared = |all: &Vec<String>| all.len() > 1 && all.iter().all(|one| *one == all[0]);
    uses.into_values().filter(is_shared).flatten().collect()
}

fn table_row(metric: &Metric, shared: &BTreeSet<String>) -> String {
    let row = metric.row();
    let (mut name, mut about) = (metric.pattern().to_owned(), metric.about().to_owned());
    for (position, axis) in row.axes.iter().enumerate() {
        let label = axis.label.to_uppercase();
        name = name.replacen("{}", &format!("{{{label}}}"), 1);
        about = about.replace(&format!("{{{position}}}"), &label);
        if !shared.contains(&legend(axis)) {
            about = format!("{about} {}", legend(axis));
        }
    }
    let mut facts = vec![format!("`{}`", row.unit), row.kind.to_string(), row.scope.to_string()];
    facts.retain(|fact| fact != "gauge" && fact != "device");
    facts.extend(metric.is_writable().then(|| "writable".into()));
    format!("| `{name}` | {} | {about} |\n", facts.join(", "))
}

fn page() -> String {
    let mut page = String::from(INTRODUCTION);
    for category in Category::ALL {
        let metrics: Vec<_> = Metric::ALL.iter().filter(|one| one.row().category == *category).collect();
        let shared = shared_legends(&metrics);
        page += &format!("\n## {category}\n\n");
        if !shared.is_empty() {
            page += &(shared.iter().cloned().collect::<Vec<_>>().join(" ") + "\n\n");
        }
        page += "| Name | Unit, kind, scope | Description |\n|---|---|---|\n";
        page.extend(metrics.iter().map(|metric| table_row(metric, &shared)));
    }
    page
}

#[test]
fn the_reference_page_is_the_catalog() {
    let (file, page) = (workspace().join("docs/reference/events.md"), page());
    if std::env::var_os("SMITAP_REGENERATE").is_some() {
        std::fs::write(&file, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == page,
        "stale: run SMITAP_REGENERATE=1 cargo test reference"
    );
}
