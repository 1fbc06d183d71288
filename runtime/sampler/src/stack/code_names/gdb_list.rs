//! The list of ELF objects that a compiler keeps in memory for gdb, as Numba does unasked.
//!
//! It hangs from `__jit_debug_descriptor`, of which each copy of LLVM has one. That symbol is often
//! local or stripped, and reading symbol tables would mean reading files. So a descriptor is found
//! by its shape, in the pages of modules' data that the program has written.

use hprun_settings::StableHash;
use rustix::fd::OwnedFd;

use super::writer::NameWriter;
use super::{maps, object, read_at, words_at};

const MOST_LISTS: usize = 8;
/// Bounds a list that has become a ring.
const MOST_ENTRIES: usize = 1 << 14;
/// A compiler's data is far smaller. What is larger is arrays, or Julia's heap images.
const LARGEST_DATA: u64 = 2 << 20;
const MOST_SEARCHED_BYTES: u64 = 32 << 20;
const BLOCK_BYTES: usize = 4096;

/// A descriptor's first word holds version 1 and the latest action.
const AT_REST: u64 = 1;
const REGISTERED: u64 = 1 | 1 << 32;
const UNREGISTERED: u64 = 1 | 2 << 32;

/// gdb's `struct jit_code_entry`.
#[derive(Clone, Copy)]
struct Entry {
    next: u64,
    previous: u64,
    object: u64,
    bytes: u64,
    /// Tells it from an earlier one in the same memory.
    identity: u64,
}

impl Entry {
    fn at(memory: &OwnedFd, address: u64) -> Option<Self> {
        let [next, previous, object, bytes] = words_at(memory, address)?;
        if bytes >= 1 << 32 || !object::is_at(memory, object) {
            return None;
        }
        // An object ends with its section headers, which say where the code is.
        let mut buffer = [0; 1024];
        let length = bytes.min(buffer.len() as u64);
        let tail_at = object + bytes - length;
        let tail = read_at(memory, tail_at, &mut buffer[..length as usize]);
        let identity = StableHash::default().with(&object.to_le_bytes()).with(tail);
        Some(Self {
            next,
            previous,
            object,
            bytes,
            identity: identity.value(),
        })
    }
}

pub struct GdbLists {
    descriptors: [u64; MOST_LISTS],
    /// Identities of the entries that were copied. One that is pushed out is at worst copied again.
    copied: [u64; 512],
}

impl GdbLists {
    pub const fn new() -> Self {
        Self {
            descriptors: [0; MOST_LISTS],
            copied: [0; 512],
        }
    }

    fn add(&mut self, descriptor: u64) {
        let mut places = self.descriptors.iter_mut();
        if let Some(place) = places.find(|place| [0, descriptor].contains(place)) {
            *place = descriptor;
        }
    }

    #[inline(never)]
    pub fn copy(&mut self, names: &mut NameWriter) -> Option<()> {
        let memory = (self.descriptors[0] != 0).then(|| maps::open_own("mem"))??;
        for descriptor in self.descriptors.into_iter().take_while(|it| *it != 0) {
            if let Some([action, latest, first]) = words_at(&memory, descriptor) {
                self.copy_around(&memory, first, names);
                // Nearly every compiler adds at the head, but none must.
                if action == REGISTERED && latest != first {
                    self.copy_around(&memory, latest, names);
                }
            }
        }
        Some(())
    }

    /// Copies the run of new entries around one, from its end, so that a later turn can go on.
    fn copy_around(
        &mut self,
        memory: &OwnedFd,
        address: u64,
        names: &mut NameWriter,
    ) -> Option<()> {
        let mut entry = self.new_entry(memory, address)?;
        for _ in 0..MOST_ENTRIES {
            let Some(next) = self.new_entry(memory, entry.next) else {
                break;
            };
            entry = next;
        }
        for _ in 0..=MOST_ENTRIES {
            names.wants_more().then_some(())?;
            object::copy_symbols(memory, entry.object, entry.bytes, names);
            *self.place_of(entry) = entry.identity;
            entry = self.new_entry(memory, entry.previous)?;
        }
        Some(())
    }

    fn new_entry(&mut self, memory: &OwnedFd, address: u64) -> Option<Entry> {
        Entry::at(memory, address).filter(|entry| *self.place_of(*entry) != entry.identity)
    }

    fn place_of(&mut self, entry: Entry) -> &mut u64 {
        &mut self.copied[(entry.identity >> 32) as usize % 512]
    }
}

/// One pass over the process's mappings.
pub struct Search {
    memory: OwnedFd,
    page_map: Option<OwnedFd>,
    searched_bytes: u64,
}

impl Search {
    pub fn begin() -> Option<Self> {
        Some(Self {
            memory: maps::open_own("mem")?,
            page_map: maps::open_own("pagemap"),
            searched_bytes: 0,
        })
    }

    #[inline(never)]
    pub fn consider(&mut self, mapping: &maps::Line, lists: &mut GdbLists) {
        let range = mapping.range.clone();
        if !mapping.is_data_of_a_file() || range.end - range.start > LARGEST_DATA {
            return;
        }
        let page_bytes = rustix::param::page_size() as u64;
        let mut pages = [[0; 8]; LARGEST_DATA as usize / BLOCK_BYTES];
        let pages = &mut pages[..((range.end - range.start) / page_bytes) as usize];
        let known = self.page_map.as_ref().map(|page_map| {
            let flags = read_at(
                page_map,
                range.start / page_bytes * 8,
                pages.as_flattened_mut(),
            );
            flags.as_chunks().0
        });
        for block in range.clone().step_by(BLOCK_BYTES) {
            let page = known.and_then(|it| it.get(((block - range.start) / page_bytes) as usize));
            let is_written = page.is_none_or(|flags| is_private(u64::from_le_bytes(*flags)));
            if is_written && self.searched_bytes < MOST_SEARCHED_BYTES {
                self.searched_bytes += BLOCK_BYTES as u64;
                self.search_block(block, lists);
            }
        }
    }

    fn search_block(&self, block: u64, lists: &mut GdbLists) {
        let mut buffer = [0; BLOCK_BYTES + 16];
        let (words, _) = read_at(&self.memory, block, &mut buffer).as_chunks();
        for (index, words) in words.windows(3).enumerate() {
            let [action, latest, first] = [0, 1, 2].map(|it| u64::from_le_bytes(words[it]));
            let has_the_shape = match action {
                AT_REST => latest == 0 || latest == first,
                REGISTERED | UNREGISTERED => true,
                _ => false,
            };
            let is_pointer = first >= BLOCK_BYTES as u64 && first.is_multiple_of(8);
            if has_the_shape
                && is_pointer
                && Entry::at(&self.memory, first).is_some_and(|entry| entry.previous == 0)
            {
                lists.add(block + 8 * index as u64);
            }
        }
    }
}

/// By its flags in `/proc/self/pagemap`, whether a page is in memory or swap and no longer the file's.
fn is_private(flags: u64) -> bool {
    flags >> 62 != 0 && flags & 1 << 61 == 0
}
