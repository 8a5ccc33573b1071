//! Which of the node's GPUs belong to the job, in the order in which HIP numbers them.

use std::path::Path;

use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::Device;
use super::masks::{RuntimeDevice, parse_list, select};
use super::slurm::SlurmGpus;
use crate::error::{Error, Result};
use crate::os::env::variable;
use crate::os::files::Files;
use crate::os::launch::Launch;

/// Chooses among the devices of a node.
#[derive(Clone, Copy)]
pub struct JobGpus<'a> {
    pub devices: &'a [Device],
    /// Whether they have no device files to check.
    pub simulated: bool,
}

impl JobGpus<'_> {
    /// The job's devices in their order: those of `SMITAP_GPUS`, or else the runtime's. A mask may leave none.
    pub fn visible(&self) -> Result<Vec<usize>> {
        match variable("SMITAP_GPUS") {
            Some(list) => self.listed(&list.to_string_lossy()),
            None => self.of_runtime(),
        }
    }

    /// The devices that HIP would give the program, in the order in which it numbers them.
    fn of_runtime(&self) -> Result<Vec<usize>> {
        let candidate = |device: &Device| {
            // Opening the node would wake the GPU. A device cgroup refuses this question too.
            let answer =
                |minor| access(format!("/dev/dri/renderD{minor}"), Access::READ_OK | Access::WRITE_OK);
            let answer = device.render_minor.filter(|_| !self.simulated).map(answer);
            let withheld = matches!(answer, Some(Err(Errno::NOENT | Errno::PERM)));
            let Device { kfd_node, render_minor, unique_id, .. } = *device;
            RuntimeDevice { kfd_node, render_minor, unique_id, withheld }
        };
        let candidates: Vec<_> = self.devices.iter().map(candidate).collect();
        let any_variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        select(&candidates, any_variable, || self.of_slurm()).map_err(Error::Option)
    }

    /// What Slurm's configuration says about this node. Slurm sets `SLURM_CONF` and `SLURMD_NODENAME` for its scripts
    /// and for its jobs.
    fn of_slurm(&self) -> Result<SlurmGpus, String> {
        let file = variable("SLURM_CONF").ok_or("SLURM_CONF is not set")?;
        let node = variable("SLURMD_NODENAME")
            .map_or_else(|| Launch::current().host, |name| name.to_string_lossy().into());
        let slurm =
            SlurmGpus::read(Path::new(&file), &node, self.devices.len(), |file| self.device_of(file))?;
        // The files that a real Slurm is given cannot be those of simulated GPUs.
        let foreign = slurm.devices.iter().find_map(|device| device.clone().err()).filter(|_| self.simulated);
        foreign.map_or(Ok(slurm), Err)
    }

    /// The device that has a file in `/dev/dri`, or a link to one. A card stands for the render node beside it.
    fn device_of(&self, file: &str) -> Option<usize> {
        let target = std::fs::read_link(file).unwrap_or_else(|_| file.into());
        let name = target.file_name()?.to_str()?;
        let beside = Files::default().list(&format!("/sys/class/drm/{name}/device/drm"));
        let mut names = [name].into_iter().chain(beside.iter().map(String::as_str));
        let minor = names.find_map(|name| name.strip_prefix("renderD")?.parse().ok())?;
        self.devices.iter().position(|device| device.render_minor == Some(minor))
    }

    /// The devices to measure: those of `list`, or else the job's. There is at least one.
    pub fn measured(&self, list: Option<&str>) -> Result<Vec<usize>> {
        list.map_or_else(|| at_least_one(self.visible()?), |list| self.listed(list))
    }

    /// The devices of a list such as `0,1,5-7`, `all` or `local`.
    pub fn listed(&self, list: &str) -> Result<Vec<usize>> {
        let devices = match list.trim().eq_ignore_ascii_case("local") {
            true => local(&at_least_one(self.of_runtime()?)?, Launch::current().local_rank)
                .map(|device| vec![device]),
            false => parse_list(list, self.devices.len()),
        };
        devices.map_err(Error::Option)
    }

    /// Whether the node's ranks, if each has `count` GPUs, want more than there are for the job.
    pub fn is_oversubscribed(&self, launch: &Launch, count: usize) -> bool {
        let node = self.devices.len();
        let allocated = std::env::var("SLURM_JOB_GPUS").ok().and_then(|list| parse_list(&list, node).ok());
        let available = allocated.map(|gpus| gpus.len()).filter(|&gpus| gpus >= count).unwrap_or(node);
        count.saturating_mul(launch.local_ranks.unwrap_or(1) as usize) > available
    }
}

/// Refuses a job that has no GPU, and names the masks that hide them.
fn at_least_one(devices: Vec<usize>) -> Result<Vec<usize>> {
    if !devices.is_empty() {
        return Ok(devices);
    }
    let masks = ["ROCR", "HIP", "CUDA"].map(|runtime| format!("{runtime}_VISIBLE_DEVICES"));
    let set = masks.iter().filter_map(|name| Some(format!("{name}={:?}", std::env::var_os(name)?)));
    let set = set.reduce(|first, next| format!("{first} and {next}")).unwrap_or("Slurm".into());
    Err(Error::Option(format!("the job has no GPU under {set}; SMITAP_GPUS overrides that")))
}

/// The GPU that `local` stands for. A rank that sees only one GPU has been given its own already.
fn local(job: &[usize], local_rank: Option<u32>) -> Result<usize, String> {
    const INSTEAD: &str = "name the GPU by its number instead, as in SMITAP_GPUS=0";
    match (job, local_rank) {
        ([only], _) => Ok(*only),
        (_, Some(rank)) => job.get(rank as usize).copied().ok_or_else(|| {
            format!(
                "there is no local GPU for rank {rank} of this node, as the job has {}; {INSTEAD}",
                job.len()
            )
        }),
        (_, None) => {
            Err(format!("\"local\" needs a rank on the node, and no launcher has set one; {INSTEAD}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::local;

    #[test]
    fn the_local_gpu_is_the_jobs_nth_and_never_a_guess() {
        assert_eq!(
            (local(&[6, 2, 4], Some(1)), local(&[6], Some(3)), local(&[6], None)),
            (Ok(2), Ok(6), Ok(6))
        );
        for rank in [Some(3), None] {
            assert!(local(&[6, 2, 4], rank).unwrap_err().contains("SMITAP_GPUS=0"));
        }
    }
}
