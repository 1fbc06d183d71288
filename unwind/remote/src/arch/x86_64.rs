use hprun_unwind::Registers;

/// In the numbering of `asm/perf_regs.h`: ax to ip, and r8 to r15.
pub const PERF_REGISTERS: u64 = 0x00ff_01ff;

pub fn from_perf(values: &[u64]) -> Option<Registers> {
    const DWARF_ORDER: [usize; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16];
    let values: &[u64; 17] = values.first_chunk()?;
    Some(Registers::interrupted_at(
        values[8],
        DWARF_ORDER.map(|index| values[index]),
    ))
}

pub fn from_ptrace(it: &libc::user_regs_struct) -> Registers {
    let values = [
        it.rax, it.rdx, it.rcx, it.rbx, it.rsi, it.rdi, it.rbp, it.rsp, it.r8, it.r9, it.r10,
        it.r11, it.r12, it.r13, it.r14, it.r15,
    ];
    Registers::interrupted_at(it.rip, values)
}
