//! What every wrapper is made of.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::hooks::Wait;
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

    /// Calls the definition that ours stands in front of.
    ///
    /// # Safety
    /// The arguments are those that the program passed to the function of this name.
    #[inline(always)]
    pub unsafe fn call(&self, [a, b, c, d, e, f]: Arguments, may_block: bool) -> usize {
        // SAFETY: see `Function`, and the caller's promise.
        unsafe {
            let Some(next) = self.find::<Function>(Module::after_ours) else {
                // The program probed for a function that is newer than this libc, and found ours.
                *libc::__errno_location() = libc::ENOSYS;
                return usize::MAX;
            };
            if !may_block {
                return next(a, b, c, d, e, f);
            }
            let wait = Wait::begin(next as usize);
            let result = next(a, b, c, d, e, f);
            wait.end();
            result
        }
    }
}

/// Defines a `Function` that calls `$next`, as a wait if `$may_block` holds for its arguments.
macro_rules! wrapper {
    ($(#[$attribute:meta])* $name:ident, $next:expr, $may_block:expr) => {
        $(#[$attribute])*
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name(
            a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
        ) -> usize {
            let arguments = [a, b, c, d, e, f];
            let may_block: unsafe fn($crate::wrap::Arguments) -> bool = $may_block;
            // SAFETY: these are the program's own arguments to this function.
            unsafe { $next.call(arguments, may_block(arguments)) }
        }
    };
}

/// Exports a wrapper for each name. Every group starts with its test of whether a call may block.
macro_rules! export {
    ($($may_block:expr => $($name:ident)+;)+) => {$($(
        const _: () = {
            static NEXT: $crate::wrap::Symbol = $crate::wrap::Symbol::new(stringify!($name));
            wrapper!(#[unsafe(no_mangle)] $name, NEXT, $may_block);
        };
    )+)+};
}

/// Defines a table of wrappers that are not exported, but written over pointers to their originals.
macro_rules! replacements {
    ($table:ident: $($may_block:expr => $($name:ident)+;)+) => {
        static $table: &[(&$crate::wrap::Symbol, $crate::wrap::Function)] = &[$($({
            static NEXT: $crate::wrap::Symbol = $crate::wrap::Symbol::new(stringify!($name));
            wrapper!($name, NEXT, $may_block);
            (&NEXT, $name)
        },)+)+];
    };
}

pub fn always(_: Arguments) -> bool {
    true
}
