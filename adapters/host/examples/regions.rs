//! The energy of a program's phases. Sleeps stand in for GPU work.
//!
//! `SMITAP_SIM=mi300x:4 SMITAP_OUTPUT=run.pftrace cargo run -p smitap --example regions`

use std::thread::sleep;
use std::time::Duration;

fn main() -> smitap::Result<()> {
    let gpus = smitap::Smitap::open()?;
    let regions = gpus.regions()?;
    // Real code launches its kernels inside the region, and waits for them before it ends.
    let phase = |name, ms| regions.enter(name).map(|_region| sleep(Duration::from_millis(ms)));

    phase("load", 1200)?;
    let solve = regions.enter("solve")?;
    for _ in 0..4 {
        phase("compute", 1300)?;
        phase("exchange", 350)?;
    }
    drop(solve);
    phase("write", 900)?;

    for region in regions.totals()? {
        let joules = region.energy.joules().map_or("unknown".into(), |joules| format!("{joules:.1} J"));
        println!("{}: {joules}, {}", region.name, region.energy.quality());
    }
    regions.finish()
}
