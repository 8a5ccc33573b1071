//! A tool for Kokkos. The functions' types are those of `Kokkos_Profiling_C_Interface.h`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use smitap_trace::job::AnnotationCounter;

use crate::functor;
use crate::kokkos_variable::next_tool;
use crate::loader::Address;
use crate::other_tool::{self, Callback};
use crate::session::{self, Annotator, Nesting, Session, packed, unpacked};
use crate::table::IdTable;

type Text = *const c_char;
type Pointer = *mut c_void;

/// For each section: the other tool's id for it, above its region.
static SECTIONS: IdTable<2> = IdTable::new();
static LAST_SECTION: AtomicU32 = AtomicU32::new(0);
static LAST_KERNEL: AtomicU64 = AtomicU64::new(0);
/// Keeps the ids of running sections apart from those of roctx's ranges.
const SECTION: u64 = 1 << 63;

/// The region of every copy. The views' labels would give each pair of them a row.
const DEEP_COPY: &CStr = c"Kokkos::deep_copy";
/// Kokkos has this in the name of each fence that it makes only because a tool is loaded.
const TOOLS_FENCE: &[u8] = b"Kokkos Profile Tool Fence";

// These four are passed by value, and only handed on.
#[repr(C)]
struct Space([c_char; 64]);
#[repr(C)]
struct Actions([Pointer; 32]);
#[repr(C)]
struct Value(usize, [u64; 8], Pointer);
#[repr(C)]
struct Goal(usize, c_int);

/// Calls the other tool's function of this name, if there is one.
macro_rules! pass_on {
    ($name:ident($($argument:ident: $type:ty),*)) => {{
        static CALLBACK: Callback = Callback::new(concat!(stringify!($name), "\0"));
        // SAFETY: this is the function's type in Kokkos' header, and the arguments are Kokkos' own.
        CALLBACK.call(|address| unsafe {
            std::mem::transmute::<Address, unsafe extern "C-unwind" fn($($type),*)>(address)($($argument),*)
        });
    }};
}

/// Functions that only the other tool has a use for.
macro_rules! only_pass_on {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) {
            pass_on!($name($($argument: $type),*));
        }
    )*};
}

only_pass_on! {
    kokkosp_finalize_library();
    kokkosp_parse_args(count: c_int, arguments: Pointer);
    kokkosp_print_help(program: Text);
    kokkosp_provide_tool_programming_interface(count: u32, actions: Actions);
    kokkosp_allocate_data(space: Space, name: Text, data: Pointer, size: u64);
    kokkosp_deallocate_data(space: Space, name: Text, data: Pointer, size: u64);
    kokkosp_profile_event(name: Text);
    kokkosp_dual_view_sync(name: Text, data: Pointer, to_device: bool);
    kokkosp_dual_view_modify(name: Text, data: Pointer, on_device: bool);
    kokkosp_declare_metadata(key: Text, value: Text);
    kokkosp_declare_input_type(name: Text, id: usize, info: Pointer);
    kokkosp_declare_output_type(name: Text, id: usize, info: Pointer);
    kokkosp_request_values(context: usize, input_count: usize, inputs: Pointer, count: usize, outputs: Pointer);
    kokkosp_begin_context(context: usize);
    kokkosp_end_context(context: usize, value: Value);
    kokkosp_declare_optimization_goal(context: usize, goal: Goal);
}

#[inline]
fn session() -> Option<&'static Session> {
    session::of(Annotator::Kokkos).filter(|_| !other_tool::is_calling())
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_init_library(place: c_int, version: u64, count: u32, devices: Pointer) {
    let (session, next) = (session(), next_tool(place as usize));
    if !other_tool::load(next.as_deref()) {
        session.inspect(|session| session.count(AnnotationCounter::ToolNotLoaded));
    }
    let place = place.saturating_add(1);
    pass_on!(kokkosp_init_library(place: c_int, version: u64, count: u32, devices: Pointer));
}

/// The first setting asks for a fence at each edge, and arrives true. Another tool keeps the fences that it would have had.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_request_tool_settings(count: u32, settings: *mut bool) {
    pass_on!(kokkosp_request_tool_settings(count: u32, settings: *mut bool));
    // SAFETY: Kokkos passes its settings.
    if let Some(fences) = unsafe { settings.as_mut() } {
        *fences = *fences && other_tool::is_loaded() || session().is_some_and(|session| session.syncs);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_push_profile_region(name: Text) {
    pass_on!(kokkosp_push_profile_region(name: Text));
    if let Some(session) = session() {
        // SAFETY: Kokkos passes a string.
        session.push(Nesting::KokkosRegion, unsafe { session.region(name) });
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn kokkosp_pop_profile_region() {
    if let Some(session) = session() {
        session.pop(Nesting::KokkosRegion);
    }
    pass_on!(kokkosp_pop_profile_region());
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_begin_deep_copy(
    to: Space,
    to_name: Text,
    to_data: Pointer,
    from: Space,
    name: Text,
    data: Pointer,
    size: u64,
) {
    pass_on!(kokkosp_begin_deep_copy(to: Space, to_name: Text, to_data: Pointer, from: Space, name: Text, data: Pointer, size: u64));
    if let Some(session) = session() {
        // SAFETY: it is a string.
        session.push(Nesting::KokkosCopy, unsafe { session.region(DEEP_COPY.as_ptr()) });
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn kokkosp_end_deep_copy() {
    if let Some(session) = session() {
        session.pop(Nesting::KokkosCopy);
    }
    pass_on!(kokkosp_end_deep_copy());
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_begin_fence(name: Text, device: u32, id: *mut u64) {
    pass_on!(kokkosp_begin_fence(name: Text, device: u32, id: *mut u64));
    if let Some(session) = session() {
        // SAFETY: Kokkos passes a string.
        let is_for_tools =
            !name.is_null() && unsafe { CStr::from_ptr(name) }.to_bytes().ends_with(TOOLS_FENCE);
        // SAFETY: as above.
        session.push(Nesting::KokkosFence, if is_for_tools { None } else { unsafe { session.region(name) } });
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn kokkosp_end_fence(id: u64) {
    if let Some(session) = session() {
        session.pop(Nesting::KokkosFence);
    }
    pass_on!(kokkosp_end_fence(id: u64));
}

/// The other tool may replace a kernel's id with any of its own. A kernel ends on the thread where it began.
macro_rules! kernels {
    ($($begin:ident, $end:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $begin(name: Text, device: u32, id: *mut u64) {
            let session = session().filter(|_| !id.is_null());
            if session.is_some() {
                // SAFETY: Kokkos passes a place for the id.
                unsafe { id.write(LAST_KERNEL.fetch_add(1, Relaxed)) };
            }
            pass_on!($begin(name: Text, device: u32, id: *mut u64));
            if let Some(session) = session {
                // SAFETY: the id has been written, and Kokkos passes a string.
                unsafe { session.push(Nesting::KokkosKernel(*id), functor::region(session, name)) };
            }
        }

        #[unsafe(no_mangle)]
        extern "C-unwind" fn $end(id: u64) {
            if let Some(session) = session() {
                session.pop(Nesting::KokkosKernel(id));
            }
            pass_on!($end(id: u64));
        }
    )*};
}

kernels! {
    kokkosp_begin_parallel_for, kokkosp_end_parallel_for;
    kokkosp_begin_parallel_reduce, kokkosp_end_parallel_reduce;
    kokkosp_begin_parallel_scan, kokkosp_end_parallel_scan;
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_create_profile_section(name: Text, id: *mut u32) {
    let Some(session) = session().filter(|_| !id.is_null()) else {
        return pass_on!(kokkosp_create_profile_section(name: Text, id: *mut u32));
    };
    let (own, mut others) = (LAST_SECTION.fetch_add(1, Relaxed), 0);
    let place = &raw mut others;
    pass_on!(kokkosp_create_profile_section(name: Text, place: *mut u32));
    // SAFETY: Kokkos passes a string, and a place for the id.
    let region = unsafe {
        id.write(own);
        session.region(name)
    };
    if !SECTIONS.insert(own.into(), || [packed(region), others.into()]) {
        session.count(AnnotationCounter::OverLimit);
    }
}

/// Does this library's part for a section, and gives the other tool's id for it unless the section is unknown.
fn with_section(id: u32, work: impl FnOnce(&Session, u64) -> Option<[u64; 2]>) -> Option<u32> {
    session().map_or(Some(id), |session| work(session, id.into()).map(|[_, others]| others as u32))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn kokkosp_start_profile_section(id: u32) {
    let start = |session: &Session, id| {
        SECTIONS.get(id).inspect(|[region, _]| session.start(SECTION | id, unpacked(*region)))
    };
    let Some(id) = with_section(id, start) else { return };
    pass_on!(kokkosp_start_profile_section(id: u32));
}

#[unsafe(no_mangle)]
extern "C-unwind" fn kokkosp_stop_profile_section(id: u32) {
    let stop = |session: &Session, id| {
        session.stop(SECTION | id);
        SECTIONS.get(id)
    };
    let Some(id) = with_section(id, stop) else { return };
    pass_on!(kokkosp_stop_profile_section(id: u32));
}

#[unsafe(no_mangle)]
extern "C-unwind" fn kokkosp_destroy_profile_section(id: u32) {
    let destroy = |session: &Session, id| {
        while session.is_started(SECTION | id) {
            session.stop(SECTION | id);
        }
        SECTIONS.remove(id)
    };
    let Some(id) = with_section(id, destroy) else { return };
    pass_on!(kokkosp_destroy_profile_section(id: u32));
}
