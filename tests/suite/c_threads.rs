//! The manual's promises about cancellation, signal handlers, and handles across threads and forks.

use smitap_tests::{CProgram, Rig, stdout_of};

#[test]
fn a_cancelled_thread_completes_its_call_first() {
    let (program, folder) = (CProgram::new("tests/c/cancel.c"), tempfile::tempdir().unwrap());
    for scenario in ["every_call", "in_a_forked_child", "while_waiting", "state_is_kept"] {
        stdout_of(
            program.simulated("mi300x:1").env("SMITAP_OUTPUT", folder.path().join(scenario)).arg(scenario),
        );
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_cancelled_thread_completes_its_call_in_the_drivers_files_and_in_amd_smi() {
    let (rig, program) = (Rig::new("mi300x", &["--gpus", "1"]), CProgram::new("tests/c/cancel.c"));
    for source in ["sysfs", "amdsmi"] {
        stdout_of(rig.command(program.path()).arg("every_call").env("SMITAP_SOURCE", source));
    }
}

fn on_a_simulated_node(scenario: &str) {
    stdout_of(CProgram::new("tests/c/handlers.c").simulated("mi300x:1").arg(scenario));
}

#[test]
fn a_sampled_read_neither_allocates_nor_makes_a_system_call_even_to_fail() {
    on_a_simulated_node("sampled_reads");
}

#[test]
fn an_edge_by_id_never_allocates_even_to_fail() {
    on_a_simulated_node("edges_by_id");
}

#[test]
fn a_set_refuses_a_second_call_and_does_not_wait() {
    on_a_simulated_node("set_in_use");
}

#[test]
fn the_programs_handlers_and_signal_mask_stay_as_they_were() {
    on_a_simulated_node("signals_are_left_alone");
}

/// glibc overwrites what is freed, so a handle that pointed into another would show.
fn in_the_rig(scenario: &str, source: &str) {
    let (rig, program) = (Rig::new("mi300x", &["--gpus", "1"]), CProgram::new("tests/c/handles.c"));
    rig.pin(0, &[("curr_socket_power", 432)]);
    stdout_of(
        rig.command(program.path()).arg(scenario).env("SMITAP_SOURCE", source).env("MALLOC_PERTURB_", "165"),
    );
}

#[test]
#[ignore = "needs the rig"]
fn handles_can_be_freed_in_any_order() {
    in_the_rig("any_order", "amdsmi");
}

#[test]
#[ignore = "needs the rig"]
fn any_thread_uses_any_handle_and_has_its_own_last_error() {
    in_the_rig("any_thread", "amdsmi");
}

#[test]
#[ignore = "needs the rig"]
fn a_forked_child_has_sets_and_regions_but_no_sampler_and_no_open_call() {
    in_the_rig("forked", "sysfs");
}

#[test]
#[ignore = "needs the rig"]
fn a_forked_child_loses_only_the_events_of_the_library() {
    in_the_rig("forked_with_the_library", "auto");
}

#[test]
#[ignore = "needs the rig"]
fn descriptors_begin_at_4096_or_at_three_quarters_of_a_lower_limit() {
    in_the_rig("first_descriptor", "sysfs");
}
