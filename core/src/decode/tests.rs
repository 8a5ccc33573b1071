use proptest::prelude::*;

use super::*;
use crate::{Gap, seeded};

fn tagged(entries: &[(u64, u64, &[u8], u64)]) -> Vec<u8> {
    let mut bytes = vec![0, 0, 1, 9, entries.len() as u8, 0, 0, 0];
    for (id, kind, values, count) in entries {
        bytes.extend((kind << 20 | id << 10 | count).to_le_bytes());
        bytes.extend(*values);
    }
    let size = bytes.len() as u16;
    bytes[..2].copy_from_slice(&size.to_le_bytes());
    bytes
}

#[test]
fn a_tagged_table_is_read_in_any_order_and_width_past_unknown_ids() {
    let bytes = tagged(&[(900, 0, &[1, 2, 3], 3), (3, 4, &[8, 2, 0, 0], 1), (0, 3, &[0xfb, 0xff], 1)]);
    let mut decoder = Decoder::NEW;
    let table = decoder.decode(TableFile::Device, &bytes).unwrap();
    assert_eq!(table.get(Field::curr_socket_power), Ok(520));
    assert_eq!(table.get(Field::temperature_hotspot), Ok(-5));
    assert_eq!(table.get(Field::energy_accumulator), Err(Gap::Unsupported));
}

#[test]
fn a_decoder_follows_tags_that_change_under_the_same_header() {
    let (watts, degrees) = ((3, 2, &[8, 2][..], 1), (0, 2, &[60, 0][..], 1));
    let mut decoder = Decoder::NEW;
    for entries in [[watts, degrees], [watts, degrees], [degrees, watts]] {
        let bytes = tagged(&entries);
        let table = decoder.decode(TableFile::Device, &bytes).unwrap();
        assert_eq!(
            [Field::curr_socket_power, Field::temperature_hotspot].map(|f| table.get(f)),
            [Ok(520), Ok(60)]
        );
    }
    let mut cut = tagged(&[degrees, watts]);
    cut[0] -= 1;
    assert_eq!(decoder.decode(TableFile::Device, &cut).err(), Some(Gap::Malformed));
}

#[test]
fn all_ones_is_missing_at_the_firmwares_width_too() {
    let bytes = tagged(&[(40, 4, &[0xff, 0xff, 0, 0], 1), (9, 6, &[0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0], 1)]);
    let mut decoder = Decoder::NEW;
    let table = decoder.decode(TableFile::Device, &bytes).unwrap();
    assert_eq!(table.get(Field::gfx_busy_inst), Err(Gap::Unsupported));
    assert_eq!(table.get(Field::accumulation_counter), Err(Gap::Unsupported));
}

#[test]
fn a_cut_table_or_an_unknown_version_is_malformed() {
    let mut whole = vec![0; 120];
    whole[..4].copy_from_slice(&[120, 0, 1, 3]);
    let fails =
        |bytes: &[u8]| Decoder::default().decode(TableFile::Device, bytes).err() == Some(Gap::Malformed);
    assert!(!fails(&whole));
    for length in [0, 2, 20, 100, 119] {
        assert!(fails(&whole[..length]));
    }
    for header in [[120, 0, 1, 99], [120, 0, 9, 3], [104, 0, 1, 3], [120, 0, 1, 9]] {
        whole[..4].copy_from_slice(&header);
        assert!(fails(&whole));
    }
    assert!(fails(&tagged(&[(3, 2, &[1, 2], 2)])), "values reach past the end");
    for text in ["", "\n", "N/A\n", "12 34\n", "1x\n", "99999999999999999999999\n"] {
        assert_eq!(text::number(text.as_bytes(), 0), Err(Gap::Malformed), "{text:?}");
    }
}

#[test]
fn numbers_and_speeds_parse_as_the_driver_writes_them() {
    assert_eq!(text::number(b"-273150\n\0\0", 0), Ok(-273_150));
    assert_eq!(text::number(b"0x74a1\n", 0), Ok(0x74a1));
    assert_eq!(text::link_speed(b"2.5 GT/s PCIe\n", 0), Ok(2500));
    assert_eq!(text::link_speed(b"8 GT/s\n", 0), Ok(8000));
    assert_eq!(text::link_generation(b"32.0 GT/s PCIe\n", 0), Ok(5));
    assert_eq!(text::link_speed(b"Unknown\n", 0), Err(Gap::Unsupported));
    assert_eq!(text::hash(b"AMD"), 193_450_391, "what PAPI reads for board_manufacturer_hash");
}

#[test]
fn deep_sleep_is_the_current_level_and_shifts_no_other() {
    let file = b"S: 19Mhz *\n0: 615Mhz\n1: 800Mhz\n";
    assert_eq!([levels::current(file, 0), levels::sleep(file, 0)], [Ok(19); 2]);
    assert_eq!(
        [levels::level(file, 0), levels::bound(file, 0), levels::bound(file, 1)],
        [Ok(615), Ok(615), Ok(800)]
    );
    assert_eq!((levels::count(file, 0), levels::level(file, 2)), (Ok(2), Err(Gap::Unsupported)));
}

#[test]
fn levels_keep_their_numbers_when_deep_sleep_shifts_the_labels() {
    let file = b"S: 95Mhz *\n1: 500Mhz \n2: 2100Mhz \n";
    assert_eq!([0, 1, 2].map(|n| levels::level(file, n)), [Ok(500), Ok(2100), Err(Gap::Unsupported)]);
    assert_eq!(levels::last_number(file, 0), Ok(1));
}

#[test]
fn level_lists_without_a_star_or_with_a_line_between_the_ends() {
    assert_eq!(levels::current(b"0: 300Mhz \n1: 1900Mhz \n", 0), Err(Gap::Unsupported));
    assert_eq!(levels::bound(b"0: 500Mhz\n1: 31Mhz *\n2: 2219Mhz\n", 0), Ok(500));
    assert_eq!(levels::count(b"0: 500Mhz\ngarbage\n", 0), Err(Gap::Malformed));
    let link = b"0: 2.5GT/s, x1 310Mhz \n1: 16.0GT/s, x16 619Mhz *\n";
    assert_eq!((levels::link_rate(link, 0), levels::link_lanes(link, 0)), (Ok(16_000), Ok(16)));
}

#[test]
fn a_clock_between_levels_is_current_and_is_no_level() {
    let file = b"2: 400Mhz \n3: 1067Mhz \n   1066Mhz *\n";
    assert_eq!([levels::current(file, 0), levels::count(file, 0)], [Ok(1066), Ok(2)]);
    assert_eq!([levels::bound(file, 0), levels::bound(file, 1)], [Ok(400), Ok(1067)]);
    assert_eq!([levels::current_number(file, 0), levels::sleep(file, 0)], [Err(Gap::Unsupported); 2]);
    assert_eq!(levels::current(b"0: 400Mhz\nfastMhz *\n", 0), Err(Gap::Malformed));
}

#[test]
fn profiles_parse_as_rows_and_as_columns() {
    let rows = b"NUM MODE_NAME UP DOWN\n 0 BOOTUP_DEFAULT: - -\n 1 3D_FULL_SCREEN *: 0 100\n 2 VR: 10 0\n";
    assert_eq!((levels::profile_count(rows, 0), levels::profile_in_use(rows, 0)), (Ok(3), Ok(0x20)));
    let columns = b"     0 BOOTUP_DEFAULT  1 COMPUTE*  2 WINDOW_3D\nGfx_FPS 0 0 0\n";
    assert_eq!((levels::profile_count(columns, 0), levels::profile_in_use(columns, 0)), (Ok(3), Ok(0x8)));
}

#[test]
fn error_counts_and_bad_pages() {
    let blocks = b"ue: 1\nce: 100\nde: 40\n\x0cue: 2\nce: 200\n\x0c";
    assert_eq!([0, 1, 2].map(|class| ras::error_total(blocks, class)), [Ok(300), Ok(3), Ok(40)]);
    assert_eq!(ras::error_count(b"\n", 2), Err(Gap::Malformed));
    assert_eq!(ras::error_total(b"ue: 1\nce: 1\n\x0cQuery currently inaccessible\n\x0c", 0), Err(Gap::Busy));
    let pages = b"0x00000001 : 0x00001000 : R\n0x000000a2 : 0x00001000 : P\n";
    assert_eq!([ras::bad_page_count(pages, 0), ras::bad_page_count(pages, 1)], [Ok(2), Ok(1)]);
    assert_eq!(
        [4, 5, 6, 8].map(|at| ras::bad_page_part(pages, at)),
        [Ok(0xa2), Ok(4096), Ok(1), Err(Gap::Unsupported)]
    );
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_table_that_decodes_holds_all_of_its_fields(
        version in (1..4u8, 0..10u8), size in prop::sample::select(&[80u16, 120, 264, 1664, 3872][..]), fill in any::<u8>(),
    ) {
        let mut bytes = vec![fill; size.into()];
        bytes[..4].copy_from_slice(&[size as u8, (size >> 8) as u8, version.0, version.1]);
        if let Ok(table) = Decoder::default().decode(TableFile::Device, &bytes) {
            for (&field, element) in Field::ALL.iter().flat_map(|field| [0, 7, 39].map(|element| (field, element))) {
                prop_assert_ne!(table.element(field, element, Place { partition: 7, first_xcd: 0 }), Err(Gap::Malformed));
            }
        }
    }

    #[test]
    fn a_printed_number_parses_back(number in any::<i64>()) {
        prop_assert_eq!(text::number(format!("{number}\n").as_bytes(), 0), Ok(number));
    }

    #[test]
    fn a_level_in_use_is_among_the_files_numbers(file in "([0-2S]: [0-9]{1,4}(Mhz|GT/s)?( \\*)?\n){0,4}") {
        if let Ok(megahertz) = levels::current(file.as_bytes(), 0) {
            let starred = format!("{megahertz}Mhz *");
            prop_assert!(file.contains(&starred));
        }
    }
}
