//! The compute driver's topology: a node for each GPU or partition, with its memory and its links.

use smitap_core::decode::text;

use crate::order::Order;
use crate::os::files::Files;

pub const KFD: &str = "/sys/class/kfd/kfd";

/// A line of a `properties` file, unless it holds 0.
pub(crate) fn property(file: &[u8], name: &str) -> Option<u64> {
    text::named(file, name.as_bytes())?.ok().map(|value| value as u64).filter(|value| *value != 0)
}

/// A GPU or partition.
pub(super) struct KfdNode {
    pub number: u32,
    properties: Vec<u8>,
    pub domain: u64,
    /// The PCI location, with the partition's number in the function's bits.
    pub location: u64,
}

impl KfdNode {
    pub fn get(&self, name: &str) -> Option<u64> {
        property(&self.properties, name)
    }

    pub fn render_minor(&self) -> Option<u32> {
        self.get("drm_render_minor").map(|minor| minor as u32)
    }

    /// The memory that the ROCm runtime is offered on it.
    pub fn memory_bytes(&self, files: &Files) -> Option<u64> {
        let bank =
            files.read(&format!("{KFD}/topology/nodes/{}/mem_banks/0/properties", self.number)).ok()?;
        property(&bank, "size_in_bytes")
    }
}

pub(super) struct Topology {
    /// Those that can be read, by location.
    pub nodes: Vec<KfdNode>,
    /// Whether there are others. A device cgroup makes the files of the nodes that it withholds give EPERM.
    pub hides_nodes: bool,
}

impl Topology {
    pub fn read(files: &Files) -> Self {
        let folder = format!("{KFD}/topology/nodes");
        let numbers: Vec<u32> = files.list(&folder).iter().filter_map(|name| name.parse().ok()).collect();
        let read = |&number: &u32| {
            let properties = files.read(&format!("{folder}/{number}/properties")).ok()?;
            let [domain, location] =
                ["domain", "location_id"].map(|name| property(&properties, name).unwrap_or(0));
            Some(KfdNode { number, properties, domain, location })
        };
        let mut nodes: Vec<_> = numbers.iter().filter_map(read).collect();
        // The driver numbers its nodes from 0 and leaves none out.
        let hides_nodes = numbers.iter().any(|&number| number as usize >= nodes.len());
        nodes.retain(|node| node.get("simd_count").is_some());
        nodes.order_by(|node| (node.location, node.number));
        Self { nodes, hides_nodes }
    }
}
