//! Another process's memory, as the unwinder reads it.

use std::io::{self, IoSliceMut};

use hprun_unwind::{Memory, Module};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::binary::{Binaries, Loaded, Mapping};
use crate::sampler::MOST_STACK_BYTES;

/// How much is read at once, so that a walk makes a system call for each page and not each word.
const WINDOW_BYTES: usize = 4096;

/// The code that a process has mapped.
pub struct CodeMap {
    pub tid: u32,
    binaries: Binaries,
    /// In order of address.
    pub mappings: Vec<Mapping>,
    /// In the order in which walks met them.
    pub loaded: Vec<Loaded>,
}

impl CodeMap {
    pub fn of(tid: u32, binaries: &Binaries) -> io::Result<Self> {
        let mut mappings = Mapping::all(tid)?;
        mappings.retain(|it| it.is_code);
        Ok(Self {
            tid,
            binaries: binaries.clone(),
            mappings,
            loaded: Vec::new(),
        })
    }

    /// The index in `loaded` of the module that has code at `address`.
    pub fn load(&mut self, address: u64) -> Option<usize> {
        let index = self
            .mappings
            .partition_point(|it| it.addresses.end <= address);
        let mapping = self
            .mappings
            .get(index)
            .filter(|it| it.addresses.contains(&address))?;
        let known = self
            .loaded
            .iter()
            .position(|it| it.record.range.contains(&address));
        known.or_else(|| {
            self.loaded
                .push(self.binaries.load(self.tid, mapping, address)?);
            Some(self.loaded.len() - 1)
        })
    }
}

/// The memory for one walk.
pub struct RemoteMemory<'a> {
    code: &'a mut CodeMap,
    /// The part of a running thread's stack that the kernel copied, and its address.
    copy: (u64, &'a [u8]),
    window: (u64, Vec<u8>),
    /// Words beyond the copy are of a later moment, and are not to be read.
    pub is_copy_only: bool,
}

impl<'a> RemoteMemory<'a> {
    pub fn new(code: &'a mut CodeMap, sp: u64, copy: &'a [u8]) -> Self {
        Self {
            code,
            copy: (sp, copy),
            window: (0, Vec::new()),
            is_copy_only: false,
        }
    }

    /// The kernel's copy ends at the first page that is not present, such as one in the unused part
    /// of a large array. Reading maps the shared page of zeros there, so later copies get past it.
    fn fill_holes_below(&self, wanted: u64) {
        let (sp, end) = (self.copy.0, self.copy.0 + self.copy.1.len() as u64);
        if end % page_bytes() == 0 && (end..sp + MOST_STACK_BYTES as u64).contains(&wanted) {
            let mut unused = vec![0; (wanted - end) as usize + 1];
            read_memory(self.code.tid, end, &mut unused);
        }
    }
}

impl Memory for RemoteMemory<'_> {
    fn read_word(&mut self, address: u64) -> Option<u64> {
        let word_in = |start, bytes: &[u8]| {
            let rest = bytes.get(address.checked_sub(start)? as usize..)?;
            rest.first_chunk().copied().map(u64::from_ne_bytes)
        };
        if self.is_copy_only {
            let word = word_in(self.copy.0, self.copy.1);
            if word.is_none() {
                self.fill_holes_below(address);
            }
            return word;
        }
        let (start, bytes) = &mut self.window;
        let known = word_in(self.copy.0, self.copy.1).or_else(|| word_in(*start, bytes));
        known.or_else(|| {
            *start = address - address % WINDOW_BYTES as u64;
            // A word that is not aligned may reach into the next page.
            bytes.resize(WINDOW_BYTES.max((address - *start) as usize + 8), 0);
            let length = read_memory(self.code.tid, *start, bytes);
            bytes.truncate(length);
            word_in(*start, bytes)
        })
    }

    fn module(&mut self, address: u64) -> Option<Module> {
        let index = self.code.load(address)?;
        Some(self.code.loaded[index].module)
    }

    fn module_file(&mut self, module: &Module) -> Option<&[u8]> {
        let is_it = |it: &&Loaded| it.module.header_address() == module.header_address();
        self.code.loaded.iter().find(is_it).map(Loaded::file)
    }

    fn read_code(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        read_memory(self.code.tid, address, buffer)
    }
}

/// Returns how many bytes could be read.
pub fn read_memory(tid: u32, address: u64, buffer: &mut [u8]) -> usize {
    let remote = RemoteIoVec {
        base: address as usize,
        len: buffer.len(),
    };
    let pid = Pid::from_raw(tid as i32);
    process_vm_readv(pid, &mut [IoSliceMut::new(buffer)], &[remote]).unwrap_or(0)
}

pub fn page_bytes() -> u64 {
    // SAFETY: this takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}
