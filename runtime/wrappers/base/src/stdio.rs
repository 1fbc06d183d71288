//! Catches what stdio does with descriptors, by names that cannot be interposed.
//!
//! Each kind of stream reads, writes and closes through a table of functions in libc. Wrapping those
//! entries covers `printf`, `getc`, C++ streams and the rest, and costs nothing while a call is
//! served from the stream's buffer.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::{Function, Module, Segments, Symbol};

/// Places in glibc's `struct _IO_jump_t`.
const PLACES: [(&str, usize); 3] = [
    ("_IO_file_read", 14),
    ("_IO_file_write", 15),
    ("_IO_file_close", 17),
];

/// Writes wrappers over stdio's functions, or over another library's wrappers of those.
pub fn redirect_stdio(replacements: &[(&Symbol, Function)]) {
    let Some(libc) = Module::from_libc_on().next() else {
        return;
    };
    let segments = Segments::around(libc.dynamic_section());
    let Some((segments, table)) = segments.zip(libc.function("_IO_file_jumps")) else {
        return;
    };
    for (next, wrapper) in replacements {
        let current = match PLACES.iter().find(|(name, _)| *name == next.name) {
            // SAFETY: the table has so many entries.
            Some((_, place)) => Some(unsafe { *(table as *const usize).add(*place) }),
            None => libc.function(next.name),
        };
        let Some(current) = current.filter(|address| *address != 0) else {
            continue;
        };
        // SAFETY: it is the address of such a function.
        next.set(unsafe { core::mem::transmute::<usize, Function>(current) });
        // Most of the tables have no exported name, such as the one for `popen`.
        for word in segments.data_words() {
            // SAFETY: the word is mapped and aligned. If it holds the function's address, it is a
            // pointer to that function, which the wrapper calls in turn.
            unsafe {
                if AtomicUsize::from_ptr(word).load(Relaxed) == current {
                    segments.replace(word, *wrapper as usize);
                }
            }
        }
    }
}
