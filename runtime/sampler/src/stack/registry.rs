//! The modules that the profile lists. One is added when a sample first meets it, so a library that
//! is never sampled costs nothing.

use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use hprun_profile::{ModuleFlags, NewModule};
use hprun_settings::{StableHash, hash_of_loaded};
use rustix::fs::{Mode, OFlags};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use super::loaded::Loaded;
use super::{code_names, maps};
use crate::{FILE, Measurement, Path, sys, warning};

const CAPACITY: usize = 4096;
const NOT_RECORDED: u32 = 0;
/// Holds the headers, and usually the build id.
const FIRST_BYTES: usize = 1024;

static ENTRIES: [Entry; CAPACITY] = [const { Entry::new() }; CAPACITY];
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Two threads may add the same module at once, which costs only a second record.
struct Entry {
    fingerprint: AtomicU64,
    id: AtomicU32,
    has_tried_file: AtomicBool,
    file: AtomicPtr<u8>,
    file_bytes: AtomicUsize,
}

impl Entry {
    const fn new() -> Self {
        Self {
            fingerprint: AtomicU64::new(0),
            id: AtomicU32::new(NOT_RECORDED),
            has_tried_file: AtomicBool::new(false),
            file: AtomicPtr::new(ptr::null_mut()),
            file_bytes: AtomicUsize::new(0),
        }
    }

    fn of(loaded: &Loaded) -> Option<&'static Self> {
        let wanted = fingerprint(loaded);
        let mut known = ENTRIES.iter().take(COUNT.load(Relaxed));
        let found = known.find(|entry| entry.fingerprint.load(Relaxed) == wanted);
        found.or_else(|| {
            let entry = ENTRIES.get(COUNT.fetch_add(1, Relaxed))?;
            entry.fingerprint.store(wanted, Relaxed);
            Some(entry)
        })
    }
}

/// Tells a module from another that was loaded at the same address.
fn fingerprint(loaded: &Loaded) -> u64 {
    let range = loaded.module.address_range();
    let place = StableHash::default()
        .with(&range.start.to_le_bytes())
        .with(&range.end.to_le_bytes())
        .with(loaded.name());
    match loaded.module.build_id() {
        Some(build_id) => place.with(build_id).value(),
        None => place.with(loaded.path().as_bytes()).value(),
    }
}

/// The child of a fork has a profile of its own.
pub(crate) fn forget_recorded_modules() {
    for entry in ENTRIES.iter().take(COUNT.load(Relaxed)) {
        entry.id.store(NOT_RECORDED, Relaxed);
    }
}

/// The module's id in the profile.
pub(super) fn id_of(loaded: &Loaded) -> Option<u32> {
    let Some(entry) = Entry::of(loaded) else {
        return record(loaded);
    };
    if entry.id.load(Acquire) == NOT_RECORDED {
        let _ = (entry.id).compare_exchange(NOT_RECORDED, record(loaded)?, AcqRel, Acquire);
    }
    Some(entry.id.load(Acquire))
}

#[inline(never)]
fn record(loaded: &Loaded) -> Option<u32> {
    let path = loaded.path();
    let range = loaded.module.address_range();
    let mut module = NewModule {
        path: path.as_bytes(),
        build_id: loaded.module.build_id().unwrap_or_default(),
        load_bias: loaded.module.bias(),
        start: range.start,
        end: range.end,
        flags: loaded.flags(),
        ..NewModule::default()
    };
    (module.flags).set(
        ModuleFlags::RUNTIME,
        hprun_settings::is_runtime_library(module.path),
    );
    if module.build_id.is_empty() {
        stamp(loaded, &mut module, &path);
    }
    let id = FILE.add_module(Measurement::current()?.image, &module);
    let id = id.map_err(warning::cannot_write).ok()?;
    if hprun_profile::is_pathless(module.path) {
        keep_symbols(loaded, id, &path);
    }
    Some(id)
}

/// Another file may have taken the module's path since it was loaded.
#[inline(never)]
fn stamp(loaded: &Loaded, module: &mut NewModule, path: &Path) {
    let mapped = maps::path_at(loaded.module.header_address());
    let path = match &mapped {
        Some((_, true)) => {
            module.loaded_hash = hash_of_loaded(loaded.module.read_only_segments());
            return;
        }
        Some((path, false)) => path,
        None => path,
    };
    if let Ok(status) = rustix::fs::stat(path.as_c_str()) {
        module.file_size = status.st_size as u64;
        module.modified_ns = status.st_mtime as u64 * 1_000_000_000 + status.st_mtime_nsec;
    }
}

/// A module that was loaded through a descriptor can be read only while that is open.
#[inline(never)]
fn keep_symbols(loaded: &Loaded, id: u32, path: &Path) -> Option<()> {
    let path = match loaded.flags() {
        ModuleFlags::EXECUTABLE => c"/proc/self/exe",
        _ => path.as_c_str(),
    };
    // The descriptor may be another file's by now, and closing that would release its locks.
    let status = rustix::fs::stat(path).ok()?;
    let is_mapped_file = maps::mapping_at(loaded.module.header_address())?.inode == status.st_ino;
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let file = is_mapped_file.then(|| rustix::fs::open(path, flags, Mode::empty()).ok())??;
    code_names::keep_module_names(id, &file, status.st_size as u64);
    Some(())
}

/// The module's whole file, for the sections that are not loaded. It is mapped once and kept.
pub(super) fn file_of(loaded: &Loaded) -> Option<&'static [u8]> {
    let entry = Entry::of(loaded)?;
    if !entry.has_tried_file.load(Relaxed) && !entry.has_tried_file.swap(true, Relaxed) {
        let file = map_file(loaded)?;
        entry.file_bytes.store(file.len(), Relaxed);
        entry.file.store(file.as_ptr().cast_mut(), Release);
    }
    let start = ptr::NonNull::new(entry.file.load(Acquire))?;
    // SAFETY: this is what `map_file` returned, which is never unmapped.
    Some(unsafe { core::slice::from_raw_parts(start.as_ptr(), entry.file_bytes.load(Relaxed)) })
}

#[inline(never)]
fn map_file(loaded: &Loaded) -> Option<&'static [u8]> {
    // Under a limit on address space, all that is left is the program's.
    if getrlimit(Resource::As).current.is_some() {
        return None;
    }
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let file = rustix::fs::open(loaded.path().as_c_str(), flags, Mode::empty()).ok()?;
    let bytes = rustix::fs::fstat(&file).ok()?.st_size as usize;
    let anywhere = ptr::null_mut();
    // SAFETY: the kernel picks an unused address and maps `bytes` there, and the first page of a
    // loaded module is readable. Cutting the file short would kill the program without us too.
    unsafe {
        let start = mm::mmap(
            anywhere,
            bytes,
            ProtFlags::READ,
            MapFlags::PRIVATE,
            &file,
            0,
        )
        .ok()?;
        let contents = core::slice::from_raw_parts(start.cast::<u8>(), bytes);
        let in_memory = loaded.module.header_address() as *const [u8; FIRST_BYTES];
        if contents.starts_with(&*in_memory) {
            return Some(contents);
        }
        sys::unmap(start.cast(), bytes);
    }
    None
}
