//! Dumps: any text is refused, or gives a node on which discovery and every read work.

use smitap::Simulation;

pub fn seeds() -> Vec<Vec<u8>> {
    ["mi300x:1", "mi250x:2", "radeon:1"]
        .map(|model| super::simulated(model).1.dump().unwrap().into_bytes())
        .into()
}

pub fn check(bytes: &[u8]) {
    let Ok(simulation) = Simulation::from_dump(&String::from_utf8_lossy(bytes)) else { return };
    let Ok(node) = super::open(&simulation) else { return };
    let devices = node.devices();
    for (index, device) in devices.iter().enumerate() {
        assert!(device.index == index && devices[device.package_owner].package == device.package);
    }
    for sample in node.read_all().unwrap() {
        if let Some((key, value)) = sample.event.key().zip(sample.reading.value()) {
            assert!(key.row().unit.admits(value), "{sample:?}");
        }
    }
}
