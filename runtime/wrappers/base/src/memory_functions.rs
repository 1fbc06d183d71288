//! The functions that compiled code calls to copy, fill and compare memory.
//!
//! A sanitizer, or the program itself, replaces libc's, with versions that are not safe in a signal
//! handler or before they are set up. These are hidden, and so serve each of our libraries alone.

use core::arch::{asm, global_asm};

type Block = [u64; 4];
const BLOCK: usize = size_of::<Block>();

/// Keeps the compiler from turning a loop into a call of the very function that it is in.
#[inline(always)]
fn opaque(mut index: usize) -> usize {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(reg) index, options(nomem, nostack, preserves_flags)) };
    index
}

/// Visits each whole block and then each byte that is left, by offset, in rising order.
#[inline(always)]
fn in_pieces(bytes: usize, block: impl Fn(usize), byte: impl Fn(usize)) {
    let in_blocks = bytes - bytes % BLOCK;
    (0..bytes / BLOCK).for_each(|index| block(opaque(index * BLOCK)));
    (in_blocks..bytes).for_each(|offset| byte(opaque(offset)));
}

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
    // SAFETY: both have so many bytes, and each is read before it is overwritten.
    unsafe {
        let byte = |at| *to.add(at) = *from.add(at);
        let block = |at| {
            let block = from.add(at).cast::<Block>().read_unaligned();
            to.add(at).cast::<Block>().write_unaligned(block);
        };
        match to.addr().wrapping_sub(from.addr()) < bytes {
            true => in_pieces(
                bytes,
                |at| block(bytes - BLOCK - at),
                |at| byte(bytes - 1 - at),
            ),
            false => in_pieces(bytes, block, byte),
        }
    }
    to
}

unsafe extern "C" fn fill(to: *mut u8, value: i32, bytes: usize) -> *mut u8 {
    let word = u64::from_ne_bytes([value as u8; 8]);
    // SAFETY: it has so many bytes.
    unsafe {
        let block = |at| to.add(at).cast::<Block>().write_unaligned([word; 4]);
        in_pieces(bytes, block, |at| *to.add(at) = value as u8);
    }
    to
}

unsafe extern "C" fn compare(first: *const u8, second: *const u8, bytes: usize) -> i32 {
    // SAFETY: both have so many bytes.
    let difference = |at| unsafe { i32::from(*first.add(at)) - i32::from(*second.add(at)) };
    let mut differences = (0..bytes).map(opaque).map(difference);
    differences.find(|it| *it != 0).unwrap_or(0)
}

unsafe extern "C" fn length(text: *const u8) -> usize {
    // SAFETY: a C string is read no further than its NUL.
    let is_inside = |at: &usize| unsafe { *text.add(opaque(*at)) != 0 };
    (0..).take_while(is_inside).count()
}

macro_rules! define {
    ($($name:literal = $function:ident,)*) => {$(
        global_asm!(
            concat!(".globl ", $name),
            concat!(".hidden ", $name),
            concat!(".set ", $name, ", {}"),
            sym $function,
        );
    )*};
}

define! {
    "memcpy" = copy,
    "memmove" = copy,
    "memset" = fill,
    "memcmp" = compare,
    "bcmp" = compare,
    "strlen" = length,
}
