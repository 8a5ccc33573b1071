//! What a sampler tells C about the age of its values.

use smitap_tests::{CProgram, stdout_of};

#[test]
fn a_value_has_its_own_time_and_a_dead_sampler_is_an_error() {
    let program = CProgram::new("tests/c/sampling.c");
    for scenario in ["ages", "death"] {
        stdout_of(program.simulated("mi300x:1").arg(scenario));
    }
}
