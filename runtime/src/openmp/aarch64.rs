use core::arch::naked_asm;

use hprun_unwind::Registers;

use super::routes::{ROUTE_COUNT, ROUTES, Route};

pub const STUB_BYTES: usize = 20;

/// A call in progress. Its further arguments follow it on the stack.
#[repr(C)]
pub struct Call {
    pub arguments: [usize; 8],
    /// x19 to x30.
    saved: [u64; 12],
}

impl Call {
    #[inline(always)]
    fn values(&self) -> [u64; 32] {
        let mut values = [0; 32];
        values[19..31].copy_from_slice(&self.saved);
        values[31] = core::ptr::from_ref(self) as u64 + size_of::<Self>() as u64;
        values
    }

    /// The registers of the frame that made it.
    #[inline(always)]
    pub fn caller(&self) -> Registers {
        Registers::returning_to(self.saved[11], self.values())
    }

    /// The registers at the first instruction of `function`, had the call gone straight there.
    pub fn entering(&self, function: usize) -> Registers {
        Registers::interrupted_at(function as u64, self.values())
    }
}

/// One for each route, which it leaves in x16. `hint 34` is `bti c`.
#[unsafe(naked)]
pub unsafe extern "C" fn stubs() {
    naked_asm!(
        ".cfi_startproc",
        ".set hprun_route, 0",
        ".rept {count}",
        "hint 34",
        "adrp x16, {routes} + hprun_route",
        "add x16, x16, :lo12:{routes} + hprun_route",
        "ldar x17, [x16]",
        "br x17",
        ".set hprun_route, hprun_route + {route_bytes}",
        ".endr",
        ".cfi_endproc",
        count = const ROUTE_COUNT,
        routes = sym ROUTES,
        route_bytes = const size_of::<Route>(),
    )
}

/// Leads from a stub to a `Wrapper::Short`.
#[unsafe(naked)]
pub unsafe extern "C" fn pass_route() {
    naked_asm!(
        ".cfi_startproc",
        "hint 34",
        "mov x5, x16",
        "ldr x17, [x16, 8]",
        "br x17",
        ".cfi_endproc",
    )
}

/// Leads from a stub to a `Wrapper::Full`, and does what its `Outcome` says.
#[unsafe(naked)]
pub unsafe extern "C" fn save_call() {
    naked_asm!(
        ".cfi_startproc",
        "hint 34",
        "stp x0, x1, [sp, -160]!",
        ".cfi_def_cfa_offset 160",
        "stp x2, x3, [sp, 16]; stp x4, x5, [sp, 32]; stp x6, x7, [sp, 48]",
        "stp x19, x20, [sp, 64]; stp x21, x22, [sp, 80]; stp x23, x24, [sp, 96]",
        "stp x25, x26, [sp, 112]; stp x27, x28, [sp, 128]; stp x29, x30, [sp, 144]",
        ".cfi_offset x29, -16; .cfi_offset x30, -8",
        "add x29, sp, 144",
        "mov x0, sp",
        "mov x1, x16",
        "ldr x17, [x16, 8]",
        "blr x17",
        "mov x17, x1",
        "cbz x17, 2f",
        "ldp x0, x1, [sp]; ldp x2, x3, [sp, 16]; ldp x4, x5, [sp, 32]; ldp x6, x7, [sp, 48]",
        "2: ldp x29, x30, [sp, 144]",
        ".cfi_restore x29; .cfi_restore x30",
        "add sp, sp, 160",
        ".cfi_def_cfa_offset 0",
        "cbnz x17, 3f",
        "ret",
        "3: br x17",
        ".cfi_endproc",
    )
}

/// Calls `function` with the call's first `count` arguments, or with more.
///
/// # Safety
/// The call is where `save_call` left it, and the function takes those arguments.
#[unsafe(naked)]
pub unsafe extern "C" fn forward(call: &Call, function: usize, count: usize) -> usize {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mov x17, x1",
        "subs x2, x2, 8",
        "b.ls 3f",
        "add x3, x2, 1",
        "and x3, x3, -2",
        "sub sp, sp, x3, lsl 3",
        "add x4, x0, {call_bytes}",
        "2: subs x2, x2, 1",
        "ldr x5, [x4, x2, lsl 3]",
        "str x5, [sp, x2, lsl 3]",
        "b.ne 2b",
        "3: ldp x2, x3, [x0, 16]; ldp x4, x5, [x0, 32]; ldp x6, x7, [x0, 48]; ldp x0, x1, [x0]",
        "blr x17",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
        call_bytes = const size_of::<Call>(),
    )
}
