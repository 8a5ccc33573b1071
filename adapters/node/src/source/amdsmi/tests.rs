use std::collections::BTreeSet;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::Value;
use smitap_core::decode::{Field, Layout};
use smitap_core::{Gap, Key};

use super::library::{LONG_WAIT, SHORT_WAIT};
use super::release::Release;
use super::timed_lock::TimedLock;
use super::{locators, metrics, serves, structs};
use crate::source::sysfs::overdrive;

/// Each release that has a struct, with the struct's size and fields there.
fn reference(name: &str) -> Vec<(Release, Value)> {
    let layouts: Value = serde_json::from_str(include_str!("layouts.json")).unwrap();
    let mut found = Vec::new();
    for form in layouts["structs"][name].as_array().unwrap_or_else(|| panic!("no layout of {name}")) {
        for rocm in form["releases"].as_array().unwrap() {
            let version = layouts["releases"][rocm.as_str().unwrap()].as_str().unwrap();
            let mut numbers = version.split('.').map(|number| number.parse().unwrap());
            let release = Release::reporting(std::array::from_fn(|_| numbers.next().unwrap_or(0)));
            assert!(release.rocm.is_some(), "{version}");
            found.push((release, form.clone()));
        }
    }
    found
}

/// A field's offset, the width of an element (of all of it, for a string) and the number of elements.
fn field(form: &Value, name: &str) -> Option<(u16, u16, u16)> {
    let field = form["fields"].get(name)?;
    let kind = field[1].as_str().unwrap();
    let (element, count) = kind.trim_end_matches(']').split_once('[').unwrap_or((kind, "1"));
    let number = |text: &str| text.trim_start_matches(char::is_alphabetic).parse::<u16>().unwrap();
    let (width, count) = match element {
        "char" => (number(count), 1),
        "bool" => (1, 1),
        "ptr" => (8, 1),
        _ if element.starts_with("struct") => (number(element), number(count)),
        _ => (number(element) / 8, number(count)),
    };
    Some((field[0].as_u64().unwrap() as u16, width, count))
}

#[test]
fn every_struct_has_the_layout_of_its_release() {
    for (name, sizes, members) in structs::ALL {
        for (release, form) in reference(name) {
            assert_eq!(
                release.size(sizes),
                form["size"].as_u64().map(|size| size as usize),
                "{name} in {release:?}"
            );
            for (member, places) in *members {
                let expected = field(&form, member).map(|(offset, width, _)| (offset, width));
                assert_eq!(release.select(places), expected, "{name}.{member} in {release:?}");
            }
        }
    }
}

#[test]
fn the_metrics_struct_has_the_layout_of_its_release() {
    for (release, form) in reference("gpu_metrics") {
        let (size, mut layout) = (form["size"].as_u64().unwrap() as usize, Layout::EMPTY);
        metrics::describe(size, None, &mut layout).unwrap();
        assert_eq!(usize::from(layout.size), size);
        for &ours in Field::ALL {
            let name = match ours {
                Field::curr_socket_power => "current_socket_power",
                Field::mem_max_bandwidth => "vram_max_bandwidth",
                _ => ours.name(),
            };
            let names =
                [format!("{name}s"), format!("{name}_stacks"), format!("xcp_stats[0].{name}"), name.into()];
            let slot = layout.slot(ours);
            let placed = (slot.count > 0).then_some((slot.offset, slot.width.into(), slot.count.into()));
            assert_eq!(placed, names.iter().find_map(|name| field(&form, name)), "{name} in {release:?}");
        }
        let driver = Layout::of(smitap_core::decode::TableFile::Device, [1, 6]);
        metrics::describe(size, driver, &mut layout).unwrap();
        assert_eq!(layout.partition_stride, field(&form, "xcp_stats").unwrap().1);
        assert!(field(&form, "apu_metrics").is_none_or(|(offset, ..)| usize::from(offset) + 8 == size));
    }
    assert_eq!(metrics::describe(4744, None, &mut Layout::EMPTY.clone()), Err(Gap::Unsupported));
}

#[test]
fn a_release_is_told_from_its_four_words() {
    for (words, version, rocm) in [
        ([24, 7, 1, 0], [24, 7, 1], Some("6.3")),
        ([25, 1, 0, 0], [25, 1, 0], Some("6.3")),
        ([25, 25, 3, 0], [25, 3, 0], Some("6.4.0")),
        ([25, 25, 5, 1], [25, 5, 1], Some("6.4.2 to 6.4.4")),
        ([26, 4, 0, 0xdead], [26, 4, 0], Some("7.13")),
        ([27, 1, 0, 0], [27, 1, 0], Some("10.1")),
        ([24, 6, 3, 0], [24, 6, 3], None),
        ([27, 2, 0, 0], [27, 2, 0], Some("10.2")),
        ([27, 5, 0, 0], [27, 5, 0], Some("10.2")),
        ([28, 0, 0, 0], [28, 0, 0], None),
        ([26, 100, 0, 0], [26, 100, 0], None),
        ([u32::MAX; 4], [u32::MAX; 3], None),
    ] {
        let release = Release::reporting(words);
        assert_eq!((release.version, release.rocm), (version, rocm));
    }
}

#[test]
fn an_unknown_version_gets_no_struct_that_has_ever_changed() {
    let [older, newer] = [[24, 6, 0, 0], [28, 0, 0, 0]].map(Release::reporting);
    assert_eq!([older, newer].map(|release| release.size(structs::VRAM)), [None, None]);
    assert_eq!([older, newer].map(|release| release.size(structs::FREQUENCIES)), [None, Some(280)]);
    assert!(older.size(structs::NUMBERS).is_some());
}

#[test]
fn the_backend_serves_every_name_that_papi_reads_from_the_library() {
    let unbound: BTreeSet<_> = include_str!("../../../../../tests/papi-reference/events.tsv")
        .lines()
        .skip(1)
        .filter(|line| !line.contains("amdsmi_get_gpu_process_list"))
        .map(|line| {
            let [pattern, indices, ..] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let names = expand(pattern, indices);
            let keys: Vec<_> = names
                .iter()
                .map(|name| Key::parse(name).unwrap_or_else(|error| panic!("{name}: {error}")))
                .collect();
            (pattern, keys.into_iter().all(serves))
        })
        .filter_map(|(pattern, served)| (!served).then_some(pattern))
        .collect();
    // smitap answers these itself, for both backends, or reads them under their plain names.
    let above = [
        "NUMDevices",
        "energy_resolution",
        "power_sensor_average_watts_sensor={s}",
        "power_sensor_current_watts_sensor={s}",
        "power_sensor_limit_watts_sensor={s}",
        "power_sensor_socket_microwatts_sensor={s}",
        "thermal_throttle_events",
    ];
    assert_eq!(unbound, above.into());
}

/// The names of a pattern: every word of an index that lists words, and 1 for a number.
fn expand(pattern: &str, indices: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once('{') else { return vec![pattern.into()] };
    let (index, after) = rest.split_once('}').unwrap();
    let listed =
        indices.split([';', ':']).find_map(|part| part.trim().strip_prefix(index)?.strip_prefix('='));
    let list = listed.map_or("", |list| list.split(' ').next().unwrap());
    let values: Vec<String> = match list.split_once("..") {
        Some((first, last)) if first.starts_with(char::is_uppercase) => vec![first.into(), last.into()],
        None if list.contains(',') => list.split(',').map(Into::into).collect(),
        _ => vec!["1".into()],
    };
    values.iter().flat_map(|value| expand(&format!("{before}{value}{after}"), indices)).collect()
}

#[test]
fn the_overdrive_file_gives_ranges_limits_and_the_curve() {
    let file = b"OD_SCLK:\n0: 800Mhz\n1: 2000Mhz\nOD_MCLK:\n1: 875MHz\nOD_VDDC_CURVE:\n0: 800MHz 711mV\n\
        1: 1400MHz 802mV\n2: 2000MHz 1093mV\n\0\0OD_RANGE:\nSCLK:     700Mhz       2200Mhz\n\
        VDDC_CURVE_SCLK[0]:  810Mhz 2110Mhz\nVDDC_CURVE_VOLT[0]: 720mV 1210mV\n\
        VDDC_CURVE_SCLK[1]:  820Mhz 2120Mhz\nVDDC_CURVE_VOLT[1]: 730mV 1220mV\n";
    let at = |first, second| locators::pack([first, second, 0]);
    let settings = [at(0, 0), at(0, 1), at(1, 0), at(1, 1)].map(|indices| overdrive::setting(file, indices));
    assert_eq!(settings, [Ok(800), Ok(2000), Err(Gap::Unsupported), Ok(875)]);
    assert_eq!(
        [at(0, 1), at(1, 0)].map(|indices| overdrive::limit(file, indices)),
        [Ok(2200), Err(Gap::Unsupported)]
    );
    assert_eq!([overdrive::point::<0>(file, 1), overdrive::point::<1>(file, 2)], [Ok(1400), Ok(1093)]);
    assert_eq!(overdrive::region_count(file, 0), Ok(2));
    assert_eq!(
        [overdrive::region::<0>(file, at(0, 1)), overdrive::region::<1>(file, at(1, 0))],
        [Ok(820), Ok(1210)]
    );
    assert_eq!(overdrive::setting(b"OD_SCLK:\n0: fast\n", at(0, 0)), Err(Gap::Malformed));
}

#[test]
fn cpu_power_is_in_milliwatts_whichever_form_the_library_gives() {
    for bytes in [
        (215_000u64 | !0 << 32).to_ne_bytes(),
        (215u64 | !0 << 32).to_ne_bytes(),
        215f64.to_ne_bytes(),
        215_000f64.to_ne_bytes(),
    ] {
        assert_eq!(locators::milliwatts(&bytes, locators::place(0, 8)), Ok(215_000));
    }
}

#[test]
fn callers_behind_a_stuck_one_give_up_and_come_back_after_it() {
    let (timed_lock, limit) = (TimedLock::new(0), Duration::from_millis(50));
    let (held, wait) = mpsc::channel();
    let (release, released) = mpsc::channel();
    std::thread::scope(|scope| {
        let timed_lock = &timed_lock;
        scope.spawn(move || {
            let mut pass = timed_lock.enter(limit, LONG_WAIT).unwrap();
            held.send(()).unwrap();
            released.recv().unwrap();
            *pass.inner = 7;
        });
        wait.recv().unwrap();
        assert_eq!(timed_lock.enter(limit, LONG_WAIT).err(), Some(Gap::Busy));
        release.send(()).unwrap();
    });
    assert_eq!(*timed_lock.enter(limit, LONG_WAIT).unwrap().inner, 7);
}

#[test]
fn callers_take_turns() {
    let timed_lock = TimedLock::new(0);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..500)
                    .for_each(|_| *timed_lock.enter(Duration::from_secs(60), LONG_WAIT).unwrap().inner += 1)
            });
        }
    });
    assert_eq!(*timed_lock.enter(Duration::ZERO, LONG_WAIT).unwrap().inner, 2000);
}

#[test]
fn a_caller_in_haste_gives_up_before_the_holder_is_stuck() {
    let (timed_lock, day) = (TimedLock::new(()), Duration::from_secs(86_400));
    let _held = timed_lock.enter(day, LONG_WAIT).unwrap();
    assert_eq!(timed_lock.enter(day, SHORT_WAIT).err(), Some(Gap::Busy));
}
