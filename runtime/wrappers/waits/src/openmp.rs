//! Waits inside GCC's OpenMP library, which makes its futex calls without libc.
//!
//! Exporting its names would capture the calls of any private copy that a program loads later, as
//! Python's packages do. So we redirect only the imports of the modules that are loaded with the
//! program, and only if libgomp is among them.

use core::cell::Cell;
use core::ffi::c_void;

use hprun_wrappers::{Function, Module, Segments, Symbol};

use crate::hooks::{Wait, always, wait_in};

replacements! {
    ENTRY_POINTS, wait_in: always =>
        GOMP_barrier GOMP_barrier_cancel GOMP_loop_end GOMP_loop_end_cancel
        GOMP_sections_end GOMP_sections_end_cancel GOMP_single_copy_start GOMP_parallel_end
        GOMP_critical_start GOMP_critical_name_start GOMP_ordered_start
        GOMP_taskwait GOMP_taskgroup_end omp_set_lock omp_set_lock_;
}

static PARALLEL: Symbol = Symbol::new("GOMP_parallel");

pub fn redirect() {
    let definer = |name| Module::all().find(|module| module.function(name).is_some());
    let is_libgomp = |module: &Module| {
        let file_name = module.path().rsplit(|byte| *byte == b'/').next();
        file_name.is_some_and(|name| name.starts_with(b"libgomp"))
    };
    if !definer(PARALLEL.name).is_some_and(is_libgomp) {
        return;
    }
    let parallel = (&PARALLEL, GOMP_parallel as Function);
    for (slot, name) in Module::all().flat_map(Module::imports) {
        let mut wrappers = ENTRY_POINTS.iter().chain([&parallel]);
        if let Some((original, wrapper)) =
            wrappers.find(|(f, _)| f.name.as_bytes() == name.to_bytes())
            && original.look_up(Module::all).is_some()
            && let Some(importer) = Segments::around(slot as usize)
        {
            // SAFETY: the wrapper calls the definition that the loader binds to this slot.
            unsafe { importer.replace(slot, *wrapper as usize) };
        }
    }
}

/// A parallel region, whose threads wait for each other inside libgomp after running its body.
struct Region {
    body: unsafe extern "C" fn(usize),
    data: usize,
    master: libc::pthread_t,
    masters_wait: Cell<Wait>,
}

#[allow(non_snake_case)]
unsafe extern "C" fn GOMP_parallel(
    body: usize,
    data: usize,
    threads: usize,
    flags: usize,
    _: usize,
    _: usize,
) -> usize {
    // SAFETY: the first argument is the region's body. libgomp hands the second, unread, to the
    // first on each thread, and returns only when all have finished with it.
    unsafe {
        let region = Region {
            body: core::mem::transmute::<usize, unsafe extern "C" fn(usize)>(body),
            data,
            master: libc::pthread_self(),
            masters_wait: Cell::default(),
        };
        let run = omp_implicit_barrier as *const c_void as usize;
        PARALLEL.next()(run, &raw const region as usize, threads, flags, 0, 0);
        region.masters_wait.get().end();
    }
    0
}

/// Reports show this name for the wait that follows the body.
unsafe extern "C" fn omp_implicit_barrier(region: &Region) {
    // SAFETY: the program gave this function for this data.
    unsafe { (region.body)(region.data) };
    // SAFETY: any address is a valid `usize`.
    let libgomp = unsafe { PARALLEL.find::<usize>(Module::all) };
    // The other threads' waits go on until the runtime next finds them outside libgomp.
    let wait = Wait::begin(libgomp.unwrap_or(0));
    // SAFETY: pthread_self cannot fail.
    if region.master == unsafe { libc::pthread_self() } {
        region.masters_wait.set(wait);
    }
}
