//! One recording within an account: where its frames have each counter, and how far it has come.

use std::sync::Arc;

use smitap_core::Reading;
use smitap_core::energy::{MeterInput, MeterSpec};

use super::counter::{Counter, CounterKind};
use super::figures::{RankSummary, RecordingTotals};
use super::gauges::Followed;
use super::incidents::Incidents;
use super::ratings;
use super::track::TrackOwner;
use crate::frame::{Frame, Header, METERED_EVENTS, RegionProcess, device_bits, devices_of};

/// A job, a step and a number of ranks, which the recordings of one run have in common.
type RunKey = (Option<String>, Option<String>, Option<u32>);

/// One counter, as a recording reads it.
#[derive(Clone, Debug)]
pub struct Metered {
    /// Its number in the account.
    pub counter: usize,
    pub spec: MeterSpec,
    /// Where a frame has each of [`METERED_EVENTS`].
    pub columns: [Option<usize>; 4],
}

impl Metered {
    pub fn sample(&self, frame: &Frame) -> MeterInput {
        let [energy, power, system_clock, firmware_clock] =
            self.columns.map(|column| column.map_or(Reading::PENDING, |column| frame.readings[column]));
        MeterInput { time_ns: frame.time_ns, energy, power, system_clock, firmware_clock }
    }
}

#[derive(Clone, Debug)]
pub struct RecordingAccount {
    pub totals: RecordingTotals,
    pub run_key: RunKey,
    /// The first recording of its run that it overlaps in time, which may be itself.
    pub run: usize,
    /// Whether only its regions count, because another recording has the same samples.
    pub regions_only: bool,
    /// Whether other ranks of the node evidently have some of its GPUs.
    pub shares_gpus: bool,
    pub is_active: bool,
    /// Its packages in the header's order, and the host's counters.
    pub packages: Vec<Metered>,
    pub hosts: Vec<Metered>,
    pub gauges: Vec<Followed>,
    /// The process that has recorded it, and the last other one that has had a new track.
    pub own: Arc<TrackOwner>,
    other: Option<(Arc<RegionProcess>, Arc<TrackOwner>)>,
    /// The region of each of its tracks.
    pub regions: Vec<u32>,
    /// The time of its latest frame of any kind.
    pub latest_ns: u64,
    pub stalls: Incidents,
}

impl RecordingAccount {
    /// Adds the header's counters to those of the account, in which it has this `number`.
    pub fn new(number: usize, header: &Header, host: &str, counters: &mut Vec<Counter>) -> Self {
        let mut enter = |key: &str, kind: CounterKind| {
            let place = counters
                .iter()
                .position(|known| known.key == key && known.recordings.last() != Some(&number))
                .unwrap_or_else(|| {
                    counters.push(Counter::new(key.into(), kind.clone()));
                    counters.len() - 1
                });
            match (&mut counters[place].kind, kind) {
                (CounterKind::Package { in_job, .. }, CounterKind::Package { in_job: more, .. }) => {
                    *in_job |= more
                }
                (CounterKind::Host { outsiders, .. }, CounterKind::Host { outsiders: own, .. }) => {
                    outsiders.retain(|n| own.binary_search(n).is_ok())
                }
                _ => {}
            }
            counters[place].recordings.push(number);
            place
        };
        let column =
            |event: &str, device| header.columns.iter().position(|c| c.event == event && c.device == device);
        let own_devices = device_bits(header.gpus.iter().filter(|gpu| gpu.in_job).map(|gpu| gpu.device));
        let mut packages = Vec::new();
        for owner in header.owners() {
            let members = header.gpus.iter().filter(|gpu| gpu.package_owner == owner.device);
            let devices = device_bits(members.map(|gpu| gpu.device));
            let in_job = if header.regions_only { 0 } else { devices & own_devices };
            let counter = enter(
                &owner.pci,
                CounterKind::Package { owner: owner.device, name: owner.name.clone(), devices, in_job },
            );
            // The driver's stamp is left out on a simulated clock that is moved by hand, where neither stamp tells a time.
            let [energy, power, system, firmware] =
                METERED_EVENTS.map(|event| column(event, Some(owner.device)));
            let spec = ratings::of_package(header, owner, system.is_some());
            packages.push(Metered { counter, spec, columns: [energy, power, system, system.and(firmware)] });
        }
        let mut hosts = Vec::new();
        for counter in &header.host.counters {
            let Some((domain, energy)) = counter.domain.zip(column(&counter.event, None)) else { continue };
            let kind = CounterKind::Host {
                domain,
                in_packages: counter.in_packages,
                outsiders: counter.outsiders.clone(),
            };
            let spec = ratings::of_recorded_host(header, counter);
            hosts.push(Metered {
                counter: enter(&counter.event, kind),
                spec,
                columns: [Some(energy), None, None, None],
            });
        }
        let strangers = device_bits(header.gpus.iter().filter(|gpu| gpu.has_strangers).map(|gpu| gpu.device));
        counters.iter_mut().for_each(|counter| counter.note_strangers(strangers));
        let launch = &header.launch;
        let rank = RankSummary { host: host.into(), devices: devices_of(own_devices), seconds: 0.0 };
        let is_sharing =
            header.shares_gpus || counters.iter().any(|counter| counter.has_outsiders(own_devices));
        let rank = launch.rank.map(|number| (number, rank));
        Self {
            totals: RecordingTotals::default(),
            run_key: (launch.job.clone(), launch.step.clone(), launch.ranks),
            run: number,
            regions_only: header.regions_only,
            shares_gpus: header.shares_gpus,
            is_active: true,
            packages,
            hosts,
            gauges: Vec::new(),
            own: TrackOwner { recording: number, pid: launch.pid, rank, devices: own_devices, is_sharing }
                .into(),
            other: None,
            regions: Vec::new(),
            latest_ns: 0,
            stalls: Incidents::default(),
        }
    }

    pub fn counters(&self) -> impl Iterator<Item = &Metered> {
        self.packages.iter().chain(&self.hosts)
    }

    /// The time up to which its regions' edges are known.
    pub fn reached_ns(&self) -> u64 {
        self.totals.span_ns.map_or(0, |(_, last_ns)| last_ns)
    }

    /// The owner of a new track, which may be another process on this host.
    pub fn owner(
        &mut self,
        process: Option<&Arc<RegionProcess>>,
        host: &str,
        counters: &[Counter],
    ) -> Arc<TrackOwner> {
        let Some(process) = process else { return self.own.clone() };
        self.other.take_if(|(known, _)| known != process);
        let new = || {
            let devices = device_bits(process.devices.iter().copied());
            let rank = process.rank.or(self.own.rank.as_ref().map(|rank| rank.0));
            let rank = rank.map(|number| {
                (number, RankSummary { host: host.into(), devices: process.devices.clone(), seconds: 0.0 })
            });
            let is_sharing = self.shares_gpus
                || process.shares_gpus
                || counters.iter().any(|counter| counter.has_outsiders(devices));
            (
                process.clone(),
                Arc::new(TrackOwner {
                    recording: self.own.recording,
                    pid: process.pid,
                    rank,
                    devices,
                    is_sharing,
                }),
            )
        };
        self.other.get_or_insert_with(new).1.clone()
    }
}
