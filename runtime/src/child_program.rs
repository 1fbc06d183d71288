//! Whether the program that is about to be run can load the runtime. The loader of a 32-bit one
//! would print an error, and musl's would refuse to start it.

use core::ffi::CStr;

use hprun_sampler::Text;
use rustix::fd::BorrowedFd;
use rustix::fs::{Access, CWD, Mode, OFlags};

use crate::environment::Strings;
use crate::job::Job;

/// The kernel's limit on `#!` lines that follow one another.
const MOST_INTERPRETERS: usize = 4;
/// This much nearly always holds the name of the loader.
const START_BYTES: usize = 1024;

/// Shorter than the longest path, for a small stack. A file that is not found passes.
type ShortPath = Text<1024>;

unsafe extern "C" {
    /// This library's own ELF header.
    safe static __ehdr_start: [u8; 20];
}

#[derive(Clone, Copy)]
pub enum Program<'a> {
    /// An empty path stands for the descriptor's own file.
    At(BorrowedFd<'a>, &'a CStr),
    /// To be looked for as a shell would.
    Named(&'a CStr),
}

impl Program<'_> {
    pub fn can_load_runtime(self, job: &Job) -> bool {
        // A new root, mount namespace or user can hide it.
        let is_visible = |library| {
            let path = ShortPath::of(library, format_args!(""));
            library.len() > path.as_bytes().len()
                || rustix::fs::access(path.as_c_str(), Access::READ_OK).is_ok()
        };
        let is_foreign = match self {
            Self::At(folder, path) => is_foreign(folder, path),
            Self::Named(name) if name.to_bytes().contains(&b'/') => is_foreign(CWD, name),
            Self::Named(name) => search(name).is_some_and(|path| is_foreign(CWD, path.as_c_str())),
        };
        !is_foreign && job.libraries().all(is_visible)
    }
}

fn search(name: &CStr) -> Option<ShortPath> {
    let folders = Strings::variables()
        .value(b"PATH")
        .unwrap_or(b"/bin:/usr/bin");
    folders.split(|byte| *byte == b':').find_map(|folder| {
        let mut path = ShortPath::of(
            if folder.is_empty() { b"." } else { folder },
            format_args!("/"),
        );
        path.push(name.to_bytes());
        rustix::fs::access(path.as_c_str(), Access::EXEC_OK)
            .is_ok()
            .then_some(path)
    })
}

#[inline(never)]
fn is_foreign(folder: BorrowedFd, path: &CStr) -> bool {
    let mut buffer = [0; START_BYTES];
    let mut start = read_start(folder, path, &mut buffer);
    for _ in 0..MOST_INTERPRETERS {
        let Some(line) = start.strip_prefix(b"#!") else {
            break;
        };
        let mut words = line
            .split(u8::is_ascii_whitespace)
            .filter(|word| !word.is_empty());
        let interpreter = Text::<256>::of(words.next().unwrap_or_default(), format_args!(""));
        start = read_start(CWD, interpreter.as_c_str(), &mut buffer);
    }
    let class_and_machine = |header: &[u8; 20]| (header[4], header[18], header[19]);
    let header = start
        .first_chunk()
        .filter(|header| header.starts_with(b"\x7fELF"));
    header.is_some_and(|header| {
        class_and_machine(header) != class_and_machine(&__ehdr_start)
            || start.windows(9).any(|name| name == b"/ld-musl-")
    })
}

fn read_start<'b>(folder: BorrowedFd, path: &CStr, buffer: &'b mut [u8]) -> &'b [u8] {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let length = match path.is_empty() {
        true => rustix::io::pread(folder, &mut *buffer, 0),
        false => rustix::fs::openat(folder, path, flags, Mode::empty())
            .and_then(|file| rustix::io::pread(file, &mut *buffer, 0)),
    };
    &buffer[..length.unwrap_or(0)]
}
