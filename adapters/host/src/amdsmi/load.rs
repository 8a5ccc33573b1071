//! Finding the library, starting it once, and listing its processors.

use std::error::Error;
use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use libloading::os::unix as dl;
use rustix::fs::Access;
use smitap_core::decode::text;

use super::functions::{Function, status};
use super::library::{self, Buffer, Handle, PATIENT, RECORDS, Symbols, Turn};
use super::picks;
use super::release::Release;
use super::site;
use super::structs::{POINTER, TEXT, U32};

/// Runtime packages often lack the link without a version.
const NAMES: [&str; 5] =
    ["libamd_smi.so", "libamd_smi.so.27", "libamd_smi.so.26", "libamd_smi.so.25", "libamd_smi.so.24"];

/// Starting reads some hundred files for each GPU.
const START_LIMIT: Duration = Duration::from_secs(30);
const INIT_CPUS: u64 = 1;
const INIT_GPUS: u64 = 2;
const TYPE_GPU: i64 = 1;
const TYPE_SOCKET: i64 = 2;
const TYPE_CORE: i64 = 5;

pub(super) struct Gpu {
    pub handle: Handle,
    /// `amdsmi_bdf_t`
    pub address: i64,
    /// The domain in the high word, and the partition in bits 28 to 31 or in the function's bits.
    pub id: i64,
}

pub(super) struct Socket {
    pub handle: Handle,
    /// None for a core that the library cannot tell from another.
    pub cores: Vec<Option<Handle>>,
}

/// A started library. It is never shut down or unloaded: older releases would free the handles of every
/// other user in the process.
pub(super) struct Library {
    pub path: PathBuf,
    pub symbols: Symbols,
    pub gpus: Vec<Gpu>,
    pub sockets: Vec<Socket>,
}

impl Library {
    pub fn get(file: Option<&Path>) -> Result<&'static Self, String> {
        if library::forked() {
            return Err(
                "AMD SMI was in use before this process forked, and cannot be used in the child".into()
            );
        }
        let opened = search(file)?;
        let mut symbols = Symbols::of(&opened);
        opened.into_raw();
        let identity = symbols.identity();
        let path = identity.and_then(file_of).unwrap_or_default();
        let failed = |why: &str| format!("AMD SMI at {} {why}", path.display());

        let pass =
            library::enter(START_LIMIT, PATIENT).map_err(|gap| failed(&format!("is {}", gap.status())))?;
        if let Some(known) = pass.inner.libraries.iter().find(|known| known.symbols.identity() == identity) {
            return Ok(known);
        }
        let (mut turn, buffer) = (Turn { symbols: &symbols, pass }, &mut Buffer::default());
        start(&mut turn, buffer).map_err(|why| failed(&why))?;
        // ROCm 6.3 tells its version only once it has started.
        let mut words = [0; 4];
        if turn.fill(Function::Version, 0, [0; 2], buffer).is_ok() {
            words = [0, 1, 2, 3].map(|word| picks::member(buffer.bytes(), U32, word).unwrap_or(0) as u32);
        }
        let (gpus, sockets) = processors(&mut turn, buffer);
        let mut pass = turn.pass;
        symbols.release = Release::reporting(words);
        let library = Box::leak(Box::new(Self { path, symbols, gpus, sockets }));
        pass.inner.libraries.push(library);
        Ok(library)
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn search(file: Option<&Path>) -> Result<dl::Library, String> {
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
    // SAFETY: the symbol is not used.
    let clash = unsafe { dl::Library::this().get::<*const c_void>(b"rsmi_init\0") }.is_ok();
    let flags = dl::RTLD_NOW | dl::RTLD_LOCAL | if clash { libc::RTLD_DEEPBIND } else { 0 };
    // SAFETY: loading runs the library's constructors, which is what the user asked for.
    let library = unsafe { dl::Library::open(Some(file), flags) }
        .map_err(|error| error.source().map_or_else(|| error.to_string(), ToString::to_string))?;
    // SAFETY: the symbol is not used.
    match unsafe { library.get::<*const c_void>(Function::Init.symbol().to_bytes_with_nul()) } {
        Ok(_) => Ok(library),
        Err(_) => Err(format!("{} has no amdsmi_init", file.display())),
    }
}

/// The file that holds an address.
fn file_of(address: *const c_void) -> Option<PathBuf> {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success `dladdr` fills `info`, whose file name lives as long as the library.
    let name = unsafe {
        (libc::dladdr(address, info.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(info.assume_init().dli_fname))?
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

fn start(turn: &mut Turn<'_>, buffer: &mut Buffer) -> Result<(), String> {
    let mut init =
        |flags| turn.attempt(Function::Init, 0, [flags, 0], buffer).unwrap_or(Err(status::NOT_SUPPORTED));
    // Asked for CPUs without their driver, the library prints, and before ROCm 7.14 it also fails.
    if site::opens(Path::new("/dev/hsmp"), Access::READ_OK).is_ok() && init(INIT_CPUS | INIT_GPUS).is_ok() {
        return Ok(());
    }
    init(INIT_GPUS).map(drop).map_err(|code| match code {
        status::DRIVER_NOT_LOADED => "did not start: the amdgpu driver is not loaded".into(),
        status::NO_PERM => "did not start: permission denied".into(),
        code => format!("did not start: amdsmi_init gave status {code}"),
    })
}

fn handles(turn: &mut Turn<'_>, function: Function, of: Handle, buffer: &mut Buffer) -> Vec<Handle> {
    let end = turn.fill(function, of, [0; 2], buffer).unwrap_or(RECORDS);
    let records = buffer.bytes()[RECORDS..end].chunks_exact(POINTER[0].1.into());
    records.filter_map(|record| record.try_into().ok().map(Handle::from_ne_bytes)).collect()
}

/// A build without CPU support has no lists by type, so every handle is asked for its own.
fn processors(turn: &mut Turn<'_>, buffer: &mut Buffer) -> (Vec<Gpu>, Vec<Socket>) {
    let (mut gpus, mut sockets, mut core_numbers) = (Vec::new(), Vec::<Socket>::new(), Vec::new());
    for group in handles(turn, Function::Sockets, 0, buffer) {
        for handle in handles(turn, Function::Processors, group, buffer) {
            let mut ask = |function| turn.number(function, handle, [0; 2], buffer);
            match ask(Function::ProcessorType) {
                Ok(TYPE_GPU) => {
                    if let (Ok(address), Ok(id)) =
                        (ask(Function::Address), ask(Function::AddressAndPartition))
                    {
                        gpus.push(Gpu { handle, address, id });
                    }
                }
                Ok(TYPE_SOCKET) => sockets.push(Socket { handle, cores: Vec::new() }),
                Ok(TYPE_CORE) => {
                    // The library reads a core by this number, cut to 8 bits. Where the numbers start again
                    // on each socket, it would give the first socket's values for all.
                    let number = ask(Function::ProcessorIndex)
                        .and_then(|_| text::integer(picks::string(buffer.bytes(), picks::spot(TEXT, 0))?));
                    let distinct = number.is_ok_and(|number| number < 256) && !core_numbers.contains(&number);
                    core_numbers.push(number);
                    if let Some(socket) = sockets.last_mut() {
                        socket.cores.push(distinct.then_some(handle));
                    }
                }
                _ => {}
            }
        }
    }
    (gpus, sockets)
}
