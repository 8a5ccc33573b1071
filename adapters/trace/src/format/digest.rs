//! How a thinned trace stores its digests.

use prost::Message;
use smitap_core::energy::{Energy, EnergyParts, Verdict};
use smitap_core::stats::RunningParts;
use smitap_core::{Reading, Status};
use smitap_regions::frame::{ColumnDigest, Digest, PathDigest, RegionDigest, TrackSums};

/// The stored form, for a frame with these readings.
pub(super) fn store(whole: &Digest, readings: &[Reading]) -> StoredDigest {
    let column = |digest: &ColumnDigest| {
        let RunningParts { count, mean, squared_deviations, min, max } = digest.values.parts();
        let base = readings[digest.column].value().unwrap_or(0);
        StoredColumn {
            column: digest.column as u64,
            missing: whole.samples.wrapping_sub(count),
            min: (min as i64).wrapping_sub(base),
            max: (max as i64).wrapping_sub(base),
            mean,
            squared_deviations,
            last: digest.last.unwrap_or(base).wrapping_sub(base),
            status: digest.status as u32,
        }
    };
    let step = |&faulty_ns: &u64| StoredStep { verdict: 0, faulty_ns };
    let region = |&RegionDigest { track, sums, of_name }: &RegionDigest| StoredRegion {
        track,
        calls: sums.calls,
        short: sums.short,
        open_is_short: false,
        ns: sums.ns,
        work: sums.work,
        energy: StoredEnergy {
            microjoules: sums.joules.map(|joules| joules * 1e6),
            ..StoredEnergy::default()
        },
        name_ns: of_name.map_or(0, |(ns, _)| ns),
        name_energy: of_name.map(|(_, energy)| energy.into()),
    };
    let path = |&PathDigest { path, ns, share, is_allocated }: &PathDigest| StoredPath {
        path,
        ns,
        share: share.into(),
        is_allocated,
    };
    StoredDigest {
        paths: whole.paths.iter().map(path).collect(),
        columns: whole.columns.iter().map(column).collect(),
        steps: whole.faulty_ns.iter().map(step).collect(),
        regions: whole.regions.iter().map(region).collect(),
    }
}

/// `None` if smitap cannot have stored it.
pub(super) fn load(stored: StoredDigest, samples: u64, readings: &[Reading]) -> Option<Digest> {
    let column = |stored: StoredColumn| {
        let StoredColumn { mean, squared_deviations, .. } = stored;
        let (column, count) = (stored.column as usize, samples.checked_sub(stored.missing)?);
        let base = readings.get(column)?.value().unwrap_or(0);
        let [min, max, last] = [stored.min, stored.max, stored.last].map(|n| n.wrapping_add(base));
        let values = RunningParts { count, mean, squared_deviations, min: min as f64, max: max as f64 };
        let status = Status::from_number(stored.status.try_into().ok()?)?;
        let last = (count > 0).then_some(last);
        mean.is_finite().then_some(ColumnDigest { column, values: values.into(), last, status })
    };
    let faulty_ns = |stored: StoredStep| {
        let was_interrupted = Verdict::from_bits_truncate(stored.verdict as u8).has(Verdict::INTERRUPTED);
        if was_interrupted { u64::MAX } else { stored.faulty_ns }
    };
    let region =
        |StoredRegion { track, calls, short, open_is_short, ns, work, energy, name_ns, name_energy }| {
            let (short, joules) =
                (short.saturating_add(open_is_short.into()), energy.microjoules.map(|uj| uj / 1e6));
            let of_name = name_energy.map(|energy| (name_ns, energy.into()));
            RegionDigest { track, sums: TrackSums { calls, short, ns, work, joules }, of_name }
        };
    let path = |StoredPath { path, ns, share, is_allocated }| PathDigest {
        path,
        ns,
        share: share.into(),
        is_allocated,
    };
    Some(Digest {
        paths: stored.paths.into_iter().map(path).collect(),
        samples,
        columns: stored.columns.into_iter().map(column).collect::<Option<_>>()?,
        faulty_ns: stored.steps.into_iter().map(faulty_ns).collect(),
        regions: stored.regions.into_iter().map(region).collect(),
    })
}

#[derive(Message)]
pub struct StoredDigest {
    #[prost(message, repeated, tag = "1")]
    columns: Vec<StoredColumn>,
    #[prost(message, repeated, tag = "2")]
    steps: Vec<StoredStep>,
    #[prost(message, repeated, tag = "3")]
    regions: Vec<StoredRegion>,
    #[prost(message, repeated, tag = "4")]
    paths: Vec<StoredPath>,
}

#[derive(Message)]
struct StoredPath {
    #[prost(uint32, tag = "1")]
    path: u32,
    #[prost(uint64, tag = "2")]
    ns: u64,
    #[prost(message, required, tag = "3")]
    share: StoredEnergy,
    #[prost(bool, tag = "4")]
    is_allocated: bool,
}

/// Its integers count from the frame's own value.
#[derive(Message)]
struct StoredColumn {
    #[prost(uint64, tag = "1")]
    column: u64,
    #[prost(uint64, tag = "2")]
    missing: u64,
    #[prost(sint64, tag = "3")]
    min: i64,
    #[prost(sint64, tag = "4")]
    max: i64,
    #[prost(double, tag = "5")]
    mean: f64,
    #[prost(double, tag = "6")]
    squared_deviations: f64,
    #[prost(sint64, tag = "7")]
    last: i64,
    #[prost(uint32, tag = "8")]
    status: u32,
}

/// Traces without bounds have a verdict here, and further fields that no reader needs.
#[derive(Message)]
struct StoredStep {
    #[prost(uint32, tag = "3")]
    verdict: u32,
    #[prost(uint64, tag = "8")]
    faulty_ns: u64,
}

#[derive(Message)]
struct StoredRegion {
    #[prost(uint32, tag = "1")]
    track: u32,
    #[prost(uint64, tag = "2")]
    calls: u64,
    #[prost(uint64, tag = "3")]
    short: u64,
    #[prost(uint64, tag = "4")]
    ns: u64,
    #[prost(double, optional, tag = "5")]
    work: Option<f64>,
    #[prost(message, required, tag = "6")]
    energy: StoredEnergy,
    #[prost(uint64, tag = "7")]
    name_ns: u64,
    #[prost(message, optional, tag = "8")]
    name_energy: Option<StoredEnergy>,
    /// Traces without bounds count an open call apart from `short`.
    #[prost(bool, tag = "9")]
    open_is_short: bool,
}

#[derive(Message)]
struct StoredEnergy {
    #[prost(double, optional, tag = "1")]
    microjoules: Option<f64>,
    /// It is absent where there are no bounds.
    #[prost(double, optional, tag = "5")]
    low: Option<f64>,
    #[prost(double, tag = "6")]
    high: f64,
    #[prost(double, tag = "7")]
    by_faults: f64,
    #[prost(bool, tag = "8")]
    was_filled_in: bool,
}

impl From<Energy> for StoredEnergy {
    fn from(energy: Energy) -> Self {
        let EnergyParts { estimate, low, high, by_faults, was_filled_in, is_unbounded, .. } = energy.into();
        Self {
            microjoules: estimate,
            low: Some(low).filter(|_| !is_unbounded),
            high,
            by_faults,
            was_filled_in,
        }
    }
}

impl From<StoredEnergy> for Energy {
    fn from(
        StoredEnergy { microjoules: estimate, low, high, by_faults, was_filled_in }: StoredEnergy,
    ) -> Self {
        let (is_unbounded, low) = (low.is_none(), low.unwrap_or(0.0));
        EnergyParts { estimate, low, high, by_faults, was_filled_in, is_unbounded, ..EnergyParts::default() }
            .into()
    }
}
