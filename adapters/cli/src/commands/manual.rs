//! `smitap completions` and `smitap man`, both made from the command line's own definition.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(&self, mut command: clap::Command) -> Result<ExitCode> {
        // The generator panics when a write fails, as into a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "smitap", &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct Man {
    /// Where smitap.1 and a page for each command go, such as ~/.local/share/man/man1
    folder: PathBuf,
}

impl Man {
    pub fn run(&self, command: clap::Command) -> Result<ExitCode> {
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(command, &self.folder))
            .with_context(|| format!("cannot write into {:?}", self.folder))?;
        Ok(ExitCode::SUCCESS)
    }
}
