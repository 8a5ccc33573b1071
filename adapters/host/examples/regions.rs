//! The energy of a program's phases. Sleeps stand in for GPU work, and a simulated node draws the power of each phase.
//!
//! `SMITAP_SIM=mi300x:4 SMITAP_OUTPUT=run.pftrace cargo run -p smitap --example regions`

use std::thread::sleep;
use std::time::Duration;

fn main() -> smitap::Result<()> {
    let gpus = smitap::Smitap::open()?;
    let regions = gpus.regions()?;
    // Real code launches its kernels inside the region, and waits for them before it ends.
    let phase = |name, watts, ms| -> smitap::Result<()> {
        let _region = regions.enter(name)?;
        if let Some(simulation) = gpus.simulation() {
            gpus.visible()?.into_iter().try_for_each(|device| simulation.set_load(device, watts))?;
        }
        sleep(Duration::from_millis(ms));
        Ok(())
    };

    phase("load", 220.0, 1200)?;
    let solve = regions.enter("solve")?;
    for _ in 0..4 {
        phase("compute", 700.0, 1300)?;
        phase("exchange", 320.0, 350)?;
    }
    drop(solve);
    phase("write", 160.0, 900)?;

    for region in regions.totals()? {
        let joules = region.energy.joules().map_or("unknown".into(), |joules| format!("{joules:.1} J"));
        println!("{}: {joules}, {}", region.name, region.energy.quality());
    }
    regions.finish()
}
