use core::arch::naked_asm;

use hprun_unwind::Registers;

use super::routes::{ROUTE_COUNT, ROUTES, Route};

pub const STUB_BYTES: usize = 16;

/// A call in progress. Its further arguments follow it on the stack.
#[repr(C)]
pub struct Call {
    pub arguments: [usize; 6],
    /// rbx, rbp, and r12 to r15.
    saved: [u64; 6],
    padding: u64,
    return_address: u64,
}

impl Call {
    #[inline(always)]
    fn values(&self, sp: u64) -> [u64; 16] {
        let [rbx, rbp, r12, r13, r14, r15] = self.saved;
        [0, 0, 0, rbx, 0, 0, rbp, sp, 0, 0, 0, 0, r12, r13, r14, r15]
    }

    /// The registers of the frame that made it.
    #[inline(always)]
    pub fn caller(&self) -> Registers {
        let sp = (&raw const self.return_address) as u64 + 8;
        Registers::returning_to(self.return_address, self.values(sp))
    }

    /// The registers at the first instruction of `function`, had the call gone straight there.
    pub fn entering(&self, function: usize) -> Registers {
        let sp = (&raw const self.return_address) as u64;
        Registers::interrupted_at(function as u64, self.values(sp))
    }
}

/// One for each route, which it leaves in r11.
#[unsafe(naked)]
pub unsafe extern "C" fn stubs() {
    naked_asm!(
        ".cfi_startproc",
        ".set hprun_route, 0",
        ".rept {count}",
        "endbr64",
        "lea r11, [rip + {routes} + hprun_route]",
        "jmp [r11]",
        "int3; int3",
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
        "endbr64",
        "mov r9, r11",
        "jmp [r11 + 8]",
        ".cfi_endproc",
    )
}

/// Leads from a stub to a `Wrapper::Full`, and does what its `Outcome` says.
#[unsafe(naked)]
pub unsafe extern "C" fn save_call() {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "sub rsp, 104",
        ".cfi_def_cfa_offset 112",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        "mov [rsp + 48], rbx; mov [rsp + 56], rbp; mov [rsp + 64], r12",
        "mov [rsp + 72], r13; mov [rsp + 80], r14; mov [rsp + 88], r15",
        "mov rdi, rsp",
        "mov rsi, r11",
        "call [r11 + 8]",
        "mov r11, rdx",
        "test r11, r11",
        "jnz 2f",
        "add rsp, 104",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_def_cfa_offset 112",
        "2: mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]",
        "mov rcx, [rsp + 24]; mov r8, [rsp + 32]; mov r9, [rsp + 40]",
        "add rsp, 104",
        ".cfi_def_cfa_offset 8",
        "jmp r11",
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
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov r11, rsi",
        "sub rdx, 6",
        "jbe 3f",
        "test dl, 1",
        "jz 2f",
        "push rax",
        "2: push qword ptr [rdi + 8 * rdx + {call_bytes} - 8]",
        "dec rdx",
        "jnz 2b",
        "3: mov rsi, [rdi + 8]; mov rdx, [rdi + 16]; mov rcx, [rdi + 24]",
        "mov r8, [rdi + 32]; mov r9, [rdi + 40]; mov rdi, [rdi]",
        // A variadic function is told how many vector registers hold arguments.
        "xor eax, eax",
        "call r11",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
        call_bytes = const size_of::<Call>(),
    )
}
