//! What jemalloc, tcmalloc and their like need beyond the malloc family.
//!
//! They define C++'s `new` and functions of their own. We export none of those, since a program may
//! probe for them, but redirect the calls that lead there. And what they map is not the program's.

use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use hprun_wrappers::{Function, Importer, Module, Symbol, runtime};

use crate::heap::{allocate, reallocate, release};

replacements! { ALLOCATING, allocate:
    |a| a[0] => _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t
        _ZnwmSt11align_val_t _ZnamSt11align_val_t
        _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t
        mallocx tc_malloc;
}
replacements! { REALLOCATING, reallocate:
    |a| a[1] => rallocx tc_realloc;
    |a| a[1].saturating_mul(a[2]) => reallocarray;
}
replacements! { RELEASING, release:
    |_| () => _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t
        _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t
        _ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPvSt11align_val_tRKSt9nothrow_t
        dallocx sdallocx tc_free tc_free_sized free_sized free_aligned_sized;
}

/// Null if `malloc` is libc's.
static ALLOCATOR: AtomicPtr<Module> = AtomicPtr::new(ptr::null_mut());

fn defines_malloc(module: &&Module) -> bool {
    module.function("malloc").is_some()
}

fn is_built_in() -> bool {
    Module::all().next().as_ref().is_some_and(defines_malloc)
}

pub fn find() {
    let is_libc = |it: &Module| Module::from_libc_on().take(1).any(|libc| ptr::eq(libc, it));
    let next = Module::after_ours().find(defines_malloc);
    if let Some(allocator) = next.filter(|it| !is_libc(it) && !is_built_in()) {
        ALLOCATOR.store(ptr::from_ref(allocator).cast_mut(), Relaxed);
    }
}

pub fn warn_if_built_in() {
    if is_built_in() {
        runtime::note(
            "a program has its own malloc, so MEMORY sees only the memory that this maps; link it \
             with a shared allocator",
        );
    }
}

pub fn redirect(importer: Importer) {
    // SAFETY: it is null, or one of the modules that the program started with.
    let Some(allocator) = (unsafe { ALLOCATOR.load(Relaxed).as_ref() }) else {
        return;
    };
    let is_allocator = ptr::eq(importer.module, allocator);
    for import in importer.imports() {
        let name = import.name.to_bytes();
        let mut mapping_calls = ["mmap", "mmap64", "munmap", "mremap"].into_iter();
        let mut wrappers = [ALLOCATING, REALLOCATING, RELEASING].into_iter().flatten();
        if is_allocator {
            if let Some(call) = mapping_calls.find(|call| call.as_bytes() == name) {
                // SAFETY: this is what our wrapper would call.
                unsafe { import.redirect(Symbol::new(call).next() as usize) };
            }
        } else if let Some((next, wrapper)) = wrappers.find(|it| it.0.name.as_bytes() == name)
            && let Some(definition) = import.definition()
            && ptr::eq(definition.module, allocator)
        {
            // SAFETY: the wrapper calls the very function that the slot led to.
            unsafe {
                next.set(core::mem::transmute::<usize, Function>(definition.address));
                import.redirect(*wrapper as usize);
            }
        }
    }
}
