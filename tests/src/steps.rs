//! What `tests/c/steps.c` prints.

/// One step, as the program saw it when it asked at once.
#[derive(Clone, Debug)]
pub struct Step {
    /// The load's watts times the call's length.
    pub true_joules: f64,
    /// smitap's figure.
    pub joules: f64,
    /// Its bounds.
    pub bounds: [f64; 2],
    /// Whether its verdict is `measured`.
    pub is_measured: bool,
    /// How long asking took, as a part of the step's length.
    pub asking: f64,
}

/// The steps in the program's output.
pub fn steps_in(printed: &str) -> Vec<Step> {
    let step = |line: &str| {
        let words: Vec<_> = line.strip_prefix("step ")?.split(' ').collect();
        let [true_joules, joules, low, high, asking] =
            [0, 1, 2, 3, 5].map(|n| words[n].parse().expect("a number"));
        Some(Step { true_joules, joules, bounds: [low, high], is_measured: words[4] == "measured", asking })
    };
    printed.lines().filter_map(step).collect()
}
