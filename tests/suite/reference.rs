//! `docs/reference/events.md` is made from the catalog. `SMITAP_REGENERATE=1 cargo test reference` writes it anew.

use std::fmt::Write;

use smitap_core::{Axis, Category, Metric};
use smitap_tests::workspace;

const INTRODUCTION: &str = "\
# Events

Every name that smitap knows. `smitap list` shows those that exist on your machine, and
[Reading events](reading.md) explains qualifiers, kinds, scopes and statuses. This page is made from the catalog in
`core/src/catalog/rows.rs`.
";

fn values(axis: &Axis) -> String {
    match axis.count {
        _ if !axis.is_number() => axis.words().collect::<Vec<_>>().join(", "),
        1 => "0".into(),
        count => format!("0 to {}", count - 1),
    }
}

fn page() -> Result<String, std::fmt::Error> {
    let mut page = String::from(INTRODUCTION);
    for category in Category::ALL {
        writeln!(
            page,
            "\n## {category}\n\n| Name | Unit | Kind | Scope | Description |\n|---|---|---|---|---|"
        )?;
        for metric in Metric::ALL.iter().filter(|metric| metric.row().category == *category) {
            let row = metric.row();
            let (mut name, mut about) = (metric.pattern().to_owned(), metric.about().to_owned());
            for (position, axis) in row.axes.iter().enumerate() {
                let label = axis.label.to_uppercase();
                name = name.replacen("{}", &format!("{{{label}}}"), 1);
                about = about.replace(&format!("{{{position}}}"), &label)
                    + &format!(" {label}: {}.", values(axis));
            }
            let writable = if metric.is_writable() { ", writable" } else { "" };
            writeln!(
                page,
                "| `{name}` | `{}` | {}{writable} | {} | {about} |",
                row.unit, row.kind, row.scope
            )?;
        }
    }
    Ok(page)
}

#[test]
fn the_reference_page_is_the_catalog() {
    let (file, page) = (workspace().join("docs/reference/events.md"), page().unwrap());
    if std::env::var_os("SMITAP_REGENERATE").is_some() {
        std::fs::write(&file, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == page,
        "stale: run SMITAP_REGENERATE=1 cargo test reference"
    );
}
