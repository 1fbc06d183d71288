//! AddressSanitizer's shared library refuses to start behind a preloaded one, unless it is told that
//! all is well.

use core::ffi::{CStr, c_char};

use hprun_sampler::Path;
use hprun_settings::{base_name, preload_entries};

use crate::environment::Strings;
use crate::job::{Job, PRELOAD};
use crate::{child_environment, loaded, process};

const LIBRARIES: [&str; 2] = ["libasan.so", "libclang_rt.asan"];
const VARIABLE: &[u8] = b"ASAN_OPTIONS";
const OPTION: &CStr = c"verify_asan_link_order=0";

#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    OPTION.as_ptr()
}

/// Before glibc 2.34 the sanitizer starts ahead of our constructor. It asks for these options just
/// before it looks at the order of libraries.
#[unsafe(no_mangle)]
extern "C" fn __lsan_default_options() -> *const c_char {
    process::load();
    c"".as_ptr()
}

/// A program's own default options hide ours. That leaves the variable, which the sanitizer reads
/// from what the kernel was given. None of the program's code has run yet, so it can start again.
pub fn restart_if_it_would_refuse(job: &Job, environment: Strings) {
    let options = environment.value(VARIABLE).unwrap_or_default();
    let defaults = loaded::symbol_for_program(c"__asan_default_options");
    // SAFETY: getauxval takes no pointer.
    let loader = unsafe { libc::getauxval(libc::AT_BASE) };
    // A loader that was run by name has changed the arguments.
    if loader == 0
        || defaults.cast_const() == (__asan_default_options as *const ()).cast()
        || options.starts_with(OPTION.to_bytes())
        || is_preloaded_first(environment)
        || !loaded::has_library(&LIBRARIES)
    {
        return;
    }
    let options = [OPTION.to_bytes(), options]
        .into_iter()
        .filter(|part| !part.is_empty());
    if let Some(variables) = child_environment::with_list(environment.iter(), VARIABLE, options) {
        let path = Path::of(job.executable, format_args!(""));
        let (path, arguments) = (path.as_c_str().as_ptr(), Strings::arguments().as_ptr());
        // SAFETY: a C string and two arrays of them.
        unsafe { next!(execve(path, arguments, variables.as_ptr()) -> libc::c_int) };
    }
}

fn is_preloaded_first(environment: Strings) -> bool {
    let first = preload_entries(environment.value(PRELOAD).unwrap_or_default()).next();
    let name = base_name(first.unwrap_or_default());
    LIBRARIES
        .iter()
        .any(|library| name.starts_with(library.as_bytes()))
}
