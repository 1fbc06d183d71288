//! Waits inside stdio, which calls `read` and `write` by names that cannot be interposed.
//!
//! Each kind of stream reaches them through a table of functions in libc. Wrapping those two
//! entries covers `printf`, `getc`, C++ streams and the rest, and costs nothing while a call is
//! served from the stream's buffer.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use hprun_wrappers::{Module, Segments};

use crate::hooks::{always, wait_in};

replacements! { TABLE_ENTRIES, wait_in: always => _IO_file_read _IO_file_write; }

pub fn redirect() {
    for (original, wrapper) in TABLE_ENTRIES {
        let Some(address) = original.look_up(Module::after_ours) else {
            continue;
        };
        let Some(libc) = Segments::around(address) else {
            continue;
        };
        // Most of the tables have no exported name, such as the one for `popen`.
        for word in libc.data_words() {
            // SAFETY: the word is mapped and aligned. If it holds the function's address, it is a
            // pointer to that function, which the wrapper calls in turn.
            unsafe {
                if AtomicUsize::from_ptr(word).load(Relaxed) == address {
                    libc.replace(word, *wrapper as usize);
                }
            }
        }
    }
}
