//! What the scheduler says about a job, beyond its id and its owner.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// Any of these may be unknown, and all are text.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Identity {
    account: Option<String>,
    partition: Option<String>,
    name: Option<String>,
    /// The task of a job array, as Slurm writes it: `4711_3`.
    array: Option<String>,
}

#[derive(Default, clap::Args)]
pub struct IdentityOptions {
    /// The account that pays for it [default: SLURM_JOB_ACCOUNT]
    #[arg(long, value_name = "NAME")]
    account: Option<OsString>,
    /// Its partition or queue [default: SLURM_JOB_PARTITION]
    #[arg(long, value_name = "NAME")]
    partition: Option<OsString>,
    /// Its name [default: SLURM_JOB_NAME]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    name: Option<OsString>,
    /// Its task of a job array, such as 4711_3 [default: SLURM_ARRAY_JOB_ID and SLURM_ARRAY_TASK_ID]
    #[arg(long, value_name = "ID")]
    array: Option<OsString>,
}

/// A variable's text, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().into_owned()).filter(|value| !value.trim().is_empty())
}

impl Identity {
    pub fn given(options: &IdentityOptions) -> Self {
        let IdentityOptions { account, partition, name, array } = options;
        let [account, partition, name, array] =
            [account, partition, name, array].map(|text| Some(text.as_ref()?.to_string_lossy().into_owned()));
        Self { account, partition, name, array }
    }

    /// Takes what is still unknown from the scheduler's variables.
    pub fn completed(self) -> Self {
        let array = || {
            let task = variable("SLURM_ARRAY_TASK_ID")?;
            Some(variable("SLURM_ARRAY_JOB_ID").map_or_else(|| task.clone(), |job| format!("{job}_{task}")))
        };
        Self {
            account: self.account.or_else(|| variable("SLURM_JOB_ACCOUNT")),
            partition: self.partition.or_else(|| variable("SLURM_JOB_PARTITION")),
            name: self.name.or_else(|| variable("SLURM_JOB_NAME")),
            array: self.array.or_else(array),
        }
    }
}
