//! What keeps the runtime out of a program. `hprun` looks at the one that it starts, and the runtime
//! at those that follow.

use core::ffi::CStr;
use core::mem::offset_of;

use libc::{Elf64_Ehdr, Elf64_Phdr};
use rustix::fd::{AsFd, BorrowedFd};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, StatVfsMountFlags};

/// The kernel's limits on `#!` lines, one after another and in length.
const MOST_INTERPRETERS: usize = 4;
const SHEBANG_BYTES: usize = 256;
const MACHINE: u16 = match cfg!(target_arch = "aarch64") {
    true => libc::EM_AARCH64,
    false => libc::EM_X86_64,
};

/// Why the runtime cannot be loaded into a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Static,
    Privileged,
    Narrow,
    OtherCpu,
    Musl,
    RuntimeHidden,
}

impl Obstacle {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Static => "it is statically linked; link it dynamically",
            Self::Privileged => {
                "it is setuid, setgid or has file capabilities; measure a plain copy of it"
            }
            Self::Narrow => "it is a 32-bit program; build it for 64 bits",
            Self::OtherCpu => "it is built for another kind of CPU; use an hprun built for that",
            Self::Musl => "it is linked with musl; link it with glibc",
            Self::RuntimeHidden => {
                "the runtime library is gone or hidden from it, and the measurement directory \
                 cannot hold a copy"
            }
        }
    }

    pub fn allows_sampling_from_outside(self) -> bool {
        matches!(self, Self::Static | Self::Musl)
    }

    /// Whether LD_PRELOAD would have the program's loader complain or fail. A static program has
    /// no loader, and the programs that it starts can be measured.
    pub fn forbids_preload(self) -> bool {
        self != Self::Static
    }
}

/// What the start of a program says, and of the interpreter that its `#!` line names.
pub struct Inspection {
    pub obstacle: Option<Obstacle>,
    /// Whether its first line is text, and not a `#!` line.
    pub is_text: bool,
    interpreter: [u8; SHEBANG_BYTES],
}

impl Inspection {
    /// An empty path stands for the descriptor's own file.
    pub fn of(folder: BorrowedFd, path: &CStr) -> Self {
        let mut inspection = Self {
            obstacle: None,
            is_text: false,
            interpreter: [0; SHEBANG_BYTES],
        };
        let mut has_more = inspection.read(folder, path);
        let is_text = inspection.is_text;
        for _ in 0..MOST_INTERPRETERS {
            let name = inspection.interpreter;
            let path = CStr::from_bytes_until_nul(&name).unwrap_or_default();
            has_more = has_more && inspection.read(CWD, path);
        }
        Self {
            is_text,
            ..inspection
        }
    }

    /// The loader or interpreter that the kernel starts for it.
    pub fn interpreter(&self) -> Option<&[u8]> {
        let name = CStr::from_bytes_until_nul(&self.interpreter).ok()?;
        (!name.is_empty()).then_some(name.to_bytes())
    }

    /// Returns whether the file names an interpreter, which is to be read next.
    fn read(&mut self, folder: BorrowedFd, path: &CStr) -> bool {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let opened = rustix::fs::openat(folder, path, flags, Mode::empty()).ok();
        // A file that may be run but not read looks empty.
        let file = (opened.as_ref().map(AsFd::as_fd)).or(path.is_empty().then_some(folder));
        let mut buffer = [0; SHEBANG_BYTES];
        let start = read_at(file, 0, &mut buffer);
        if let Some(interpreter) = shebang(start) {
            self.interpreter = [0; SHEBANG_BYTES];
            self.interpreter[..interpreter.len()].copy_from_slice(interpreter);
            return true;
        }
        self.is_text = !start
            .iter()
            .take_while(|it| **it != b'\n')
            .any(|it| *it == 0);
        self.obstacle = match start {
            _ if gains_privileges(folder, path, file) => Some(Obstacle::Privileged),
            [0x7f, b'E', b'L', b'F', libc::ELFCLASS32, ..] => Some(Obstacle::Narrow),
            [0x7f, b'E', b'L', b'F', libc::ELFCLASS64, ..] => self.read_linking(file, path, start),
            _ => None,
        };
        false
    }

    fn read_linking(
        &mut self,
        file: Option<BorrowedFd>,
        path: &CStr,
        header: &[u8],
    ) -> Option<Obstacle> {
        const ENTRY_BYTES: usize = size_of::<Elf64_Phdr>();
        // An emulator looks for another CPU's loader in a place of its own.
        if u16::from_ne_bytes(field(header, offset_of!(Elf64_Ehdr, e_machine))?) != MACHINE {
            self.interpreter = [0; SHEBANG_BYTES];
            return Some(Obstacle::OtherCpu);
        }
        let table = u64::from_ne_bytes(field(header, offset_of!(Elf64_Ehdr, e_phoff))?);
        let count = u16::from_ne_bytes(field(header, offset_of!(Elf64_Ehdr, e_phnum))?);
        self.interpreter = [0; SHEBANG_BYTES];
        let mut buffer = [0; ENTRY_BYTES];
        for index in 0..u64::from(count) {
            let entry = read_at(
                file,
                table.checked_add(index * ENTRY_BYTES as u64)?,
                &mut buffer,
            );
            if u32::from_ne_bytes(field(entry, 0)?) == libc::PT_INTERP {
                let offset = u64::from_ne_bytes(field(entry, offset_of!(Elf64_Phdr, p_offset))?);
                read_at(file, offset, &mut self.interpreter);
                break;
            }
        }
        match self.interpreter().unwrap_or(path.to_bytes()) {
            loader if base_name(loader).starts_with(b"ld-musl") => Some(Obstacle::Musl),
            // A name that is too long to keep still names a loader.
            loader if self.interpreter[0] == 0 && !is_loader(loader) => Some(Obstacle::Static),
            _ => None,
        }
    }
}

fn read_at<'b>(file: Option<BorrowedFd>, offset: u64, buffer: &'b mut [u8]) -> &'b [u8] {
    let length = file.and_then(|file| rustix::io::pread(file, &mut *buffer, offset).ok());
    &buffer[..length.unwrap_or(0)]
}

fn field<const N: usize>(record: &[u8], offset: usize) -> Option<[u8; N]> {
    record.get(offset..)?.first_chunk().copied()
}

/// Whether the loader would start it in secure-execution mode, and so pass over LD_PRELOAD.
fn gains_privileges(folder: BorrowedFd, path: &CStr, file: Option<BorrowedFd>) -> bool {
    let Ok(status) = rustix::fs::statat(folder, path, AtFlags::EMPTY_PATH) else {
        return false;
    };
    let user = rustix::process::getuid();
    let has_bits = |bits| status.st_mode & bits == bits;
    let changes_user = has_bits(libc::S_ISUID) && status.st_uid != user.as_raw();
    let changes_group = has_bits(libc::S_ISGID | libc::S_IXGRP)
        && status.st_gid != rustix::process::getgid().as_raw();
    let has_capabilities =
        |file| rustix::fs::fgetxattr(file, c"security.capability", &mut [0u8; 32]).is_ok();
    let is_honoured = || {
        let mount = file.map_or_else(|| rustix::fs::statvfs(path), rustix::fs::fstatvfs);
        !mount.is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOSUID))
    };
    let may_change_id = || !rustix::thread::no_new_privs().unwrap_or(false);
    let changes_id = (changes_user || changes_group) && may_change_id();
    (changes_id || !user.is_root() && file.is_some_and(has_capabilities)) && is_honoured()
}

/// The interpreter that a file's `#!` line names.
fn shebang(start: &[u8]) -> Option<&[u8]> {
    let line = start.strip_prefix(b"#!")?;
    let line = line.split(|byte| b"\n\0".contains(byte)).next()?;
    let mut words = line.split(|byte| b" \t".contains(byte));
    words.find(|word| !word.is_empty())
}

/// A loader that is run by name has no loader of its own, and yet is not static.
pub fn is_loader(path: &[u8]) -> bool {
    let name = base_name(path);
    name.starts_with(b"ld-") || name.starts_with(b"ld.so")
}

pub fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)
}
