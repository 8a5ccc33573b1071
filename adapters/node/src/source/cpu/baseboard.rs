//! The power of the board that holds the GPUs, which Linux 7.2 shows for MI350 and later.

use smitap_core::Metric;

use crate::device::discover::{DEVICES, DRIVER};
use crate::os::files::Files;

/// The GPUs on one board.
const GPUS: usize = 8;

/// Each event's file in a GPU's folder `board`.
const FILES: [(Metric, &str); 6] = [
    (Metric::NodePower, "node_power"),
    (Metric::NodePowerLimit, "cur_node_power_limit"),
    (Metric::NodePowerLimitMax, "max_node_power_limit"),
    (Metric::NodeThrottling, "global_ppt_resid"),
    (Metric::BaseboardPower, "baseboard_power"),
    (Metric::BaseboardPowerLimit, "baseboard_power_limit"),
];

pub(super) fn gives(metric: Metric) -> bool {
    FILES.iter().any(|(own, _)| *own == metric)
}

/// The boards that a node's GPUs report on.
pub(super) struct Baseboards {
    /// For each board, the folder of the one GPU that speaks for it, and the names in that.
    folders: Vec<(String, Vec<String>)>,
    /// Whether they hold just the node's GPUs. A virtual machine may have only a part of a board.
    pub are_the_nodes: bool,
}

impl Baseboards {
    pub fn find(files: &Files) -> Self {
        let gpus: Vec<_> = files
            .list(DRIVER)
            .into_iter()
            .filter(|name| smitap_core::PciAddress::parse(name).is_some())
            .collect();
        let reports = |gpu: &&String| {
            let names = files.list(&format!("{DEVICES}/{gpu}/board"));
            FILES.iter().any(|(_, name)| names.iter().any(|known| known == name))
        };
        // On MI350 only a board's first GPU has the files. With SMU 15.0.8 all have them, and show the same values.
        let is_first = |gpu: &&String| files.number(&format!("{DEVICES}/{gpu}/xgmi_physical_id")) == Some(0);
        let reporters: Vec<_> = gpus.iter().filter(reports).collect();
        let mut chosen: Vec<_> = reporters.iter().copied().filter(is_first).collect();
        if chosen.is_empty() {
            chosen.extend(reporters.first());
        }
        let folders: Vec<_> = chosen
            .iter()
            .map(|gpu| format!("{DEVICES}/{gpu}/board"))
            .map(|folder| (folder.clone(), files.list(&folder)))
            .collect();
        Self { are_the_nodes: gpus.len() == GPUS * folders.len(), folders }
    }

    /// An event's file on every board. It is empty if any lacks the file, since a part would pass for the sum.
    pub fn paths(&self, metric: Metric) -> Vec<String> {
        let path = |(folder, names): &(String, Vec<String>)| {
            let (_, name) =
                FILES.iter().find(|(own, name)| *own == metric && names.iter().any(|known| known == name))?;
            Some(format!("{folder}/{name}"))
        };
        self.folders.iter().map(path).collect::<Option<_>>().unwrap_or_default()
    }
}
