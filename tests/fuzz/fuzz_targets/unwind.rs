//! Any bytes as a module, its tables and its code, with any registers and stack.

#![no_main]

use hprun_unwind_testbed::{new_unwinder, walk_in_image};

/// The registers and the stack come first, and the module after them.
const STATE_BYTES: usize = 768;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some((state, image)) = bytes.split_at_checked(STATE_BYTES) {
        walk_in_image(&mut new_unwinder(), image, state);
    }
});
