//! The malloc family, through which C++, Fortran and NumPy allocate too.

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use hprun_wrappers::{Arguments, Function, Symbol};

use crate::sampling::countdown;
use crate::{filter, live_memory};

/// For the two calls that must cost least: a jump, with no test of whether it has been looked up.
macro_rules! next_of {
    ($jump:ident = $name:literal) => {
        #[inline(always)]
        unsafe fn $jump(argument: usize) -> usize {
            type Next = unsafe extern "C" fn(usize) -> usize;
            static NEXT: AtomicPtr<()> = AtomicPtr::new(look_up as *mut ());
            unsafe extern "C" fn look_up(argument: usize) -> usize {
                NEXT.store(Symbol::new($name).next() as *mut (), Relaxed);
                // SAFETY: the caller's argument is passed on.
                unsafe { $jump(argument) }
            }
            // SAFETY: both functions that `NEXT` can be take this one argument.
            unsafe { core::mem::transmute::<*mut (), Next>(NEXT.load(Relaxed))(argument) }
        }
    };
}

next_of!(next_malloc = "malloc");
next_of!(next_free = "free");

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(bytes: usize) -> usize {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn and_weigh(bytes: usize) -> usize {
        // SAFETY: the program's own call.
        let block = unsafe { next_malloc(bytes) };
        weigh(block, bytes);
        block
    }
    // SAFETY: the program's own call.
    unsafe {
        match countdown().passes(bytes) {
            true => next_malloc(bytes),
            false => and_weigh(bytes),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: usize) -> usize {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn and_forget(block: usize) -> usize {
        take(block);
        // SAFETY: the program's own call.
        unsafe { next_free(block) }
    }
    // SAFETY: the program's own call.
    unsafe {
        match filter::may_hold(block) {
            false => next_free(block),
            true => and_forget(block),
        }
    }
}

export! { allocate:
    |a| a[0] => valloc pvalloc;
    |a| a[1] => memalign aligned_alloc;
    |a| a[0].saturating_mul(a[1]) => calloc;
}
export! { reallocate: |a| a[1] => realloc; }
export! { allocate_through_pointer: |a| a[2] => posix_memalign; }

#[cold]
#[inline(never)]
fn weigh(block: usize, bytes: usize) {
    if let Some(weight) = countdown().weigh(bytes).filter(|_| block != 0) {
        live_memory::add_block(block, weight);
    }
}

#[cold]
#[inline(never)]
fn take(block: usize) -> Option<live_memory::Block> {
    (block != 0).then(|| live_memory::take_block(block))?
}

/// Counts the block that `call` returns, unless the allocator has come back to us for it.
#[inline(always)]
fn counting(bytes: usize, call: impl FnOnce() -> usize) -> usize {
    let before = countdown().state();
    let block = call();
    if countdown().state() == before && !countdown().passes(bytes) {
        weigh(block, bytes);
    }
    block
}

/// # Safety
/// For this and the next three: the arguments are the program's own, to the function `next`.
#[inline(always)]
pub unsafe fn allocate(next: Function, [a, b, c, d, e, f]: Arguments, bytes: usize) -> usize {
    // SAFETY: the caller's promise.
    counting(bytes, || unsafe { next(a, b, c, d, e, f) })
}

#[inline(always)]
unsafe fn allocate_through_pointer(
    next: Function,
    [a, b, c, d, e, f]: Arguments,
    bytes: usize,
) -> usize {
    let mut result = 0;
    // SAFETY: the caller's promise. After a success, the first argument points to the block.
    counting(bytes, || unsafe {
        result = next(a, b, c, d, e, f);
        match result as libc::c_int {
            0 => *(a as *const usize),
            _ => 0,
        }
    });
    result
}

/// The old block ends, and the new one belongs to this call.
#[inline(always)]
pub unsafe fn reallocate(next: Function, arguments: Arguments, bytes: usize) -> usize {
    let old = arguments[0];
    let taken = filter::may_hold(old).then(|| take(old)).flatten();
    // SAFETY: the caller's promise.
    let block = unsafe { allocate(next, arguments, bytes) };
    if let Some(taken) = taken.filter(|_| block == 0 && bytes != 0) {
        live_memory::restore_block(old, taken);
    }
    block
}

#[inline(always)]
pub unsafe fn release(next: Function, [a, b, c, d, e, f]: Arguments, (): ()) -> usize {
    if filter::may_hold(a) {
        take(a);
    }
    // SAFETY: the caller's promise.
    unsafe { next(a, b, c, d, e, f) }
}
