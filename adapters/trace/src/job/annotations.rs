//! What the annotations library has to tell the summary.
//!
//! It may not print, so each counter is the work of a region that is never begun. The counts thus reach every
//! recorder and trace as calls do, also from a process that is killed.

/// Something that the annotations library counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnnotationCounter {
    /// Processes whose ranges do not wait for the GPU.
    HostTimes,
    /// Edges that were to wait for the GPU, and could not.
    FailedWaits,
    /// Ends without a begin.
    Unmatched,
    /// Ranges with a null or empty name.
    Unnamed,
    /// Ranges for which there was no room.
    OverLimit,
    /// Processes that could not load the user's Kokkos tool.
    ToolNotLoaded,
}

impl AnnotationCounter {
    /// Each of them.
    pub const ALL: [Self; 6] = [
        Self::HostTimes,
        Self::FailedWaits,
        Self::Unmatched,
        Self::Unnamed,
        Self::OverLimit,
        Self::ToolNotLoaded,
    ];

    /// The name of its region. Traces store it, so it never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::HostTimes => "smitap: ranges in host time",
            Self::FailedWaits => "smitap: failed waits for the GPU",
            Self::Unmatched => "smitap: ends without a begin",
            Self::Unnamed => "smitap: ranges without a name",
            Self::OverLimit => "smitap: ranges over the limit",
            Self::ToolNotLoaded => "smitap: Kokkos tool not loaded",
        }
    }

    fn warning(self, count: u64) -> String {
        let (ending, verb) = if count == 1 { ("", "was") } else { ("s", "were") };
        match self {
            Self::HostTimes => {
                "roctx and Kokkos ranges are host times, and the GPU may run their work later; \
                --sync or SMITAP_SYNC=1 waits for it at their edges"
                    .into()
            }
            Self::FailedWaits => format!(
                "ranges are host times at {count} edge{ending} that could not wait for the GPU: \
                the process had not loaded HIP, was a forked child, or got an error from HIP"
            ),
            Self::Unmatched => {
                format!("{count} pop{ending} or stop{ending} with no push or start {verb} ignored")
            }
            Self::Unnamed => format!("{count} range{ending} with a null or empty name {verb} left out"),
            Self::OverLimit => format!(
                "{count} range{ending} {verb} left out, over a process's limit on names or on ranges that are open at once"
            ),
            Self::ToolNotLoaded => {
                "the other Kokkos tool that was named could not be loaded; check its path".into()
            }
        }
    }

    /// The summary's warnings, from the work of each region.
    pub(super) fn warnings(work: impl Fn(&str) -> Option<f64>) -> impl Iterator<Item = String> {
        Self::ALL.into_iter().filter_map(move |counter| Some(counter.warning(work(counter.name())? as u64)))
    }
}
