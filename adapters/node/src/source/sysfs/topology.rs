//! Events from the compute driver's topology, with the meanings that AMD SMI gives them. Reading it wakes no GPU.

use smitap_core::decode::text;
use smitap_core::{Gap, Key, Metric, Reading};

use crate::device::Device;
use crate::device::topology::{KFD, property};
use crate::os::files::Files;

/// The `type` of a link in the driver's files.
const PCIE: u64 = 2;
const XGMI: u64 = 11;
/// The driver's `weight` for each XGMI hop.
const WEIGHT_PER_HOP: u64 = 15;
/// What AMD SMI adds for two CPUs that have no link of their own.
const WEIGHT_OF_UNLINKED_CPUS: u64 = 10;
/// The bits of a cache's `type`.
const DATA: u64 = 1;
const INSTRUCTIONS: u64 = 2;

#[derive(Clone, Copy)]
struct Link {
    to: u64,
    kind: u64,
    weight: u64,
    bandwidths: [Option<u64>; 2],
}

/// The way from one device to another.
struct Way {
    /// The XGMI link, or None for a way over PCIe through the CPUs.
    xgmi: Option<Link>,
    hops: u64,
    weight: u64,
}

#[derive(PartialEq)]
struct Cache {
    level: u64,
    kind: u64,
    kibibytes: u64,
    sharers: u64,
}

/// What has been read of one node.
#[derive(Default)]
struct NodeFiles {
    links: Option<Vec<Link>>,
    /// Its link to a CPU that has the least weight, which is the nearest one.
    cpu_link: Option<Option<Link>>,
    /// Each kind of cache with its number of copies, in the order in which the kinds first appear.
    caches: Option<Vec<(Cache, u64)>>,
}

/// Reads each list of a node once, when an event first needs it.
pub(crate) struct TopologyReader<'a> {
    files: &'a Files,
    devices: &'a [Device],
    /// By node number.
    nodes: Vec<NodeFiles>,
}

fn path(node: u64, name: &str) -> String {
    format!("{KFD}/topology/nodes/{node}/{name}")
}

/// The `properties` of each entry in one of a node's lists, which the driver numbers from 0.
fn entries<'a>(files: &'a Files, node: u64, list: &str) -> impl Iterator<Item = Vec<u8>> + use<'a> {
    let folder = path(node, list);
    (0u32..).map_while(move |entry| files.read(&format!("{folder}/{entry}/properties")).ok())
}

/// The links in one of a node's lists. A cgroup makes those to withheld GPUs unreadable, so the folder is listed
/// rather than counted through.
fn read_links(files: &Files, node: u64, list: &str) -> Vec<Link> {
    let folder = path(node, list);
    let link = |entry: &String| {
        let file = files.read(&format!("{folder}/{entry}/properties")).ok()?;
        let [to, kind, weight] = ["node_to", "type", "weight"].map(|name| property(&file, name).unwrap_or(0));
        let bandwidths = ["min_bandwidth", "max_bandwidth"].map(|name| property(&file, name));
        Some(Link { to, kind, weight, bandwidths })
    };
    files.list(&folder).iter().filter_map(link).collect()
}

fn read_caches(files: &Files, node: u64) -> Vec<(Cache, u64)> {
    let cache = |file: Vec<u8>| {
        let siblings = text::lines(&file).find(|line| line.starts_with(b"sibling_map"))?;
        Some(Cache {
            level: property(&file, "level").unwrap_or(0),
            kind: property(&file, "type")?,
            kibibytes: property(&file, "size")?,
            sharers: siblings.iter().filter(|byte| **byte == b'1').count() as u64,
        })
    };
    let mut kinds: Vec<(Cache, u64)> = Vec::new();
    for cache in entries(files, node, "caches").filter_map(cache) {
        match kinds.iter_mut().find(|(known, _)| *known == cache) {
            Some((_, copies)) => *copies += 1,
            None => kinds.push((cache, 1)),
        }
    }
    kinds
}

impl<'a> TopologyReader<'a> {
    pub fn new(files: &'a Files, devices: &'a [Device]) -> Self {
        Self { files, devices, nodes: Vec::new() }
    }

    /// An event's reading, or None if the topology does not hold this kind of event.
    pub fn read(&mut self, key: Key, gpu: &Device) -> Option<Reading> {
        use Metric::*;
        let (files, node) = (self.files, gpu.kfd_node.map(u64::from));
        let first = usize::from(key.indices()[0]);
        let in_file = |name, line| property(&files.read(&path(node?, name)).ok()?, line);
        let value = match key.metric() {
            KfdId => node.and_then(|node| files.number(&path(node, "gpu_id"))).map(|id| id as u64),
            // HIP counts the GPUs that it can open, in the order of their nodes.
            HipId => gpu.kfd_node.map(|own| {
                let earlier = |other: &&Device| other.kfd_node.is_some_and(|node| node < own);
                self.devices.iter().filter(earlier).count() as u64
            }),
            ComputeUnits => in_file("properties", "simd_count")
                .and_then(|simds| Some(simds / in_file("properties", "simd_per_cu")?)),
            XgmiHive => self.of_whole_gpu(gpu, "properties", "hive_id"),
            VramWidth => self.of_whole_gpu(gpu, "mem_banks/0/properties", "width"),
            TopoNumaNode => node.and_then(|node| self.cpu_link(node)).map(|link| link.to),
            Nearest => self.nearest(gpu, key.word(0)),
            LinkType => self.way(gpu, first).map(|way| if way.xgmi.is_some() { 2 } else { 1 }),
            LinkHops => self.way(gpu, first).map(|way| way.hops),
            LinkWeight => self.way(gpu, first).map(|way| way.weight).filter(|weight| *weight > 0),
            XgmiMinBandwidth => self.way(gpu, first).and_then(|way| way.xgmi?.bandwidths[0]),
            XgmiMaxBandwidth => self.way(gpu, first).and_then(|way| way.xgmi?.bandwidths[1]),
            CacheSize => self.cache(node, key).map(|(cache, _)| cache.kibibytes.saturating_mul(1024)),
            CacheSharers => self.cache(node, key).map(|(cache, _)| cache.sharers),
            CacheInstances => self.cache(node, key).map(|(_, copies)| *copies),
            _ => return None,
        };
        Some(value.map_or(Reading::missing(Gap::Unsupported), |value| Reading::ok(value as i64)))
    }

    /// A property that a GPU's partitions have in common, from one that no cgroup withholds.
    fn of_whole_gpu(&self, gpu: &Device, name: &str, line: &str) -> Option<u64> {
        let node = self.devices.iter().filter(|part| part.pci == gpu.pci).find_map(|part| part.kfd_node)?;
        property(&self.files.read(&path(node.into(), name)).ok()?, line)
    }

    /// The driver's node numbers are small. A greater one comes from a garbled file.
    fn node(&mut self, number: u64) -> Option<&mut NodeFiles> {
        let number = usize::from(u16::try_from(number).ok()?);
        if self.nodes.len() <= number {
            self.nodes.resize_with(number + 1, NodeFiles::default);
        }
        self.nodes.get_mut(number)
    }

    fn links(&mut self, node: u64) -> &[Link] {
        let files = self.files;
        let read = || read_links(files, node, "io_links");
        self.node(node).map_or(&[], |known| known.links.get_or_insert_with(read))
    }

    fn link(&mut self, from: u64, to: u64) -> Option<Link> {
        self.links(from).iter().find(|link| link.to == to).copied()
    }

    fn cpu_link(&mut self, node: u64) -> Option<Link> {
        if let Some(known) = self.node(node)?.cpu_link {
            return known;
        }
        let (files, devices) = (self.files, self.devices);
        let to_cpu = |link: &&Link| {
            devices.iter().all(|gpu| gpu.kfd_node.map(u64::from) != Some(link.to))
                && files.number(&path(link.to, "gpu_id")) == Some(0)
        };
        let lightest =
            self.links(node).iter().filter(to_cpu).min_by_key(|link| (link.weight, link.to)).copied();
        *self.node(node)?.cpu_link.insert(lightest)
    }

    fn way(&mut self, gpu: &Device, peer: usize) -> Option<Way> {
        let peer = self.devices.get(peer).filter(|peer| peer.index != gpu.index)?;
        let (from, to) = (gpu.kfd_node?.into(), peer.kfd_node?.into());
        if let Some(link) = self.link(from, to) {
            // The weights between partitions do not tell the hops.
            let tells =
                gpu.partitions == 1 && peer.partitions == 1 && link.weight.is_multiple_of(WEIGHT_PER_HOP);
            let hops = if tells { (link.weight / WEIGHT_PER_HOP).max(1) } else { 1 };
            return (link.kind == XGMI).then_some(Way { xgmi: Some(link), hops, weight: link.weight });
        }
        let (up, down) = (self.cpu_link(from).filter(|link| link.kind == PCIE)?, self.cpu_link(to)?);
        let (hops, across) = if up.to == down.to {
            (2, 0)
        } else {
            self.link(up.to, down.to).map_or((4, WEIGHT_OF_UNLINKED_CPUS), |link| (3, link.weight))
        };
        Some(Way { xgmi: None, hops, weight: up.weight.saturating_add(across).saturating_add(down.weight) })
    }

    /// How many devices can be reached by one type of link. Over PCIe that takes a peer-to-peer link.
    fn nearest(&mut self, gpu: &Device, link_type: &str) -> Option<u64> {
        let (node, devices) = (gpu.kfd_node?.into(), self.devices);
        let peers = if link_type == "pcie" { read_links(self.files, node, "p2p_links") } else { Vec::new() };
        let is_reached = |peer: &&Device| match self.way(gpu, peer.index).map(|way| way.xgmi) {
            Some(Some(_)) => link_type == "xgmi",
            Some(None) => peers.iter().any(|link| peer.kfd_node.map(u64::from) == Some(link.to)),
            None => false,
        };
        Some(devices.iter().filter(is_reached).count() as u64)
    }

    /// The kind of cache whose level, type and position are the name's.
    fn cache(&mut self, node: Option<u64>, key: Key) -> Option<&(Cache, u64)> {
        let (files, node, [level, kind, position]) = (self.files, node?, key.indices());
        let caches = self.node(node)?.caches.get_or_insert_with(|| read_caches(files, node));
        caches.get(usize::from(position)).filter(|(cache, _)| {
            let holds = cache.kind & (DATA | INSTRUCTIONS);
            let its_kind = [INSTRUCTIONS, DATA].iter().position(|only| *only == holds).unwrap_or(2);
            cache.level == u64::from(level) && its_kind == usize::from(kind)
        })
    }
}
