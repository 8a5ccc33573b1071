//! Finding the library's file, and loading it.

use std::error::Error;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use libloading::os::unix as dl;

use super::functions::Function;

/// Runtime packages often lack the link without a version.
const NAMES: [&str; 5] =
    ["libamd_smi.so", "libamd_smi.so.27", "libamd_smi.so.26", "libamd_smi.so.25", "libamd_smi.so.24"];

/// Whether smitap has loaded a copy itself, so that one which is there need not be the host program's.
static LOADED: AtomicBool = AtomicBool::new(false);

/// What the loader has mapped into this process.
#[derive(Default)]
struct Objects {
    /// The program comes first.
    paths: Vec<PathBuf>,
    program_is_dynamic: bool,
}

fn objects() -> Objects {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, objects: *mut c_void) -> c_int {
        // SAFETY: the loader describes one object, with a name and as many headers as it says, and passes on
        // the pointer that it was given below.
        let (objects, name, headers) = unsafe {
            let info = &*info;
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (&mut *objects.cast::<Objects>(), name, headers)
        };
        if objects.paths.is_empty() {
            objects.program_is_dynamic = headers.iter().any(|header| header.p_type == libc::PT_INTERP);
        }
        objects.paths.push(OsStr::from_bytes(name.to_bytes()).into());
        0
    }
    let mut objects = Objects::default();
    // SAFETY: `note` takes the pointer for what it is, and only during this call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut objects).cast()) };
    objects
}

fn has(library: &dl::Library, symbol: &CStr) -> bool {
    // SAFETY: the symbol is not used.
    unsafe { library.get::<*const c_void>(symbol.to_bytes_with_nul()) }.is_ok()
}

/// A copy that is loaded already, or linked into the program. A second one would fight it for its symbols.
fn resident(paths: &[PathBuf]) -> Option<dl::Library> {
    // Python wheels add a hash to the name.
    let named =
        |path: &&PathBuf| path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libamd_smi"));
    // SAFETY: nothing new is loaded, so no constructor runs.
    let held = |path| unsafe { dl::Library::open(Some(path), dl::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok();
    let mut copies = paths.iter().filter(named).filter_map(held).chain([dl::Library::this()]);
    copies.find(|library| has(library, Function::Init.symbol()))
}

fn variable(name: &str) -> Option<PathBuf> {
    crate::os::env::variable(name).map(PathBuf::from)
}

pub(super) fn search(file: Option<&Path>) -> Result<dl::Library, String> {
    let objects = objects();
    if !objects.program_is_dynamic {
        // The library would bring a second C library with it, which crashes in such a program.
        return Err("a statically linked program cannot load AMD SMI; link it without -static".into());
    }
    if let Some(library) =
        resident(&objects.paths).filter(|_| file.is_none() || !LOADED.load(Ordering::Relaxed))
    {
        return Ok(library);
    }
    if let Some(file) = file {
        // A name without a slash would send the loader searching.
        return open(&Path::new(".").join(file)).map_err(|why| {
            format!(
                "cannot load AMD SMI from {} (SMITAP_AMDSMI_LIB), so looked nowhere else: {why}",
                file.display()
            )
        });
    }
    let roots = [variable("PAPI_AMDSMI_ROOT"), variable("ROCM_PATH"), Some("/opt/rocm".into())];
    let folders: Vec<_> =
        roots.iter().flatten().flat_map(|root| [root.join("lib"), root.join("lib64")]).collect();
    let files =
        folders.iter().flat_map(|folder| NAMES.map(|name| folder.join(name))).filter(|file| file.exists());
    let mut first_failure = None;
    for file in files.chain(NAMES.map(PathBuf::from)) {
        match open(&file) {
            Ok(library) => return Ok(library),
            Err(why) => drop(first_failure.get_or_insert(why)),
        }
    }
    let folders: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
    Err(format!(
        "cannot load AMD SMI: looked for libamd_smi.so and its versions 24 to 27 in {} and on the loader's path \
         ({}); set ROCM_PATH, PAPI_AMDSMI_ROOT or SMITAP_AMDSMI_LIB",
        folders.join(", "),
        first_failure.unwrap_or_default()
    ))
}

fn open(file: &Path) -> Result<dl::Library, String> {
    // ROCm SMI exports the names of AMD SMI's own insides, with other layouts. Where it is loaded, AMD SMI
    // must bind to itself first. That is not the default because it also bypasses a replaced `malloc`.
    let program = dl::Library::this();
    let clash = has(&program, c"rsmi_init");
    if clash && [c"__asan_init", c"__tsan_init", c"__msan_init"].iter().any(|name| has(&program, name)) {
        return Err("ROCm SMI is loaded, and a sanitizer does not let AMD SMI be kept apart from it".into());
    }
    let flags = dl::RTLD_NOW | dl::RTLD_LOCAL | if clash { libc::RTLD_DEEPBIND } else { 0 };
    // SAFETY: loading runs the library's constructors, which is what the user asked for.
    let library = unsafe { dl::Library::open(Some(file), flags) }
        .map_err(|error| error.source().map_or_else(|| error.to_string(), ToString::to_string))?;
    if !has(&library, Function::Init.symbol()) {
        return Err(format!("{} has no amdsmi_init", file.display()));
    }
    LOADED.store(true, Ordering::Relaxed);
    Ok(library)
}

/// The file that holds an address.
pub(super) fn file_of(address: *const c_void) -> Option<PathBuf> {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success `dladdr` fills `info`, whose file name lives as long as the library.
    let name = unsafe {
        (libc::dladdr(address, info.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(info.assume_init().dli_fname))?
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}
