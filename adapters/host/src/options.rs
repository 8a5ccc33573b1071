//! How to open a node.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use smitap_node::error::{Error, Result};
use smitap_node::os::env::variable;
use smitap_node::os::files::VirtualFiles;
use smitap_node::source::node::Source;
#[cfg(feature = "sim")]
use smitap_sim::Simulation;

/// How to open a node. What is left unset comes from the environment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Where values come from (`SMITAP_SOURCE`).
    pub source: Option<Source>,
    /// A simulated node to use in place of the real one (`SMITAP_SIM`).
    #[cfg(feature = "sim")]
    pub simulation: Option<Simulation>,
    /// The AMD SMI library's file, which is then looked for nowhere else (`SMITAP_AMDSMI_LIB`).
    pub library: Option<PathBuf>,
    /// Whether regions write no trace although `SMITAP_OUTPUT` names one.
    pub ignore_output: bool,
    /// A TOML file of derived events (`SMITAP_DEFINITIONS`).
    pub definitions: Option<PathBuf>,
    /// Whether to load no such file although `SMITAP_DEFINITIONS` names one.
    pub ignore_definitions: bool,
    /// More derived events, each as `NAME=FORMULA` or `NAME[UNIT]=FORMULA`.
    pub defines: Vec<String>,
}

impl Options {
    /// Sets the source.
    #[must_use]
    pub fn source(self, source: Source) -> Self {
        Self { source: Some(source), ..self }
    }

    /// Sets the simulated node.
    #[cfg(feature = "sim")]
    #[must_use]
    pub fn simulation(self, simulation: Simulation) -> Self {
        Self { simulation: Some(simulation), ..self }
    }

    /// Sets the library's file.
    #[must_use]
    pub fn library(self, file: impl Into<PathBuf>) -> Self {
        Self { library: Some(file.into()), ..self }
    }

    /// Sets the file of derived events.
    #[must_use]
    pub fn definitions(self, file: impl Into<PathBuf>) -> Self {
        Self { definitions: Some(file.into()), ..self }
    }

    /// Adds a derived event, written as `NAME=FORMULA` or `NAME[UNIT]=FORMULA`.
    #[must_use]
    pub fn define(mut self, definition: impl Into<String>) -> Self {
        self.defines.push(definition.into());
        self
    }

    /// The files that stand in for the kernel's, if the node is simulated.
    pub(crate) fn virtual_files(&self) -> Option<Arc<dyn VirtualFiles>> {
        #[cfg(feature = "sim")]
        return self.simulation.clone().map(|simulation| Arc::new(simulation) as _);
        #[cfg(not(feature = "sim"))]
        None
    }

    /// Fills in what is unset from the environment, where an empty variable counts as unset.
    pub(crate) fn or_environment(mut self) -> Result<Self> {
        fn parsed<T: FromStr<Err = Error>>(given: Option<T>, name: &str) -> Result<Option<T>> {
            let text = variable(name).filter(|_| given.is_none());
            let value = text.map(|text| text.to_string_lossy().parse()).transpose();
            Ok(given.or(value.map_err(|error| Error::Option(format!("{name}: {error}")))?))
        }
        self.source = parsed(self.source, "SMITAP_SOURCE")?;
        #[cfg(feature = "sim")]
        {
            self.simulation = parsed(self.simulation, "SMITAP_SIM")?;
        }
        if !cfg!(feature = "sim") && variable("SMITAP_SIM").is_some() {
            return Err(Error::MissingFeature { what: "SMITAP_SIM".into(), feature: "sim" });
        }
        self.library = self.library.or_else(|| variable("SMITAP_AMDSMI_LIB").map(PathBuf::from));
        let inherited = variable("SMITAP_DEFINITIONS").filter(|_| !self.ignore_definitions);
        self.definitions = self.definitions.or(inherited.map(PathBuf::from));
        Ok(self)
    }
}
