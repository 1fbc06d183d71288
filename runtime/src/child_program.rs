//! Whether the program that is about to be run can load the runtime. The loader of a 32-bit one
//! would print an error, and musl's would refuse to start it.

use core::ffi::CStr;
use core::mem::offset_of;
use core::ops::Range;

use hprun_sampler::Text;
use hprun_settings::{MOST_INTERPRETERS, Obstacle, START_BYTES, base_name, is_loader, shebang};
use libc::{Elf64_Ehdr, Elf64_Phdr};
use rustix::fd::BorrowedFd;
use rustix::fs::{Access, CWD, Mode, OFlags};

use crate::environment::Strings;
use crate::job::Job;
use crate::unmeasured;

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
    /// If it cannot be measured, the user is told.
    pub fn takes_preload(self, job: &Job) -> bool {
        // A new root, mount namespace or user can hide it.
        let is_visible = |library| {
            let path = ShortPath::of(library, format_args!(""));
            library.len() > path.as_bytes().len()
                || rustix::fs::access(path.as_c_str(), Access::READ_OK).is_ok()
        };
        let (name, obstacle) = match self {
            Self::At(folder, path) => (path, obstacle(folder, path)),
            Self::Named(name) if name.to_bytes().contains(&b'/') => (name, obstacle(CWD, name)),
            Self::Named(name) => (
                name,
                search(name).and_then(|path| obstacle(CWD, path.as_c_str())),
            ),
        };
        // `ldd` tries every loader, and Python asks `ldconfig` for libraries. Neither is work.
        let is_lookup = is_loader(name.to_bytes()) || base_name(name.to_bytes()) == b"ldconfig";
        if let Some(obstacle) = obstacle.filter(|_| !is_lookup) {
            unmeasured::tell_of_program(name.to_bytes(), obstacle);
        }
        !obstacle.is_some_and(Obstacle::forbids_preload) && job.libraries().all(is_visible)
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
fn obstacle(folder: BorrowedFd, path: &CStr) -> Option<Obstacle> {
    const CLASS: usize = 4;
    const MACHINE: Range<usize> = 18..20;
    let mut buffer = [0; START_BYTES];
    let mut start = read_start(folder, path, &mut buffer);
    for _ in 0..MOST_INTERPRETERS {
        let Some(interpreter) = shebang(start) else {
            break;
        };
        let interpreter = Text::<256>::of(interpreter, format_args!(""));
        start = read_start(CWD, interpreter.as_c_str(), &mut buffer);
    }
    let header = start
        .first_chunk::<20>()
        .filter(|header| header.starts_with(b"\x7fELF"))?;
    if header[CLASS] != __ehdr_start[CLASS] {
        Some(Obstacle::Narrow)
    } else if header[MACHINE] != __ehdr_start[MACHINE] {
        Some(Obstacle::OtherCpu)
    } else if start.windows(9).any(|name| name == b"/ld-musl-") {
        Some(Obstacle::Musl)
    } else {
        (!names_a_loader(start)? && !is_loader(path.to_bytes())).then_some(Obstacle::Static)
    }
}

/// `None` if the program headers reach past `start`.
fn names_a_loader(start: &[u8]) -> Option<bool> {
    let field = |offset: usize| start.get(offset..);
    let offset = usize::from_ne_bytes(*field(offset_of!(Elf64_Ehdr, e_phoff))?.first_chunk()?);
    let count = u16::from_ne_bytes(*field(offset_of!(Elf64_Ehdr, e_phnum))?.first_chunk()?);
    let table = field(offset)?.get(..usize::from(count) * size_of::<Elf64_Phdr>())?;
    let mut headers = table.chunks(size_of::<Elf64_Phdr>());
    Some(headers.any(|header| header.starts_with(&libc::PT_INTERP.to_ne_bytes())))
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
