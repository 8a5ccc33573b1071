//! Which GPU a prolog or an epilog bills and writes to, on a node whose GPUs have several orders.

use std::fs;
use std::process::Command;

use smitap_tests::{Rig, json_of};

use crate::guard::watts;

const SLURM: &str =
    "TaskPlugin=task/affinity,task/cgroup\nNodeName=DEFAULT Gres=gpu:4\nNodeName=login,gpu[01-12] CPUs=2";
const CONFINED: &str = "ConstrainDevices=yes";

/// A script's command under these files: `slurm.conf`, `gres.conf` and `cgroup.conf`.
fn script(rig: &Rig, files: [&str; 3], variables: &[(&str, &str)]) -> Command {
    for (name, text) in ["slurm.conf", "gres.conf", "cgroup.conf"].into_iter().zip(files) {
        fs::write(rig.folder().join(name), text).unwrap();
    }
    let mut command = rig.smitap();
    command
        .env("SLURM_CONF", rig.folder().join("slurm.conf"))
        .env("SMITAP_JOBS_DIR", rig.folder().join("jobs"));
    command.envs([
        ("SLURM_SCRIPT_CONTEXT", "prolog_slurmd"),
        ("SLURM_JOB_ID", "7"),
        ("SLURMD_NODENAME", "gpu07"),
    ]);
    command.envs(variables.iter().copied());
    command
}

/// The devices whose cap a write without a qualifier changes, or its refusal.
fn written(rig: &Rig, files: [&str; 3], variables: &[(&str, &str)]) -> Result<Vec<usize>, String> {
    let before = [0, 1, 2, 3].map(|gpu| watts(rig, gpu));
    let cap = format!("{}W", before.iter().min().unwrap() - 1);
    let output = script(rig, files, variables).args(["write", "power_cap", &cap]).output().unwrap();
    let changed: Vec<_> = (0..4).filter(|&gpu| watts(rig, gpu) != before[gpu]).collect();
    assert_eq!(output.status.success(), !changed.is_empty(), "{output:?}");
    if changed.is_empty() { Err(String::from_utf8(output.stderr).unwrap()) } else { Ok(changed) }
}

/// Device 0 has the last render node, `renderD131`, and the last card, `card4`.
fn reversed() -> Rig {
    Rig::new("mi210", &["--gpus", "4", "--reversed"])
}

const SECOND: [(&str, &str); 2] = [("SLURM_JOB_GPUS", "1"), ("ROCR_VISIBLE_DEVICES", "1")];

#[test]
#[ignore = "needs the rig"]
fn slurms_own_configuration_tells_which_gpu_a_number_means() {
    let rig = reversed();
    fs::write(rig.folder().join("more.conf"), "\u{feff}nodename = gpu[06-07] autodetect=\"RSMI\"\r\n")
        .unwrap();
    let two_types = "TaskPlugin=cgroup\nNodeName=gpu07 Gres=gpu:b:1,nic:2,gpu:a:2(S:0,1)";
    for (files, device) in [
        ([SLURM, "AutoDetect=rsmi", CONFINED], 1),
        ([SLURM, "AutoDetect=off\nInclude more.conf", CONFINED], 1),
        ([SLURM, "Name=gpu File=/dev/dri/renderD[128-131]", CONFINED], 2),
        ([SLURM, "#AutoDetect=rsmi\nName=gpu \\\n  File=/dev/dri/card[2,4,1,3] # by cabling", CONFINED], 0),
        (
            [
                SLURM,
                "AutoDetect=rsmi\nNodeName=gpu07 AutoDetect=off Name=gpu File=/dev/dri/renderD[129,128]",
                CONFINED,
            ],
            3,
        ),
        (
            [
                SLURM,
                "NodeName=gpu7 AutoDetect=rsmi\nName=gpu MultipleFiles=/dev/dri/card1,/dev/dri/renderD128\nName=gpu MultipleFiles=/dev/dri/card4,/dev/dri/renderD131",
                CONFINED,
            ],
            0,
        ),
        (
            [
                &SLURM.replace("gpu:4", "gpu:3"),
                "AutoDetect=rsmi\nName=gpu File=/dev/dri/renderD[128,129,131]",
                CONFINED,
            ],
            2,
        ),
        (
            [
                two_types,
                "Name=gpu Type=a File=/dev/dri/renderD[128-129]\nName=gpu Type=b File=/dev/dri/renderD131",
                CONFINED,
            ],
            3,
        ),
        // With nothing to confine it, the job's runtime takes the number as its own.
        ([SLURM, "AutoDetect=rsmi", ""], 2),
    ] {
        assert_eq!(written(&rig, files, &SECOND), Ok(vec![device]), "{files:?}");
    }
    let detected = [SLURM, "AutoDetect=rsmi", CONFINED];
    assert!(script(&rig, detected, &SECOND).args(["job", "begin"]).status().unwrap().success());
    let summary = json_of(script(&rig, detected, &SECOND).args(["job", "end", "--json"]));
    assert_eq!(summary["packages"][0]["pci"], "0000:25:00.0");
}

#[test]
#[ignore = "needs the rig"]
fn a_gpu_that_cannot_be_told_is_neither_billed_nor_written_to() {
    let rig = reversed();
    let two_types =
        "Name=gpu Type=a File=/dev/dri/renderD[128-129]\nName=gpu Type=b File=/dev/dri/renderD[130-131]";
    for (files, cause) in [
        (["TaskPlugin=task/cgroup", two_types, CONFINED], "no Gres= for gpu07"),
        ([SLURM, "", CONFINED], "no AutoDetect=rsmi and no File= for gpu07"),
        (["Include missing.conf", "AutoDetect=rsmi", CONFINED], "missing.conf cannot be read"),
        (["Include slurm.conf", "AutoDetect=rsmi", CONFINED], "slurm.conf cannot be read"),
        (["", "AutoDetect=rsmi", CONFINED], "TaskPlugin lacks"),
        ([&SLURM.replace("gpu:4", "gpu:3"), "AutoDetect=rsmi", CONFINED], "declares 3 of the 4"),
        ([SLURM, "Name=gpu File=/dev/nvidia[0-3]", CONFINED], "/dev/nvidia1, which is no AMD GPU"),
    ] {
        let refusal = written(&rig, files, &SECOND).unwrap_err();
        assert!(refusal.contains(cause) && refusal.contains("SMITAP_GPUS"), "{refusal}");
    }
    let unknown = [SLURM, "", CONFINED];
    let begin = script(&rig, unknown, &SECOND).args(["job", "begin"]).output().unwrap();
    assert!(String::from_utf8_lossy(&begin.stderr).contains("cannot tell which GPUs"), "{begin:?}");
    assert!(json_of(script(&rig, unknown, &SECOND).args(["job", "end", "--json"]))["energy_j"].is_null());

    // The epilog of a job without GPUs must not reset those of other jobs.
    assert!(written(&rig, unknown, &[]).unwrap_err().contains("the job has no GPU"));
    // These are the same GPUs in every order.
    assert_eq!(written(&rig, unknown, &[("SLURM_JOB_GPUS", "1,2")]), Ok(vec![1, 2]));
    assert_eq!(written(&rig, unknown, &[SECOND[0], ("SMITAP_GPUS", "3")]), Ok(vec![3]));
}

#[test]
#[ignore = "needs the rig"]
fn a_job_whose_epilog_never_ran_takes_no_share_of_the_next_on_its_gpu_unless_slurm_shares_gpus() {
    let shards = format!("GresTypes=gpu,Shard\n{SLURM}");
    for (slurm, options, part) in [(SLURM, &[][..], 1.0), (&shards, &[], 0.5), (SLURM, &["--gpus", "1"], 0.5)]
    {
        let rig = reversed();
        let job = |words: &[&str]| {
            let mut command = script(&rig, [slurm, "AutoDetect=rsmi", CONFINED], &SECOND);
            command.arg("job").args(words);
            command
        };
        assert!(job(&["begin", "7"]).args(options).output().unwrap().status.success());
        let warning = String::from_utf8(job(&["begin", "8"]).output().unwrap().stderr).unwrap();
        assert_eq!(warning.contains("job 7 has ended without its epilog"), part == 1.0, "{warning}");
        rig.advance(0.2);
        let record = json_of(&mut job(&["end", "8", "--json"]));
        let [share, whole] = ["share_j", "energy_j"].map(|key| record[key].as_f64().unwrap());
        assert!(whole > 0.0 && (share / whole - part).abs() < 1e-3, "{record}");
    }
}
