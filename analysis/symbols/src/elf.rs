//! An ELF file, mapped into memory.

use std::borrow::Cow;
use std::fs::{self, File};
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use hpprof_model::Architecture;
use memmap2::Mmap;
use object::{Object, ObjectSection, SectionKind};

pub struct ElfFile {
    pub path: PathBuf,
    bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
}

impl ElfFile {
    /// `None` unless `path` is a readable ELF file.
    pub fn open(path: &Path) -> Option<Self> {
        // Opening a named pipe would wait for ever.
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        // SAFETY: the mapping is only read, and linkers replace a binary rather than rewrite it.
        let map = unsafe { Mmap::map(&file) }.ok()?;
        Self::parse(path, Box::new(map))
    }

    /// The vDSO is no file, but this process has a copy of the running kernel's.
    pub fn own_vdso() -> Option<Self> {
        let maps = fs::read_to_string("/proc/self/maps").ok()?;
        let line = maps.lines().find(|line| line.ends_with("[vdso]"))?;
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let start = u64::from_str_radix(start, 16).ok()?;
        let mut bytes = vec![0; (u64::from_str_radix(end, 16).ok()? - start) as usize];
        File::open("/proc/self/mem")
            .ok()?
            .read_exact_at(&mut bytes, start)
            .ok()?;
        Self::parse(Path::new("[vdso]"), Box::new(bytes))
    }

    pub fn embedded(path: &Path, bytes: &'static [u8]) -> Option<Self> {
        Self::parse(path, Box::new(bytes))
    }

    fn parse(path: &Path, bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>) -> Option<Self> {
        object::File::parse(&bytes[..]).ok()?;
        Some(Self {
            path: path.to_owned(),
            bytes,
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn object(&self) -> object::File<'_> {
        object::File::parse(self.bytes()).expect("the file was parsed when it was opened")
    }

    pub fn build_id(&self) -> &[u8] {
        self.object().build_id().ok().flatten().unwrap_or_default()
    }

    pub fn has_dwarf(&self) -> bool {
        self.object().section_by_name(".debug_line").is_some()
    }

    /// A section's contents, decompressed. Empty if it is absent or damaged.
    pub fn section(&self, name: &str) -> Cow<'_, [u8]> {
        let object = self.object();
        let data = object
            .section_by_name(name)
            .and_then(|section| section.uncompressed_data().ok());
        data.unwrap_or_default()
    }

    pub fn text(&self) -> Option<Text<'_>> {
        let object = self.object();
        let architecture = match object.architecture() {
            object::Architecture::X86_64 => Architecture::X86_64,
            object::Architecture::Aarch64 => Architecture::Aarch64,
            _ => return None,
        };
        let sections = object
            .sections()
            .filter(|section| section.kind() == SectionKind::Text);
        let sections =
            sections.filter_map(|section| Some((section.address(), section.data().ok()?)));
        Some(Text {
            architecture,
            sections: sections.collect(),
        })
    }
}

/// A file's machine code.
pub struct Text<'a> {
    pub architecture: Architecture,
    sections: Vec<(u64, &'a [u8])>,
}

impl<'a> Text<'a> {
    pub fn get(&self, addresses: &Range<u64>) -> Option<&'a [u8]> {
        self.sections.iter().find_map(|&(start, bytes)| {
            bytes.get(
                addresses.start.checked_sub(start)? as usize
                    ..addresses.end.checked_sub(start)? as usize,
            )
        })
    }
}
