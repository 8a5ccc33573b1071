//! How to measure regions.

use std::path::PathBuf;
use std::time::Duration;

use smitap_node::error::{Error, Result};
use smitap_node::os::env::variable;

/// How to measure regions.
#[derive(Clone, Debug)]
pub struct RegionOptions {
    /// A list of devices such as `0,1,5-7`, `all` or `local`. The default is `SMITAP_GPUS`, or else the job's GPUs.
    pub gpus: Option<String>,
    /// The time between samples: `SMITAP_INTERVAL`, or else zero, which means 10 ms with a trace and 250 ms without.
    /// Tables are also read at the edges. Under `smitap stat` or `smitap record`, a program that writes no trace of its
    /// own uses that command's samples.
    pub period: Duration,
    /// Whether each edge takes a sample of its own and waits for it, in place of interpolating.
    pub exact: bool,
    /// A file for a trace, with the placeholders of [`Launch::output_path`](smitap_node::os::launch::Launch::output_path).
    /// The default is `SMITAP_OUTPUT`.
    pub output: Option<PathBuf>,
}

impl Default for RegionOptions {
    fn default() -> Self {
        // A variable that cannot be used is refused when the regions start.
        let period = Self::inherited_period().ok().flatten().unwrap_or_default();
        Self { gpus: None, period, exact: false, output: None }
    }
}

impl RegionOptions {
    /// The period that the program or the environment has chosen, if either has.
    pub(super) fn chosen_period(&self) -> Result<Option<Duration>> {
        let inherited = Self::inherited_period()?;
        Ok(Some(self.period).filter(|period| !period.is_zero()).or(inherited))
    }

    /// The period that `SMITAP_INTERVAL` gives, if it is set.
    pub fn inherited_period() -> Result<Option<Duration>> {
        let Some(text) = variable("SMITAP_INTERVAL") else { return Ok(None) };
        let refusal =
            |_| Error::Option(format!("SMITAP_INTERVAL is {text:?}, not a time such as 10ms or 0.5s"));
        humantime::parse_duration(text.to_string_lossy().trim()).map(Some).map_err(refusal)
    }
}
