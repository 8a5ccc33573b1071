//! One constant row per metric. Listing, lookup, planning, exporters and the reference page derive from it.

mod axis;
mod index;
mod rows;
mod unit;

pub use axis::Axis;
pub use index::RowIndex;
pub use rows::Metric;
pub use unit::Unit;

/// The most indices that one name holds.
pub const MAX_AXES: usize = 3;

macro_rules! worded {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[repr(u8)]
        pub enum $name { $($(#[$about])* #[doc = concat!("Written `", $word, "`.")] $variant,)* }

        impl $name {
            /// Every value, in the order of its number.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The word that outputs use.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
use worded;

worded! {
    /// How a metric behaves in time.
    Kind {
        /// Rises and falls.
        Gauge "gauge",
        /// A running total that only rises.
        Counter "counter",
        /// Read once.
        Constant "constant",
        /// Constant text, which reads as its 64-bit djb2 hash.
        Text "text",
    }
}

worded! {
    /// What a value describes, and so which values may be added up.
    Scope {
        /// One compute partition; the whole GPU when it is not partitioned.
        Partition "partition",
        /// One PCI device. Its partitions all show the same value.
        Device "device",
        /// One package. Its first device reports it, and the others read as `shared`.
        Package "package",
        /// The host. It takes no device qualifier.
        Node "node",
    }
}

worded! {
    /// The family of a metric.
    #[non_exhaustive]
    Category {
        Power "power",
        Energy "energy",
        Temperature "temperature",
        Activity "activity",
        Clock "clock",
        Memory "memory",
        Throttle "throttle",
        Voltage "voltage",
        Fan "fan",
        Overdrive "overdrive",
        Pcie "pcie",
        Xgmi "xgmi",
        Topology "topology",
        Ras "ras",
        Cache "cache",
        Process "process",
        Firmware "firmware",
        Identity "identity",
        Cpu "cpu",
    }
}

/// The properties of a metric that are the same on every device.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Row {
    /// What each `{}` of its [pattern](Metric::pattern) may be.
    pub axes: &'static [&'static Axis],
    /// The unit of the integer value.
    pub unit: Unit,
    /// How it behaves in time.
    pub kind: Kind,
    /// What it describes.
    pub scope: Scope,
    /// Its family.
    pub category: Category,
}

impl Row {
    /// How many names the pattern stands for.
    pub fn variants(&self) -> u16 {
        self.axes.iter().fold(1, |count: u16, axis| count.saturating_mul(axis.count))
    }
}

impl Metric {
    /// Whether `write` accepts it.
    pub const fn is_writable(self) -> bool {
        matches!(
            self,
            Self::PowerCap | Self::FanSpeed | Self::ClockLevelSelected | Self::ClockLimit | Self::PerfLevel
        )
    }

    /// Whether a read sleeps. Such a metric is read only when named.
    pub const fn sleeps(self) -> bool {
        use Metric::*;
        matches!(self, PciSent | PciReceived | PciMaxPacket | ViolationShare | ViolationActive)
    }

    /// Whether it programs a hardware counter, which claims the device.
    pub const fn claims_device(self) -> bool {
        matches!(self, Self::XgmiCounter)
    }

    /// Whether it adds up from the start of a set, so that a single reading says nothing.
    pub const fn counts_from_start(self) -> bool {
        matches!(self, Self::XgmiCounter | Self::ThermalEvents)
    }
}
