//! Asks the loader which libraries and symbols the program has.

use core::ffi::{CStr, c_int, c_void};

use hprun_settings::base_name;

/// The start of the loader's `struct r_debug`.
#[repr(C)]
struct LoaderState {
    version: c_int,
    program: *mut c_void,
}

unsafe extern "C" {
    static _r_debug: LoaderState;
}

/// The definition that the program gets. RTLD_DEFAULT would prefer ours, as we link with -Bsymbolic.
pub fn symbol_for_program(name: &CStr) -> *mut c_void {
    // SAFETY: the loader sets `program` before any of our code runs, and it serves as a handle.
    unsafe { libc::dlsym(_r_debug.program, name.as_ptr()) }
}

/// Whether a loaded library's name starts with any of these. It takes the loader's lock.
pub fn has_library(mut starts: &[&str]) -> bool {
    unsafe extern "C" fn is_match(
        library: *mut libc::dl_phdr_info,
        _: usize,
        starts: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader gives a C string, and passes on the pointer from below.
        let (path, starts) = unsafe {
            (
                CStr::from_ptr((*library).dlpi_name),
                *starts.cast::<&[&str]>(),
            )
        };
        let name = base_name(path.to_bytes());
        c_int::from(
            starts
                .iter()
                .any(|start| name.starts_with(start.as_bytes())),
        )
    }
    // SAFETY: `starts` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(is_match), (&raw mut starts).cast()) != 0 }
}
