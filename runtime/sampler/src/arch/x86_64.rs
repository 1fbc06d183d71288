use core::arch::{asm, naked_asm};
use core::ffi::c_void;

/// From this release on, CPU timers signal on the way back to user mode, not inside a system call.
pub const FIRST_KERNEL_WITH_HARMLESS_TIMERS: (u32, u32) = (5, 9);

pub const LARGEST_PAGE_BYTES: usize = 4096;
/// Where the `ucontext_t` lies in the kernel's frame for a signal.
pub const CONTEXT_OFFSET: usize = 8;
/// What a function may use below its stack pointer.
pub const RED_ZONE_BYTES: usize = 128;
pub const FRAME_ALIGNMENT: usize = 64;
pub const STUB_BYTES: usize = 10;

/// That of the calling function, as `Registers::current` would give it.
#[inline(always)]
pub fn stack_pointer() -> u64 {
    let address;
    // SAFETY: it only reads a register. Without `nostack`, the function's frame is set up first.
    unsafe { asm!("mov {}, rsp", out(reg) address, options(nomem, preserves_flags)) };
    address
}

#[inline(always)]
pub fn thread_local_address() -> usize {
    let address;
    // SAFETY: this only reads the thread pointer and the offset that the loader filled in.
    unsafe {
        asm!(
            "mov {0}, fs:[0]",
            "add {0}, [rip + hprun_local@gottpoff]",
            out(reg) address,
            options(nostack, pure, readonly),
        );
    }
    address
}

/// Whether the thread was coming back from a page fault, which sets the resume flag. So does an
/// interrupt in the middle of a string instruction.
#[inline(always)]
pub fn follows_fault(context: &libc::ucontext_t) -> Option<bool> {
    const RESUME_FLAG: i64 = 1 << 16;
    Some(context.uc_mcontext.gregs[libc::REG_EFL as usize] & RESUME_FLAG != 0)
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
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// The room that the kernel takes on a stack to deliver a signal.
pub fn signal_frame_bytes() -> usize {
    const WITH_AVX_512: usize = 3632;
    const AMX_BYTES: usize = 8192;
    const AMX_FEATURE: u64 = 1 << 18;
    const ARCH_GET_XCOMP_PERM: usize = 0x1022;
    let mut permitted = 0u64;
    let place = (&raw mut permitted) as usize;
    // SAFETY: the kernel writes one word to `permitted`, and getauxval takes no pointer.
    let largest = unsafe {
        hprun_settings::syscall(
            libc::SYS_arch_prctl,
            [ARCH_GET_XCOMP_PERM, place, 0, 0, 0, 0],
        );
        libc::getauxval(libc::AT_MINSIGSTKSZ) as usize
    };
    match largest {
        0 => WITH_AVX_512,
        AMX_BYTES.. if permitted & AMX_FEATURE == 0 => largest - AMX_BYTES,
        _ => largest,
    }
}

pub fn interrupted_stack_pointer(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RSP as usize] as usize
}

/// Where a signal's frame ends, if that may be short of the top of its stack.
///
/// # Safety
/// The kernel made `context`.
pub unsafe fn frame_end(context: &libc::ucontext_t) -> Option<usize> {
    const SOFTWARE_BYTES_OFFSET: usize = 464;
    const HAS_SIZE: u32 = 0x4650_5853;
    let state = core::ptr::NonNull::new(context.uc_mcontext.fpregs)?;
    // SAFETY: the floating-point state is at least 512 bytes long.
    let [magic, bytes] = unsafe {
        state
            .byte_add(SOFTWARE_BYTES_OFFSET)
            .cast::<[u32; 2]>()
            .read()
    };
    (magic == HAS_SIZE).then(|| state.addr().get() + bytes as usize)
}

/// Corrects the pointers into itself of a frame that was copied `shift` bytes further.
///
/// # Safety
/// `context` is in such a copy.
pub unsafe fn correct_moved_frame(context: &mut libc::ucontext_t, shift: isize) {
    let state = &mut context.uc_mcontext.fpregs;
    if !state.is_null() {
        *state = state.wrapping_byte_offset(shift);
    }
}

/// The body of a naked handler. It calls `$choose` with its own four arguments and its stack
/// pointer, and leaves as the returned `Exit` says, with nothing of ours left on the stack.
macro_rules! signal_entry {
    ($choose:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov r8, rsp",
            "pushfq; .cfi_adjust_cfa_offset 8",
            "push rdi; .cfi_adjust_cfa_offset 8",
            "push rsi; .cfi_adjust_cfa_offset 8",
            "push rdx; .cfi_adjust_cfa_offset 8",
            // The kernel leaves alignment checking on, as the JVM has it while it identifies the CPU.
            "pushfq; .cfi_adjust_cfa_offset 8",
            "btr qword ptr [rsp], 18",
            "popfq; .cfi_adjust_cfa_offset -8",
            "sub rsp, 8; .cfi_adjust_cfa_offset 8",
            "call {}",
            "add rsp, 8; .cfi_adjust_cfa_offset -8",
            "mov rcx, rdx",
            "pop rdx; .cfi_adjust_cfa_offset -8",
            "pop rsi; .cfi_adjust_cfa_offset -8",
            "pop rdi; .cfi_adjust_cfa_offset -8",
            "popfq; .cfi_adjust_cfa_offset -8",
            "test rax, rax",
            "jnz 2f",
            "ret",
            "2: mov r11, rax",
            "xor eax, eax",
            "add rsi, rcx",
            "add rdx, rcx",
            "add rsp, rcx",
            "jmp r11",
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
            // `mov ecx` and `jmp`, spelled out so that every stub is as long.
            ".byte 0xb9; .long .Lstub_number",
            ".byte 0xe9; .long {} - . - 4",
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
                "pop r11; .cfi_def_cfa_offset 0; .cfi_register rip, r11",
                ".irp register, r9, r8, rcx, rdx, rsi, r11",
                "push \\register; .cfi_adjust_cfa_offset 8",
                ".endr",
                ".cfi_offset rip, -48",
                "lea rsi, [rsp + 8]",
                "call {}",
                "pop r11; .cfi_def_cfa_offset 40; .cfi_register rip, r11",
                "add rsp, 40; .cfi_def_cfa_offset 0",
                "push r11; .cfi_def_cfa_offset 8; .cfi_offset rip, -8",
                "ret",
                ".cfi_endproc",
                sym $with_array,
            )
        }
    };
}
