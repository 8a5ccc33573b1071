//! What PAPI 7.3 reads from the rig's nodes, against what smitap reads and what the notes beside its readings say.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use smitap_tests::{Rig, workspace};

/// A row of the page's table: the names, which may hold one `*`, and what smitap gives for them.
struct Difference<'a> {
    names: Vec<&'a str>,
    ours: Vec<&'a str>,
}

fn differences(page: &str) -> Vec<Difference<'_>> {
    fn quoted(cell: &str) -> Vec<&str> {
        cell.split('`').skip(1).step_by(2).collect()
    }
    let section = page.split("\n## ").find(|section| section.starts_with("Values that differ")).unwrap();
    let rows = section
        .lines()
        .filter(|line| line.starts_with("| `"))
        .map(|line| line.split('|').collect::<Vec<_>>());
    rows.map(|cells| Difference { names: quoted(cells[1]), ours: quoted(cells[3]) }).collect()
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern
        .split_once('*')
        .map_or(pattern == name, |(start, end)| name.starts_with(start) && name.ends_with(end))
}

#[test]
#[ignore = "needs the rig"]
fn every_name_reads_as_in_papi_or_as_its_page_says() {
    let page = fs::read_to_string(workspace().join("tests/papi-reference/README.md")).unwrap();
    let differences = differences(&page);
    let mut unused: BTreeSet<_> = differences.iter().flat_map(|row| &row.names).collect();
    let mut faults = Vec::new();
    for model in ["mi300x", "mi210"] {
        let rig = Rig::new(model, &[]);
        let readings =
            fs::read_to_string(workspace().join(format!("tests/papi-reference/{model}.tsv"))).unwrap();
        let papi: Vec<_> = readings.lines().skip(1).map(|line| line.split_once('\t').unwrap()).collect();
        for source in ["auto", "amdsmi"] {
            let mut command = rig.smitap();
            let output = command
                .args(["read", "--json", "--source", source])
                .args(papi.iter().map(|row| row.0))
                .output();
            let read: Vec<Value> = serde_json::from_slice(&output.unwrap().stdout).unwrap();
            for (name, theirs) in &papi {
                // As in PAPI, a name means the first device that has it.
                let on_each: Vec<_> = read.iter().filter(|reading| reading["event"] == *name).collect();
                let first = on_each.iter().find(|reading| !reading["value"].is_null());
                let ours = first.map_or_else(
                    || on_each[0]["status"].as_str().unwrap().into(),
                    |read| read["value"].to_string(),
                );
                let listed =
                    differences.iter().filter(|row| ours != *theirs && row.ours.contains(&ours.as_str()));
                match listed.flat_map(|row| &row.names).find(|pattern| matches(pattern, name)) {
                    Some(pattern) => drop(unused.remove(pattern)),
                    None if ours == *theirs => {}
                    None => {
                        faults.push(format!("{name} on {model} from {source}: {ours}, and {theirs} in PAPI"))
                    }
                }
            }
        }
    }
    assert!(faults.is_empty(), "not on the page: {faults:#?}");
    assert!(unused.is_empty(), "on the page, yet no different: {unused:?}");
}
