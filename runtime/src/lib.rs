#![no_std]

// Only the `preload` profile makes the real library. Others, as for clippy, need std's panics.
#[cfg(not(panic = "abort"))]
extern crate std;

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: abort takes nothing and is safe in a signal handler.
    unsafe { libc::abort() }
}
