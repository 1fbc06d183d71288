//! What the database's four files share: their header, and little-endian fields at known offsets.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Bytes that will lie at a known offset of a file.
pub struct Bytes {
    start: u64,
    pub bytes: Vec<u8>,
}

/// The place of a pointer whose target comes later.
#[must_use]
pub struct Pointer(usize);

impl Bytes {
    pub fn at(start: u64) -> Self {
        Self {
            start,
            bytes: Vec::new(),
        }
    }

    pub fn offset(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend(bytes);
        self
    }

    pub fn u8(&mut self, value: u8) -> &mut Self {
        self.raw(&[value])
    }

    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.raw(&value.to_le_bytes())
    }

    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.raw(&value.to_le_bytes())
    }

    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.raw(&value.to_le_bytes())
    }

    pub fn f64(&mut self, value: f64) -> &mut Self {
        self.raw(&value.to_le_bytes())
    }

    pub fn align(&mut self, alignment: u64) -> &mut Self {
        let end = self.offset().next_multiple_of(alignment);
        self.bytes.resize((end - self.start) as usize, 0);
        self
    }

    /// Adds a string, and gives its offset.
    pub fn text(&mut self, text: &str) -> u64 {
        let offset = self.offset();
        self.raw(ascii(text).as_bytes()).u8(0);
        offset
    }

    pub fn pointer(&mut self) -> Pointer {
        self.u64(0);
        Pointer(self.bytes.len() - 8)
    }

    /// Makes it point at whatever is added next, which is aligned for any structure.
    pub fn point_here(&mut self, pointer: Pointer) {
        let offset = self.align(8).offset();
        self.bytes[pointer.0..][..8].copy_from_slice(&offset.to_le_bytes());
    }

    /// Gives the offsets of what `fill` adds.
    pub fn section(&mut self, fill: impl FnOnce(&mut Self)) -> Range<u64> {
        let start = self.align(8).offset();
        fill(self);
        start..self.offset()
    }
}

/// The format allows UTF-8, but Hatchet fails on anything but ASCII.
pub fn ascii(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            ' '..='~' => escaped.push(c),
            _ => escaped.extend(c.escape_default()),
        }
    }
    escaped
}

pub const fn header_length(sections: u64) -> u64 {
    16 + 16 * sections
}

pub fn header(format: &[u8; 4], sections: &[Range<u64>]) -> Vec<u8> {
    let mut header = Bytes::at(0);
    header.raw(b"HPCTOOLKIT").raw(format).u8(4).u8(0);
    for section in sections {
        header.u64(section.end - section.start).u64(section.start);
    }
    header.bytes
}

/// A file too large to be built in memory. Its header is written last.
pub struct DbFile {
    out: BufWriter<File>,
    length: u64,
}

impl DbFile {
    pub fn create(path: &Path, sections: u64) -> io::Result<Self> {
        let mut file = Self {
            out: BufWriter::with_capacity(1 << 16, File::create(path)?),
            length: 0,
        };
        file.append(|bytes| bytes.bytes.resize(header_length(sections) as usize, 0))?;
        Ok(file)
    }

    pub fn append<T>(&mut self, fill: impl FnOnce(&mut Bytes) -> T) -> io::Result<T> {
        let mut bytes = Bytes::at(self.length);
        let result = fill(&mut bytes);
        self.length = bytes.offset();
        self.out.write_all(&bytes.bytes)?;
        Ok(result)
    }

    pub fn finish(
        mut self,
        format: &[u8; 4],
        sections: &[Range<u64>],
        footer: &[u8; 8],
    ) -> io::Result<()> {
        self.append(|bytes| bytes.align(8).raw(footer).offset())?;
        self.out
            .into_inner()?
            .write_all_at(&header(format, sections), 0)
    }
}
