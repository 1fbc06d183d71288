use hprun_unwind::Registers;

/// In the numbering of `asm/perf_regs.h`: x0 to x30, sp and pc.
pub const PERF_REGISTERS: u64 = (1 << 33) - 1;

pub fn from_perf(values: &[u64]) -> Option<Registers> {
    let (values, rest) = values.split_first_chunk()?;
    Some(Registers::interrupted_at(*rest.first()?, *values))
}

pub fn from_ptrace(it: &libc::user_regs_struct) -> Registers {
    let values = std::array::from_fn(|index| *it.regs.get(index).unwrap_or(&it.sp));
    Registers::interrupted_at(it.pc, values)
}
