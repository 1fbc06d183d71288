//! Finds the functions of a module that has no symbols but those it exports.

use core::ops::Range;

use libc::{Elf64_Sym, PT_DYNAMIC};

use crate::instruction::Flow;
use crate::{Module, arch, cfi, elf};

const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;

impl Module {
    /// The run-time address of a symbol that the module defines and exports.
    pub fn export(&self, name: &str) -> Option<u64> {
        let table = self.dynamic_table(DT_GNU_HASH)?;
        let word = |index: u64| elf::read::<u32>(table, 4 * index);
        let hash = (name.bytes()).fold(5381u32, |hash, byte| {
            hash.wrapping_mul(33).wrapping_add(byte.into())
        });
        let (bucket_count, first_hashed) = (word(0)?, word(1)?);
        let buckets = 4 + 2 * u64::from(word(2)?);
        let mut index = word(buckets + u64::from(hash.checked_rem(bucket_count)?))?;
        loop {
            let link = index.checked_sub(first_hashed).filter(|_| index != 0)?;
            let chained = word(buckets + u64::from(bucket_count) + u64::from(link))?;
            if chained | 1 == hash | 1 {
                let offset = u64::from(index) * size_of::<Elf64_Sym>() as u64;
                let symbol: Elf64_Sym = elf::read(self.dynamic_table(DT_SYMTAB)?, offset)?;
                let found = (self.dynamic_table(DT_STRTAB)?).get(symbol.st_name as usize..)?;
                if symbol.st_shndx != 0
                    && matches!(found.strip_prefix(name.as_bytes()), Some([0, ..]))
                {
                    return Some(symbol.st_value.wrapping_add(self.bias()));
                }
            }
            index = index.checked_add(1).filter(|_| chained & 1 == 0)?;
        }
    }

    fn dynamic_table(&self, tag: u64) -> Option<&'static [u8]> {
        let entries = self.contents(&self.segments(PT_DYNAMIC).next()?)?;
        let mut entries = (entries.chunks_exact(16)).map_while(|it| elf::read::<[u64; 2]>(it, 0));
        let [_, address] = entries.find(|[found, _]| *found == tag)?;
        // The loader adds the bias in place where it can write.
        (self.bytes_from(address)).or_else(|| self.bytes_from(address.wrapping_add(self.bias())))
    }

    /// The function that holds `address`, if the module's index covers it.
    pub fn function_around(&self, address: u64) -> Option<Range<u64>> {
        cfi::function_around(self, address)
    }

    /// The functions that `function` calls directly, with repeats.
    pub fn callees(&self, function: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.long_branches(function).filter_map(|flow| match flow {
            Flow::Call(Some(target)) => {
                self.function_around(target).filter(|it| it.start == target)
            }
            _ => None,
        })
    }

    /// Where the compiler has moved the code of `function` that seldom runs.
    pub fn cold_part(&self, function: Range<u64>) -> Option<Range<u64>> {
        let mut parts = self
            .long_branches(function.clone())
            .filter_map(|flow| match flow {
                Flow::Branch(target) if !function.contains(&target) => self.function_around(target),
                _ => None,
            });
        // One alone may be bytes that only look like a branch.
        let mut previous = parts.next()?;
        parts.find(|part| core::mem::replace(&mut previous, part.clone()) == *part)
    }

    /// Tries every address, which is far quicker than to decode the function.
    fn long_branches(&self, function: Range<u64>) -> impl Iterator<Item = Flow> {
        let code = self.code_around(function.start);
        function.filter_map(move |address| arch::long_branch(code?, address))
    }
}
