//! The sizes of datatypes.
//!
//! A size is wanted after its call, when the datatype is known to have been valid. But by then a
//! callback or another thread may have freed it, so its size is noted when it is committed.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use hprun_wrappers::Table;

use crate::library::{Handle, Library};
use crate::shared;

static FREED_COUNT: AtomicU64 = AtomicU64::new(0);

pub struct Datatypes(Table<Datatype>);

#[derive(Clone, Copy)]
struct Datatype {
    size: u64,
    /// The `freed_count` just after it was freed. From then on, its handle may be another's.
    freed_at: u64,
}

impl Datatypes {
    pub const fn new() -> Self {
        Self(Table::new())
    }
}

#[inline]
pub fn freed_count() -> u64 {
    FREED_COUNT.load(Relaxed)
}

/// # Safety
/// The datatype was valid when `freed_count` was as given.
#[inline(always)]
pub unsafe fn size(library: &Library, datatype: Handle, freed_count: u64) -> u64 {
    match shared::with(
        #[inline(always)]
        |shared| shared.datatypes.0.get(datatype),
    ) {
        Some(Some(known)) if known.freed_at > freed_count => known.size,
        // SAFETY: it has not been freed since.
        Some(_) => unsafe { define(library, datatype) },
        None => 0,
    }
}

/// # Safety
/// The datatype is valid.
#[cold]
pub unsafe fn define(library: &Library, datatype: Handle) -> u64 {
    // SAFETY: the caller's promise.
    let size = unsafe { library.size_of(datatype) };
    shared::with(|shared| {
        shared.datatypes.0.insert(
            datatype,
            Datatype {
                size,
                freed_at: u64::MAX,
            },
        )
    });
    size
}

pub fn free(datatype: Handle) {
    shared::with(|shared| {
        let size = shared
            .datatypes
            .0
            .get(datatype)
            .map_or(0, |known| known.size);
        let freed_at = FREED_COUNT.fetch_add(1, Relaxed) + 1;
        shared
            .datatypes
            .0
            .insert(datatype, Datatype { size, freed_at })
    });
}
