//! Decides which import slots to take, and keeps what each stub stands for.
//!
//! The bindings for Fortran and C++ import the C functions, as `MPI_X` or `PMPI_X`, so taking both
//! names serves every language. Where another tool defines `MPI_X`, we take its import of `PMPI_X`
//! instead: it then sees its callers as it would without us.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hprun_wrappers::runtime::Frame;
use hprun_wrappers::{Importer, Module};

use crate::functions::Variant;
use crate::library::{Library, is_mpi_library};
use crate::stubs::{self, STUB_COUNT};

const LONGEST_NAME: usize = 40;
/// A program may unload one before it starts another.
const MOST_LIBRARIES: usize = 8;

pub struct Entry {
    pub original: usize,
    pub variant: Variant,
    pub library: &'static Library,
    /// `MPI_X`
    pub frame: Frame,
}

/// A list that grows without moving. The runtime tells of modules one at a time, so only one thread
/// adds to it.
struct List<T, const N: usize> {
    count: AtomicUsize,
    items: [UnsafeCell<MaybeUninit<T>>; N],
}

// SAFETY: an item is written before `count` includes it, and never again.
unsafe impl<T: Sync, const N: usize> Sync for List<T, N> {}

impl<T, const N: usize> List<T, N> {
    const fn new() -> Self {
        let items = [const { UnsafeCell::new(MaybeUninit::uninit()) }; N];
        Self {
            count: AtomicUsize::new(0),
            items,
        }
    }

    #[inline(always)]
    fn all(&self) -> &[T] {
        // SAFETY: so many items have been written.
        unsafe { core::slice::from_raw_parts(self.items.as_ptr().cast(), self.count.load(Acquire)) }
    }

    fn push(&self, item: T) -> Option<&T> {
        let count = self.count.load(Relaxed);
        // SAFETY: no other thread adds, and none reads this item yet.
        let item = unsafe { (*self.items.get(count)?.get()).write(item) };
        self.count.store(count + 1, Release);
        Some(item)
    }
}

static ENTRIES: List<Entry, STUB_COUNT> = List::new();
/// The importer's own copy of a name goes when it is unloaded.
static NAMES: List<[u8; LONGEST_NAME], STUB_COUNT> = List::new();
/// Only the last is in use.
static LIBRARIES: List<Library, MOST_LIBRARIES> = List::new();

#[inline(always)]
pub fn of_stub(number: u32) -> &'static Entry {
    &ENTRIES.all()[number as usize]
}

pub fn redirect(importer: Importer) {
    let module = importer.module;
    if module.function("MPI_Init").is_some()
        && (is_mpi_library(module) || !is_tool(module))
        && !Module::all().any(|it| Library::of(it).is_some())
    {
        return note!(
            "MPI calls are not counted, as this MPI has none of the known ABIs (MPICH's, Open MPI's \
             and MPI 5's); the job is sampled as usual"
        );
    }
    if is_mpi_library(module) {
        return;
    }
    for import in importer.imports() {
        if let Some(name) = without_prefix(import.name.to_bytes())
            && let Some(variant) = Variant::named(name)
            && let Some(definition) = import.definition()
            && let Some(library) = library_behind(definition.module, name)
        {
            let number = number_of(name, variant, library, definition.address);
            // SAFETY: the stub passes every call on to that definition.
            if !number.is_some_and(|number| unsafe { import.redirect(stubs::address(number)) }) {
                note!("some MPI calls are not counted, as they could not be intercepted");
            }
        }
    }
}

fn without_prefix(symbol: &[u8]) -> Option<&str> {
    let name = symbol.strip_prefix(b"P").unwrap_or(symbol);
    str::from_utf8(name.strip_prefix(b"MPI_")?).ok()
}

/// The library whose ABI a definition has. `None` if calls of it are not to be counted here.
fn library_behind(definer: &Module, name: &str) -> Option<&'static Library> {
    if is_mpi_library(definer) {
        return library_in_use(definer);
    }
    let is_seen_inside =
        (definer.imports()).any(|(_, it, _)| without_prefix(it.to_bytes()) == Some(name));
    let library = Module::all().find(|it| is_mpi_library(it));
    library_in_use(library.filter(|_| is_tool(definer) && !is_seen_inside)?)
}

/// Stubs for serial runs define MPI's names too, with handles of their own, but pass no call on.
fn is_tool(module: &Module) -> bool {
    (module.imports())
        .any(|(_, symbol, _)| symbol.to_bytes().starts_with(b"PMPI_") || symbol == c"dlsym")
}

fn library_in_use(module: &Module) -> Option<&'static Library> {
    match LIBRARIES.all().last() {
        Some(known) if known.is(module) => Some(known),
        Some(known) if Module::all().any(|it| known.is(it)) => {
            note!("the program uses two MPI libraries, and only the first one's calls are counted");
            None
        }
        _ => LIBRARIES.push(Library::of(module)?),
    }
}

fn number_of(
    name: &str,
    variant: Variant,
    library: &'static Library,
    original: usize,
) -> Option<usize> {
    let is_same = |it: &Entry| {
        it.original == original
            && core::ptr::eq(it.library, library)
            && without_prefix(it.frame.name) == Some(name)
    };
    ENTRIES.all().iter().position(is_same).or_else(|| {
        let mut full_name = [0; LONGEST_NAME];
        let (prefix, rest) = full_name.split_at_mut("MPI_".len());
        prefix.copy_from_slice(b"MPI_");
        rest.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
        let frame = Frame::new(&NAMES.push(full_name)?[.."MPI_".len() + name.len()]);
        ENTRIES.push(Entry {
            original,
            variant,
            library,
            frame,
        })?;
        Some(ENTRIES.all().len() - 1)
    })
}
