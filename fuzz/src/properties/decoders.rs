//! Every decoder: the first byte chooses between the tables and the text files.

use std::sync::LazyLock;

use smitap_core::decode::{Decoder, Field, Layout, Place, TEXT_DECODERS, Table, TableFile, text};
use smitap_core::{
    Backend, Fixed, Gap, Key, Kind, Plan, Reading, Response, Status, TableTraits, table_extractors, violation,
};

const FILES: [TableFile; 2] = [TableFile::Device, TableFile::Partition];
const TEXT: u8 = 0x80;

fn traits(choice: u8) -> TableTraits {
    let partition = choice >> 2 & 7;
    TableTraits { place: Place { partition, first_xcd: partition }, xcds: 1, counts_energy: choice & 2 == 0 }
}

/// The names that a table can feed.
static KEYS: LazyLock<Vec<Key>> =
    LazyLock::new(|| Key::all().filter(|key| table_extractors(*key, traits(0)).next().is_some()).collect());

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (choice, file) in FILES.into_iter().enumerate() {
        for version in (1..4).flat_map(|format| (0..10).map(move |content| [format, content])) {
            let Some(layout) = Layout::of(file, version) else { continue };
            let mut table = [&layout.size.to_le_bytes()[..], &version].concat();
            table.extend((4..layout.size).map(|at| if at % 4 == 0 { at as u8 % 97 } else { 0 }));
            seeds.push([&[choice as u8, 0][..], &table, &table].concat());
        }
    }
    // Version 1.9 with two entries: power in 16 bits, and the energy count in 64.
    let tag = |id: u64, kind: u64| (1 | id << 10 | kind << 20).to_le_bytes();
    let tagged = [&[34, 0, 1, 9, 2, 0, 0, 0][..], &tag(3, 2), &[44, 1], &tag(7, 6), &[9; 8]].concat();
    seeds.push([&[0, 0][..], &tagged, &tagged].concat());
    let files = [
        "-41000\n",
        "hynix\n",
        "16.0 GT/s PCIe\n",
        "S: 19Mhz *\n0: 500Mhz\n1: 2100Mhz\n",
        "0: 2.5GT/s, x8 619Mhz *\n",
        " 0 BOOTUP_DEFAULT:\n 1 COMPUTE*:\n",
        "ue: 1\nce: 2\nde: 3\n\x0c",
        "feature mask: 0x000000ef\n",
        "0x00000001 : 0x00001000 : R\n",
    ];
    seeds.extend(files.map(|file| [&[TEXT, 0], file.as_bytes()].concat()));
    seeds
}

pub fn check(bytes: &[u8]) {
    match *bytes {
        [choice, argument, ref file @ ..] if choice & TEXT != 0 => text_file(file, argument.into()),
        [choice, share, ref tables @ ..] => table_series(tables, choice, share.into()),
        _ => {}
    }
}

fn text_file(file: &[u8], argument: u32) {
    let has_number = file.iter().any(u8::is_ascii_digit) || text::vram_vendor(file, 0).is_ok();
    for decode in TEXT_DECODERS {
        // Only an empty list of bad pages gives a number with nothing to take it from.
        assert!(has_number || !decode(file, argument).is_ok_and(|number| number != 0));
    }
    let line = text::label(file, 0).unwrap_or(b"");
    assert!(!line.contains(&b'\n'));
    if let Some(number) = str::from_utf8(line).ok().and_then(|line| line.parse::<i64>().ok()) {
        assert!(line[0] == b'+' || text::number(file, 0) == Ok(number));
    }
}

struct Given<'a>(Table<'a>);

impl Backend for Given<'_> {
    type Query = ();

    fn fetch<'a>(&'a mut self, (): &'a mut ()) -> Result<Response<'a>, Gap> {
        Ok(Response::Table(self.0))
    }
}

/// Reads a sixteenth of the names, and energy, from each table in turn.
fn table_series(mut rest: &[u8], choice: u8, share: usize) {
    let (file, traits) = (FILES[usize::from(choice & 1)], traits(choice));
    let (mut plan, mut keys) = (Plan::<(), Fixed<256>>::default(), Vec::new());
    for key in KEYS.iter().copied().skip(share % 16).step_by(16).chain(Key::parse("energy")) {
        for extractor in table_extractors(key, traits) {
            plan.add((), extractor).unwrap();
            keys.push((key, extractor));
        }
    }
    let (mut readings, mut highest) = (vec![Reading::PENDING; keys.len()], vec![0; keys.len()]);
    let (mut decoder, mut cycles, mut stamps) = (Decoder::NEW, [Ok(0); 6], Vec::new());
    for second in 1..8 {
        let (table, mut unused) = (decoder.decode(file, rest), Decoder::NEW);
        assert_eq!(table.map(|table| table.layout()), unused.decode(file, rest).map(|table| table.layout()));
        let Ok(table) = table else { return };
        for field in Field::ALL {
            let last = table.layout().slot(*field).count.saturating_sub(1);
            assert_ne!(table.element(*field, last, Place::default()), Err(Gap::Malformed), "{field:?}");
        }
        violation::shares(std::mem::replace(&mut cycles, violation::cycles(&table)), cycles);
        let now_ns = second * 1_000_000_000;
        plan.read(&mut Given(table), now_ns, &mut readings);
        // A table has stopped, and is busy, if the driver built it long ago or the firmware's stamp is one seen before.
        let [built_ns, stamp] =
            [Field::system_clock_counter, Field::firmware_timestamp].map(|f| table.get(f).ok());
        let is_old = built_ns.unwrap_or(0) < now_ns as i64 - 250_000_000;
        let may_have_stopped = second > 1 && (is_old || stamp.is_some() && stamps.contains(&stamp));
        stamps.push(stamp);
        for (((key, unused), reading), highest) in keys.iter().zip(&readings).zip(&mut highest) {
            if key.row().kind == Kind::Gauge && !(may_have_stopped && reading.status() == Status::Busy) {
                assert_eq!(
                    *reading,
                    unused.probe(Ok(Response::Table(table))),
                    "{key} depends on earlier tables"
                );
            }
            let Some(value) = reading.value() else { continue };
            assert!(key.row().unit.admits(value), "{key} is {value}");
            if key.row().kind == Kind::Counter {
                assert!(value >= std::mem::replace(highest, value), "{key} fell");
            }
        }
        rest = &rest[table.bytes().len()..];
    }
}
