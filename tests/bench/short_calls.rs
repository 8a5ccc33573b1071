//! How near `bench` comes to the truth for a kernel of 50 µs.

use smitap_tests::{CProgram, stdout_of};

use crate::measure::{Target, figure, ratio, time};

/// The made-up kernel draws 700 W for 50 µs.
const TRUE_JOULES: f64 = 0.035;

pub fn bench() {
    let program = CProgram::new("tests/c/tree.c");
    for (cache, option) in [("no cache", ""), ("6 ms cache", ",hz=1000"), ("12 ms cache", ",hz=250")] {
        let printed = stdout_of(program.simulated(&format!("mi300x:1{option}")).arg("bench"));
        let numbers: Vec<f64> =
            printed.split_whitespace().map(|word| word.parse().expect("a number")).collect();
        let &[joules, _, _, _, _, seconds] = &numbers[..] else { panic!("six numbers, not {printed}") };
        let (what, percent) =
            (format!("error of bench for 50 µs, {cache}"), 100.0 * (joules / TRUE_JOULES - 1.0).abs());
        ratio(&what, &format!("{percent:.2} %"), percent, "1 %", Target::AtMost(2.0));
        figure("its time, with the warm-up", &time(seconds * 1e9));
    }
}
