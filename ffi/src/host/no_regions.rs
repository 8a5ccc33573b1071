//! The calls of regions in a build without them. They link, so one program suits either archive, and they say what is lacking.

use smitap::Error;

use crate::boundary::{guard, offer};
use crate::result::Outcome;

fn refuse(call: &str) -> Outcome {
    guard(|| Err::<(), _>(Error::MissingFeature { what: call.into(), feature: "record" }.into()))
}

/// The C ABIs let a function ignore the arguments that it is given.
macro_rules! refused {
    ($($call:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $call() -> Outcome {
            refuse(stringify!($call))
        }
    )*};
}

refused! {
    smitap_regions_start smitap_region_begin smitap_region_end smitap_region_id smitap_region_begin_id
    smitap_region_end_id smitap_region_push smitap_region_pop smitap_region_work smitap_call_begin
    smitap_call_end smitap_call_read smitap_region_read smitap_regions_finish smitap_region_list_count
    smitap_region_list_get smitap_call_enter smitap_call_share smitap_call_work smitap_tree_count smitap_tree_get
    smitap_bench
}

#[unsafe(no_mangle)]
unsafe extern "C" fn smitap_region_list_create(
    _node: *const (),
    _name: *const (),
    out: *mut *mut (),
) -> Outcome {
    // SAFETY: the header's terms.
    unsafe { offer(out, std::ptr::null_mut()) };
    refuse("smitap_region_list_create")
}

/// No list can have been made.
#[unsafe(no_mangle)]
extern "C" fn smitap_region_list_destroy() {}

#[unsafe(no_mangle)]
unsafe extern "C" fn smitap_tree_create(_node: *const (), out: *mut *mut ()) -> Outcome {
    // SAFETY: the header's terms.
    unsafe { offer(out, std::ptr::null_mut()) };
    refuse("smitap_tree_create")
}

#[unsafe(no_mangle)]
extern "C" fn smitap_tree_destroy() {}
