//! framehop, set up to walk the same stacks as our unwinder.

use framehop::{
    CacheNative, ExplicitModuleSectionInfo, MustNotAllocateDuringUnwind, UnwindRegsNative,
    Unwinder, UnwinderNative,
};
use hprun_unwind::Memory;

use crate::Process;
use crate::process::Loaded;

#[derive(Default)]
pub struct Framehop {
    unwinder: UnwinderNative<&'static [u8], MustNotAllocateDuringUnwind>,
    cache: CacheNative<MustNotAllocateDuringUnwind>,
}

impl Framehop {
    pub fn new(process: &Process) -> Self {
        let mut walker = Self::default();
        for module in process.modules.iter().filter_map(describe) {
            walker.unwinder.add_module(module);
        }
        walker
    }

    /// Adds frames to `frames`, as far as it has room, in the form that our unwinder gives them.
    pub fn walk(
        &mut self,
        context: &libc::ucontext_t,
        process: &mut Process,
        frames: &mut Vec<u64>,
    ) {
        let (pc, registers) = registers(context);
        let mut read = |address| process.read_word(address).ok_or(());
        let mut walk = self
            .unwinder
            .iter_frames(pc, registers, &mut self.cache, &mut read);
        while frames.len() < frames.capacity()
            && let Ok(Some(frame)) = walk.next()
        {
            frames.push(frame.address_for_lookup());
        }
    }
}

fn describe(loaded: &Loaded) -> Option<framehop::Module<&'static [u8]>> {
    let bias = loaded.module.bias();
    let mut segments = loaded.segments.iter();
    let index = segments.find(|segment| segment.p_type == libc::PT_GNU_EH_FRAME)?;
    let index_range = index.p_vaddr..index.p_vaddr + index.p_filesz;
    // SAFETY: both uses are of a part of a readable segment, and the module stays loaded.
    let bytes = |range: &std::ops::Range<u64>| unsafe {
        std::slice::from_raw_parts(
            (bias + range.start) as *const u8,
            (range.end - range.start) as usize,
        )
    };
    // Every linker points to `.eh_frame` by a 32-bit offset that follows four bytes of encodings.
    let offset = i32::from_le_bytes(*bytes(&index_range).get(4..)?.first_chunk()?);
    let start = (index.p_vaddr + 4).wrapping_add_signed(offset.into());
    let mut extents = loaded
        .segments
        .iter()
        .filter(|segment| segment.p_type == libc::PT_LOAD)
        .map(|segment| segment.p_vaddr..segment.p_vaddr + segment.p_filesz);
    let table_range = start..extents.find(|extent| extent.contains(&start))?.end;
    let sections = ExplicitModuleSectionInfo {
        base_svma: loaded.range.start - bias,
        eh_frame: Some(bytes(&table_range)),
        eh_frame_svma: Some(table_range),
        eh_frame_hdr: Some(bytes(&index_range)),
        eh_frame_hdr_svma: Some(index_range),
        ..Default::default()
    };
    Some(framehop::Module::new(
        String::new(),
        loaded.range.clone(),
        loaded.range.start,
        sections,
    ))
}

#[cfg(target_arch = "x86_64")]
fn registers(context: &libc::ucontext_t) -> (u64, UnwindRegsNative) {
    let [pc, sp, fp] = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP]
        .map(|index| context.uc_mcontext.gregs[index as usize] as u64);
    (pc, UnwindRegsNative::new(pc, sp, fp))
}

#[cfg(target_arch = "aarch64")]
fn registers(context: &libc::ucontext_t) -> (u64, UnwindRegsNative) {
    let saved = &context.uc_mcontext;
    let mask = framehop::aarch64::PtrAuthMask(u64::MAX >> 16);
    (
        saved.pc,
        UnwindRegsNative::new_with_ptr_auth_mask(mask, saved.regs[30], saved.sp, saved.regs[29]),
    )
}
