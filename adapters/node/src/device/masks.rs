//! Lists of GPUs, as ROCr, HIP, Slurm and smitap's users write them.

use smitap_core::MAX_DEVICES;

use super::slurm::SlurmGpus;
use crate::order::Order;

/// What the ROCm runtime knows about one device.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RuntimeDevice {
    /// Its node in the KFD topology, which orders the runtime's list.
    pub kfd_node: Option<u32>,
    /// N of `/dev/dri/renderDN`, which most sites order Slurm's list by.
    pub render_minor: Option<u32>,
    /// The number in its UUID.
    pub unique_id: Option<u64>,
    /// Whether a container or a device cgroup withholds its render node.
    pub withheld: bool,
}

/// The job's devices as indices into `devices`, given the environment that `variable` looks up.
///
/// `ROCR_VISIBLE_DEVICES` filters the runtime's list, and `HIP_VISIBLE_DEVICES`, or else
/// `CUDA_VISIBLE_DEVICES`, filters the result. Slurm's variables count only without any of these, or in a
/// prolog or an epilog. `slurm` reads its configuration.
pub(super) fn select(
    devices: &[RuntimeDevice],
    variable: impl Fn(&str) -> Option<String>,
    slurm: impl Fn() -> Result<SlurmGpus, String>,
) -> Result<Vec<usize>, String> {
    let rocr = variable("ROCR_VISIBLE_DEVICES");
    let mut hip = variable("HIP_VISIBLE_DEVICES").or_else(|| variable("CUDA_VISIBLE_DEVICES"));
    let is_script = variable("SLURM_SCRIPT_CONTEXT").is_some_and(|context| context.ends_with("log_slurmd"));
    // Where that variable is missing, such a script still has a job, no rank or step, and one list in every mask.
    let is_set = |name| variable(name).is_some();
    let seems_script =
        is_set("SLURM_JOB_ID") && !is_set("SLURM_PROCID") && !is_set("SLURM_STEP_ID") && rocr == hip;
    if is_script || seems_script {
        // Slurm puts the same list in the variable of each runtime that `gres.conf` has a flag for.
        hip = hip.filter(|_| rocr.is_none());
        let mask = rocr.as_ref().or(hip.as_ref());
        let is_confined = devices.iter().any(|device| device.kfd_node.is_none()) && !is_script;
        match mask.cloned().or_else(|| variable("SLURM_JOB_GPUS")).filter(|list| !list.trim().is_empty()) {
            None if is_script => return Ok(Vec::new()),
            Some(list) if !is_confined && parse_list(&list, MAX_DEVICES).is_ok() => {
                return by_slurms_numbers(devices, &list, mask.is_some(), slurm());
            }
            _ => {}
        }
    }
    let mut list = ordered_by(devices, |device| device.kfd_node);
    if list.iter().any(|&index| !devices[index].withheld) {
        // With every node withheld, the process only watches and numbers the GPUs as their users do.
        list.retain(|&index| !devices[index].withheld);
    }
    if list.is_empty() {
        if devices.len() > 1 && (rocr.is_some() || hip.is_some()) {
            return Err(
                "the *_VISIBLE_DEVICES variables count in the order of /sys/class/kfd, which cannot \
                        be read; name the GPUs with :device= or SMITAP_GPUS instead"
                    .into(),
            );
        }
        list.extend(0..devices.len());
    }
    if rocr.is_none() && hip.is_none() {
        return from_slurm(devices, list, variable, slurm);
    }
    let uuids = |list: &[usize]| -> Vec<String> {
        let uuid = |id: u64| format!("GPU-{id:016x}");
        list.iter()
            .map(|&n| devices[n].unique_id.filter(|&id| id != 0).map(uuid).unwrap_or_default())
            .collect()
    };
    if let Some(mask) = rocr {
        list = rocr_positions(&mask, &uuids(&list)).into_iter().map(|position| list[position]).collect();
    }
    if let Some(mask) = hip {
        list = hip_positions(&mask, &uuids(&list)).into_iter().map(|position| list[position]).collect();
    }
    Ok(list)
}

/// The devices that a job with these numbers of Slurm's runs on. `is_masked` says whether it gets them as a mask too.
fn by_slurms_numbers(
    devices: &[RuntimeDevice],
    list: &str,
    is_masked: bool,
    slurm: Result<SlurmGpus, String>,
) -> Result<Vec<usize>, String> {
    let numbers = parse_list(list, MAX_DEVICES)?;
    let refusal = |cause: &str| {
        format!(
            "cannot tell which GPUs Slurm means by {list}: {cause}; set SLURM_CONF to a slurm.conf with this node's \
            gres.conf beside it, or name the devices with SMITAP_GPUS"
        )
    };
    let pick = |order: &[usize]| {
        numbers.iter().map(|&number| order.get(number).copied()).collect::<Option<Vec<_>>>()
    };
    let by_runtime = pick(&ordered_by(devices, |device| device.kfd_node));
    // Without an answer from the configuration, the GPUs are still certain if every possible order gives the same.
    let (cause, possible) = match slurm {
        // A job that can open every GPU takes Slurm's numbers as the runtime's own, whatever Slurm meant.
        Ok(SlurmGpus { confines: Ok(false), .. }) if is_masked => {
            ("the compute driver lists fewer".into(), vec![by_runtime])
        }
        Ok(SlurmGpus { devices, confines }) => {
            let device =
                |&number: &usize| devices.get(number).cloned().unwrap_or(Err("it has fewer GPUs".into()));
            let meant =
                numbers.iter().map(device).collect::<Result<Vec<_>, _>>().map_err(|cause| refusal(&cause))?;
            match confines {
                Err(doubt) if is_masked => (doubt, vec![Some(meant), by_runtime]),
                _ => return Ok(meant),
            }
        }
        Err(cause) => {
            let by_file = pick(&ordered_by(devices, |device| device.render_minor));
            let by_address = pick(&(0..devices.len()).collect::<Vec<_>>());
            let cause = format!("this node's GPUs have several orders or are fewer, and {cause}");
            (cause, if devices.len() == 1 { vec![by_address] } else { vec![by_file, by_address, by_runtime] })
        }
    };
    let as_set = |devices: &Option<Vec<usize>>| {
        let mut devices = without_repeats(devices.clone()?.into_iter());
        devices.order_with(Ord::cmp);
        Some(devices)
    };
    let agree = possible.iter().all(|other| as_set(other) == as_set(&possible[0]));
    possible[0].clone().filter(|_| agree).ok_or_else(|| refusal(&cause))
}

fn ordered_by(devices: &[RuntimeDevice], key: impl Fn(&RuntimeDevice) -> Option<u32>) -> Vec<usize> {
    let mut list: Vec<_> = (0..devices.len()).filter(|&index| key(&devices[index]).is_some()).collect();
    list.order_by(|&index| key(&devices[index]));
    list
}

/// The positions that `ROCR_VISIBLE_DEVICES` selects. ROCr ignores case and spaces, and stops at the first entry that
/// is invalid, ambiguous or repeated.
fn rocr_positions(mask: &str, uuids: &[String]) -> Vec<usize> {
    let position = |entry: &str| {
        let entry = entry.trim().to_ascii_lowercase();
        if let Some(digits) = entry.strip_prefix("gpu-").filter(|digits| !digits.is_empty()) {
            let prefix = format!("GPU-{digits}");
            let mut matches = (0..uuids.len()).filter(|&position| uuids[position].starts_with(&prefix));
            return matches.next().filter(|_| matches.next().is_none());
        }
        let (digits, radix) = match entry.strip_prefix("0x") {
            Some(digits) => (digits, 16),
            None => (entry.as_str(), if entry.starts_with('0') { 8 } else { 10 }),
        };
        usize::from_str_radix(digits, radix).ok().filter(|&position| position < uuids.len())
    };
    let mut chosen = Vec::new();
    for position in mask.split(',').map_while(position) {
        if chosen.contains(&position) {
            break;
        }
        chosen.push(position);
    }
    chosen
}

/// The positions that `HIP_VISIBLE_DEVICES` selects. HIP takes entries to the letter, skips repeats and stops at the
/// first that is invalid.
fn hip_positions(mask: &str, uuids: &[String]) -> Vec<usize> {
    let unquoted = mask.trim_matches(' ').strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let position = |entry: &str| {
        (0..uuids.len())
            .find(|&n| entry == n.to_string() || (entry.starts_with("GPU-") && uuids[n].starts_with(entry)))
    };
    without_repeats(unquoted.unwrap_or(mask).split(',').map_while(position))
}

/// The GPUs of a job step that has no mask. Slurm numbers all of the node's GPUs, whatever the job may open.
fn from_slurm(
    devices: &[RuntimeDevice],
    usable: Vec<usize>,
    variable: impl Fn(&str) -> Option<String>,
    slurm: impl Fn() -> Result<SlurmGpus, String>,
) -> Result<Vec<usize>, String> {
    let set = |name| Some((name, variable(name).filter(|value| !value.trim().is_empty())?));
    match set("SLURM_STEP_GPUS").or_else(|| set("SLURM_JOB_GPUS")) {
        // A confined job cannot number the other GPUs, but then those that it can use are its own.
        Some((_, list)) if usable.len() < devices.len() && list.split(',').count() >= usable.len() => {
            Ok(usable)
        }
        Some((name, list)) => {
            by_slurms_numbers(devices, &list, false, slurm()).map_err(|reason| format!("{name}: {reason}"))
        }
        None => Ok(usable),
    }
}

/// The numbers in a list such as `0,1,5-7` or `all`, on a node with `count` devices.
pub(super) fn parse_list(text: &str, count: usize) -> Result<Vec<usize>, String> {
    if text.trim().eq_ignore_ascii_case("all") {
        return Ok((0..count).collect());
    }
    let malformed = || format!("{text:?} is not a list of GPUs such as 0,1,5-7, all or local");
    let mut ranges = Vec::new();
    for entry in text.split(',') {
        let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
        match (first.trim().parse::<usize>(), last.trim().parse::<usize>()) {
            (Ok(_), Ok(last)) if last >= count => {
                return Err(format!("there is no GPU {last}: this node has {count}, numbered from 0"));
            }
            (Ok(first), Ok(last)) if first <= last => ranges.push(first..=last),
            _ => return Err(malformed()),
        }
    }
    Ok(without_repeats(ranges.into_iter().flatten()))
}

fn without_repeats(numbers: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut distinct = Vec::new();
    for number in numbers {
        if !distinct.contains(&number) {
            distinct.push(number);
        }
    }
    distinct
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four GPUs whose KFD order is 2, 0, 3, 1.
    fn node() -> Vec<RuntimeDevice> {
        [(3, 0xaa01 << 48), (5, 0xaa02 << 48), (2, 0x0b03 << 48), (4, 0)]
            .map(|(kfd, id)| RuntimeDevice {
                kfd_node: Some(kfd),
                render_minor: Some(126 + kfd),
                unique_id: Some(id),
                withheld: false,
            })
            .into()
    }

    /// `environment` is `NAME=value;NAME=value`, with `_VISIBLE_DEVICES` left out.
    fn chosen(devices: &[RuntimeDevice], environment: &str) -> Result<Vec<usize>, String> {
        let variable = |name: &str| {
            let name = name.trim_end_matches("_VISIBLE_DEVICES");
            environment.split(';').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
        };
        // Slurm lists the GPUs' files in rising order.
        let by_file = || ordered_by(devices, |device| device.render_minor).into_iter().map(Ok).collect();
        select(devices, variable, || Ok(SlurmGpus { devices: by_file(), confines: Ok(true) }))
    }

    #[test]
    fn masks_are_read_as_the_runtimes_read_them() {
        let masks: &[(&str, &[usize])] = &[
            ("", &[2, 0, 3, 1]),
            ("ROCR=3, 0", &[1, 2]),
            ("ROCR=", &[]),
            ("ROCR=1,9,2", &[0]),
            ("ROCR=1,1,2", &[0]),
            ("ROCR=0x2,03", &[3, 1]),
            ("ROCR=gpu-AA02,GPU-0b03000000000000", &[1, 2]),
            ("ROCR=0,GPU-aa,1", &[2]),
            ("ROCR=GPU-0000000000000000", &[]),
            ("HIP=1", &[0]),
            ("HIP=1,1,2,", &[0, 3]),
            ("HIP=1, 2", &[0]),
            ("HIP=\"1,2\"", &[0, 3]),
            ("HIP=-1,0", &[]),
            ("HIP=;CUDA=0", &[]),
            ("HIP=GPU-aa", &[0]),
            ("HIP=2;CUDA=0", &[3]),
            ("CUDA=3", &[1]),
            ("ROCR=3,2;HIP=1", &[3]),
            ("ROCR=3;CUDA=3", &[]),
            ("SLURM_JOB_GPUS=1,3", &[0, 1]),
            ("SLURM_JOB_GPUS=1,3;SLURM_STEP_GPUS=3", &[1]),
            ("SLURM_JOB_GPUS=1,3;ROCR=0", &[2]),
            ("SLURM_SCRIPT_CONTEXT=prolog_slurmd;ROCR=1,2;CUDA=1,2", &[0, 3]),
            ("SLURM_JOB_ID=7;ROCR=3;CUDA=3", &[1]),
            ("SLURM_SCRIPT_CONTEXT=epilog_slurmd;ROCR=GPU-aa02;CUDA=GPU-aa02", &[1]),
            ("SLURM_JOB_ID=7;SLURM_PROCID=0;ROCR=1,2;CUDA=1,2", &[3]),
        ];
        for (environment, expected) in masks {
            assert_eq!(chosen(&node(), environment).unwrap(), *expected, "{environment}");
        }
    }

    #[test]
    fn a_confined_job_counts_only_the_gpus_that_it_can_open() {
        let mut devices = node();
        devices[2].withheld = true;
        devices[0] = RuntimeDevice::default();
        assert_eq!(chosen(&devices, "ROCR=1;SLURM_JOB_GPUS=2,3").unwrap(), [1]);
        assert_eq!(chosen(&devices, "SLURM_JOB_GPUS=2,3").unwrap(), [3, 1]);
        // A display GPU that the runtime cannot use does not make a job confined.
        devices[2].withheld = false;
        assert_eq!(chosen(&devices, "SLURM_JOB_GPUS=1").unwrap(), [3]);
    }

    #[test]
    fn a_mask_without_kfd_is_refused_rather_than_guessed() {
        let devices = [RuntimeDevice::default(); 2];
        assert_eq!(chosen(&devices, "").unwrap(), [0, 1]);
        assert!(chosen(&devices, "HIP=1").unwrap_err().contains("/sys/class/kfd"));
    }

    #[test]
    fn lists_take_ranges_and_refuse_the_rest() {
        assert_eq!(parse_list("0, 1,5-7,1", 8).unwrap(), [0, 1, 5, 6, 7]);
        assert_eq!(parse_list("ALL", 2).unwrap(), [0, 1]);
        assert!(parse_list("0-99999999999", 8).unwrap_err().contains("no GPU 99999999999"));
        for bad in ["", "1,", "3-1", "-1", "x", "1-2-3"] {
            assert!(parse_list(bad, 8).unwrap_err().contains("not a list"), "{bad}");
        }
    }
}
