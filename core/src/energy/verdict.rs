//! How far an amount of energy can be trusted.

bitflags::bitflags! {
    /// Every reason to doubt an energy figure. With none, the figure is measured.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Verdict: u8 {
        /// Some of it was integrated from the power sensor.
        const ESTIMATED = 1;
        /// It includes a die or partition outside the job.
        const SHARED = 2;
        /// The bounds are wider than 5 %, mostly because the counter was not read near the edges.
        const BELOW_RESOLUTION = 4;
        /// The bounds are wider than 5 %, mostly because of a fault; or a part of the recording is missing.
        const INTERRUPTED = 8;
    }
}

impl Verdict {
    /// The bounds put it within 5 %, and only the job's devices drew it.
    pub const MEASURED: Self = Self::empty();

    const GRAVEST_FIRST: [(Self, &'static str); 4] = [
        (Self::INTERRUPTED, "interrupted"),
        (Self::BELOW_RESOLUTION, "below_resolution"),
        (Self::SHARED, "shared"),
        (Self::ESTIMATED, "estimated"),
    ];

    /// Whether this verdict has any doubt that `other` has.
    pub const fn has(self, other: Self) -> bool {
        self.intersects(other)
    }

    /// The word for each doubt, the gravest first.
    pub fn doubts(self) -> impl Iterator<Item = &'static str> {
        Self::GRAVEST_FIRST.into_iter().filter(move |(doubt, _)| self.has(*doubt)).map(|(_, name)| name)
    }

    /// The gravest doubt, or `measured`.
    pub fn name(self) -> &'static str {
        self.doubts().next().unwrap_or("measured")
    }
}
