//! A C program's call tree in the summary, the rows, the stacks, the plot and Perfetto, and `bench`.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};
use smitap_tests::{CProgram, perfetto_rows, stdout_of, workspace};
use tempfile::TempDir;

use crate::energy::report;
use crate::measured_command::simulated;

const PROGRAM: &str = "tests/c/tree.c";
/// Brendan Gregg's script, as Debian's Devel::NYTProf has it.
const FLAME_GRAPH: &str = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";

/// A folder with the trace `run` of one of the program's scenarios.
fn recorded(scenario: &str) -> TempDir {
    let (program, folder) = (CProgram::new(PROGRAM), tempfile::tempdir().unwrap());
    stdout_of(simulated(folder.path(), "record -o run --").arg(program.path()).arg(scenario));
    folder
}

/// Each path of a summary's tree, with its count.
pub fn counts(tree: &Value) -> BTreeMap<String, u64> {
    let with_descendants = |path: &Value| {
        let name = path["name"].as_str().unwrap();
        let below =
            counts(&path["children"]).into_iter().map(|(rest, count)| (format!("{name};{rest}"), count));
        below.chain([(name.into(), path["count"].as_u64().unwrap())]).collect::<Vec<_>>()
    };
    tree.as_array().unwrap().iter().flat_map(with_descendants).collect()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn the_summary_the_rows_and_the_stacks_all_add_up_to_the_run() {
    let folder = recorded("phases");
    let run = |arguments| stdout_of(&mut simulated(folder.path(), arguments));
    let summary = report(&[&folder.path().join("run")]);
    let expected = json!({"request": 32, "setup": 1, "setup;halo 1": 1, "solve": 1, "solve;halo 1": 3});
    assert_eq!(json!(counts(&summary["tree"])), expected);

    let rows: Vec<Value> = run("export run --what regions --json")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let requests: Vec<_> =
        rows.iter().filter(|row| row["path"] == "request").map(|row| number(&row["work"])).collect();
    assert_eq!(requests, Vec::from_iter((0..32).map(f64::from)));
    let roots: f64 =
        rows.iter().filter(|row| row["path"] == row["name"]).map(|row| number(&row["share_j"])).sum();
    assert!((roots + number(&summary["outside_j"]) - number(&summary["energy_j"])).abs() < 1e-3);

    let stacks = run("export run --what stacks");
    let microjoules = stacks.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap());
    assert!((microjoules.sum::<u64>() as f64 / 1e6 - number(&summary["energy_j"])).abs() < 1e-3);
    assert!(stacks.contains("\nsolve;halo_1 "), "{stacks}");

    let (table, flat) = (run("report run --plot run.svg"), run("report run --flat"));
    assert!(
        table.matches("\n  halo 1 ").count() == 2 && table.contains("\n(outside any region) "),
        "{table}"
    );
    assert!(flat.matches("\nhalo 1 ").count() == 1 && !flat.contains("outside"), "{flat}");
    let plot = std::fs::read_to_string(folder.path().join("run.svg")).unwrap();
    assert_eq!(plot.matches("<title>halo 1</title>").count(), 2);
}

#[test]
fn a_real_flood_keeps_the_count_of_each_path() {
    let summary = report(&[&recorded("flood").path().join("run")]);
    let expected = json!({
        "setup": 1, "setup;step": 100_000, "setup;step;halo": 100_000,
        "solve": 1, "solve;step": 200_000, "solve;step;halo": 200_000,
    });
    assert_eq!(json!(counts(&summary["tree"])), expected);
}

#[test]
fn thousands_of_names_fit_a_screen_with_the_largest_first() {
    let folder = recorded("names");
    for (arguments, shown) in [("report run", 25), ("report run --top 3", 3)] {
        let table = stdout_of(&mut simulated(folder.path(), arguments));
        let rows: Vec<_> = table.lines().filter(|line| line.starts_with("kernel")).collect();
        assert!(rows.len() == shown && rows[0].starts_with("kernel1234 "), "{table}");
        assert!(table.contains(&format!("\nand {} more rows with ", 3000 - shown)), "{table}");
    }
}

#[test]
fn a_trace_of_format_1_gets_a_tree_from_its_times() {
    let summary = report(&[&workspace().join("tests/data/format-1.pftrace")]);
    assert_eq!(Vec::from_iter(counts(&summary["tree"]).into_keys()), ["outer", "outer;inner", "outer;late"]);
}

#[test]
#[ignore = "needs Perfetto"]
fn perfetto_nests_each_call_in_its_parent_and_shows_overlapping_ones_apart() {
    let query = "select json_array(s.name, p.name, count(*)) from slice s left join slice p on s.parent_id = p.id \
        where s.dur > 0 group by s.name, p.name order by s.name, p.name";
    let rows = perfetto_rows(&recorded("phases").path().join("run"), query);
    let expected = json!([
        ["halo 1", "setup", 1],
        ["halo 1", "solve", 3],
        ["request", null, 32],
        ["setup", null, 1],
        ["solve", null, 1]
    ]);
    assert_eq!(json!(rows), expected);
}

#[test]
#[ignore = "needs Perl's flame graph"]
fn a_flame_graph_tool_reads_the_stacks() {
    let folder = recorded("phases");
    stdout_of(&mut simulated(folder.path(), "export run --what stacks -o run.folded"));
    let drawing = stdout_of(Command::new(FLAME_GRAPH).arg(folder.path().join("run.folded")));
    let (_, all) = drawing.split_once("<title>all (").unwrap();
    let microjoules: f64 = all.split(' ').next().unwrap().replace(',', "").parse().unwrap();
    assert!((microjoules / 1e6 - number(&report(&[&folder.path().join("run")])["energy_j"])).abs() < 1e-3);
    assert_eq!(drawing.matches("<title>halo_1 (").count(), 2);
}

#[test]
fn bench_gives_the_power_of_a_short_kernel_and_waits_only_around_batches() {
    let printed = stdout_of(CProgram::new(PROGRAM).simulated("mi300x:1").arg("bench"));
    let numbers: Vec<f64> = printed.split_whitespace().map(|word| word.parse().unwrap()).collect();
    let &[joules, seconds, low, high, waits, _] = &numbers[..] else { panic!("{printed}") };
    // A busy machine ends a batch late, while the made-up kernel goes on drawing its 700 W.
    assert!(seconds >= 50e-6 && (joules / seconds / 700.0 - 1.0).abs() < 0.05, "{printed}");
    assert!(low <= joules && joules <= high && waits < 30.0, "{printed}");
}
