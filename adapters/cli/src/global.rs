//! What all commands have in common: their shared options, and a mistake in the command line.

use anyhow::Result;
use smitap::{Options, Smitap, Source};

/// Options that go before or after any command.
#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Print JSON, with values as integers
    #[arg(long, global = true)]
    pub json: bool,
    /// Where values come from: auto, sysfs or amdsmi [env: SMITAP_SOURCE]
    #[arg(long, global = true)]
    pub source: Option<Source>,
    /// Use a simulated node such as mi300x, mi300a, mi250x or radeon, or replay a dump [env: SMITAP_SIM]
    #[arg(long, global = true, value_name = "MODEL[:COUNT]|FILE")]
    pub sim: Option<String>,
    /// A TOML file of derived events [env: SMITAP_DEFINITIONS]
    #[arg(long, global = true, value_name = "FILE")]
    pub definitions: Option<std::path::PathBuf>,
    /// Define a derived event, as NAME=FORMULA or NAME[UNIT]=FORMULA; may be repeated
    #[arg(long, value_name = "NAME=FORMULA")]
    pub define: Vec<String>,
}

impl Global {
    pub fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        options.source = self.source;
        // That variable is meant for the measured program.
        options.ignore_output = true;
        options.simulation = self.sim.as_deref().map(str::parse).transpose()?;
        (options.definitions, options.defines) = (self.definitions.clone(), self.define.clone());
        Ok(options)
    }

    /// The files that opening the node may read.
    pub fn input_files(&self) -> Vec<std::path::PathBuf> {
        let inherited = ["SMITAP_SIM", "SMITAP_DEFINITIONS"].into_iter().filter_map(std::env::var_os);
        let own = self.sim.iter().map(Into::into).chain(self.definitions.clone());
        own.chain(inherited.map(Into::into)).collect()
    }

    pub fn open(&self) -> Result<Smitap> {
        Ok(Smitap::open_with(&self.options()?)?)
    }
}

/// A mistake in the command line, which gives exit status 2.
#[derive(Debug)]
pub struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}
