//! What went wrong during a recording, and when.

/// Incidents of one kind count as one if they are no farther apart than this.
const NEAR_NS: u64 = 1_000_000_000;
/// Only so many are told one by one.
const TOLD: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Incidents {
    /// What happened, from when and until when.
    first: Vec<(&'static str, u64, u64)>,
    latest: Option<(&'static str, u64)>,
    count: usize,
}

impl Incidents {
    pub fn note(&mut self, what: &'static str, from_ns: u64, to_ns: u64) {
        let goes_on = self
            .latest
            .replace((what, to_ns))
            .is_some_and(|(kind, ns)| kind == what && from_ns <= ns.saturating_add(NEAR_NS));
        self.count += usize::from(!goes_on);
        match self.first.get_mut(self.count - 1) {
            Some(incident) => incident.2 = to_ns,
            None if self.count <= TOLD => self.first.push((what, from_ns, to_ns)),
            None => {}
        }
    }

    /// A sentence about `subject` for each, with times that count from `start_ns`.
    pub fn warnings(&self, subject: &str, start_ns: u64) -> Vec<String> {
        let seconds = |from_ns: u64, to_ns: u64| to_ns.saturating_sub(from_ns) as f64 / 1e9;
        let told = self.first.iter().map(|&(what, from_ns, to_ns)| {
            format!(
                "{subject} {what} for {:.2} s, {:.2} s after the start",
                seconds(from_ns, to_ns),
                seconds(start_ns, from_ns)
            )
        });
        let more = self.count - self.first.len();
        told.chain((more > 0).then(|| format!("{subject} had such trouble {more} more times"))).collect()
    }
}
