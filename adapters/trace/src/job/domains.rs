//! Shows one domain's counters as the packages of a trace of their own, with CPUs for devices.
//!
//! A job adds that trace up as it does any other. So a socket counts once however many ranks read it, is shared
//! unless they have all of its CPUs, and is shared out to regions, all by the rules that hold for GPUs.

use smitap_core::{Reading, Status};

use smitap_node::source::cpu::domains::{Domain, HostCounter};
use smitap_regions::frame::{Column, Frame, Gpu, Header, RegionTrack};

/// The counters of one domain in the trace that is being added.
#[derive(Default)]
pub struct DomainView {
    columns: Vec<usize>,
    readings: Vec<Reading>,
    /// These hold for all traces so far.
    pub in_packages: bool,
    pub refresh_ns: u64,
}

impl DomainView {
    /// Starts on a trace, and returns the header of its view if it has the domain.
    pub fn begin(&mut self, header: &Header, counters: &[HostCounter], domain: Domain) -> Option<Header> {
        let (mut gpus, mut columns) = (Vec::new(), Vec::new());
        self.columns.clear();
        for counter in counters.iter().filter(|counter| counter.domain == Some(domain)) {
            let Some(column) = header.columns.iter().position(|column| column.event == counter.event) else {
                continue;
            };
            // A machine that does not show its CPUs has a counter without members.
            let package_owner = counter.members.first().copied().unwrap_or(column);
            let members = counter.members.iter().copied().chain(counter.members.is_empty().then_some(column));
            gpus.extend(members.map(|device| Gpu {
                device,
                pci: counter.event.clone(),
                package_owner,
                in_job: !counter.outsiders.contains(&device),
                ..Gpu::default()
            }));
            columns.push(Column { event: "energy".into(), device: Some(package_owner), ..Column::default() });
            self.columns.push(column);
            self.in_packages |= counter.in_packages;
            self.refresh_ns = self.refresh_ns.max(counter.refresh_ns);
        }
        (!columns.is_empty()).then(|| Header {
            gpus,
            columns,
            shares_gpus: false,
            // These counters are followed between samples too, so no pause of the sampling interrupts them.
            period_ns: u64::MAX,
            ..header.clone()
        })
    }

    /// Visits the view of a frame, if the trace has the domain.
    pub fn show(&mut self, frame: &Frame, visit: impl FnOnce(&Frame)) {
        if self.columns.is_empty() || frame.trailing {
            return;
        }
        self.readings.clear();
        self.readings.extend(self.columns.iter().map(|&column| {
            let reading = frame.readings[column];
            let had_fault =
                frame.digest.is_some_and(|digest| digest.column(column, reading).status != Status::Ok);
            reading.value().filter(|_| had_fault).map_or(reading, Reading::estimated)
        }));
        // Every process of the trace has all of its counters, whichever GPUs it has.
        let new_regions: Vec<RegionTrack> =
            frame.new_regions.iter().map(|track| track.name[..].into()).collect();
        visit(&Frame { readings: &self.readings, new_regions: &new_regions, digest: None, ..*frame });
    }
}
