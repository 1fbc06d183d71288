//! Tells those who redirect imports of each module, before any of its code runs.
//!
//! The start files of nearly every library call `__gmon_start__` ahead of its constructors, for the
//! sake of gprof. That announces a `dlopen` without a wrapper around it. A library that lacks them
//! is found along with the next that has them. A program built with `-pg` takes the name over.

use core::arch::naked_asm;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use hprun_wrappers::{Importer, Module, Segments, modules_ever_loaded};

use crate::{openmp, process};

/// What a library of wrappers exports, as an `extern "C" fn(Importer)`, to hear of modules.
const LISTENER: &str = "hprun_module_loaded";

/// How many modules the program started with. Zero unless `tell_of_first` has been called.
static FIRST_COUNT: AtomicUsize = AtomicUsize::new(0);
static TOLD_COUNT: AtomicU64 = AtomicU64::new(0);

/// It also starts the runtime: before glibc 2.34, libpthread takes the one place that
/// `-z initfirst` asks for, and ours would be the last library to start.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn __gmon_start__() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(".cfi_startproc", "mov rdi, [rsp]", "jmp {}", ".cfi_endproc", sym announce);
    #[cfg(target_arch = "aarch64")]
    naked_asm!(".cfi_startproc", "mov x0, x30", "b {}", ".cfi_endproc", sym announce);
}

extern "C" fn announce(return_address: usize) {
    process::load();
    let first_count = FIRST_COUNT.load(Relaxed);
    if first_count == 0 || modules_ever_loaded() == TOLD_COUNT.load(Relaxed) {
        return;
    }
    // The first modules start without the loader's lock, so another thread may be halfway through
    // a `dlopen`. Any other starts under that lock, when all in the list are relocated.
    let is_caller = |it: &Segments, module: &Module| it.contains(module.dynamic_section());
    let is_late = |it: Segments| !Module::all().take(first_count).any(|m| is_caller(&it, m));
    if Segments::around(return_address).is_some_and(is_late) {
        let loaded_count = modules_ever_loaded();
        // New modules join the end of the list. Some may have left it again, and then older ones
        // are told of twice, which does no harm.
        let new_count = (loaded_count - TOLD_COUNT.swap(loaded_count, Relaxed)) as usize;
        let old_count = Module::all().count().saturating_sub(new_count);
        tell(old_count.max(first_count), true);
    }
}

/// Called once, before any constructor of the program's has run.
pub fn tell_of_first() {
    FIRST_COUNT.store(Module::all().count(), Relaxed);
    TOLD_COUNT.store(modules_ever_loaded(), Relaxed);
    tell(0, false);
}

/// Tells of every module but the first `old_count`.
fn tell(old_count: usize, is_late: bool) {
    let importers = || (Module::all().skip(old_count)).map(|module| Importer { module, is_late });
    openmp::redirect(importers);
    let first_modules = Module::all().take(FIRST_COUNT.load(Relaxed));
    for listener in first_modules.filter_map(|module| module.function(LISTENER)) {
        // SAFETY: this is the signature that goes with the name.
        let listener = unsafe { core::mem::transmute::<usize, extern "C" fn(Importer)>(listener) };
        importers().for_each(|importer| listener(importer));
    }
}
