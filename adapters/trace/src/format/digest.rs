//! How a thinned trace stores its digests.

use prost::Message;
use smitap_core::energy::{Edge, Energy, EnergyParts, Step, Verdict};
use smitap_core::stats::RunningParts;
use smitap_core::{Reading, Status};
use smitap_regions::frame::{ColumnDigest, Digest, RegionDigest, TrackSums};

/// The stored form, for a frame with this time and these readings.
pub(super) fn store(whole: &Digest, time_ns: u64, readings: &[Reading]) -> StoredDigest {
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
    let step = |step: &Step| StoredStep {
        total: step.totals.map(|(_, after)| after),
        used: step.totals.map_or(0, |(before, after)| after.wrapping_sub(before)),
        verdict: step.verdict.bits().into(),
        missing_ns: step.missing_ns,
        update_ages_ns: step
            .updates
            .into_iter()
            .flat_map(<[u64; 2]>::from)
            .map(|ns| time_ns.wrapping_sub(ns))
            .collect(),
        errors_uj: step.edges.iter().flat_map(|edge| [edge.error_uj, edge.mismatch_uj]).collect(),
        at_limit: step.edges.iter().map(|edge| edge.at_limit).collect(),
    };
    let region = |&RegionDigest { track, sums, of_name }: &RegionDigest| StoredRegion {
        track,
        calls: sums.calls,
        short: sums.short,
        open_is_short: sums.open_is_short,
        ns: sums.ns,
        work: sums.work,
        energy: sums.energy.into(),
        name_ns: of_name.map_or(0, |(ns, _)| ns),
        name_energy: of_name.map(|(_, energy)| energy.into()),
    };
    StoredDigest {
        columns: whole.columns.iter().map(column).collect(),
        steps: whole.steps.iter().map(step).collect(),
        regions: whole.regions.iter().map(region).collect(),
    }
}

/// `None` if smitap cannot have stored it.
pub(super) fn load(stored: StoredDigest, samples: u64, time_ns: u64, readings: &[Reading]) -> Option<Digest> {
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
    let step = |stored: StoredStep| {
        let (errors, at_limit) =
            (<[f32; 6]>::try_from(stored.errors_uj).ok()?, <[bool; 3]>::try_from(stored.at_limit).ok()?);
        let update = |place: usize| Some(time_ns.wrapping_sub(*stored.update_ages_ns.get(place)?));
        Some(Step {
            totals: stored.total.map(|after| (after.wrapping_sub(stored.used), after)),
            verdict: Verdict::from_bits_truncate(stored.verdict as u8),
            missing_ns: stored.missing_ns,
            updates: update(0).zip(update(1)),
            edges: [0, 1, 2].map(|n| Edge {
                error_uj: errors[2 * n],
                mismatch_uj: errors[2 * n + 1],
                at_limit: at_limit[n],
            }),
            ..Step::default()
        })
    };
    let region =
        |StoredRegion { track, calls, short, open_is_short, ns, work, energy, name_ns, name_energy }| {
            RegionDigest {
                track,
                sums: TrackSums { calls, short, open_is_short, ns, work, energy: energy.into() },
                of_name: name_energy.map(|energy| (name_ns, energy.into())),
            }
        };
    Some(Digest {
        samples,
        columns: stored.columns.into_iter().map(column).collect::<Option<_>>()?,
        steps: stored.steps.into_iter().map(step).collect::<Option<_>>()?,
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

#[derive(Message)]
struct StoredStep {
    #[prost(int64, optional, tag = "1")]
    total: Option<i64>,
    #[prost(int64, tag = "2")]
    used: i64,
    #[prost(uint32, tag = "3")]
    verdict: u32,
    #[prost(sint64, tag = "4")]
    missing_ns: i64,
    #[prost(uint64, repeated, tag = "5")]
    update_ages_ns: Vec<u64>,
    #[prost(float, repeated, tag = "6")]
    errors_uj: Vec<f32>,
    #[prost(bool, repeated, tag = "7")]
    at_limit: Vec<bool>,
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
    #[prost(bool, optional, tag = "9")]
    open_is_short: Option<bool>,
}

#[derive(Message)]
struct StoredEnergy {
    #[prost(double, optional, tag = "1")]
    microjoules: Option<f64>,
    #[prost(uint32, tag = "2")]
    verdict: u32,
    #[prost(double, tag = "3")]
    ns: f64,
    #[prost(double, tag = "4")]
    missing_ns: f64,
}

impl From<Energy> for StoredEnergy {
    fn from(energy: Energy) -> Self {
        let EnergyParts { microjoules, verdict, ns, missing_ns } = energy.parts();
        Self { microjoules, verdict: verdict.bits().into(), ns, missing_ns }
    }
}

impl From<StoredEnergy> for Energy {
    fn from(StoredEnergy { microjoules, verdict, ns, missing_ns }: StoredEnergy) -> Self {
        EnergyParts { microjoules, verdict: Verdict::from_bits_truncate(verdict as u8), ns, missing_ns }
            .into()
    }
}
