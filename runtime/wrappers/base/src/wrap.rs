//! What every wrapper is made of.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::module::{Module, Modules};

/// Every wrapped function takes at most six integers or pointers and returns at most one. Those
/// travel in registers, even to a variadic function, so passing all six on needs no prototypes.
pub type Arguments = [usize; 6];
pub type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

/// A function of another module, looked up at its first use.
pub struct Symbol {
    pub name: &'static str,
    address: AtomicUsize,
}

impl Symbol {
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            address: AtomicUsize::new(0),
        }
    }

    /// # Safety
    /// `F` is a pointer to a function of the symbol's type.
    #[inline(always)]
    pub unsafe fn find<F>(&self, scope: fn() -> Modules) -> Option<F> {
        let address = match self.address.load(Relaxed) {
            0 => self.look_up(scope)?,
            known => known,
        };
        // SAFETY: the caller vouches for the type.
        Some(unsafe { core::mem::transmute_copy(&address) })
    }

    #[cold]
    #[inline(never)]
    pub fn look_up(&self, scope: fn() -> Modules) -> Option<usize> {
        let address = scope().find_map(|module| module.function(self.name))?;
        self.address.store(address, Relaxed);
        Some(address)
    }

    /// The definition that ours stands in front of. If there is none, the program has probed for a
    /// function that is newer than this libc and found ours, and gets one that fails.
    #[inline(always)]
    pub fn next(&self) -> Function {
        // SAFETY: see `Function`.
        unsafe { self.find(Module::after_ours) }.unwrap_or_else(|| self.set(not_implemented))
    }

    /// Decides what `next` is from now on.
    pub fn set(&self, function: Function) -> Function {
        self.address.store(function as usize, Relaxed);
        function
    }
}

extern "C" fn not_implemented(_: usize, _: usize, _: usize, _: usize, _: usize, _: usize) -> usize {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() = libc::ENOSYS };
    usize::MAX
}

/// Defines a `Function` that returns `$around(next, arguments, $ask(arguments))`.
#[macro_export]
macro_rules! wrapper {
    ($(#[$attribute:meta])* $name:ident, $next:ident, $around:path, $ask:expr) => {
        $(#[$attribute])*
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name(
            a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
        ) -> usize {
            let arguments = [a, b, c, d, e, f];
            let ask: unsafe fn($crate::Arguments) -> _ = $ask;
            // SAFETY: these are the program's own arguments to this function.
            unsafe { $around($next.next(), arguments, ask(arguments)) }
        }
    };
}

/// Exports a `wrapper!` for each name. Every group starts with what is asked of its arguments.
#[macro_export]
macro_rules! export {
    ($around:path: $($ask:expr => $($name:ident)+;)+) => {$($(
        const _: () = {
            static NEXT: $crate::Symbol = $crate::Symbol::new(stringify!($name));
            $crate::wrapper!(#[unsafe(no_mangle)] $name, NEXT, $around, $ask);
        };
    )+)+};
}

/// Defines a table of wrappers that are not exported, but written over pointers to their originals.
#[macro_export]
macro_rules! replacements {
    ($table:ident, $around:path: $($ask:expr => $($name:ident)+;)+) => {
        static $table: &[(&$crate::Symbol, $crate::Function)] = &[$($({
            static NEXT: $crate::Symbol = $crate::Symbol::new(stringify!($name));
            $crate::wrapper!($name, NEXT, $around, $ask);
            (&NEXT, $name)
        },)+)+];
    };
}
