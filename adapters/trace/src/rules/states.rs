//! The states and limits of a GPU. The rules need one value of each, and not its history.

/// The limits that a recording keeps. Its power cap and clock limit are in its header.
pub const RUN_LIMITS: [&str; 3] = ["temp_critical_sensor=1", "temp_critical_sensor=2", "clk_sys_max"];

/// The events that describe a GPU's links.
pub const LINK_STATES: [&str; 13] = [
    "pcie_width",
    "pcie_max_width",
    "pcie_speed",
    "pcie_max_speed",
    "xgmi_lanes",
    "xgmi_link_status_link=0",
    "xgmi_link_status_link=1",
    "xgmi_link_status_link=2",
    "xgmi_link_status_link=3",
    "xgmi_link_status_link=4",
    "xgmi_link_status_link=5",
    "xgmi_link_status_link=6",
    "xgmi_link_status_link=7",
];

/// The other states and limits that are cheap to read.
pub const OTHER_STATES: [&str; 9] = [
    "power_cap",
    "clk_sys_limit",
    "temp_current_sensor=0",
    "temp_current_sensor=1",
    "temp_current_sensor=2",
    "temp_critical_sensor=0",
    "temp_emergency_sensor=0",
    "temp_emergency_sensor=1",
    "temp_emergency_sensor=2",
];

/// The states that only a GPU with error counts has. Like those counts, they are read rarely.
pub const COSTLY_STATES: [&str; 2] = ["bad_page_count", "memory_reserved_pages"];

/// A temperature sensor, in °C.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sensor {
    pub peak: Option<i32>,
    /// The firmware throttles to hold the sensor at this mark.
    pub critical: Option<i32>,
    /// The GPU shuts down at this mark.
    pub emergency: Option<i32>,
}

/// The numbers have 32 bits, because a report holds them for tens of thousands of GPUs.
#[derive(Clone, Debug, Default)]
pub(super) struct States {
    /// The edge, the junction and the memory.
    pub sensors: [Sensor; 3],
    pub cap_watts: Option<i32>,
    pub top_mhz: Option<i32>,
    pub limit_mhz: Option<i32>,
    pub pcie_lanes: Option<i32>,
    pub pcie_most_lanes: Option<i32>,
    pub pcie_speed: Option<i32>,
    pub pcie_top_speed: Option<i32>,
    pub xgmi_lanes: Option<i32>,
    /// 0 is down, 1 is up and 2 is disabled.
    pub xgmi_links: [Option<i32>; 8],
    pub uncorrectable: Option<i32>,
    pub deferred: Option<i32>,
    pub bad_pages: Option<i32>,
    pub retired_pages: Option<i32>,
    pub most_bad_pages: Option<i32>,
}

impl States {
    /// Takes the least and the greatest value of an event, and keeps the worse. An event that is no state is ignored.
    pub fn add(&mut self, event: &str, least: f64, greatest: f64) {
        // Every index here has one digit.
        let (stem, index) = match event.as_bytes() {
            [stem @ .., b'=', digit @ b'0'..=b'9'] => (&event[..stem.len()], usize::from(digit - b'0')),
            _ => (event, usize::MAX),
        };
        let (low, high) = (least as i32, greatest as i32);
        let lowest =
            |state: &mut Option<i32>, value: i32| *state = Some(state.map_or(value, |old| old.min(value)));
        let highest = |state: &mut Option<i32>| *state = (*state).max(Some(high));
        // The driver shows 0 for a limit that the firmware has not told it.
        let limit = |state: &mut Option<i32>, value: i32| {
            if value > 0 {
                lowest(state, value);
            }
        };
        match (stem, self.sensors.get_mut(index)) {
            ("temp_current_sensor", Some(sensor)) => highest(&mut sensor.peak),
            ("temp_critical_sensor", Some(sensor)) => limit(&mut sensor.critical, low),
            ("temp_emergency_sensor", Some(sensor)) => limit(&mut sensor.emergency, low),
            ("xgmi_link_status_link", _) if index < 8 => lowest(&mut self.xgmi_links[index], low),
            ("power_cap", _) => limit(&mut self.cap_watts, (least / 1e6) as i32),
            ("clk_sys_max", _) => limit(&mut self.top_mhz, low),
            ("clk_sys_limit", _) => limit(&mut self.limit_mhz, low),
            ("pcie_width", _) => lowest(&mut self.pcie_lanes, low),
            ("pcie_max_width", _) => limit(&mut self.pcie_most_lanes, low),
            ("pcie_speed", _) => lowest(&mut self.pcie_speed, low),
            ("pcie_max_speed", _) => limit(&mut self.pcie_top_speed, low),
            ("xgmi_lanes", _) => limit(&mut self.xgmi_lanes, low),
            ("ecc_total_uncorrectable", _) => highest(&mut self.uncorrectable),
            ("ecc_total_deferred", _) => highest(&mut self.deferred),
            ("bad_page_count", _) => highest(&mut self.bad_pages),
            ("memory_reserved_pages", _) => highest(&mut self.retired_pages),
            ("bad_page_threshold", _) => limit(&mut self.most_bad_pages, low),
            _ => {}
        }
    }
}
