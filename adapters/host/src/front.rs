//! [`Smitap`], which joins the reading side, the simulation and regions.

#[cfg(feature = "record")]
use std::sync::Arc;

use smitap_node::error::Result;
use smitap_node::event::names::Names;
use smitap_node::gpus::{Gpus, gpus_of};
use smitap_node::os::files::Files;
use smitap_node::source::node::Node;
#[cfg(feature = "record")]
use smitap_trace::region::{LazyRegions, RegionOptions, Regions};

use crate::options::Options;

/// The GPUs of this machine, or of a simulated one. Clones share what was found, and any thread may use one.
///
/// Devices, events, sets, samplers and controls are the methods of [`Gpus`], to which it dereferences.
#[derive(Clone)]
pub struct Smitap {
    gpus: Gpus,
    #[cfg(feature = "sim")]
    simulation: Option<smitap_sim::Simulation>,
    #[cfg(feature = "record")]
    regions: Arc<LazyRegions>,
}

impl Smitap {
    /// Finds the GPUs, with the options that the environment gives.
    pub fn open() -> Result<Self> {
        Self::open_with(&Options::default())
    }

    /// Finds the GPUs. It wakes no GPU, starts no thread and writes no file, and only the source `amdsmi` loads the library.
    #[inline(never)]
    pub fn open_with(options: &Options) -> Result<Self> {
        let options = options.clone().or_environment()?;
        let files = Files { simulation: options.virtual_files(), log: None };
        let node = Node::open(options.source.unwrap_or_default(), options.library, files)?;
        let gpus = gpus_of(Names::new(node, options.definitions.as_deref(), &options.defines)?);
        Ok(Self {
            #[cfg(feature = "record")]
            regions: Arc::new(LazyRegions::new(&gpus, options.ignore_output)),
            #[cfg(feature = "sim")]
            simulation: options.simulation,
            gpus,
        })
    }

    /// The simulated node that stands in for the GPUs, if one does. A program can [set its load](crate::Simulation::set_load).
    #[cfg(feature = "sim")]
    pub fn simulation(&self) -> Option<&smitap_sim::Simulation> {
        self.simulation.as_ref()
    }

    /// The driver's files as smitap reads them now, without serial numbers or unique ids.
    /// [`Simulation::from_dump`](crate::Simulation::from_dump) replays the text.
    #[cfg(feature = "sim")]
    pub fn dump(&self) -> Result<String> {
        smitap_sim::dump::take(self)
    }
}

#[cfg(feature = "record")]
impl Smitap {
    /// The node's regions. The first call starts a sampler with the default [`RegionOptions`], and the trace that
    /// `SMITAP_OUTPUT` asks for, which lasts until the last clone is dropped.
    ///
    /// ```
    /// # let options = smitap::Options::default().simulation("mi300x:2".parse()?);
    /// let gpus = smitap::Smitap::open_with(&options)?;
    /// let regions = gpus.regions()?;
    /// let solve = regions.enter("solve")?;
    /// std::thread::sleep(std::time::Duration::from_millis(50));
    /// let call = regions.measure(&solve.end()?)?;
    /// println!("{:?} J, {}", call.energy.joules(), call.energy.quality());
    /// # assert!(call.energy.joules() > Some(10.0));
    /// # Ok::<(), smitap::Error>(())
    /// ```
    #[inline]
    pub fn regions(&self) -> Result<&Regions> {
        self.regions.regions()
    }

    /// Starts the node's regions with these options. It must come before [`regions`](Self::regions).
    pub fn regions_with(&self, options: &RegionOptions) -> Result<&Regions> {
        self.regions.regions_with(options)
    }

    /// The node's regions, if they have been started.
    #[inline]
    pub fn started_regions(&self) -> Option<&Regions> {
        self.regions.started_regions()
    }
}

impl std::ops::Deref for Smitap {
    type Target = Gpus;

    #[inline]
    fn deref(&self) -> &Gpus {
        &self.gpus
    }
}

impl std::fmt::Debug for Smitap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Smitap").field("source", &self.source()).field("devices", &self.devices()).finish()
    }
}
