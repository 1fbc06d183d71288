//! `/proc/self/maps`, for what the loader cannot safely be asked.

use core::ops::Range;

use rustix::fd::OwnedFd;
use rustix::fs::{Mode, OFlags};

use crate::{Path, Text, sys};

pub(super) struct Mapping {
    pub range: Range<u64>,
    /// Where the start of the same file is mapped, if a file or the vDSO is mapped here.
    pub header_address: Option<u64>,
    pub is_executable: bool,
    pub inode: u64,
}

pub(super) fn mapping_at(address: u64) -> Option<Mapping> {
    let (mut file_start, mut found) = (None, None);
    visit(&mut |line| {
        if line.offset == 0 && line.is_backed() {
            file_start = Some((line.inode, line.range.start));
        }
        if line.range.contains(&address) {
            let file_start = file_start.filter(|start| line.is_backed() && start.0 == line.inode);
            found = Some(Mapping {
                range: line.range.clone(),
                header_address: file_start.map(|start| start.1),
                is_executable: line.permissions.contains(&b'x'),
                inode: line.inode,
            });
        }
        line.range.end <= address
    });
    found
}

/// The file that is mapped at `address`, under the name that it has now, and whether it is deleted.
pub(super) fn path_at(address: u64) -> Option<(Path, bool)> {
    let (mut path, mut is_deleted) = (Path::new(), None);
    visit(&mut |line| {
        if line.range.contains(&address) {
            let deleted = line.path.strip_suffix(b" (deleted)");
            path.push(deleted.unwrap_or(line.path));
            is_deleted = Some(deleted.is_some());
        }
        line.range.end <= address
    });
    Some((path, is_deleted?))
}

/// A file in `/proc/self`, where those that tell of memory are empty once the first thread has ended.
pub(super) fn open_own(name: &str) -> Option<OwnedFd> {
    let open = |path: core::fmt::Arguments| {
        let (path, flags) = (Text::<48>::of(b"", path), OFlags::RDONLY | OFlags::CLOEXEC);
        rustix::fs::open(path.as_c_str(), flags, Mode::empty()).ok()
    };
    open(format_args!("/proc/self/task/{}/{name}", sys::tid()))
        .or_else(|| open(format_args!("/proc/self/{name}")))
}

/// Passes the mappings in order of address, for as long as `go_on` says so.
#[inline(never)]
pub(super) fn visit(go_on: &mut dyn FnMut(&Line) -> bool) -> Option<()> {
    let file = open_own("maps")?;
    // Room for the longest line.
    let mut buffer = [0; libc::PATH_MAX as usize + 128];
    let mut filled = 0;
    loop {
        let count = rustix::io::read(&file, buffer.get_mut(filled..)?).ok()?;
        filled += count;
        let whole = buffer
            .get(..filled)?
            .iter()
            .rposition(|byte| *byte == b'\n')?;
        for line in buffer[..whole].split(|byte| *byte == b'\n') {
            go_on(&Line::parse(line)?).then_some(())?;
        }
        buffer.copy_within(whole + 1..filled, 0);
        filled -= whole + 1;
    }
}

pub(super) struct Line<'a> {
    pub range: Range<u64>,
    permissions: &'a [u8],
    offset: u64,
    inode: u64,
    pub path: &'a [u8],
}

impl<'a> Line<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let number = |text, radix| u64::from_str_radix(str::from_utf8(text).ok()?, radix).ok();
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut range = fields.next()?.split(|byte| *byte == b'-');
        Some(Self {
            range: number(range.next()?, 16)?..number(range.next()?, 16)?,
            permissions: fields.next()?,
            offset: number(fields.next()?, 16)?,
            inode: number(fields.nth(1)?, 10)?,
            path: fields.next().unwrap_or_default().trim_ascii_start(),
        })
    }

    fn is_backed(&self) -> bool {
        self.inode != 0 || self.path == b"[vdso]"
    }

    /// Whether it could be a module's initialised variables.
    pub fn is_data_of_a_file(&self) -> bool {
        let is_device = self.path.starts_with(b"/dev/") && !self.path.starts_with(b"/dev/shm/");
        self.permissions == b"rw-p" && self.inode != 0 && !is_device
    }
}
