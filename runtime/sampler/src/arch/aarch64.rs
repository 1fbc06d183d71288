use core::arch::{asm, naked_asm};
use core::ffi::c_void;

/// From this release on, CPU timers signal on the way back to user mode, not inside a system call.
pub const FIRST_KERNEL_WITH_HARMLESS_TIMERS: (u32, u32) = (5, 16);

pub const LARGEST_PAGE_BYTES: usize = 64 << 10;
/// Where the `ucontext_t` lies in the kernel's frame for a signal.
pub const CONTEXT_OFFSET: usize = 128;
/// What a function may use below its stack pointer.
pub const RED_ZONE_BYTES: usize = 0;
pub const FRAME_ALIGNMENT: usize = 16;
pub const STUB_BYTES: usize = 8;

/// That of the calling function, as `Registers::current` would give it.
#[inline(always)]
pub fn stack_pointer() -> u64 {
    let address;
    // SAFETY: it only reads a register. Without `nostack`, the function's frame is set up first.
    unsafe { asm!("mov {}, sp", out(reg) address, options(nomem, preserves_flags)) };
    address
}

#[inline(always)]
pub fn thread_local_address() -> usize {
    let address;
    // SAFETY: this only reads the thread pointer and the offset that the loader filled in.
    unsafe {
        asm!(
            "adrp {0}, :gottprel:hprun_local",
            "ldr {0}, [{0}, :gottprel_lo12:hprun_local]",
            "mrs {1}, tpidr_el0",
            "add {0}, {0}, {1}",
            out(reg) address,
            out(reg) _,
            options(nostack, pure, readonly),
        );
    }
    address
}

/// Whether the thread was coming back from a page fault, which nothing here tells.
#[inline(always)]
pub fn follows_fault(_: &libc::ucontext_t) -> Option<bool> {
    None
}

/// # Safety
/// `top` ends an unused stack, aligned to 16 bytes, that is large enough for `function`.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(
    argument: *mut c_void,
    function: unsafe extern "C" fn(*mut c_void),
    top: *mut u8,
) {
    naked_asm!(
        ".cfi_startproc",
        // gdb follows a backtrace onto a lower stack only at a signal frame.
        ".cfi_signal_frame",
        "stp x29, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// The room that the kernel takes on a stack to deliver a signal.
pub fn signal_frame_bytes() -> usize {
    // SAFETY: getauxval takes no pointer.
    let largest = unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) };
    (largest as usize).max(libc::MINSIGSTKSZ)
}

pub fn interrupted_stack_pointer(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.sp as usize
}

/// Where a signal's frame ends, if that may be short of the top of its stack.
///
/// # Safety
/// The kernel made `context`.
pub unsafe fn frame_end(_: &libc::ucontext_t) -> Option<usize> {
    None
}

/// Corrects the pointers into itself of a frame that was copied `shift` bytes further.
///
/// # Safety
/// `context` is in such a copy.
pub unsafe fn correct_moved_frame(context: &mut libc::ucontext_t, shift: isize) {
    const RECORDS_OFFSET: usize = 288;
    /// The record that points to those for which there was no room, as with long SVE vectors.
    const EXTRA_CONTEXT: u32 = 0x4558_5401;
    // SAFETY: each record starts with its kind and length, and one of no length ends the list.
    unsafe {
        let mut record = (&raw mut context.uc_mcontext)
            .byte_add(RECORDS_OFFSET)
            .cast::<[u32; 2]>();
        while let [kind, bytes @ (1..)] = *record {
            if kind == EXTRA_CONTEXT {
                let rest = record.add(1).cast::<usize>();
                *rest = (*rest).wrapping_add_signed(shift);
            }
            record = record.byte_add(bytes as usize);
        }
    }
}

/// The body of a naked handler. It calls `$choose` with its own four arguments and its stack
/// pointer, and leaves as the returned `Exit` says, with nothing of ours left on the stack.
macro_rules! signal_entry {
    ($choose:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov x4, sp",
            "stp x29, x30, [sp, #-48]!",
            ".cfi_def_cfa_offset 48; .cfi_offset x29, -48; .cfi_offset x30, -40",
            "mov x29, sp",
            "stp x0, x1, [sp, #16]",
            "str x2, [sp, #32]",
            "bl {}",
            "mov x16, x0",
            "mov x17, x1",
            "ldp x0, x1, [sp, #16]",
            "ldr x2, [sp, #32]",
            "ldp x29, x30, [sp], #48",
            ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
            "cbnz x16, 2f",
            "ret",
            "2: add x1, x1, x17",
            "add x2, x2, x17",
            "add x29, x29, x17",
            "add sp, sp, x17",
            "br x16",
            ".cfi_endproc",
            sym $choose,
        )
    };
}

/// The body of a naked function that is a row of stubs. Each jumps to `$target` with its own number
/// as the fourth argument.
macro_rules! numbered_stubs {
    ($count:expr, $target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".set .Lstub_number, 0",
            ".rept {}",
            "movz x3, #.Lstub_number",
            "b {}",
            ".set .Lstub_number, .Lstub_number + 1",
            ".endr",
            ".cfi_endproc",
            const $count,
            sym $target,
        )
    };
}

pub(crate) use {numbered_stubs, signal_entry};

/// Defines a C function of a path and a list of pointers, which stable Rust cannot. It lays the
/// list out as an array and calls `$with_array`.
#[macro_export]
macro_rules! list_function {
    ($name:ident, $with_array:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, #-80]!",
                ".cfi_def_cfa_offset 80; .cfi_offset x29, -80; .cfi_offset x30, -72",
                "mov x29, sp",
                "str x1, [sp, #24]",
                "stp x2, x3, [sp, #32]",
                "stp x4, x5, [sp, #48]",
                "stp x6, x7, [sp, #64]",
                "add x1, sp, #24",
                "bl {}",
                "ldp x29, x30, [sp], #80",
                ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
                "ret",
                ".cfi_endproc",
                sym $with_array,
            )
        }
    };
}
