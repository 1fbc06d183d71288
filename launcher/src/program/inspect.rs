//! Reads the start of a program, and of the interpreter that its `#!` line names.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hprun_settings::{MOST_INTERPRETERS, Obstacle, START_BYTES, base_name, is_loader, shebang};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache, ReadRef, elf};
use rustix::fs::StatVfsMountFlags;

use super::Program;

pub fn program(path: PathBuf) -> Program {
    let mut program = Program {
        path: path.clone(),
        is_text: false,
        obstacle: None,
        interpreter: None,
    };
    let mut path = path;
    for depth in 0..=MOST_INTERPRETERS {
        let start = read_start(&path);
        if let Some(interpreter) = shebang(&start) {
            path = OsStr::from_bytes(interpreter).into();
            program.interpreter = Some(path.clone());
            continue;
        }
        if depth == 0 {
            let mut first_line = start.iter().take_while(|byte| **byte != b'\n');
            program.is_text = !first_line.any(|byte| *byte == 0);
        }
        program.obstacle = match FileKind::parse(&start[..]) {
            _ if gains_privileges(&path) => Some(Obstacle::Privileged),
            Ok(FileKind::Elf32) => Some(Obstacle::Narrow),
            Ok(FileKind::Elf64) => {
                let whole = || Linking::of(&ReadCache::new(File::open(&path).ok()?));
                let linking = Linking::of(&start[..]).or_else(whole);
                let obstacle = linking.as_ref().and_then(|linking| linking.obstacle(&path));
                // An emulator looks for another CPU's loader in a place of its own.
                let native = linking.filter(|linking| linking.is_for_this_cpu);
                program.interpreter = native.and_then(|linking| linking.loader);
                obstacle
            }
            _ => None,
        };
        break;
    }
    program
}

/// Empty for a file that may be run but not read.
fn read_start(path: &Path) -> Vec<u8> {
    let mut start = vec![0; START_BYTES];
    let length = File::open(path).and_then(|mut file| file.read(&mut start));
    start.truncate(length.unwrap_or(0));
    start
}

struct Linking {
    is_for_this_cpu: bool,
    loader: Option<PathBuf>,
}

impl Linking {
    fn of<'a>(data: impl ReadRef<'a>) -> Option<Self> {
        let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let mut loader = None;
        for segment in header.program_headers(endian, data).ok()? {
            loader = loader.or(segment.interpreter(endian, data).ok()?);
        }
        let machine = match std::env::consts::ARCH {
            "aarch64" => elf::EM_AARCH64,
            _ => elf::EM_X86_64,
        };
        Some(Self {
            is_for_this_cpu: header.e_machine(endian) == machine,
            loader: loader.map(|loader| OsStr::from_bytes(loader).into()),
        })
    }

    fn obstacle(&self, path: &Path) -> Option<Obstacle> {
        let loader = self.loader.as_deref().unwrap_or(path);
        let loader = loader.as_os_str().as_bytes();
        match &self.loader {
            _ if !self.is_for_this_cpu => Some(Obstacle::OtherCpu),
            _ if base_name(loader).starts_with(b"ld-musl") => Some(Obstacle::Musl),
            None if !is_loader(loader) => Some(Obstacle::Static),
            _ => None,
        }
    }
}

/// Whether the loader would start it in secure-execution mode, and so pass over LD_PRELOAD.
fn gains_privileges(path: &Path) -> bool {
    let Ok(file) = fs::metadata(path) else {
        return false;
    };
    let user = rustix::process::getuid();
    let has_bits = |bits| file.mode() & bits == bits;
    let changes_user = has_bits(libc::S_ISUID) && file.uid() != user.as_raw();
    let changes_group =
        has_bits(libc::S_ISGID | libc::S_IXGRP) && file.gid() != rustix::process::getgid().as_raw();
    let has_capabilities =
        || rustix::fs::getxattr(path, "security.capability", &mut [0u8; 32]).is_ok();
    let is_honoured = || {
        let mount = rustix::fs::statvfs(path);
        !mount.is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOSUID))
    };
    let may_change_id = || !rustix::thread::no_new_privs().unwrap_or(false);
    let changes_id = (changes_user || changes_group) && may_change_id();
    (changes_id || !user.is_root() && has_capabilities()) && is_honoured()
}
