//! `jit-PID.dump`, which Julia and other users of LLVM write when asked. It may be in any directory,
//! but its writer maps it, so that perf can find it.
//!
//! The format is in Linux's `tools/perf/Documentation/jitdump-specification.txt`. A record starts
//! with its kind and its size in one word, and a time.

use super::writer::{NAME_BYTES, NameWriter};
use super::{open_regular, string_at, words_at};
use crate::Path;

const MAGIC: u32 = 0x4a69_5444;
const RECORD_HEADER_BYTES: u64 = 16;
/// Then pid and tid, address, address again, size, serial number, name.
const CODE_LOAD: u32 = 0;
/// Comes before its code. Then address, count, and entries of address, line, column and file.
const DEBUG_INFO: u32 = 2;

pub struct Jitdump {
    path: Path,
    /// Where the next function's records start.
    offset: u64,
}

impl Jitdump {
    pub const fn new() -> Self {
        Self {
            path: Path::new(),
            offset: 0,
        }
    }

    /// Takes the first mapped file that is named as a jitdump is. After a fork, it has the parent's pid.
    pub fn consider(&mut self, mapped: &[u8]) {
        let name = mapped.rsplit(|byte| *byte == b'/').next();
        let is_dump = name.is_some_and(|it| it.starts_with(b"jit-") && it.ends_with(b".dump"));
        if is_dump && self.path.as_bytes().is_empty() {
            self.path.push(mapped);
        }
    }

    #[inline(never)]
    pub fn copy(&mut self, names: &mut NameWriter) -> Option<()> {
        self.path.as_bytes().first()?;
        let (file, status) = open_regular(self.path.as_c_str())?;
        if self.offset == 0 {
            let [_, size] = words_at(&file, 0).filter(|[magic, _]| *magic as u32 == MAGIC)?;
            self.offset = (size as u32).into();
        }
        let (mut name, mut source) = ([0; NAME_BYTES], [0; NAME_BYTES]);
        let (mut at, mut lines_at) = (self.offset, None);
        while names.wants_more() {
            let [head] = words_at(&file, at)?;
            let (kind, size) = (head as u32, head >> 32);
            if size < RECORD_HEADER_BYTES || at + size > status.st_size as u64 {
                break;
            }
            let body = at + RECORD_HEADER_BYTES;
            at += size;
            if kind == DEBUG_INFO {
                lines_at = Some(body);
            } else if kind == CODE_LOAD {
                let [_, _, start, code_bytes] = words_at(&file, body)?;
                let first_line = lines_at.take().and_then(|lines_at| {
                    let [address, count, _, line] = words_at(&file, lines_at)?;
                    let path = string_at(&file, lines_at + 32, &mut source);
                    (address == start && count > 0).then_some((line as u32, path))
                });
                let name = string_at(&file, body + 40, &mut name);
                names.add(start, code_bytes, name, first_line);
            }
            if lines_at.is_none() {
                self.offset = at;
            }
        }
        Some(())
    }
}
