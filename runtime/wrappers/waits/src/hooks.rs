//! The two calls into the runtime. Both keep errno.

use crate::module::Module;
use crate::wrap::Symbol;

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
