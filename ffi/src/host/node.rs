//! Opening a node, and its devices.

use std::ffi::{OsStr, c_char};
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;

use smitap::{Device, NO_VALUE, Options, Smitap};

use super::Strings;
use crate::boundary::{Fallible, array, borrow, bytes, fail, guard, hand_out, take_back, text};
use crate::result::*;

pub(super) const MAX_PATH_BYTES: usize = 4095;
/// A formula, with room for its name and unit.
const MAX_DEFINE_BYTES: usize = 2 * smitap_core::formula::MAX_BYTES;
/// No release will have larger options, so a larger `size` was never set.
const MAX_OPTIONS_BYTES: usize = 1024;

/// How to open a node. Start from `SMITAP_OPTIONS_INIT`. What is left NULL comes from the environment.
#[repr(C)]
pub struct OpenOptions {
    /// `sizeof(smitap_options)` as the caller was compiled, which lets the struct grow.
    pub size: usize,
    /// `auto`, `sysfs` or `amdsmi` (`SMITAP_SOURCE`).
    pub source: *const c_char,
    /// A simulated node such as `mi300x` or `mi250x:4`, or the path of a dump (`SMITAP_SIM`).
    pub simulation: *const c_char,
    /// The file of the AMD SMI library, which is then looked for nowhere else (`SMITAP_AMDSMI_LIB`).
    pub library: *const c_char,
    /// A TOML file of derived events (`SMITAP_DEFINITIONS`).
    pub definitions: *const c_char,
    /// More derived events, each as `NAME=FORMULA` or `NAME[UNIT]=FORMULA`. A NULL ends the array.
    pub defines: *const *const c_char,
}

/// A GPU, or one partition of a GPU. What is not known is NULL or `SMITAP_NO_VALUE`.
#[repr(C)]
pub struct DeviceInfo {
    /// The N of `:device=N`.
    pub index: u32,
    /// The physical package, numbered from 0.
    pub package: u32,
    /// The device that reports the package's power and energy.
    pub package_owner: u32,
    /// The partition's number within its GPU.
    pub partition: u32,
    /// How many partitions the GPU has.
    pub partitions: u32,
    /// The PCI device id.
    pub device_id: u32,
    /// The size of the whole GPU's VRAM.
    pub vram_bytes: i64,
    /// The PCI address, such as `0000:05:00.0`.
    pub pci: *const c_char,
    /// The product's name.
    pub name: *const c_char,
    /// The architecture, such as `gfx942`.
    pub arch: *const c_char,
    /// The kind of VRAM.
    pub vram_type: *const c_char,
    /// The VRAM's maker.
    pub vram_vendor: *const c_char,
}

/// The GPUs of this machine, or of a simulated one.
pub struct Node {
    pub(super) opened: Smitap,
    pub(super) devices: Vec<DeviceInfo>,
    _strings: Strings,
}

impl Node {
    fn new(opened: Smitap) -> Self {
        let mut strings = Strings::default();
        let describe = |device: &Device| DeviceInfo {
            index: device.index as u32,
            package: device.package as u32,
            package_owner: device.package_owner as u32,
            partition: device.partition.into(),
            partitions: device.partitions.into(),
            device_id: device.device_id.into(),
            vram_bytes: device.vram_bytes.map_or(NO_VALUE, |bytes| bytes as i64),
            pci: strings.keep(device.pci),
            name: strings.keep(&device.name),
            arch: strings.keep_or_null(device.arch.as_ref()),
            vram_type: strings.keep_or_null(device.vram_type),
            vram_vendor: strings.keep_or_null(device.vram_vendor.as_ref()),
        };
        Self { devices: opened.devices().iter().map(describe).collect(), opened, _strings: strings }
    }
}

/// The Rust crate's node behind a handle.
pub(super) unsafe fn opened<'a>(node: *const Node) -> Fallible<&'a Smitap> {
    // SAFETY: the caller's terms.
    unsafe { borrow(node, "node") }.map(|node| &node.opened)
}

/// Fields that the caller's release lacks are unset, and those that this release lacks must be.
unsafe fn read_options(given: *const OpenOptions) -> Fallible<Options> {
    const WORD: usize = size_of::<usize>();
    // SAFETY: the struct starts with its size in bytes, and every later field is a pointer.
    let fields = unsafe {
        let size = *borrow(given.cast::<usize>(), "options")?;
        if !(WORD..=MAX_OPTIONS_BYTES).contains(&size) || size % WORD != 0 {
            let advice = "start from SMITAP_OPTIONS_INIT";
            return Err(fail(SMITAP_ERROR_OPTION, format_args!("`options.size` is {size}: {advice}")));
        }
        array(given.cast::<*const c_char>(), size / WORD, "options")?
    };
    if fields.iter().skip(size_of::<OpenOptions>() / WORD).any(|field| !field.is_null()) {
        return Err(fail(SMITAP_ERROR_OPTION, "`options` sets a field that this release of smitap lacks"));
    }
    let field = |offset: usize| fields.get(offset / WORD).copied().filter(|field| !field.is_null());
    let mut options = Options::default();
    // SAFETY: each field that is not null is a C string, or for `defines` an array of them that a null ends.
    unsafe {
        let word =
            |offset, what| field(offset).map(|word| text(word, what, MAX_PATH_BYTES, SMITAP_ERROR_OPTION));
        let file = |offset, what| {
            let path = field(offset).map(|path| bytes(path, what, MAX_PATH_BYTES, SMITAP_ERROR_OPTION));
            Fallible::Ok(path.transpose()?.map(|path| OsStr::from_bytes(path).into()))
        };
        options.source =
            word(offset_of!(OpenOptions, source), "source").transpose()?.map(str::parse).transpose()?;
        if let Some(_node) = word(offset_of!(OpenOptions, simulation), "simulation").transpose()? {
            #[cfg(feature = "sim")]
            {
                options.simulation = Some(_node.parse()?);
            }
            #[cfg(not(feature = "sim"))]
            return Err(smitap::Error::MissingFeature {
                what: "`options.simulation`".into(),
                feature: "sim",
            }
            .into());
        }
        options.library = file(offset_of!(OpenOptions, library), "library")?;
        options.definitions = file(offset_of!(OpenOptions, definitions), "definitions")?;
        if let Some(defines) = field(offset_of!(OpenOptions, defines)) {
            let defines = (0..).map(|at| defines.cast::<*const c_char>().add(at).read_unaligned());
            for define in defines.take_while(|define| !define.is_null()) {
                options.defines.push(text(define, "defines", MAX_DEFINE_BYTES, SMITAP_ERROR_OPTION)?.into());
            }
        }
    }
    Ok(options)
}

/// Finds the GPUs. It reads no sensor and starts no thread. `options` may be NULL: all then come from the
/// environment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_open(options: *const OpenOptions, out: *mut *mut Node) -> Outcome {
    // SAFETY: the header's terms.
    guard(|| unsafe {
        hand_out(out, || {
            let options = if options.is_null() { Options::default() } else { read_options(options)? };
            Ok(Node::new(Smitap::open_with(&options)?))
        })
    })
}

/// Frees a node and completes its trace, or does nothing for NULL. Its sets, samplers, events and lists keep
/// working.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn smitap_close(node: *mut Node) {
    // SAFETY: the header's terms.
    unsafe { take_back(node) }
}
