//! The options of `report` that bring in a profiler's kernels.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use smitap::job::Summary;

use crate::global::Usage;
use crate::kernels::{GpuMap, Hints, Kernels, Profiles, read_profile};
use crate::progress::{Progress, Watched};
use crate::render::text::plain;

#[derive(clap::Args)]
pub struct ProfileOptions {
    /// A PyTorch profiler trace (JSON, gzipped or not) or rocprofv3's kernel table, of the same run; may be repeated
    #[arg(long, value_name = "FILE")]
    pub kernels: Vec<PathBuf>,
    /// Which device each GPU of --kernels is, as in 2=0,3=1, or kfd if it has KFD's numbers; once, or once for each
    #[arg(long, value_name = "ITS=OURS,...", requires = "kernels")]
    kernel_gpus: Vec<GpuMap>,
    /// The rank that each file of --kernels is of, in their order
    #[arg(long, value_name = "RANK,...", value_delimiter = ',', requires = "kernels")]
    kernel_ranks: Vec<u32>,
}

impl ProfileOptions {
    /// Reads the profiles, if there are any, and matches them with the traces that `summary` has been made of.
    pub fn read(&self, traces: &[PathBuf], summary: &mut Summary) -> Result<Option<Kernels>> {
        let count = self.kernels.len();
        for (option, given) in
            [("--kernel-gpus", self.kernel_gpus.len()), ("--kernel-ranks", self.kernel_ranks.len())]
        {
            ensure!(
                given <= 1 || given == count,
                Usage(format!(
                    "{option} has {given} values for {count} of --kernels; give one, or one for each file"
                ))
            );
        }
        // A message may quote a file, which must not act on the terminal.
        (count > 0)
            .then(|| self.join(traces, summary))
            .transpose()
            .map_err(|error| anyhow!(plain(&format!("{error:#}"))))
    }

    fn join(&self, traces: &[PathBuf], summary: &mut Summary) -> Result<Kernels> {
        let (mut profiles, mut hints) = (Profiles::default(), Vec::new());
        let progress = Progress::new("reading kernels", &self.kernels);
        for (index, path) in self.kernels.iter().enumerate() {
            let file = File::open(path).with_context(|| path.display().to_string())?;
            read_profile(&mut profiles, path, Watched(&progress, file))?;
            hints.push(Hints {
                gpus: self.kernel_gpus.get(index).or(self.kernel_gpus.first()),
                rank: self.kernel_ranks.get(index).or(self.kernel_ranks.first()).copied(),
            });
        }
        Kernels::new(profiles, &hints, traces, summary)
    }
}
