//! Rust's own start-up code would ignore SIGPIPE and reopen a closed stdin. The program must
//! inherit both as they were, so this binary starts at C's `main`.

#![no_main]

use std::ffi::{c_char, c_int};

use hprun_launcher::{Build, Libraries};

// Without this, every start would also load libgcc_s.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

const BUILD: Build = Build {
    commit: env!("HPRUN_COMMIT"),
    target: env!("HPRUN_TARGET"),
    libraries: Libraries {
        hash: env!("HPRUN_LIBRARY_HASH"),
        contents: include!(concat!(env!("HPRUN_LIBRARY_DIR"), "/libraries.rs")),
    },
};

#[unsafe(no_mangle)]
extern "C" fn main(_: c_int, argv: *const *const c_char, envp: *const *const c_char) -> c_int {
    // SAFETY: these are the lists that the process started with.
    unsafe { hprun_launcher::main(&BUILD, argv, envp) }
}
