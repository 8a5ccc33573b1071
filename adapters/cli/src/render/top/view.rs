//! What the live screen shows.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use smitap::findings::Cause;
use smitap::{Device, Reading};

use crate::render::processes::ProcessRow;

/// The frames that are remembered, which is more than the widest chart has columns.
const HISTORY: usize = 256;

/// An event that the screen shows, in that event's unit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    Power,
    Activity,
    Memory,
    Temperature,
    Clock,
    Cap,
    MemoryTotal,
    /// Counted from the first frame.
    Energy,
}

/// In the order of [`Quantity`].
const EVENTS: [&str; 8] = [
    "power",
    "activity",
    "memory_used",
    "temperature",
    "clk_sys_current",
    "power_cap",
    "memory_total",
    "energy",
];

impl Quantity {
    pub const ALL: [Self; EVENTS.len()] = {
        use Quantity::*;
        [Power, Activity, Memory, Temperature, Clock, Cap, MemoryTotal, Energy]
    };

    pub fn of(event: &str) -> Option<Self> {
        EVENTS.iter().position(|name| *name == event).map(|place| Self::ALL[place])
    }
}

/// The figures of a device or of the node.
#[derive(Default)]
pub struct Gauges {
    /// None for what it does not have, or what an earlier device of its GPU or package shows.
    now: [Option<Reading>; EVENTS.len()],
    /// The newest first.
    past: VecDeque<[Option<i64>; EVENTS.len()]>,
}

impl Gauges {
    pub fn get(&self, quantity: Quantity) -> Option<Reading> {
        self.now[quantity as usize]
    }

    pub fn value(&self, quantity: Quantity) -> Option<i64> {
        self.get(quantity)?.value()
    }

    pub fn set(&mut self, quantity: Quantity, reading: Reading) {
        self.now[quantity as usize] = Some(reading);
    }

    /// Adds this many columns without values to the history, and then the present values.
    pub fn remember(&mut self, gap: usize) {
        (0..gap.min(HISTORY)).for_each(|_| self.past.push_front([None; EVENTS.len()]));
        self.past.truncate(HISTORY - 1);
        self.past.push_front(Quantity::ALL.map(|quantity| self.value(quantity)));
    }

    /// The values of earlier frames, the newest first.
    pub fn history(
        &self,
        quantity: Quantity,
    ) -> impl DoubleEndedIterator<Item = Option<i64>> + ExactSizeIterator {
        self.past.iter().map(move |values| values[quantity as usize])
    }

    /// The value that fills a bar or a chart.
    pub fn full_scale(&self, quantity: Quantity) -> Option<i64> {
        let scale = match quantity {
            Quantity::Power => self.value(Quantity::Cap),
            Quantity::Memory => self.value(Quantity::MemoryTotal),
            Quantity::Activity => Some(100),
            Quantity::Temperature => Some(110_000),
            _ => None,
        };
        scale.filter(|scale| *scale > 0)
    }

    /// The present value as a share of the full scale.
    pub fn share(&self, quantity: Quantity) -> Option<f64> {
        Some(self.value(quantity)? as f64 / self.full_scale(quantity)? as f64)
    }
}

pub struct DeviceRow {
    pub device: Device,
    pub gauges: Gauges,
    /// The cause that has throttled it most of late, with its share of the time.
    pub throttling: Option<(Cause, f64)>,
}

/// A line of the panel of findings.
pub struct Alarm {
    pub devices: Vec<usize>,
    pub is_grave: bool,
    pub text: String,
}

pub struct View {
    pub host: String,
    pub simulated: bool,
    pub period: Duration,
    pub elapsed: Duration,
    pub node: Gauges,
    /// What all packages have used, with its bounds.
    pub energy: smitap::Energy,
    pub devices: Vec<DeviceRow>,
    /// The devices of each GPU that has several partitions, and their figures together.
    pub partitioned: Vec<(Range<usize>, Gauges)>,
    pub alarms: Vec<Alarm>,
    /// None until they have been listed.
    pub processes: Option<Vec<ProcessRow>>,
    /// How many devices' processes cannot be listed.
    pub unlisted: usize,
}

impl View {
    pub fn new(host: String, simulated: bool, devices: &[Device], period: Duration) -> Self {
        let row = |device: &Device| DeviceRow {
            device: device.clone(),
            gauges: Gauges::default(),
            throttling: None,
        };
        let partitioned = devices.chunk_by(|a, b| a.pci == b.pci).filter(|gpu| gpu.len() > 1);
        let partitioned =
            partitioned.map(|gpu| (gpu[0].index..gpu[0].index + gpu.len(), Gauges::default())).collect();
        let (elapsed, node, alarms, processes, unlisted) = Default::default();
        Self {
            host,
            simulated,
            period,
            elapsed,
            node,
            energy: Default::default(),
            devices: devices.iter().map(row).collect(),
            partitioned,
            alarms,
            processes,
            unlisted,
        }
    }

    /// The devices of each line of the list. With `folded`, a GPU's partitions share one, unless one of them is selected.
    pub fn lines(&self, folded: bool, selected: Option<usize>) -> Vec<Range<usize>> {
        let gpu = |device: usize| self.devices[device].device.pci;
        let lines = self.devices.chunk_by(|a, b| {
            folded && a.device.pci == b.device.pci && selected.map(gpu) != Some(a.device.pci)
        });
        lines.map(|line| line[0].device.index..line[0].device.index + line.len()).collect()
    }

    /// The figures of one of those lines.
    pub fn gauges(&self, line: &Range<usize>) -> &Gauges {
        let whole = self.partitioned.iter().find(|(members, _)| members == line);
        whole.map_or(&self.devices[line.start].gauges, |(_, gauges)| gauges)
    }

    /// The row that shows a quantity for a device, which may be that of its GPU or its package.
    pub fn showing(&self, device: usize, quantity: Quantity) -> &DeviceRow {
        let own = &self.devices[device].device;
        &self.devices[match quantity {
            Quantity::Power | Quantity::Cap | Quantity::Energy => own.package_owner,
            Quantity::Activity | Quantity::Clock => device,
            _ => self.devices.iter().position(|row| row.device.pci == own.pci).unwrap_or(device),
        }]
    }
}

/// The list that the keys move in.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Focus {
    #[default]
    Devices,
    Processes,
    Findings,
}

/// The part of a list that is on the screen: its first entry, and how many there is room for.
#[derive(Clone, Copy, Default)]
pub struct Scroll {
    pub first: usize,
    pub page: usize,
}

/// Where the user is on the screen.
#[derive(Default)]
pub struct Cursor {
    /// A device, or none for the whole node.
    pub selected: Option<usize>,
    pub focus: Focus,
    pub devices: Scroll,
    pub processes: Scroll,
    pub findings: Scroll,
}
