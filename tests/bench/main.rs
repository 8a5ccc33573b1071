//! The benchmark: `cargo bench -p smitap-tests [-- SECTION...]`.
//!
//! Each figure is a ratio to something measured in the same run, on the rig or on a simulated node, so it
//! shows software cost only. A missed target is marked and is no failure: timing is not a test.

mod annotations;
mod bounds;
mod footprint;
mod formulas;
mod guest;
mod kernels;
mod measure;
mod papi;
mod python;
mod reads;
mod recording;
mod regions;
mod sampling;
mod scale;
mod scraping;
mod screen;
mod sharing;
mod short_calls;
mod sites;
mod steps;
mod traces;

use smitap_tests::{Counting, Rig};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The rig node that a section runs in: its model and the options of `rig node`.
type Node = Option<(&'static str, &'static [&'static str])>;

/// The node of the standard set.
const MI300X: Node = Some(("mi300x", &[]));

#[rustfmt::skip]
const SECTIONS: &[(&str, Node, fn())] = &[
    ("reads", None, reads::standard_set),
    ("footprint", None, footprint::archives),
    ("guest", None, guest::costs),
    ("papi", None, papi::standard_set),
    ("commands", MI300X, reads::whole_commands),
    ("devices", None, scale::devices),
    ("sampler", MI300X, sampling::cost),
    ("sharing", MI300X, sharing::table_reads),
    ("firmware", None, sampling::behind_firmware),
    ("regions", MI300X, recording::region_cost),
    ("regions-c", None, regions::edges_from_c),
    ("regions-job", None, regions::eight_processes),
    ("steps", None, steps::verdicts),
    ("bench", None, short_calls::bench),
    ("table-reads", None, steps::table_reads),
    ("bounds", None, bounds::seeded_loads),
    ("names", None, scale::names),
    ("processes", None, scale::processes),
    ("annotations", None, annotations::ranges),
    ("record", None, recording::level_memory),
    ("traces", None, traces::sizes),
    ("report", None, recording::report_scaling),
    ("nodes", None, sites::many_nodes),
    ("tables", None, sites::samples),
    ("kernels", None, kernels::scaling),
    ("derived", MI300X, formulas::derived),
    ("eval", None, formulas::eval),
    ("serve", None, scraping::under_load),
    ("scrapes", None, scraping::beside_node_exporter),
    ("python", None, python::package),
    ("top", MI300X, screen::refresh),
];

/// The sections that read the recordings.
const RECORDED: [&str; 1] = ["eval"];

fn main() {
    if std::env::args().any(|argument| argument == "--time-commands") {
        return scale::time_commands();
    }
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names: Vec<_> = SECTIONS.iter().map(|(name, ..)| *name).collect();
    assert!(
        wanted.iter().all(|name| names.contains(&name.as_str())),
        "the sections are {}",
        names.join(", ")
    );
    for (name, node, run) in
        SECTIONS.iter().filter(|(name, ..)| wanted.is_empty() || wanted.iter().any(|w| w == name))
    {
        if RECORDED.contains(name) && !smitap_tests::has_recordings() {
            println!(
                "\n{name}\n  left out, as this clone lacks the recordings; see docs/reference/testing.md"
            );
        } else if let (Some((model, options)), None) = (node, Rig::current()) {
            // What is linked inside the node may not start outside.
            smitap_tests::smitap_bin();
            let rig = Rig::new(model, options);
            let status =
                rig.command(std::env::current_exe().expect("the benchmark's own path")).arg(name).status();
            assert!(status.is_ok_and(|status| status.success()), "the section {name} failed");
        } else {
            println!("\n{name}");
            run();
        }
    }
}
