//! Event names: any text is refused with a printable message, or goes name → code → name unchanged.

use std::sync::LazyLock;

use smitap::Smitap;
use smitap_core::decode::text::hash;
use smitap_core::{Code, Key, Metric, split_name};

static NODE: LazyLock<Smitap> = LazyLock::new(|| super::simulated("mi250x:4").1);

pub fn seeds() -> Vec<Vec<u8>> {
    let qualifiers = ["", ":device=3", ":pci=0000:05:00.0", ":visible=1", ":device=1:device=2"];
    let name = |(metric, qualifier): (&Metric, &&str)| format!("{}{qualifier}", Key::first_of(*metric));
    let names = Metric::ALL.iter().zip(qualifiers.iter().cycle()).map(name);
    let respelled = [" AMD_SMI:::Power : Device = 0 ", "temp_current_sensor.1:device.0"];
    names.chain(respelled.map(String::from)).map(String::into_bytes).collect()
}

/// What two spellings of one name have in common. They may differ in case, in leading zeros, and in a `.` for a `=`.
fn letters(name: &str) -> String {
    name.to_ascii_lowercase().replace('0', "").replace('.', "=")
}

pub fn check(bytes: &[u8]) {
    if let Some(code) = bytes.first_chunk().map(|number| Code(u32::from_le_bytes(*number)))
        && let Some((key, device)) = code.decode()
    {
        assert_eq!(Key::parse(&key.to_string()).unwrap().on(device), Some(code));
    }
    let Ok(text) = str::from_utf8(bytes) else { return };
    if let Ok((name, _)) = split_name(text)
        && let Ok(key) = Key::parse(name)
    {
        assert_eq!(key.on(None).and_then(Code::decode), Some((key, None)));
        assert_eq!(letters(&key.to_string()), letters(name));
        assert!(!key.description().to_string().contains(['{', '}']));
    }
    // The search for the nearest names costs as much as a thousand lookups, so few unknown names get one.
    let unknown = split_name(text).is_ok_and(|(name, _)| Key::parse(name).is_err());
    if unknown && hash(bytes) % 251 != 0 {
        return;
    }
    match NODE.event(text) {
        Ok(event) => {
            assert_eq!(NODE.event(&event.to_string()).unwrap(), event);
            assert!(event.code().is_none_or(|code| NODE.event_of(code).unwrap() == event));
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}
