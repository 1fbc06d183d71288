//! An ELF file, mapped into memory.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::{Deref, Range};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use gimli::{EndianSlice, LittleEndian, Reader};
use hpprof_model::Architecture;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment, SectionKind};

pub struct ElfFile {
    pub path: PathBuf,
    bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
}

impl ElfFile {
    /// `None` unless `path` is a readable ELF file.
    pub fn open(path: &Path) -> Option<Self> {
        Self::try_open(path).ok()
    }

    pub fn try_open(path: &Path) -> io::Result<Self> {
        // Opening a named pipe would wait for ever.
        match path.metadata()?.is_file() {
            true => Self::map(path, &File::open(path)?),
            false => Err(ErrorKind::NotFound.into()),
        }
    }

    pub fn map(path: &Path, file: &File) -> io::Result<Self> {
        // SAFETY: the mapping is only read, and linkers replace a binary rather than rewrite it.
        let map = unsafe { Mmap::map(file) }?;
        Self::parse(path, Box::new(map)).ok_or(ErrorKind::InvalidData.into())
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

    /// A debug file has only the headers of its binary's code.
    pub fn has_code(&self) -> bool {
        let text = self.text();
        text.is_some_and(|text| text.sections.iter().any(|(_, bytes)| !bytes.is_empty()))
    }

    /// What the runtime would record for it, were it loaded and then deleted.
    pub fn loaded_hash(&self) -> u32 {
        let object = self.object();
        let read_only = object.segments().filter(|segment| {
            let permissions = segment.permissions();
            permissions.readable() && !permissions.writable()
        });
        hprun_settings::hash_of_loaded(read_only.map(|it| it.data().unwrap_or_default()))
    }

    /// The symbols that Fedora and RHEL leave in a stripped binary, as an ELF file of their own.
    pub fn mini_debug_info(&self) -> Option<Self> {
        let mut bytes = Vec::new();
        lzma_rs::xz_decompress(&mut &self.section(".gnu_debugdata")[..], &mut bytes).ok()?;
        Self::parse(&self.path, Box::new(bytes))
    }

    /// The path and the id of the file with the debug information that it shares with others.
    pub fn supplement_link(&self) -> Option<(PathBuf, Vec<u8>)> {
        match self.object().gnu_debugaltlink().ok()? {
            Some((name, id)) => Some((OsStr::from_bytes(name).into(), id.to_vec())),
            None => (self.debug_sup()).filter(|(name, _)| !name.as_os_str().is_empty()),
        }
    }

    pub fn is_supplement_with(&self, id: &[u8]) -> bool {
        self.build_id() == id || self.debug_sup().is_some_and(|(_, own)| own == id)
    }

    /// DWARF 5's form of that link. The shared file itself has the id and no path.
    fn debug_sup(&self) -> Option<(PathBuf, Vec<u8>)> {
        let section = self.section(".debug_sup");
        // A version and a flag come first.
        let mut rest = EndianSlice::new(section.get(3..)?, LittleEndian);
        let name = rest.read_null_terminated_slice().ok()?;
        let length = rest.read_uleb128().ok()?;
        let id = rest.get(..length as usize)?;
        Some((OsStr::from_bytes(&name).into(), id.to_vec()))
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
