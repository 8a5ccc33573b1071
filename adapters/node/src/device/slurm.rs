//! Which GPU Slurm means by each of its numbers, by its own configuration.
//!
//! With `AutoDetect` it numbers the GPUs by PCI address, and otherwise in the order of their files in `gres.conf`.
//! The ROCm runtime has a third order, in which the driver found them.

use std::path::Path;

use super::slurm_files::{Line, entries, expand, read};
use crate::order::Order;

/// What Slurm's configuration says about this node.
pub(super) struct SlurmGpus {
    /// For each of Slurm's numbers, the device, or why that cannot be told.
    pub devices: Vec<Result<usize, String>>,
    /// Whether a job may open only its own GPUs. An error says why that is in doubt.
    pub confines: Result<bool, String>,
}

/// The folder of `slurm.conf`, and its lines.
fn main_file(slurm_conf: &Path) -> Result<(&Path, Vec<Line>), String> {
    let folder = slurm_conf.parent().unwrap_or(slurm_conf);
    Ok((folder, read(folder, Path::new(slurm_conf.file_name().unwrap_or_default()))?))
}

/// The value that the last line without a `NodeName` gives a key, in lower case.
fn global(lines: &[Line], key: &str) -> Option<String> {
    let line = lines.iter().rfind(|line| line.get("NodeName").is_none() && line.get(key).is_some());
    line?.get(key).map(str::to_ascii_lowercase)
}

fn confines(folder: &Path, slurm: &[Line]) -> Result<bool, String> {
    let file = Path::new("cgroup.conf");
    let cgroup = if folder.join(file).exists() { read(folder, file)? } else { Vec::new() };
    let is_asked =
        global(&cgroup, "ConstrainDevices").is_some_and(|word| ["yes", "true", "up", "1"].contains(&&*word));
    if is_asked && !global(slurm, "TaskPlugin").is_some_and(|plugins| plugins.contains("cgroup")) {
        return Err("cgroup.conf has ConstrainDevices=yes, but TaskPlugin lacks task/cgroup".into());
    }
    Ok(is_asked)
}

/// The type and the count of each entry for GPUs in the node's `Gres=`, such as `gpu:mi300x:8(S:0-1)`.
fn declared<'a>(slurm: &'a [Line], node: &str) -> Vec<(Option<&'a str>, usize)> {
    let own = slurm.iter().position(|line| line.names(node)).map_or(&[][..], |own| &slurm[..=own]);
    let applies = |line: &&Line| {
        line.names(node) || line.get("NodeName").is_some_and(|name| name.eq_ignore_ascii_case("default"))
    };
    let gres = own.iter().rev().filter(applies).find_map(|line| line.get("Gres")).unwrap_or_default();
    let entry = |text: &'a str| {
        let mut words = text.split('(').next()?.split(':').filter(|word| *word != "no_consume");
        words.next().filter(|name| name.eq_ignore_ascii_case("gpu"))?;
        let count = words.clone().next_back().and_then(|word| word.parse().ok());
        let kind = words.clone().next().filter(|_| words.count() > usize::from(count.is_some()));
        Some((kind, count.unwrap_or(1)))
    };
    entries(gres).filter_map(entry).collect()
}

/// Each GPU that `gres.conf` lists, with its type and its files.
fn listed<'a>(gpus: &[&'a Line]) -> Vec<(Option<&'a str>, Vec<String>)> {
    let of_line = |line: &&'a Line| {
        let files =
            line.get("File").or(line.get("Files")).into_iter().flat_map(expand).map(|file| vec![file]);
        let of_one = line.get("MultipleFiles").map(|list| expand(list).collect());
        files.chain(of_one).map(|files| (line.get("Type"), files)).collect::<Vec<_>>()
    };
    gpus.iter().flat_map(of_line).collect()
}

/// Whether Slurm never gives one GPU to two jobs at a time. It does that only with `shard`, `mps` or `no_consume`, and
/// keeps a suspended job's GPUs for it.
pub fn slurm_shares_no_gpu(slurm_conf: &Path) -> bool {
    let Ok((_, slurm)) = main_file(slurm_conf) else { return false };
    let lists = slurm.iter().flat_map(|line| [line.get("GresTypes"), line.get("Gres")]).flatten();
    let mut words = lists.flat_map(|list| list.split([',', ':']));
    !words.any(|word| ["shard", "mps", "no_consume"].iter().any(|own| word.eq_ignore_ascii_case(own)))
}

impl SlurmGpus {
    /// `count` is the number of devices, and `device_of` finds the one that has a file such as `/dev/dri/renderD128`.
    pub fn read(
        slurm_conf: &Path,
        node: &str,
        count: usize,
        device_of: impl Fn(&str) -> Option<usize>,
    ) -> Result<Self, String> {
        let (folder, slurm) = main_file(slurm_conf)?;
        let gres = read(folder, Path::new("gres.conf"))?;
        let own: Vec<_> =
            gres.iter().filter(|line| line.get("NodeName").is_none() || line.names(node)).collect();
        let local = own.iter().filter(|line| line.names(node)).find_map(|line| line.get("AutoDetect"));
        let detection = local.map(str::to_ascii_lowercase).or_else(|| global(&gres, "AutoDetect"));
        let detects = detection.is_some_and(|way| way.contains("rsmi") || way.contains("full"));

        let is_gpu = |line: &&Line| line.get("Name").is_some_and(|name| name.eq_ignore_ascii_case("gpu"));
        let (mut files, declared) =
            (listed(&own.into_iter().filter(is_gpu).collect::<Vec<_>>()), declared(&slurm, node));
        if !declared.is_empty() {
            // Slurm keeps as many of each type as the node declares, in the order of the declaration.
            let mut rest = std::mem::take(&mut files);
            for (kind, count) in &declared {
                let is_of_kind = |own: Option<&str>| {
                    kind.is_none_or(|kind| own.is_some_and(|own| own.eq_ignore_ascii_case(kind)))
                };
                files.extend(rest.extract_if(.., |(own, _)| is_of_kind(*own)).take(*count));
            }
        }
        let device = |(_, files): &(_, Vec<String>)| {
            let foreign = || format!("gres.conf gives {}, which is no AMD GPU of this node", files.join(","));
            files.iter().find_map(|file| device_of(file)).ok_or_else(foreign)
        };
        let mut devices: Vec<_> = files.iter().map(device).collect();
        let wanted = declared.iter().map(|(_, count)| *count).reduce(usize::saturating_add);
        match (detects, wanted) {
            (false, _) if devices.is_empty() => {
                return Err(format!("gres.conf has no AutoDetect=rsmi and no File= for {node}"));
            }
            // A node that joins by itself declares its types to `slurmd`, in an order that no file shows.
            (false, None) if files.iter().any(|(kind, _)| *kind != files[0].0) => {
                let doubt = format!("gres.conf has several types, and slurm.conf no Gres= for {node}");
                devices.fill(Err(doubt));
            }
            (false, _) => {}
            (true, _) if !devices.is_empty() && wanted.is_none_or(|wanted| wanted == devices.len()) => {
                devices.order_by(|device| *device.as_ref().unwrap_or(&usize::MAX));
            }
            (true, Some(wanted)) if wanted < count => {
                let doubt = format!(
                    "slurm.conf declares {wanted} of the {count} GPUs, and no File= in gres.conf says which"
                );
                devices = vec![Err(doubt); wanted];
            }
            (true, _) => devices = (0..count).map(Ok).collect(),
        }
        Ok(Self { devices, confines: confines(folder, &slurm) })
    }
}
