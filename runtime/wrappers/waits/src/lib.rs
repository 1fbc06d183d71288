//! `libhprun-waits.so`: says where threads wait, without ever signalling one that sleeps.
//!
//! It is preloaded after the runtime, and only for REALTIME. Each wrapper tells the runtime before
//! and after a call that may block, and the runtime charges the time off the CPU to that stack.

#![no_std]

#[macro_use]
extern crate hprun_wrappers;

mod calls;
mod hooks;
mod stdio;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = redirect_inner_calls;

/// Catches the waits that no exported name leads to.
extern "C" fn redirect_inner_calls() {
    stdio::redirect();
}
