//! What programs and `libhprun-waits.so` call on purpose.

use hprun_sampler::{Local, Measurement, is_paused, set_paused};
use hprun_unwind::Registers;
use libc::c_int;

/// Fortran compilers add underscores to a name.
macro_rules! export {
    ($function:ident -> $result:ty: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> $result {
            $function()
        }
    )*};
}

fn start() {
    set_paused(false);
}

fn stop() {
    set_paused(true);
}

fn is_active() -> c_int {
    (Measurement::of_this_process().is_some() && !is_paused()).into()
}

export!(start -> (): hprun_sampling_start hprun_sampling_start_ hprun_sampling_start__
    hpctoolkit_sampling_start hpctoolkit_sampling_start_ hpctoolkit_sampling_start__);
export!(stop -> (): hprun_sampling_stop hprun_sampling_stop_ hprun_sampling_stop__
    hpctoolkit_sampling_stop hpctoolkit_sampling_stop_ hpctoolkit_sampling_stop__);
export!(is_active -> c_int: hprun_sampling_is_active hprun_sampling_is_active_ hprun_sampling_is_active__
    hpctoolkit_sampling_is_active hpctoolkit_sampling_is_active_ hpctoolkit_sampling_is_active__);

/// Says that the caller is about to block. Returns what `hprun_wait_end` takes.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn hprun_wait_begin() -> usize {
    let thread = Local::get()
        .thread()
        .filter(|_| Measurement::places_waits());
    let registers = Registers::current();
    thread
        .and_then(|thread| thread.begin_wait(&registers))
        .unwrap_or(0)
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn hprun_wait_end(number: usize) {
    if let Some(thread) = Local::get().thread().filter(|_| number != 0) {
        thread.end_wait(&Registers::current(), number);
    }
}

/// Runs one of our own wrappers' calls that may block.
#[inline(always)]
pub fn waiting<T>(call: impl FnOnce() -> T) -> T {
    let number = hprun_wait_begin();
    let result = call();
    hprun_wait_end(number);
    result
}
