//! The machine code that import slots are pointed at. Each stub puts its number in a register, and
//! all go on to one that saves the arguments. No MPI function in the table takes a float.

use core::arch::global_asm;
use core::mem::offset_of;
use core::ops::{Index, IndexMut};

use crate::intercept::intercept;

pub const STUB_COUNT: usize = 1024;
const STUB_BYTES: usize = 16;
const MOST_ARGUMENTS: usize = 13;

const IN_REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };

/// The stack from the saved registers up. Past a function's last argument lie words of its caller's.
#[repr(C)]
pub struct StubFrame {
    #[cfg(target_arch = "aarch64")]
    frame_pointer: usize,
    #[cfg(target_arch = "aarch64")]
    return_address: usize,
    registers: [usize; IN_REGISTERS],
    #[cfg(target_arch = "x86_64")]
    return_address: usize,
    stack: [usize; MOST_ARGUMENTS - IN_REGISTERS],
}

/// A call's arguments, where the stub and the caller left them. A function may change its own.
#[derive(Clone, Copy)]
pub struct Arguments(*mut StubFrame);

impl Arguments {
    /// # Safety
    /// The frame outlives the result.
    #[inline(always)]
    pub unsafe fn new(frame: *mut StubFrame) -> Self {
        Self(frame)
    }

    #[inline(always)]
    fn place(self, position: usize) -> *mut usize {
        let offset = match position.checked_sub(IN_REGISTERS) {
            None => offset_of!(StubFrame, registers) + position * size_of::<usize>(),
            Some(rest) => offset_of!(StubFrame, stack) + rest * size_of::<usize>(),
        };
        self.0.wrapping_byte_add(offset).cast()
    }

    /// # Safety
    /// They fit the function, which has this address.
    #[inline(always)]
    pub unsafe fn pass_to(self, function: usize) -> i32 {
        type W = usize;
        type Function = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> i32;
        // SAFETY: the caller's promise. A function ignores arguments that it does not declare. A
        // wider load than the store before it would stall, so each word is read by itself.
        unsafe {
            let [a, b, c, d, e, f, g, h, i, j, k, l, m]: [W; MOST_ARGUMENTS] =
                core::array::from_fn(|position| self.place(position).read_volatile());
            core::mem::transmute::<usize, Function>(function)(a, b, c, d, e, f, g, h, i, j, k, l, m)
        }
    }
}

impl Index<usize> for Arguments {
    type Output = usize;

    #[inline(always)]
    fn index(&self, position: usize) -> &usize {
        // SAFETY: the frame is live, and the table of functions names no position past it.
        unsafe { &*self.place(position) }
    }
}

impl IndexMut<usize> for Arguments {
    #[inline(always)]
    fn index_mut(&mut self, position: usize) -> &mut usize {
        // SAFETY: as above.
        unsafe { &mut *self.place(position) }
    }
}

impl StubFrame {
    /// # Safety
    /// It lies in a stack that is still mapped.
    #[inline(always)]
    pub unsafe fn return_address(frame: *const Self) -> usize {
        // SAFETY: the caller's promise.
        unsafe { (&raw const (*frame).return_address).read_volatile() }
    }
}

unsafe extern "C" {
    fn hprun_mpi_stubs();
}

pub fn address(number: usize) -> usize {
    hprun_mpi_stubs as *const () as usize + number * STUB_BYTES
}

macro_rules! stubs {
    (each: $($each:literal)+; then: $($then:literal)+) => {
        global_asm!(
            ".pushsection .text.hprun_mpi_stubs, \"ax\", %progbits",
            ".globl hprun_mpi_stubs",
            ".hidden hprun_mpi_stubs",
            ".type hprun_mpi_stubs, %function",
            ".balign {bytes}",
            "hprun_mpi_stubs:",
            ".cfi_startproc",
            ".set .Lstub_number, 0",
            ".rept {count}",
            $($each,)+
            ".balign {bytes}",
            ".set .Lstub_number, .Lstub_number + 1",
            ".endr",
            ".Lsave_arguments:",
            $($then,)+
            ".cfi_endproc",
            ".size hprun_mpi_stubs, . - hprun_mpi_stubs",
            ".popsection",
            bytes = const STUB_BYTES,
            count = const STUB_COUNT,
            intercept = sym intercept,
        );
    };
}

#[cfg(target_arch = "x86_64")]
stubs! {
    each:
        "endbr64"
        "mov r11d, offset .Lstub_number"
        "jmp .Lsave_arguments";
    then:
        "sub rsp, 56"
        ".cfi_adjust_cfa_offset 56"
        "mov [rsp + 8], rdi"
        "mov [rsp + 16], rsi"
        "mov [rsp + 24], rdx"
        "mov [rsp + 32], rcx"
        "mov [rsp + 40], r8"
        "mov [rsp + 48], r9"
        "lea rdi, [rsp + 8]"
        "mov esi, r11d"
        "call {intercept}"
        "add rsp, 56"
        ".cfi_adjust_cfa_offset -56"
        "ret"
}

#[cfg(target_arch = "aarch64")]
stubs! {
    each:
        // bti c
        "hint #34"
        "mov w9, #.Lstub_number"
        "b .Lsave_arguments";
    then:
        "stp x29, x30, [sp, #-80]!"
        ".cfi_def_cfa_offset 80"
        ".cfi_offset x29, -80"
        ".cfi_offset x30, -72"
        "mov x29, sp"
        "stp x0, x1, [sp, #16]"
        "stp x2, x3, [sp, #32]"
        "stp x4, x5, [sp, #48]"
        "stp x6, x7, [sp, #64]"
        "mov x0, sp"
        "mov w1, w9"
        "bl {intercept}"
        "ldp x29, x30, [sp], #80"
        ".cfi_def_cfa_offset 0"
        ".cfi_restore x29"
        ".cfi_restore x30"
        "ret"
}
