//! What programs and our libraries of wrappers call on purpose.

use hprun_sampler::{Local, Measurement, Thread, confinement, door, is_paused, set_paused};
use hprun_unwind::Registers;
use hprun_wrappers::runtime::Door;
use libc::c_int;

#[unsafe(export_name = "hprun_door")]
static DOOR: Door = door::new();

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

/// Says that the caller is about to call `callee`, which may block. Returns what `hprun_wait_end`
/// takes.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn hprun_wait_begin(callee: usize) -> u64 {
    begin_wait(callee, &Registers::current())
}

#[inline(always)]
pub fn begin_wait(callee: usize, at: &Registers) -> u64 {
    let begin = |thread: &Thread| thread.begin_wait(callee as u64, at);
    let thread = (Local::get().thread()).filter(|_| confinement::dispatch_selector().is_null());
    thread.and_then(begin).unwrap_or(0)
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn hprun_wait_end(token: u64) {
    if token != 0 {
        end_wait(token, &Registers::current());
    }
}

#[inline(always)]
pub fn end_wait(token: u64, at: &Registers) {
    if let Some(thread) = Local::get().thread().filter(|_| token != 0) {
        thread.end_wait(token, at);
    }
}

/// Runs one of our own wrappers' calls into libc that may block.
#[inline(always)]
pub fn waiting<T>(call: impl FnOnce() -> T) -> T {
    let token = hprun_wait_begin(libc::__errno_location as *const () as usize);
    let result = call();
    hprun_wait_end(token);
    result
}
