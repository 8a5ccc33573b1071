//! Reads three events once: `SMITAP_SIM=mi300x cargo run --example read`.

fn main() -> smitap::Result<()> {
    let node = smitap::Smitap::open()?;
    let names = ["power:device=0", "energy:device=0", "temperature:device=0"];
    let mut set = node.set(&names)?;
    for (name, reading) in names.iter().zip(set.read()) {
        println!("{name} = {reading}");
    }
    Ok(())
}
