//! What a trace says about one of its events.

/// The events that make a `MeterInput`, in the order of its fields.
pub const METERED_EVENTS: [&str; 4] = ["energy", "power", "energy_timestamp", "firmware_timestamp"];

/// An event that every frame has a reading of.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Column {
    /// Its name, without qualifier.
    pub event: String,
    /// The device that it was read from.
    pub device: Option<usize>,
    /// The unit of its readings.
    pub unit: String,
    /// What a reading is true of: `partition`, `device`, `package` or `node`.
    pub scope: String,
    /// The backend that served it, if the trace says.
    pub source: Option<String>,
    /// Whether it is a running total.
    pub counter: bool,
    /// Whether it is of minor interest: stored only when it changes, and left out of tables.
    pub detail: bool,
}

impl Column {
    /// Whether this is the running total of a package's energy.
    pub fn is_energy(&self) -> bool {
        self.event == "energy"
    }

    /// Whether its values are stored as differences.
    pub fn rises(&self) -> bool {
        self.counter || self.is_energy()
    }
}
