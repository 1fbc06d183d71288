//! The memory of this process, in a form that a signal handler can use.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{mem, ptr};

use hprun_unwind::{Memory, Module};
use memmap2::Mmap;

const PAGE_BYTES: u64 = 4096;

pub(crate) struct Loaded {
    pub module: Module,
    pub range: Range<u64>,
    pub segments: Vec<libc::Elf64_Phdr>,
    file: Option<Mmap>,
}

/// The modules that were loaded at one moment, none of which may be unloaded while this is used.
pub struct Process {
    /// In order of address.
    pub(crate) modules: Vec<Loaded>,
    /// Memory that is known to be readable, so that no system call need check it.
    pub stack: Range<u64>,
}

impl Process {
    pub fn snapshot() -> Self {
        let mut modules = Vec::new();
        for_each_module(&mut |info| modules.extend(Loaded::new(info)));
        modules.sort_by_key(|loaded| loaded.range.start);
        Self {
            modules,
            stack: 0..0,
        }
    }

    /// Trusts the stack of the calling thread.
    pub fn with_own_stack(mut self) -> Self {
        // SAFETY: each call gets room for what it writes, and attributes that the first filled.
        unsafe {
            let (mut attributes, mut start, mut size) = (mem::zeroed(), ptr::null_mut(), 0);
            assert_eq!(
                libc::pthread_getattr_np(libc::pthread_self(), &mut attributes),
                0
            );
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
            self.stack = start as u64..start as u64 + size as u64;
        }
        self
    }

    fn find(&self, address: u64) -> Option<&Loaded> {
        let index = self
            .modules
            .partition_point(|loaded| loaded.range.end <= address);
        self.modules
            .get(index)
            .filter(|loaded| loaded.range.contains(&address))
    }
}

impl Loaded {
    fn new(info: &libc::dl_phdr_info) -> Option<Self> {
        // SAFETY: the loader gives a C string, and a table of this length.
        let (name, segments) = unsafe {
            let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (
                CStr::from_ptr(info.dlpi_name).to_str().ok()?,
                segments.to_vec(),
            )
        };
        let first = segments
            .iter()
            .find(|segment| segment.p_type == libc::PT_LOAD)?;
        let header_address = info.dlpi_addr + first.p_vaddr - first.p_offset;
        // SAFETY: the first segment starts with the ELF header, and `Process` forbids unloading.
        let module = unsafe { Module::loaded_at(header_address, is_readable)? };
        let path = PathBuf::from(if name.is_empty() {
            "/proc/self/exe"
        } else {
            name
        });
        // SAFETY: no test changes a file that it has loaded.
        let file = File::open(path)
            .and_then(|file| unsafe { Mmap::map(&file) })
            .ok();
        Some(Self {
            range: module.address_range(),
            module,
            segments,
            file,
        })
    }
}

impl Memory for Process {
    #[inline(always)]
    fn read_word(&mut self, address: u64) -> Option<u64> {
        if self.stack.start <= address && address.saturating_add(8) <= self.stack.end {
            // SAFETY: the word is on a live stack.
            return Some(unsafe { (address as *const u64).read_unaligned() });
        }
        let mut bytes = [0; 8];
        (self.read_code(address, &mut bytes) == 8).then(|| u64::from_le_bytes(bytes))
    }

    fn module(&mut self, address: u64) -> Option<Module> {
        Some(self.find(address)?.module)
    }

    fn module_file(&mut self, module: &Module) -> Option<&[u8]> {
        self.find(module.header_address())?.file.as_deref()
    }

    #[cold]
    fn read_code(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        let mut length = 0;
        while length < buffer.len() && is_readable(address.wrapping_add(length as u64)) {
            length += (PAGE_BYTES - address.wrapping_add(length as u64) % PAGE_BYTES) as usize;
        }
        let length = length.min(buffer.len());
        if length > 0 {
            // SAFETY: each page was readable just now, and no test unmaps what it walks.
            unsafe { ptr::copy_nonoverlapping(address as *const u8, buffer.as_mut_ptr(), length) };
        }
        length
    }
}

/// The kernel reads a signal mask before it checks what to do with it.
fn is_readable(address: u64) -> bool {
    const NO_SUCH_OPERATION: c_int = -1;
    // SAFETY: the call fails in either case, and `errno` is put back.
    address >= PAGE_BYTES
        && unsafe {
            let errno = libc::__errno_location();
            let saved = *errno;
            libc::syscall(
                libc::SYS_rt_sigprocmask,
                NO_SUCH_OPERATION,
                address & !7,
                0usize,
                8usize,
            );
            errno.replace(saved) == libc::EINVAL
        }
}

fn for_each_module(mut visit: &mut dyn FnMut(&libc::dl_phdr_info)) {
    unsafe extern "C" fn forward(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid `info`, and the pointer that it was given below.
        unsafe { (*visit.cast::<&mut dyn FnMut(&libc::dl_phdr_info)>())(&*info) };
        0
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(forward), (&raw mut visit).cast()) };
}

/// Runs `action` while no other thread can unload a module.
pub fn with_loader_locked(action: impl FnOnce()) {
    let mut action = Some(action);
    for_each_module(&mut |_| action.take().map_or((), |action| action()));
}

/// A number that changes whenever a module is loaded or unloaded.
pub fn load_count() -> u64 {
    unsafe extern "C" fn first(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid `info`.
        unsafe { ((*info).dlpi_adds + (*info).dlpi_subs) as c_int }
    }
    // SAFETY: `first` uses no data.
    unsafe { libc::dl_iterate_phdr(Some(first), ptr::null_mut()) as u64 }
}

/// `module+0xOFFSET`, followed by the exported function that holds `address` if there is one.
pub fn name_of(address: u64) -> String {
    // SAFETY: dladdr takes any address, and leaves each name null or a C string.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        if libc::dladdr(address as *const c_void, &mut info) == 0 {
            return format!("{address:#x}");
        }
        let text = |name| CStr::from_ptr(name).to_string_lossy().into_owned();
        let path = text(info.dli_fname);
        let module = Path::new(&path).file_name().unwrap_or_default().display();
        let function = if info.dli_sname.is_null() {
            String::new()
        } else {
            text(info.dli_sname)
        };
        format!("{module}+{:#x} {function}", address - info.dli_fbase as u64)
    }
}

/// Installs `handler` for `signal`.
pub fn on_signal(
    signal: c_int,
    handler: extern "C" fn(c_int, &libc::siginfo_t, &mut libc::ucontext_t),
) {
    // SAFETY: a zeroed action has an empty mask, and `handler` has the form that SA_SIGINFO calls.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);
    }
}
