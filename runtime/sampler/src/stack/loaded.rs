//! What the loader knows of a module.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::MaybeUninit;
use core::ops::Range;

use hprun_profile::ModuleFlags;
use hprun_unwind::Module;

use super::maps;
use crate::{Measurement, Path, sys};

/// glibc's `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    placement: Placement,
    rest: [u64; 11],
}

/// The public start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
}

unsafe extern "C" {
    /// Safe in a signal handler. Null before glibc 2.35.
    safe static hprun_dl_find_object:
        Option<unsafe extern "C" fn(*const c_void, *mut FoundObject) -> c_int>;
}

/// A module that is loaded now.
#[derive(Clone, Copy)]
pub(super) struct Loaded {
    pub module: Module,
    link_map: Option<&'static LinkMap>,
}

pub(super) fn can_ask_loader() -> bool {
    hprun_dl_find_object.is_some()
}

/// The loader's answer for an address. Two that are equal describe the same stretch of memory, and
/// the same module unless a twin of it has replaced it unseen.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(super) struct Placement {
    start: u64,
    end: u64,
    link_map: *const LinkMap,
    eh_frame_hdr: u64,
}

impl Placement {
    pub fn range(self) -> Range<u64> {
        self.start..self.end
    }

    #[inline]
    pub fn of(address: u64) -> Option<Self> {
        let mut found = MaybeUninit::<FoundObject>::uninit();
        // SAFETY: the loader fills in no more than a `FoundObject`, and on success all of its
        // `placement`.
        unsafe {
            let is_found = hprun_dl_find_object?(address as *const c_void, found.as_mut_ptr()) == 0;
            is_found.then(|| (*found.as_ptr()).placement)
        }
    }
}

impl Loaded {
    /// `placement` is the loader's present answer for `address`.
    #[inline(never)]
    pub fn placed(placement: Placement, address: u64) -> Option<Self> {
        // A module with gaps between its segments is reported one segment at a time.
        let holds_address = |module: &Module| module.address_range().contains(&address);
        let module = module_at(placement.start)
            .or_else(|| module_at(program_header_address()).filter(holds_address))
            .or_else(|| module_at(maps::mapping_at(address)?.header_address?))?;
        // SAFETY: the loader's link map lasts while the module is loaded.
        let link_map = unsafe { placement.link_map.as_ref() };
        Some(Self { module, link_map })
    }

    pub fn at(header_address: u64) -> Option<Self> {
        let link_map = None;
        module_at(header_address).map(|module| Self { module, link_map })
    }

    /// The name that it was loaded by, or nothing.
    pub fn name(&self) -> &[u8] {
        // SAFETY: the loader keeps a C string there.
        let name = |map: &LinkMap| unsafe { CStr::from_ptr(map.name) }.to_bytes();
        self.link_map.map(name).unwrap_or_default()
    }

    /// Absolute, if at all possible.
    pub fn path(&self) -> Path {
        let header_address = self.module.header_address();
        let flags = self.flags();
        // A program that was started as an argument of the loader is not `/proc/self/exe`.
        let is_started_directly = auxiliary_value(libc::AT_BASE) != 0;
        let known = match Measurement::current() {
            _ if flags == ModuleFlags::VDSO => b"[vdso]",
            Some(it) if flags == ModuleFlags::EXECUTABLE && is_started_directly => it.executable,
            _ => self.name(),
        };
        let is_relative = !matches!(known, [b'/' | b'[', ..]);
        let mapped = is_relative.then(|| maps::path_at(header_address)).flatten();
        mapped.map_or_else(|| Path::of(known, format_args!("")), |(path, _)| path)
    }

    pub fn flags(&self) -> ModuleFlags {
        let range = self.module.address_range();
        if range.contains(&auxiliary_value(libc::AT_PHDR)) {
            ModuleFlags::EXECUTABLE
        } else if range.start == auxiliary_value(libc::AT_SYSINFO_EHDR) {
            ModuleFlags::VDSO
        } else {
            ModuleFlags::empty()
        }
    }
}

fn module_at(header_address: u64) -> Option<Module> {
    // SAFETY: callers pass the start of a module with running code.
    unsafe { Module::loaded_at(header_address, sys::is_readable) }
}

/// Program headers follow the ELF header in the first page.
fn program_header_address() -> u64 {
    auxiliary_value(libc::AT_PHDR) & !4095
}

/// Every kernel gives the three that are asked for here, so `errno` is not set.
fn auxiliary_value(kind: libc::c_ulong) -> u64 {
    // SAFETY: getauxval only reads what the kernel left on the first stack.
    unsafe { libc::getauxval(kind) }
}
