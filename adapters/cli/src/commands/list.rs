//! `smitap list`

use std::process::ExitCode;

use anyhow::Result;
use regex_lite::{Regex, RegexBuilder};
use serde::Serialize;
use smitap::{Category, Listing};

use super::overview::Overview;
use crate::global::Global;
use crate::render::text::{or_dash, print_json, print_table, ranges};

#[derive(clap::Args)]
pub struct Args {
    /// Only names that match this regular expression, in any letter case
    #[arg(value_parser = |text: &str| RegexBuilder::new(text).case_insensitive(true).build())]
    regex: Option<Regex>,
    /// Only this category, such as power or temperature; may be repeated
    #[arg(short, long, value_parser = category, value_delimiter = ',')]
    category: Vec<Category>,
    /// Start AMD SMI for the few events that only it gives, as --json and the filters always do
    #[arg(long)]
    complete: bool,
}

fn category(text: &str) -> Result<Category, String> {
    let found = Category::ALL.iter().find(|category| category.name().eq_ignore_ascii_case(text.trim()));
    let names = || Category::ALL.iter().map(|category| category.name()).collect::<Vec<_>>().join(", ");
    found.copied().ok_or_else(|| format!("the categories are {}", names()))
}

#[derive(Serialize)]
struct Record<'a> {
    event: &'a str,
    unit: &'a str,
    kind: &'a str,
    category: &'a str,
    scope: &'a str,
    writable: bool,
    devices: &'a [usize],
    description: String,
    simulated: bool,
}

pub fn run(args: &Args, global: &Global) -> Result<ExitCode> {
    let is_filtered = args.regex.is_some() || !args.category.is_empty();
    let overview = Overview::open(global, args.complete || is_filtered)?;
    let node = &overview.node;
    let listings = node.list_where(|event| {
        (args.category.is_empty() || args.category.contains(&event.category()))
            && args.regex.as_ref().is_none_or(|regex| regex.is_match(event.name()))
    })?;
    if global.json {
        let records = listings.iter().map(|Listing { event, devices, .. }| Record {
            event: event.name(),
            unit: event.unit(),
            kind: event.kind().name(),
            category: event.category().name(),
            scope: event.scope().name(),
            writable: event.is_writable(),
            devices,
            description: event.description(),
            simulated: node.is_simulated(),
        });
        print_json(&Vec::from_iter(records))?;
    } else {
        let row = |Listing { event, devices, .. }: &Listing| {
            let devices = or_dash((!devices.is_empty()).then(|| ranges(devices)));
            let (kind, scope) = (event.kind().to_string(), event.scope().to_string());
            vec![event.name().into(), event.unit().into(), kind, scope, devices, event.description()]
        };
        print_table(
            node,
            &["EVENT", "UNIT", "KIND", "SCOPE", "DEVICES", "DESCRIPTION"],
            listings.iter().map(row),
        )?;
    }
    overview.note_omissions();
    Ok(ExitCode::SUCCESS)
}
