//! The standard set through Debian's PAPI, built with `adapters/papi`.

use smitap_tests::{CProgram, Rig};

use crate::measure::{Target, figure, ratio, time};
use crate::reads::{starts, times};

pub fn standard_set() {
    let (program, rig) = (CProgram::over_papi("tests/bench/papi.c", "libpapi.a"), Rig::new("mi300x", &[]));
    let read = times(&rig, &program, &["steady"]);
    figure("the floor: 16 preads", &time(read["floor"]));
    ratio("PAPI_read", &time(read["papi"]), read["papi"] / read["floor"], "the floor", Target::AtMost(1.6));
    let [init, first] = starts(&program, [(&rig, "init"), (&rig, "papi")]);
    figure("PAPI_library_init alone", &time(init));
    figure("from PAPI_library_init to the first read", &time(first));
}
