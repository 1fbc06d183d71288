//! Reads the dynamic sections of the loaded modules.
//!
//! This does the work of `dlsym`, which a wrapper cannot call: that takes the loader's lock, may
//! call an allocator that is waiting on our wrapper, and frees the string that `dlerror` gave the
//! program. The modules that the program started with head the loader's list and never leave it.

use core::ffi::{CStr, c_char};
use core::slice;

use libc::{Elf64_Rela, Elf64_Sym};

const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_SONAME: usize = 14;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const DT_VERDEF: usize = 0x6fff_fffc;
const DT_VERNEED: usize = 0x6fff_fffe;
const STT_GNU_IFUNC: u8 = 10;
const OLD_VERSION: u16 = 0x8000;
/// Lower numbers mean that a symbol has no version.
const FIRST_VERSION: u16 = 2;

/// The public part of glibc's `struct link_map`.
#[repr(C)]
pub struct Module {
    bias: usize,
    path: *const c_char,
    dynamic: *const [usize; 2],
    next: Option<&'static Module>,
}

#[repr(C)]
struct LoaderState {
    version: libc::c_int,
    first: Option<&'static Module>,
}

unsafe extern "C" {
    static _r_debug: LoaderState;
    static _DYNAMIC: [usize; 2];
}

/// Modules in the order in which the loader searches them.
pub struct Modules(Option<&'static Module>);

impl Iterator for Modules {
    type Item = &'static Module;

    fn next(&mut self) -> Option<Self::Item> {
        let module = self.0?;
        self.0 = module.next;
        Some(module)
    }
}

impl Module {
    pub fn all() -> Modules {
        // SAFETY: the loader sets this before any code of a library runs, and never again.
        Modules(unsafe { _r_debug.first })
    }

    pub fn after_ours() -> Modules {
        let mut modules = Self::all();
        modules.find(|module| module.dynamic == &raw const _DYNAMIC);
        modules
    }

    /// Without the libraries before it, such as a sanitizer's, that replace its functions.
    pub fn from_libc_on() -> Modules {
        Modules(Self::all().find(|module| module.function("gnu_get_libc_version").is_some()))
    }

    pub fn path(&self) -> &[u8] {
        // SAFETY: the loader names every module, the program with an empty string.
        unsafe { CStr::from_ptr(self.path) }.to_bytes()
    }

    pub fn file_name(&self) -> &[u8] {
        let mut parts = self.path().rsplit(|byte| *byte == b'/');
        parts.next().unwrap_or_default()
    }

    /// An address that lies in this module and no other.
    pub fn dynamic_section(&self) -> usize {
        self.dynamic as usize
    }

    /// The names of the libraries that it was linked with.
    pub fn needed(&self) -> impl Iterator<Item = &[u8]> {
        self.strings(DT_NEEDED)
    }

    pub fn depends_on(&self, other: &Module) -> bool {
        let name = other.strings(DT_SONAME).next().unwrap_or(other.file_name());
        (self.needed()).any(|needed| needed == name || needed == other.path())
    }

    /// The address of the default version of a function that this module defines.
    pub fn function(&self, name: &str) -> Option<usize> {
        self.function_where(name, |version| version & OLD_VERSION == 0)
    }

    /// The function to which the loader would bind an import of this name and version.
    pub fn function_for(&self, name: &str, wanted: Option<&[u8]>) -> Option<usize> {
        let number = |version: u16| version & !OLD_VERSION;
        let Some(wanted) = wanted else {
            let oldest = self.function_where(name, |it| number(it) <= FIRST_VERSION);
            return oldest.or_else(|| self.function(name));
        };
        self.function_where(name, |it| {
            it < FIRST_VERSION || self.defined_version(number(it)) == Some(wanted)
        })
    }

    fn defined_version(&self, number: u16) -> Option<&[u8]> {
        // SAFETY: an `Elf64_Verdef` has its number in the low half of word 1, the distance to its
        // names in word 3, and that to the next in word 4. A name's record starts with its string.
        unsafe {
            let mut definitions = linked_records(self.table(DT_VERDEF)?, 4);
            let definition = definitions.find(|it| *it.add(1) as u16 == number)?;
            self.string(*definition.byte_add(*definition.add(3) as usize) as usize)
        }
    }

    /// The version that the import of this symbol names.
    pub(crate) fn needed_version(&self, symbol: usize) -> Option<&[u8]> {
        // SAFETY: each symbol has a version. An `Elf64_Verneed` has the distance to its versions in
        // word 2. Each of those has its number in the high half of word 1, and its string in word 2.
        // Both have the distance to the next in word 3.
        unsafe {
            let number = *self.table::<u16>(DT_VERSYM)?.add(symbol) & !OLD_VERSION;
            let libraries = linked_records(self.table(DT_VERNEED)?, 3);
            let mut versions =
                libraries.flat_map(|it| linked_records(it.byte_add(*it.add(2) as usize), 3));
            let version = versions.find(|it| (*it.add(1) >> 16) as u16 & !OLD_VERSION == number)?;
            self.string(*version.add(2) as usize)
        }
    }

    fn function_where(&self, name: &str, is_wanted: impl Fn(u16) -> bool) -> Option<usize> {
        let versions = self.table::<u16>(DT_VERSYM);
        let is_match = |index: usize| {
            // SAFETY: the index is from the module's hash table, and each symbol has a version.
            unsafe {
                self.symbol(index).is_some_and(|(symbol, its_name)| {
                    symbol.st_shndx != 0 && its_name == name.as_bytes()
                }) && versions.is_none_or(|versions| is_wanted(*versions.add(index)))
            }
        };
        // SAFETY: each table is of the kind that its tag says. A function with the type IFUNC
        // returns the address of the real one.
        unsafe {
            let index = match self.table(DT_GNU_HASH) {
                Some(table) => search_gnu_hash(table, name, is_match),
                // The old kind of table is rare, and its second word is the number of symbols.
                None => (0..*self.table::<u32>(DT_HASH)?.add(1) as usize).find(|i| is_match(*i)),
            };
            let (symbol, _) = self.symbol(index?)?;
            let address = self.bias.wrapping_add(symbol.st_value as usize);
            Some(match symbol.st_info & 0xf {
                STT_GNU_IFUNC => core::mem::transmute::<usize, extern "C" fn() -> usize>(address)(),
                _ => address,
            })
        }
    }

    /// Each place that the loader fills with the address of another module's symbol, with the
    /// symbol's name and index.
    pub fn imports(&self) -> impl Iterator<Item = (*mut usize, &CStr, usize)> {
        let relocations = |(table, bytes, first)| {
            let count = self.value(bytes)? / size_of::<Elf64_Rela>();
            // SAFETY: the two tags give the table's place and size.
            unsafe { slice::from_raw_parts(self.table::<Elf64_Rela>(table)?, count) }.get(first..)
        };
        // Those that name no symbol come first, and a large library has a million of them.
        let unnamed = self.value(DT_RELACOUNT).unwrap_or(0);
        let tables = [(DT_JMPREL, DT_PLTRELSZ, 0), (DT_RELA, DT_RELASZ, unnamed)];
        let relocations = tables.into_iter().filter_map(relocations).flatten();
        let symbols = self.table::<Elf64_Sym>(DT_SYMTAB);
        let names = self.table::<c_char>(DT_STRTAB);
        relocations.filter_map(move |relocation| {
            let index = Some(relocation.r_info as usize >> 32).filter(|index| *index != 0)?;
            // SAFETY: a relocation holds the index of one of its module's symbols.
            let symbol = Some(unsafe { &*symbols?.add(index) }).filter(|it| it.st_shndx == 0)?;
            // SAFETY: a symbol's name lies in the string table.
            let name = unsafe { CStr::from_ptr(names?.add(symbol.st_name as usize)) };
            let place = self.bias.wrapping_add(relocation.r_offset as usize);
            Some((place as *mut usize, name, index))
        })
    }

    /// # Safety
    /// The module has a symbol of this index.
    unsafe fn symbol(&self, index: usize) -> Option<(&Elf64_Sym, &[u8])> {
        // SAFETY: as the caller promises; a symbol's name lies in the string table.
        unsafe {
            let symbol = &*self.table::<Elf64_Sym>(DT_SYMTAB)?.add(index);
            let name = self
                .table::<c_char>(DT_STRTAB)?
                .add(symbol.st_name as usize);
            Some((symbol, CStr::from_ptr(name).to_bytes()))
        }
    }

    fn values(&self, wanted: usize) -> impl Iterator<Item = usize> {
        // SAFETY: the dynamic section is a list of tags and values that ends with the tag 0.
        let entries = (0..).map(|index| unsafe { *self.dynamic.add(index) });
        let entries = entries.take_while(|[tag, _]| *tag != 0);
        entries.filter_map(move |[tag, value]| (tag == wanted).then_some(value))
    }

    fn value(&self, wanted: usize) -> Option<usize> {
        self.values(wanted).next()
    }

    fn strings(&self, tag: usize) -> impl Iterator<Item = &[u8]> {
        // SAFETY: these tags hold offsets into the string table.
        (self.values(tag)).filter_map(|offset| unsafe { self.string(offset) })
    }

    /// # Safety
    /// A string of the module's string table starts there.
    unsafe fn string(&self, offset: usize) -> Option<&[u8]> {
        // SAFETY: as the caller promises.
        Some(unsafe { CStr::from_ptr(self.table::<c_char>(DT_STRTAB)?.add(offset)) }.to_bytes())
    }

    fn table<T>(&self, tag: usize) -> Option<*const T> {
        // The loader relocates these in place, unless the section is read-only, as in the vDSO.
        let address = self.value(tag)?;
        let bias = if address < self.bias { self.bias } else { 0 };
        Some(address.wrapping_add(bias) as *const T)
    }
}

/// # Safety
/// Word `link` of each record is the distance in bytes to the next, or zero in the last.
unsafe fn linked_records(first: *const u32, link: usize) -> impl Iterator<Item = *const u32> {
    // SAFETY: as the caller promises.
    core::iter::successors(Some(first), move |record| unsafe {
        let distance = *record.add(link) as usize;
        (distance != 0).then(|| record.byte_add(distance))
    })
}

/// # Safety
/// `table` is a module's GNU hash table.
unsafe fn search_gnu_hash(
    table: *const u32,
    name: &str,
    is_match: impl Fn(usize) -> bool,
) -> Option<usize> {
    let step = |hash: u32, byte: u8| hash.wrapping_mul(33).wrapping_add(byte.into());
    let hash = name.bytes().fold(5381, step) as usize;
    // SAFETY: a header of four words is followed by the 64-bit words of a Bloom filter, the buckets,
    // and a hash for each symbol from `first` on, whose low bit marks the last of a bucket.
    unsafe {
        let [bucket_count, first, filter_words, _] =
            (*table.cast::<[u32; 4]>()).map(|n| n as usize);
        let buckets = table.add(4 + 2 * filter_words);
        let mut index = *buckets.add(hash.checked_rem(bucket_count)?) as usize;
        if index == 0 {
            return None;
        }
        loop {
            let its_hash = *buckets.add(bucket_count + index - first) as usize;
            if its_hash | 1 == hash | 1 && is_match(index) {
                return Some(index);
            }
            if its_hash & 1 != 0 {
                return None;
            }
            index += 1;
        }
    }
}
