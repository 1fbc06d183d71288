//! `/proc/self/maps`, for what the loader cannot safely be asked.

use core::ops::Range;

use rustix::fs::{Mode, OFlags};

use crate::{Path, Text, sys};

pub(super) struct Mapping {
    pub range: Range<u64>,
    /// Where the start of the same file is mapped, if a file or the vDSO is mapped here.
    pub header_address: Option<u64>,
    pub is_executable: bool,
}

pub(super) fn mapping_at(address: u64) -> Option<Mapping> {
    find(address, None)
}

/// The file that is mapped at `address`.
pub(super) fn path_at(address: u64) -> Option<Path> {
    let mut path = Path::new();
    find(address, Some(&mut path)).map(|_| path)
}

#[inline(never)]
fn find(address: u64, path: Option<&mut Path>) -> Option<Mapping> {
    let open = |path: &_| rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    // The process's own file is empty once its first thread has ended.
    let of_task = Text::<48>::of(b"", format_args!("/proc/self/task/{}/maps", sys::tid()));
    let file = open(of_task.as_c_str())
        .or_else(|_| open(c"/proc/self/maps"))
        .ok()?;

    // Room for the longest line.
    let mut buffer = [0; libc::PATH_MAX as usize + 128];
    let mut filled = 0;
    let mut file_start = None;
    loop {
        let count = rustix::io::read(&file, buffer.get_mut(filled..)?).ok()?;
        filled += count;
        let whole = buffer
            .get(..filled)?
            .iter()
            .rposition(|byte| *byte == b'\n')?;
        for line in buffer[..whole].split(|byte| *byte == b'\n') {
            let line = Line::parse(line)?;
            if line.offset == 0 && line.is_backed() {
                file_start = Some((line.inode, line.range.start));
            }
            if line.range.end > address {
                let file_start =
                    file_start.filter(|start| line.is_backed() && start.0 == line.inode);
                if let Some(path) = path {
                    path.push(line.path.strip_suffix(b" (deleted)").unwrap_or(line.path));
                }
                return line.range.contains(&address).then(|| Mapping {
                    range: line.range.clone(),
                    header_address: file_start.map(|start| start.1),
                    is_executable: line.is_executable,
                });
            }
        }
        buffer.copy_within(whole + 1..filled, 0);
        filled -= whole + 1;
    }
}

struct Line<'a> {
    range: Range<u64>,
    is_executable: bool,
    offset: u64,
    inode: u64,
    path: &'a [u8],
}

impl<'a> Line<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let number = |text, radix| u64::from_str_radix(str::from_utf8(text).ok()?, radix).ok();
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut range = fields.next()?.split(|byte| *byte == b'-');
        Some(Self {
            range: number(range.next()?, 16)?..number(range.next()?, 16)?,
            is_executable: fields.next()?.contains(&b'x'),
            offset: number(fields.next()?, 16)?,
            inode: number(fields.nth(1)?, 10)?,
            path: fields.next().unwrap_or_default().trim_ascii_start(),
        })
    }

    fn is_backed(&self) -> bool {
        self.inode != 0 || self.path == b"[vdso]"
    }
}
