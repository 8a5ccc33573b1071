//! The decoder's layouts against the driver's structs, as a C compiler lays them out.

use serde_json::Value;
use smitap_core::decode::{Decoder, Field, Layout, Place, TableFile};

fn reference() -> Value {
    serde_json::from_str(include_str!("../data/driver-layouts.json")).unwrap()
}

/// Offset, width and count of a struct's member.
fn member(structure: &Value, name: &str) -> Option<(u64, u64, u64)> {
    let kind = structure["fields"].get(name)?[1].as_str()?.trim_end_matches(']');
    let (bits, count) = kind.split_once('[').unwrap_or((kind, "1"));
    Some((structure["fields"][name][0].as_u64()?, bits[1..].parse::<u64>().ok()? / 8, count.parse().ok()?))
}

#[test]
fn every_fixed_version_has_its_fields_where_the_driver_puts_them() {
    let (reference, mut versions) = (reference(), 0);
    for (name, structure) in reference["structs"].as_object().unwrap() {
        let (file, version) = match name.rsplit_once("_v") {
            Some(("gpu_metrics", version)) => (TableFile::Device, version.as_bytes()),
            Some(("amdgpu_partition_metrics", version)) => (TableFile::Partition, version.as_bytes()),
            _ => continue,
        };
        let layout = Layout::of(file, [version[0] - b'0', version[2] - b'0']).expect(name);
        assert_eq!(structure["size"], layout.size, "{name}");
        let blocks = structure["fields"].get("xcp_stats").map(|blocks| {
            (
                blocks[0].as_u64().unwrap(),
                &reference["structs"][blocks[1].as_str().unwrap().trim_end_matches("[8]")],
            )
        });
        assert_eq!(
            blocks.map_or(0, |(_, block)| block["size"].as_u64().unwrap()),
            u64::from(layout.partition_stride)
        );
        for &field in Field::ALL {
            let driver_name = if field.name().starts_with("apu_") {
                field.name().replace("apu_", "average_")
            } else {
                field.name().into()
            };
            let in_block = || {
                blocks.and_then(|(start, block)| {
                    member(block, &driver_name).map(|(at, width, count)| (start + at, width, count))
                })
            };
            let expected = member(structure, &driver_name).or_else(in_block);
            let slot = layout.slot(field);
            // These have one meaning in version 1 and another, or no sure one, on an APU.
            let by_family = ["average_socket_power", "average_gfx_activity", "average_mm_activity"]
                .contains(&driver_name.as_str());
            let found = (slot.count > 0).then(|| (slot.offset.into(), slot.width.into(), slot.count.into()));
            let may_lack = by_family && (version[0] != b'1' || field.name().starts_with("apu_"));
            assert!(
                found == expected || may_lack && found.is_none(),
                "{name}.{driver_name}: {found:?}, not {expected:?}"
            );
        }
        versions += 1;
    }
    assert_eq!(versions, 16);
}

#[test]
fn every_id_of_a_tagged_table_is_the_drivers() {
    for (name, id) in reference()["attribute_ids"].as_object().unwrap() {
        let field = *Field::ALL.iter().find(|field| field.name() == name).expect(name);
        for (file, minor) in [(TableFile::Device, 9), (TableFile::Partition, 1)] {
            let tag = 2 << 20 | id.as_u64().unwrap() << 10 | 2;
            let bytes = [&[20, 0, 1, minor, 1, 0, 0, 0][..], &tag.to_le_bytes(), &[7, 0, 9, 0]].concat();
            assert_eq!(
                Decoder::default().decode(file, &bytes).unwrap().element(field, 1, Place::default()),
                Ok(9),
                "{name}"
            );
        }
    }
}
