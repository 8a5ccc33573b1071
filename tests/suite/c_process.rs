//! Forks, exits, threads and signals, from C, with the driver's files and with the real AMD SMI.

use smitap_tests::{CProgram, Rig, stdout_of};

/// `SMITAP_TEST_PROCESS` names another build of the program, such as one with ThreadSanitizer.
fn holds(scenario: &str) {
    let given = std::env::var_os("SMITAP_TEST_PROCESS");
    let built = given.is_none().then(|| CProgram::new("tests/c/process.c"));
    let program = given.as_deref().or(built.as_ref().map(|built| built.path().as_os_str())).unwrap();
    let rig = Rig::new("mi300x", &[]);
    (0..8).for_each(|gpu| rig.pin(gpu, &[("average_gfx_activity", 10 + gpu as i64)]));
    let _clock = (scenario == "read_in_a_handler").then(|| rig.advance_in_background(0.02));
    for source in ["sysfs", "amdsmi"] {
        stdout_of(rig.command(program).arg(scenario).env("SMITAP_SOURCE", source));
    }
}

macro_rules! cases {
    ($($test:ident: $scenario:literal,)*) => {$(
        #[test]
        #[ignore = "needs the rig"]
        fn $test() {
            holds($scenario);
        }
    )*};
}

cases! {
    eight_processes_start_together: "start_together",
    opening_and_closing_keeps_descriptors_and_memory_steady: "open_and_close",
    a_forked_child_gets_a_true_value_or_an_error: "fork_while_reading",
    exit_while_sampling_and_close_from_a_destructor_are_clean: "exits",
    each_thread_gets_its_own_gpus_values: "thread_per_gpu",
    a_signal_handler_reads_whole_frames: "read_in_a_handler",
    the_samplers_threads_block_every_signal: "signal_masks",
}
