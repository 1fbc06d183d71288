//! The files that a process has used, in bounded memory.
//!
//! A *series* is the files whose paths differ only in their numbers. Its first few keep their names,
//! and the rest share one with `*` for each number that varies. Once there are too many names of
//! any sort, a new file goes by its directory, and at last by `[other files]`. Totals stay exact.

use core::mem::MaybeUninit;
use core::sync::atomic::AtomicBool;

use hprun_wrappers::runtime::Frame;
use hprun_wrappers::{Lock, Pages, Table, mix};

use crate::descriptors::file_of;
use crate::directory::WorkingDirectory;
use crate::name::{Name, directory_of};

const MOST_OF_SERIES: usize = 64;
/// Limits on the number of all names, past which there is no new one of each sort.
const MOST_FOR_FILES: usize = 2048;
const MOST_FOR_SERIES: usize = MOST_FOR_FILES + 256;
const MOST_FOR_DIRECTORIES: usize = MOST_FOR_SERIES + 256;
const ARENA_BYTES: usize = 32 << 10;

pub struct File {
    pub frame: Frame,
    /// It has been opened, and was neither a pipe nor a socket.
    pub is_plain: AtomicBool,
}

pub static PIPES: File = File::new(b"[pipes]");
pub static SOCKETS: File = File::new(b"[sockets]");
pub static OTHER_DESCRIPTORS: File = File::new(b"[other descriptors]");
static OTHER_FILES: File = File::new(b"[other files]");

impl File {
    const fn new(name: &'static [u8]) -> Self {
        Self {
            frame: Frame::new(name),
            is_plain: AtomicBool::new(false),
        }
    }

    pub fn is_link_to_descriptor(&self) -> bool {
        let starts = [&b"/dev/std"[..], b"/dev/fd/", b"/proc/self/fd/"];
        starts
            .iter()
            .any(|start| self.frame.name.starts_with(start))
    }
}

struct Files {
    by_name: Table<&'static File>,
    /// Each one's first file, and how many have names.
    series: Table<(&'static File, usize)>,
    /// What is left of the memory in which files and their names are kept for good.
    arena: &'static mut [u8],
    shared_name: Name,
}

/// With room in which to put a path together.
static FILES: Lock<(Files, WorkingDirectory, Name)> = Lock::new(empty());

const fn empty() -> (Files, WorkingDirectory, Name) {
    (Files::new(), WorkingDirectory::new(), Name::new())
}

/// The files that descriptors refer to stay valid, and the child has its own allowance of names.
///
/// # Safety
/// The caller is the only thread of a fork's child.
pub unsafe fn reset_after_fork() {
    // SAFETY: the caller's promise.
    unsafe { FILES.reset_after_fork(empty()) };
}

/// The file at a path that may be relative to a directory's descriptor.
#[inline(never)]
pub fn at(directory: usize, path: &[u8]) -> Option<&'static File> {
    let start = match directory as libc::c_int {
        _ if path.starts_with(b"/") => Some(&b""[..]),
        libc::AT_FDCWD => None,
        _ => Some(file_of(directory)?.frame.name),
    };
    let file = FILES.with(|(files, working_directory, name)| {
        name.clear();
        name.push(start.or_else(|| working_directory.get())?);
        name.descend(path);
        files.named(name.as_bytes())
    });
    file.flatten().or(Some(&OTHER_FILES))
}

pub fn named(name: &Name) -> &'static File {
    let file = FILES.with(|(files, ..)| files.named(name.as_bytes()));
    file.flatten().unwrap_or(&OTHER_FILES)
}

fn hash(text: &[u8]) -> u64 {
    let (words, rest) = text.as_chunks();
    let last = (rest.iter()).fold(1, |word, byte| word << 8 | u64::from(*byte));
    let words = words.iter().map(|word| u64::from_ne_bytes(*word));
    // Each word is mixed apart from the others, so that none waits for the one before.
    let step = |hash: u64, word| hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ mix(word);
    words.fold(mix(last), step)
}

/// Numbers, and the text between them.
fn pieces(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
}

fn series_key(path: &[u8]) -> u64 {
    pieces(path).fold(1, |key, piece| match piece[0].is_ascii_digit() {
        true => mix(key),
        false => mix(key ^ hash(piece)),
    })
}

impl Files {
    const fn new() -> Self {
        Self {
            by_name: Table::new(),
            series: Table::new(),
            arena: &mut [],
            shared_name: Name::new(),
        }
    }

    fn named(&mut self, path: &[u8]) -> Option<&'static File> {
        self.by_name.get(hash(path)).or_else(|| self.add(path))
    }

    fn add(&mut self, path: &[u8]) -> Option<&'static File> {
        let key = series_key(path);
        let series = self.series.get(key);
        let count = series.map_or(0, |(_, count)| count);
        if count < MOST_OF_SERIES && self.by_name.count() < MOST_FOR_FILES {
            let file = keep(path, &mut self.by_name, &mut self.arena)?;
            let first = series.map_or(file, |(first, _)| first);
            self.series.insert(key, (first, count + 1));
            return Some(file);
        }
        self.shared_name.clear();
        let mut first = series.iter().flat_map(|(it, _)| pieces(it.frame.name));
        for piece in pieces(path) {
            let is_same = first.next() == Some(piece) || !piece[0].is_ascii_digit();
            self.shared_name.push(if is_same { piece } else { b"*" });
        }
        self.shared(MOST_FOR_SERIES).or_else(|| {
            self.shared_name.clear();
            self.shared_name.push(directory_of(path));
            self.shared_name.push(b"/*");
            self.shared(MOST_FOR_DIRECTORIES)
        })
    }

    fn shared(&mut self, most_names: usize) -> Option<&'static File> {
        let name = self.shared_name.as_bytes();
        self.by_name.get(hash(name)).or_else(|| {
            let has_room = self.by_name.count() < most_names;
            has_room.then(|| keep(name, &mut self.by_name, &mut self.arena))?
        })
    }
}

fn keep(
    name: &[u8],
    by_name: &mut Table<&'static File>,
    arena: &mut &'static mut [u8],
) -> Option<&'static File> {
    let bytes = size_of::<File>() + name.len().next_multiple_of(align_of::<File>());
    if arena.len() < bytes {
        // SAFETY: zeros are valid bytes.
        *arena = unsafe { Pages::zeroed(ARENA_BYTES)? }.leak();
    }
    let (place, text) = (arena.split_off_mut(..bytes)?).split_at_mut(size_of::<File>());
    let text = &mut text[..name.len()];
    text.copy_from_slice(name);
    // SAFETY: the place is as large as a `File`, aligned as each piece of the arena is, and ours
    // for good.
    let place = unsafe { &mut *place.as_mut_ptr().cast::<MaybeUninit<File>>() };
    let file: &'static File = place.write(File::new(text));
    by_name.insert(hash(name), file)?;
    Some(file)
}
