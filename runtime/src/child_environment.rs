//! The environment of a program that is about to be run: with our variables, even where the caller
//! left them out, and with our libraries only if it can load them.

use core::ffi::c_char;
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use hprun_sampler::{Local, confinement, sys};
use hprun_settings::{
    FOLDER_VARIABLE, StableHash, is_preloaded_first, is_runtime_library, preload_entries,
};
use rustix::fs::CWD;

use crate::child_program::Program;
use crate::environment::Strings;
use crate::job::{Job, PRELOAD};

/// The result lasts until this thread's next call, or its next `release`.
pub fn prepare(given: Strings, program: Program, is_exec: bool) -> Strings {
    let Some(job) = Job::get() else {
        return given;
    };
    // An `hprun` inside this job has made its own arrangements.
    let folder = given.value(FOLDER_VARIABLE.as_bytes());
    if folder.is_some_and(|folder| folder != job.settings.folder) {
        return given;
    }
    let preload = preload_entries(given.value(PRELOAD).unwrap_or_default());
    let list = program.preload(job, is_exec);
    let ours = preload_entries(list.unwrap_or_default()).filter(|entry| is_runtime_library(entry));
    let is_missing = move |entry: &&[u8]| list.is_some() && given.value(name_of(entry)).is_none();
    let missing = job.variables().filter(is_missing);
    let of_user = preload.clone().filter(|entry| !is_runtime_library(entry));
    let first = ours.clone().filter(|entry| is_preloaded_first(entry));
    let is_right = (preload.clone())
        .filter(|entry| is_runtime_library(entry))
        .eq(ours.clone())
        && first.clone().zip(preload).all(|(a, b)| a == b);
    if is_right && missing.clone().next().is_none() {
        return given;
    }
    let last = ours.filter(|entry| !is_preloaded_first(entry));
    let preload = first.chain(of_user).chain(last);
    with_list(given.iter().chain(missing), PRELOAD, preload).unwrap_or(given)
}

/// Runs one of libc's functions that start a shell, which take its environment from `environ`.
pub fn for_shell<T>(call: impl FnOnce() -> T) -> T {
    let own = Strings::variables();
    let can_look =
        confinement::forbids_system_calls() || own.as_ptr().is_null() || own.is_readable();
    let lent = if can_look {
        prepare(own, Program::At(CWD, c"/bin/sh"), false)
    } else {
        own
    };
    if lent.as_ptr() == own.as_ptr() {
        return call();
    }
    let local = Local::get();
    let scratch = local.exec_scratch.swap(ptr::null_mut(), Relaxed);
    let bytes = local.exec_scratch_bytes.load(Relaxed);
    let fingerprint = || {
        let add = |hash: StableHash, entry: *const c_char| hash.with(&entry.addr().to_ne_bytes());
        lent.pointers().fold(StableHash::default(), add).value()
    };
    let as_lent = fingerprint();
    // SAFETY: it stays mapped for as long as it is the environment.
    unsafe { lent.make_current() };
    let result = call();
    // If another thread has set a variable meanwhile, the lent array has become the program's.
    if Strings::variables().as_ptr() == lent.as_ptr() && fingerprint() == as_lent {
        // SAFETY: nothing has changed the environment, so nothing has freed the program's own.
        unsafe { own.make_current() };
        unmap_much_later(scratch, bytes);
    }
    result
}

/// Another thread's `getenv` may still be reading it.
fn unmap_much_later(scratch: *mut u8, bytes: usize) {
    const PAGE: usize = 4096;
    /// Each is an address, with the number of pages in its low bits.
    static WAITING: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let newest = scratch.expose_provenance() | bytes.div_ceil(PAGE).min(PAGE - 1);
    let oldest = WAITING[COUNT.fetch_add(1, Relaxed) % WAITING.len()].swap(newest, Relaxed);
    if oldest != 0 {
        // SAFETY: `map_scratch` made it, and it was last the environment many shells ago.
        unsafe { sys::unmap((oldest - oldest % PAGE) as *mut u8, oldest % PAGE * PAGE) };
    }
}

fn name_of(entry: &[u8]) -> &[u8] {
    entry.split(|byte| *byte == b'=').next().unwrap_or(entry)
}

/// `entries`, each followed in memory by a NUL, with the variable `name` set to `items` between
/// colons. With no items it is left out.
pub fn with_list<'a>(
    entries: impl Iterator<Item = &'a [u8]> + Clone,
    name: &[u8],
    items: impl Iterator<Item = &'a [u8]> + Clone,
) -> Option<Strings> {
    let entries = entries.filter(|entry| name_of(entry) != name);
    let starts = core::iter::once((name, b"=")).chain(core::iter::repeat((&b""[..], b":")));
    let text = starts
        .zip(items)
        .flat_map(|((name, separator), item)| name.iter().chain(separator).chain(item));
    let (pointer_count, text_bytes) = (entries.clone().count() + 2, text.clone().count());
    let array_bytes = pointer_count * size_of::<*const c_char>();
    let scratch = map_scratch(array_bytes + text_bytes + 1)?;
    // SAFETY: the mapping is new and has room for both, and its zeros end the array and the text.
    unsafe {
        let array = core::slice::from_raw_parts_mut(scratch.cast::<*const u8>(), pointer_count - 1);
        let variable = core::slice::from_raw_parts_mut(scratch.add(array_bytes), text_bytes);
        variable
            .iter_mut()
            .zip(text)
            .for_each(|(place, byte)| *place = *byte);
        let pointers = entries
            .map(<[u8]>::as_ptr)
            .chain((text_bytes > 0).then_some(variable.as_ptr()));
        array
            .iter_mut()
            .zip(pointers)
            .for_each(|(place, pointer)| *place = pointer);
        Some(Strings::new(scratch.cast()))
    }
}

/// A vfork child that succeeds in its exec leaves the mapping to its parent, so it is remembered.
fn map_scratch(bytes: usize) -> Option<*mut u8> {
    release();
    let scratch = sys::map_zeroed(bytes)?.as_ptr();
    Local::get().exec_scratch_bytes.store(bytes, Relaxed);
    Local::get().exec_scratch.store(scratch, Relaxed);
    Some(scratch)
}

pub fn release() {
    let local = Local::get();
    let scratch = local.exec_scratch.swap(ptr::null_mut(), Relaxed);
    if !scratch.is_null() {
        // SAFETY: `map_scratch` made it, and the call that it was made for is over.
        unsafe { sys::unmap(scratch, local.exec_scratch_bytes.load(Relaxed)) };
    }
}
