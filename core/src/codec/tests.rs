use proptest::prelude::*;

use super::*;
use crate::seeded;

#[test]
fn every_name_survives_the_round_trip() {
    for key in Key::all() {
        let name = key.to_string();
        assert_eq!(Key::parse(&name), Ok(key), "{name} is shadowed by an earlier row");
        for device in [None, Some(0), Some(127)] {
            assert_eq!(key.on(device).and_then(Code::decode), Some((key, device)));
        }
        let description = key.description().to_string();
        assert!(description.ends_with('.') && !description.contains('{'), "{description}");
    }
}

#[test]
fn rows_fit_their_codes_and_patterns() {
    for metric in Metric::ALL {
        let (row, pattern) = (metric.row(), metric.pattern());
        assert!(row.variants() <= 1 << INDEX_BITS && row.axes.len() <= MAX_AXES, "{pattern}");
        assert_eq!(pattern.matches("{}").count(), row.axes.len(), "{pattern}");
        assert!(pattern.is_ascii() && metric.about().is_ascii());
    }
    assert!(Key::all().last().and_then(|key| key.on(None)).is_some_and(|code| code.0 < 1 << 31));
}

#[test]
fn case_spaces_and_prefix_do_not_matter() {
    assert_eq!(split_name("  AMD_SMI:::Power : Device = 3\r\n"), Ok(("Power", Selector::Device(3))));
    let key = Key::parse("TEMP_CRITICAL_HYST_SENSOR=2").unwrap();
    assert_eq!((key.metric(), key.word(0), key.indices()[1]), (Metric::TempLimit, "critical_hyst", 2));
    assert_eq!(Key::parse("mem_usage_vram").unwrap().to_string(), "mem_usage_VRAM");
}

#[test]
fn a_point_may_stand_for_any_equals_sign() {
    for key in Key::all() {
        assert_eq!(Key::parse(&key.to_string().replace('=', ".")), Ok(key));
    }
    for name in ["power:device=3", "power:visible=0", "power:pci=0000:05:00.0"] {
        assert_eq!(split_name(&name.replace('=', ".")).unwrap(), split_name(name).unwrap());
    }
    assert!(split_name("power:device.0:device.1").is_err() && split_name("power:device.0:device=1").is_err());
}

#[test]
fn addresses_parse_with_and_without_a_domain() {
    let address = PciAddress { domain: 1, bus: 0xc5, device: 0, function: 2 };
    assert_eq!(split_name("power:pci=0001:C5:00.2"), Ok(("power", Selector::Pci(address))));
    assert_eq!(PciAddress::parse("c5:00.2"), Some(PciAddress { domain: 0, ..address }));
    assert_eq!(address.to_string(), "0001:c5:00.2");
}

#[test]
fn a_malformed_name_is_refused_with_the_part_at_fault() {
    for (name, error) in [
        ("power:device=0:device=1", NameError::Repeated("device=1")),
        ("power:pci=0000:05:00.0:visible=1", NameError::Repeated("visible=1")),
        ("power:device=-0", NameError::Number("device=-0")),
        ("power:device=+1", NameError::Number("device=+1")),
        ("power:device=1x", NameError::Number("device=1x")),
        ("power:device=", NameError::Number("device=")),
        ("power:device=99999999999", NameError::Number("device=99999999999")),
        ("power:pci=05:20.0", NameError::Address("pci=05:20.0")),
        ("power:gpu=1", NameError::Qualifier("gpu=1")),
        ("power:", NameError::Qualifier("")),
        ("nvml:::power", NameError::Component("nvml")),
        (":device=0", NameError::Empty),
        (&"x".repeat(257), NameError::TooLong(257)),
    ] {
        assert_eq!(split_name(name), Err(error));
    }
    assert_eq!(Key::parse("temp_current_sensor=8"), Err(NameError::Index("8", 8)));
    assert_eq!(Key::parse("temp_current_sensor=1x"), Err(NameError::Unknown("temp_current_sensor=1x")));
}

#[test]
fn a_listing_leaves_a_list_at_its_first_missing_entry() {
    let after = |name| Key::parse(name).unwrap().next_after_missing().unwrap().to_string();
    assert_eq!(after("clk_freq_sys_level_3"), "clk_freq_gfx_level_0");
    assert_eq!(after("temp_current_sensor=0"), "temp_current_sensor=1");
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn any_text_parses_or_is_refused(text in "(amd_smi:::)?[a-zA-Z_=0-9é ]{0,24}(:[a-z]{0,7}=[-0-9a-f:.]{0,12}){0,2}") {
        if let Ok((name, _)) = split_name(&text) {
            prop_assert!(text.contains(name) && !name.contains(':'));
        }
    }

    #[test]
    fn a_number_that_decodes_encodes_back(number in any::<u32>(), shift in 0..8u32) {
        let code = Code(number >> shift & !0x003f_f000);
        if let Some((key, device)) = code.decode() {
            prop_assert_eq!(key.on(device), Some(code));
        }
    }
}
