//! The decoders, for a caller that fetches the driver's or the firmware's bytes itself.

use core::ffi::c_char;

use smitap_core::decode::{Decoder, Place, TableFile, levels, ras, text};
use smitap_core::{Gap, Key, Reading, Response, Status, TableTraits, table_extractors};

use crate::boundary::{Fallible, array, fail, frame, guard, offer, store};
use crate::codec;
use crate::result::*;

/// A file that holds one number, such as `mem_info_vram_used`.
pub const SMITAP_FILE_NUMBER: u32 = 0;
/// A hwmon file, in which all ones mean that there is no value.
pub const SMITAP_FILE_SENSOR: u32 = 1;
/// `pp_dpm_sclk` and its like: the level in use, in MHz.
pub const SMITAP_FILE_CLOCK: u32 = 2;
/// `current_link_speed`, in MT/s.
pub const SMITAP_FILE_LINK_SPEED: u32 = 3;
/// `ras/BLOCK_err_count`: the correctable errors.
pub const SMITAP_FILE_CORRECTABLE: u32 = 4;
/// `ras/BLOCK_err_count`: the uncorrectable errors.
pub const SMITAP_FILE_UNCORRECTABLE: u32 = 5;
/// `ras/gpu_vram_bad_pages`: how many there are.
pub const SMITAP_FILE_BAD_PAGES: u32 = 6;

/// As many compute dies as a table has room for. Those that a GPU lacks have no value.
const XCDS: u8 = 8;

fn require_value(status: Status) -> Fallible {
    if status.has_value() { Ok(()) } else { Err(fail(SMITAP_PARTIAL, format_args!("a value is {status}"))) }
}

/// An estimate is an integral over several tables, so one table gives none.
fn measured(key: Key, traits: TableTraits, table: Result<Response<'_>, Gap>) -> Reading {
    let mut readings = table_extractors(key, traits).map(|extractor| extractor.probe(table));
    let found = readings.find(|reading| !matches!(reading.status(), Status::Unsupported | Status::Estimated));
    found.unwrap_or(Reading::missing(Gap::Unsupported))
}

/// Decodes the `size` bytes of a `gpu_metrics` table, of any version, into the values of `count` events, as
/// `smitap_set_read` would fill them. The codes' devices are ignored, and `statuses` may be NULL.
/// `counts_energy` says that an energy count is 2^-16 J, as on MI200 and later; without it there is no energy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_decode_table(
    table: *const u8,
    size: usize,
    counts_energy: bool,
    codes: *const u32,
    values: *mut i64,
    statuses: *mut u8,
    count: usize,
) -> Outcome {
    guard(|| {
        // SAFETY: the header's terms.
        let (bytes, codes, frame) = unsafe {
            (array(table, size, "table")?, array(codes, count, "codes")?, frame(values, statuses, count))
        };
        let (values, mut statuses) =
            frame.ok_or_else(|| fail(SMITAP_ERROR_NULL, "`values` is null or misaligned"))?;
        let (mut decoder, mut worst) = (Decoder::NEW, Status::Ok);
        let table = decoder.decode(TableFile::Device, bytes).map(Response::Table);
        let traits = TableTraits { place: Place::default(), xcds: XCDS, counts_energy };
        for (at, (code, value)) in codes.iter().zip(values).enumerate() {
            let reading = measured(codec::decode(*code)?.0, traits, table);
            *value = reading.value_or_marker();
            if let Some(status) = statuses.as_mut().and_then(|statuses| statuses.get_mut(at)) {
                *status = reading.status() as u8;
            }
            worst = if worst.has_value() { reading.status() } else { worst };
        }
        require_value(worst)
    })
}

/// Decodes the `size` bytes of a text file of the driver's, whose kind is one of `SMITAP_FILE_*`. `status` may
/// be NULL. If the file gives no value, that is `SMITAP_NO_VALUE` and the result is `SMITAP_PARTIAL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_decode_text(
    kind: u32,
    file: *const c_char,
    size: usize,
    value: *mut i64,
    status: *mut u8,
) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        let file = array(file.cast(), size, "file")?;
        let reading = Reading::from(match kind {
            SMITAP_FILE_NUMBER => text::number(file, 0),
            SMITAP_FILE_SENSOR => text::sensor(file, 0),
            SMITAP_FILE_CLOCK => levels::current(file, 0),
            SMITAP_FILE_LINK_SPEED => text::link_speed(file, 0),
            SMITAP_FILE_CORRECTABLE => ras::error_count(file, 0),
            SMITAP_FILE_UNCORRECTABLE => ras::error_count(file, 1),
            SMITAP_FILE_BAD_PAGES => ras::bad_page_count(file, 0),
            _ => return Err(fail(SMITAP_ERROR_RANGE, format_args!("{kind} is no kind of file"))),
        });
        store(value, "value", || Ok(reading.value_or_marker()))?;
        offer(status, reading.status() as u8);
        require_value(reading.status())
    })
}
