//! The time and energy of a region's spans in one frame, each counted once however the spans overlap.

use std::collections::BTreeMap;
use std::sync::Arc;

use smitap_core::energy::{Energy, Step, Verdict};

use super::coverage::{Coverage, Span};
use super::watched::{View, Watched};

/// When a name was active in finished traces: anywhere, and on each package.
#[derive(Default)]
pub struct Covered {
    pub anywhere: Coverage,
    pub on_package: BTreeMap<usize, Arc<Coverage>>,
}

/// What one frame adds to a name.
pub struct Charge {
    pub ns: u64,
    pub energy: Energy,
}

impl Charge {
    /// For sorted spans, each with its name and view, without what has been `counted`.
    pub fn of(
        spans: &[(usize, Span, usize)],
        views: &[View],
        watched: &[Watched],
        steps: &[Step],
        counted: Option<&Covered>,
    ) -> Self {
        let mut energy = Energy::default();
        for (index, (watched, step)) in watched.iter().zip(steps).enumerate() {
            let own = spans.iter().filter(|span| views[span.2][index].is_some()).map(|span| span.1);
            if own.clone().next().is_some() {
                let counted = counted.and_then(|covered| covered.on_package.get(&watched.package));
                energy.add_part(step, fresh_ns(own, counted.map(|counted| &**counted)));
            }
        }
        Self {
            ns: fresh_ns(spans.iter().map(|span| span.1), counted.map(|covered| &covered.anywhere)),
            energy,
        }
    }

    /// A thinned frame's long steps tell only what share of `all` is new. The amounts are those that it has `stored`.
    pub fn corrected(self, all: &Self, stored: Option<&(u64, Energy)>, is_folded: bool) -> Self {
        let share = |part: f64, whole: f64| if part < whole { part / whole } else { 1.0 };
        let joules = |charge: &Self| charge.energy.joules().unwrap_or(0.0);
        let (time_share, energy_share) =
            (share(self.ns as f64, all.ns as f64), share(joules(&self), joules(all)));
        let charge = stored.map_or(self, |(ns, whole)| {
            let mut energy = Energy::default();
            energy.add_share(whole, energy_share);
            Self { ns: (*ns as f64 * time_share) as u64, energy }
        });
        Self {
            energy: charge.energy.doubted(Verdict::BELOW_RESOLUTION, is_folded && energy_share < 1.0),
            ..charge
        }
    }
}

/// The time that sorted spans cover, less what has been `counted`.
fn fresh_ns(spans: impl Iterator<Item = Span>, counted: Option<&Coverage>) -> u64 {
    let (mut ns, mut reached_ns) = (0, 0);
    for (from_ns, to_ns) in spans {
        let from_ns = from_ns.max(reached_ns);
        reached_ns = to_ns.max(from_ns);
        match counted {
            Some(counted) => counted.gaps(from_ns, reached_ns, |from, to| ns += to.0 - from.0),
            None => ns += reached_ns - from_ns,
        }
    }
    ns
}
