//! The two calls into the runtime. Both keep errno.

use hprun_wrappers::{Arguments, Function, Module, Symbol};

static BEGIN: Symbol = Symbol::new("hprun_wait_begin");
static END: Symbol = Symbol::new("hprun_wait_end");

/// A wait that the runtime knows of. It may be left unended, as by `longjmp`.
#[derive(Clone, Copy, Default)]
pub struct Wait(u64);

impl Wait {
    /// `callee` is the function that will do the waiting.
    /// Inlined, so that the wrapper is the innermost frame of the stack.
    #[inline(always)]
    pub fn begin(callee: usize) -> Self {
        // SAFETY: this is the runtime's signature.
        let begin = unsafe { BEGIN.find::<extern "C" fn(usize) -> u64>(Module::all) };
        Self(begin.map_or(0, |begin| begin(callee)))
    }

    #[inline(always)]
    pub fn end(self) {
        if self.0 != 0
            // SAFETY: this is the runtime's signature.
            && let Some(end) = unsafe { END.find::<extern "C" fn(u64)>(Module::all) }
        {
            end(self.0);
        }
    }
}

/// # Safety
/// The arguments are those that the program passed to the function that `next` defines.
#[inline(always)]
pub unsafe fn wait_in(next: Function, [a, b, c, d, e, f]: Arguments, may_block: bool) -> usize {
    // SAFETY: the caller's promise.
    let call = || unsafe { next(a, b, c, d, e, f) };
    if !may_block {
        return call();
    }
    let wait = Wait::begin(next as usize);
    let result = call();
    wait.end();
    result
}

pub fn always(_: Arguments) -> bool {
    true
}
