//! The variables by which launchers and schedulers tell a process its place in a job.

use super::launch::Launch;

impl Launch {
    /// This process, as its innermost launcher describes it.
    pub fn current() -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self { host, pid: std::process::id(), ..describe(|name| std::env::var(name).ok()) }
    }
}

/// The variables of one launcher. Of several names, the first that is set counts.
struct Launcher {
    rank: &'static str,
    /// Set only by this launcher, for one whose name for the rank is too common to trust.
    proof: Option<&'static str>,
    ranks: &'static [&'static str],
    local_rank: &'static [&'static str],
    local_ranks: &'static [&'static str],
    /// The number of nodes, for a launcher that may not say how many ranks each has.
    nodes: &'static [&'static str],
    /// Its name for this launch, which is the same on every rank.
    launch: &'static [&'static str],
}

const UNKNOWN: Launcher = Launcher {
    rank: "",
    proof: None,
    ranks: &[],
    local_rank: &[],
    local_ranks: &[],
    nodes: &[],
    launch: &[],
};

/// PALS has no variable of its own for the number of ranks.
const PALS_RANK: &str = "PALS_RANKID";

/// Innermost first, because a launcher's ranks inherit the variables of the launcher that started it.
const LAUNCHERS: [Launcher; 7] = [
    Launcher {
        rank: "RANK",
        proof: Some("TORCHELASTIC_RUN_ID"),
        ranks: &["WORLD_SIZE"],
        local_rank: &["LOCAL_RANK"],
        local_ranks: &["LOCAL_WORLD_SIZE"],
        launch: &["TORCHELASTIC_RUN_ID", "SLURM_STEP_ID", "PALS_APID", "PMIX_NAMESPACE"],
        ..UNKNOWN
    },
    // Slurm's step is no name for this launch: only the ranks on other nodes than `mpirun`'s have one.
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        ranks: &["OMPI_COMM_WORLD_SIZE"],
        local_rank: &["OMPI_COMM_WORLD_LOCAL_RANK"],
        local_ranks: &["OMPI_COMM_WORLD_LOCAL_SIZE"],
        launch: &["OMPI_MCA_ess_base_jobid", "PMIX_NAMESPACE"],
        ..UNKNOWN
    },
    Launcher {
        rank: "FLUX_TASK_RANK",
        ranks: &["FLUX_JOB_SIZE"],
        local_rank: &["FLUX_TASK_LOCAL_ID"],
        nodes: &["FLUX_JOB_NNODES"],
        ..UNKNOWN
    },
    Launcher {
        rank: PALS_RANK,
        ranks: &["PMI_SIZE"],
        local_rank: &["PALS_LOCAL_RANKID"],
        local_ranks: &["PALS_LOCAL_SIZE", "PMI_LOCAL_SIZE"],
        launch: &["PALS_APID"],
        ..UNKNOWN
    },
    Launcher {
        rank: "PMI_RANK",
        ranks: &["PMI_SIZE"],
        local_rank: &["MPI_LOCALRANKID", "PMI_LOCAL_RANK"],
        local_ranks: &["MPI_LOCALNRANKS", "PMI_LOCAL_SIZE"],
        launch: &["SLURM_STEP_ID"],
        ..UNKNOWN
    },
    Launcher {
        rank: "PMIX_RANK",
        ranks: &["SLURM_STEP_NUM_TASKS"],
        launch: &["SLURM_STEP_ID", "PMIX_NAMESPACE"],
        ..UNKNOWN
    },
    SLURM,
];

const SLURM: Launcher = Launcher {
    rank: "SLURM_PROCID",
    ranks: &["SLURM_STEP_NUM_TASKS"],
    local_rank: &["SLURM_LOCALID"],
    nodes: &["SLURM_STEP_NUM_NODES"],
    launch: &["SLURM_STEP_ID"],
    ..UNKNOWN
};

/// The ranks that Slurm's MPI plugins set beside its own.
const SET_BY_SLURM: [&str; 3] = [PALS_RANK, "PMI_RANK", "PMIX_RANK"];
/// A Flux instance may run inside a Slurm job. Without a scheduler, the launch is the job.
pub(crate) const JOB_IDS: [&str; 3] = ["FLUX_JOB_ID", "SLURM_JOB_ID", "PMI_JOBID"];
const LAUNCH_IDS: [&str; 2] = ["OMPI_MCA_ess_base_jobid", "PMIX_NAMESPACE"];

/// Everything but the host and the process, from the environment that `variable` looks up.
pub(super) fn describe(variable: impl Fn(&str) -> Option<String>) -> Launch {
    let outer = by_own_variables(&variable);
    by_torch_variables(&variable, &outer).unwrap_or(outer)
}

/// The launchers of Lightning, DeepSpeed and Accelerate set `LOCAL_RANK`, and some more of PyTorch's variables.
///
/// Scripts also copy those from an `outer` launcher's, which tells more. So they count only if they describe other ranks.
fn by_torch_variables(variable: &impl Fn(&str) -> Option<String>, outer: &Launch) -> Option<Launch> {
    let number = |name: &str| variable(name)?.trim().parse::<u32>().ok();
    let (local_rank, ranks) = (number("LOCAL_RANK")?, number("WORLD_SIZE"));
    let is_copy = match ranks {
        Some(_) if outer.ranks.is_some() => ranks == outer.ranks,
        Some(_) => outer.uncounted || outer.rank > Some(0),
        None => outer.is_parallel(),
    };
    if is_copy || outer.rank.is_some() && variable("TORCHELASTIC_RUN_ID").is_some() {
        return None;
    }
    // Lightning sets no global rank, and does not say how many ranks the earlier nodes have.
    let is_first_node = number("NODE_RANK").or(number("GROUP_RANK")).unwrap_or(0) == 0;
    let rank = number("RANK").or(is_first_node.then_some(local_rank));
    let is_one_node = is_first_node
        && rank == Some(local_rank)
        && variable("MASTER_ADDR").is_none_or(|host| ["127.0.0.1", "localhost", "::1"].contains(&&host[..]));
    // Where nothing tells, a job of several ranks is taken to have two on a node, so that shared GPUs are never called a rank's own.
    let local_ranks = (number("LOCAL_WORLD_SIZE").or(number("LOCAL_SIZE")))
        .or(ranks.map(|ranks| if is_one_node { ranks } else { ranks.min(2) }))
        .max(Some(local_rank.saturating_add(1)));
    // Lightning's spawned processes, of which there are several, get no WORLD_SIZE.
    let uncounted = ranks.is_none() && variable("MASTER_PORT").is_some();
    let local_ranks = local_ranks.max(uncounted.then_some(2));
    Some(Launch { rank, ranks, uncounted, local_rank: Some(local_rank), local_ranks, ..outer.clone() })
}

/// The launch by the innermost of the [`LAUNCHERS`].
fn by_own_variables(variable: &impl Fn(&str) -> Option<String>) -> Launch {
    let number = |name: &str| variable(name)?.trim().parse::<u32>().ok();
    let first_number = |names: &[&str]| names.iter().find_map(|name| number(name));
    // torchrun's id is "none" unless the user or --standalone gives it one.
    let id = |name: &&str| variable(name).filter(|id| !id.is_empty() && id != "none");

    let is_present = |launcher: &&Launcher| {
        number(launcher.rank).is_some() && launcher.proof.is_none_or(|name| variable(name).is_some())
    };
    let launcher = LAUNCHERS.iter().find(is_present).unwrap_or(&UNKNOWN);
    let (rank, ranks) = (number(launcher.rank), first_number(launcher.ranks));
    let slurm_ranks = first_number(SLURM.ranks);
    let by_slurm = launcher.rank == SLURM.rank
        || (SET_BY_SLURM.contains(&launcher.rank)
            && rank == number(SLURM.rank)
            && slurm_ranks.is_some()
            && ranks.is_none_or(|ranks| Some(ranks) == slurm_ranks));
    let own_then_slurm = |names: fn(&Launcher) -> &'static [&'static str]| {
        first_number(names(launcher)).or_else(|| first_number(names(&SLURM)).filter(|_| by_slurm))
    };
    let (ranks, local_rank) = (own_then_slurm(|l| l.ranks), own_then_slurm(|l| l.local_rank));
    let listed =
        || tasks_on_node(&variable("SLURM_STEP_TASKS_PER_NODE")?, number("SLURM_NODEID").unwrap_or(0));
    let local_ranks = first_number(launcher.local_ranks)
        .or_else(|| listed().filter(|_| by_slurm))
        .or_else(|| ranks?.checked_div(own_then_slurm(|l| l.nodes)?))
        .max(local_rank.map(|rank| rank.saturating_add(1)));

    let mut launches = if by_slurm { SLURM.launch } else { &[] }.iter().chain(launcher.launch).filter_map(id);
    let job = JOB_IDS.iter().find_map(id).or_else(|| launches.next());
    let job = job.or_else(|| LAUNCH_IDS.iter().find_map(id));
    let step = launches.find(|launch| Some(launch) != job.as_ref());
    let uncounted = ranks.is_none() && launcher.rank == PALS_RANK;
    Launch { rank, ranks, uncounted, local_rank, local_ranks, job, step, ..Launch::default() }
}

/// The entry for one node of a list such as `4(x2),3`, which stands for 4, 4 and 3.
fn tasks_on_node(list: &str, mut node: u32) -> Option<u32> {
    for entry in list.split(',') {
        let (tasks, repeats) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
        match node.checked_sub(repeats.parse().ok()?) {
            Some(later) => node = later,
            None => return tasks.parse().ok(),
        }
    }
    None
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn launch(environment: &str) -> Launch {
        describe(|name| {
            let mut pairs = environment.split_whitespace();
            pairs.find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
        })
    }

    /// Rank 9 of 11, the second of three on the third node.
    const SRUN: &str = "SLURM_JOB_ID=70 SLURM_STEP_ID=2 SLURM_PROCID=9 SLURM_STEP_NUM_TASKS=11 SLURM_LOCALID=1 \
                        SLURM_NODEID=2 SLURM_STEP_TASKS_PER_NODE=4(x2),3 SLURM_STEP_NUM_NODES=3";
    const TORCHRUN: &str = "RANK=13 WORLD_SIZE=16 LOCAL_RANK=5 LOCAL_WORLD_SIZE=8";
    const LIGHTNING: &str = "LOCAL_RANK=1 WORLD_SIZE=2 NODE_RANK=0 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500";
    const DEEPSPEED: &str = "RANK=9 WORLD_SIZE=16 LOCAL_RANK=1 LOCAL_SIZE=8 CROSS_RANK=1 MASTER_ADDR=n0";
    const MPIRUN: &str = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=1 \
                          OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_RANK=3 PMIX_NAMESPACE=835";
    const FLUX: &str =
        "FLUX_TASK_RANK=4 FLUX_JOB_SIZE=8 FLUX_TASK_LOCAL_ID=0 FLUX_JOB_NNODES=2 FLUX_JOB_ID=ƒ2x";
    const PALS: &str = "PALS_RANKID=7 PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=6 PALS_APID=c0de";

    #[test]
    fn the_innermost_launcher_names_the_rank_and_the_step() {
        for (parts, expected) in [
            (&[""][..], "-/- -/- -.-"),
            (&[SRUN], "9/11 1/3 70.2"),
            (&[SRUN, "PMI_RANK=9 PMI_SIZE=11 PMI_JOBID=70.2"], "9/11 1/3 70.2"),
            (&[SRUN, "PMIX_RANK=9 PMIX_NAMESPACE=slurm.pmix.70.2"], "9/11 1/3 70.2"),
            (&[SRUN, "PALS_RANKID=9 PALS_APID=70.2"], "9/11 1/3 70.2"),
            (&[SRUN, "PMI_RANK=9 PMI_SIZE=64 MPI_LOCALRANKID=6 MPI_LOCALNRANKS=8"], "9/64 6/8 70.2"),
            (&["SLURM_JOB_ID=70 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=4"], "0/- 0/1 70.-"),
            (&["RANK=3 WORLD_SIZE=4"], "-/- -/- -.-"),
            (&["LOCAL_RANK=-1"], "-/- -/- -.-"),
            (&[TORCHRUN], "13/16 5/8 -.-"),
            (&["LOCAL_RANK=0 WORLD_SIZE=4"], "0/4 0/4 -.-"),
            (&[LIGHTNING], "1/2 1/2 -.-"),
            (&[LIGHTNING, "SLURM_JOB_ID=70 SLURM_PROCID=0 SLURM_LOCALID=0"], "1/2 1/2 70.-"),
            (&["LOCAL_RANK=2 WORLD_SIZE=16 NODE_RANK=1 MASTER_ADDR=n0"], "-/16 2/3 -.-"),
            (&["LOCAL_RANK=0 MASTER_PORT=29500"], "0/- 0/2 -.-"),
            (&[DEEPSPEED], "9/16 1/8 -.-"),
            (&[DEEPSPEED, SRUN], "9/16 1/8 70.2"),
            (&["RANK=9 WORLD_SIZE=11 LOCAL_RANK=0", SRUN], "9/11 1/3 70.2"),
            (&["LOCAL_RANK=1", MPIRUN], "3/4 1/2 835.-"),
            (&[TORCHRUN, "TORCHELASTIC_RUN_ID=abc"], "13/16 5/8 abc.-"),
            (&[TORCHRUN, "TORCHELASTIC_RUN_ID=none"], "13/16 5/8 -.-"),
            (&[TORCHRUN, "TORCHELASTIC_RUN_ID=abc", SRUN], "13/16 5/8 70.abc"),
            (&[TORCHRUN, "TORCHELASTIC_RUN_ID=70", SRUN], "13/16 5/8 70.2"),
            (&[TORCHRUN, "TORCHELASTIC_RUN_ID=none", SRUN], "13/16 5/8 70.2"),
            (&[MPIRUN], "3/4 1/2 835.-"),
            (&[MPIRUN, SRUN], "3/4 1/2 70.835"),
            (&[FLUX, SRUN, "PALS_RANKID=4 PALS_APID=99"], "4/8 0/4 ƒ2x.-"),
            (&[PALS], "7/- 1/6 c0de.-"),
        ] {
            let Launch { rank, ranks, local_rank, local_ranks, job, step, .. } = launch(&parts.join(" "));
            let [a, b, c, d] = [rank, ranks, local_rank, local_ranks].map(|n| n.map(|n| n.to_string()));
            let [a, b, c, d, job, step] = [a, b, c, d, job, step].map(|text| text.unwrap_or("-".into()));
            assert_eq!(format!("{a}/{b} {c}/{d} {job}.{step}"), expected, "{parts:?}");
        }
    }
}
