//! The files that other processes have loaded, laid out here as they are there.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hprun_profile::ModuleFlags;
use hprun_unwind::Module;
use memmap2::{Mmap, MmapMut, MmapOptions};
use object::{Object, ObjectSection, ObjectSegment};

use crate::MappedModule;
use crate::memory::read_memory;

const VDSO: &str = "[vdso]";
const DELETED: &[u8] = b" (deleted)";

/// Each file is mapped once, however many processes have loaded it, and only the pages that a walk
/// needs are read.
#[derive(Clone, Default)]
pub struct Binaries(Rc<std::cell::RefCell<HashMap<FileId, Option<Rc<Binary>>>>>);

/// A path, a device and an inode.
type FileId = (PathBuf, String, u64);

struct Binary {
    file: Mmap,
    /// From the ELF header on, each segment at its distance in memory.
    image: MmapMut,
    /// Each segment's bytes in the file, and where it starts in `image`.
    segments: Vec<(Range<u64>, u64)>,
    stamp: (u64, u64),
    /// What the process calls it, and where we find it if that is elsewhere.
    path: PathBuf,
    path_in_proc: Option<PathBuf>,
}

pub(crate) struct Mapping {
    pub is_code: bool,
    pub addresses: Range<u64>,
    offset: u64,
    file: FileId,
}

/// A binary as one process has it.
pub(crate) struct Loaded {
    /// Refers to `binary`, and so must not be used once this is dropped.
    pub module: Module,
    pub record: MappedModule,
    binary: Rc<Binary>,
}

impl Mapping {
    pub fn path(&self) -> &Path {
        &self.file.0
    }

    /// In order of address.
    pub fn all(tid: u32) -> std::io::Result<Vec<Self>> {
        let maps = fs::read(format!("/proc/{tid}/maps"))?;
        let lines = maps.split(|&byte| byte == b'\n');
        Ok(lines.filter_map(Self::parse).collect())
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (range, rights, offset, device, inode) = (text()?, text()?, text()?, text()?, text()?);
        let (start, end) = range.split_once('-')?;
        let path = OsStr::from_bytes(fields.next()?.trim_ascii_start());
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        Some(Self {
            is_code: rights.contains('x'),
            addresses: hex(start)?..hex(end)?,
            offset: hex(offset)?,
            file: (path.into(), device.to_owned(), inode.parse().ok()?),
        })
    }
}

impl Binaries {
    /// The binary that holds `address`, which is in `mapping` of the process that has thread `tid`.
    pub(crate) fn load(&self, tid: u32, mapping: &Mapping, address: u64) -> Option<Loaded> {
        let mut known = self.0.borrow_mut();
        let entry = known.entry(mapping.file.clone());
        let binary = entry
            .or_insert_with(|| Binary::open(tid, mapping).map(Rc::new))
            .clone()?;
        let file_offset = address - mapping.addresses.start + mapping.offset;
        let mut segments = binary.segments.iter();
        let (in_file, in_image) = segments.find(|(in_file, _)| in_file.contains(&file_offset))?;
        let header_address = address.checked_sub(in_image + (file_offset - in_file.start))?;
        // SAFETY: a `Loaded` keeps both mappings for as long as its module is used.
        let [file, image] = [&binary.file[..], &binary.image[..]]
            .map(|bytes| unsafe { &*std::ptr::from_ref(bytes) });
        let module = Module::of_other_process(header_address, file, image)?;

        let listed = &mapping.file.0;
        let path = binary.path.as_os_str().as_bytes();
        let mut flags = ModuleFlags::empty();
        flags.set(ModuleFlags::VDSO, path == VDSO.as_bytes());
        flags.set(
            ModuleFlags::RUNTIME,
            hprun_settings::is_runtime_library(path),
        );
        flags.set(ModuleFlags::EXECUTABLE, is_executable(tid, listed));
        let record = MappedModule {
            path: OsStr::from_bytes(path).to_owned(),
            path_in_proc: binary.path_in_proc.clone().map(PathBuf::into_os_string),
            build_id: module.build_id().unwrap_or_default().to_vec(),
            load_bias: module.bias(),
            range: module.address_range(),
            stamp: module.build_id().map_or(binary.stamp, |_| (0, 0)),
            flags: flags.bits(),
        };
        Some(Loaded {
            module,
            record,
            binary,
        })
    }
}

impl Loaded {
    pub fn file(&self) -> &[u8] {
        &self.binary.file
    }
}

fn is_executable(tid: u32, path: &Path) -> bool {
    fs::read_link(format!("/proc/{tid}/exe")).is_ok_and(|executable| executable == path)
}

impl Binary {
    fn open(tid: u32, mapping: &Mapping) -> Option<Self> {
        let path = &mapping.file.0;
        if path == Path::new(VDSO) {
            return Self::copy(tid, &mapping.addresses);
        }
        let process = PathBuf::from(format!("/proc/{tid}"));
        let is_in_our_root =
            fs::read_link(process.join("ns/mnt")).ok() == fs::read_link("/proc/self/ns/mnt").ok();
        let in_root = process.join("root").join(path.strip_prefix("/").ok()?);
        let path_in_proc = match () {
            _ if is_in_our_root && path.is_file() || is_same_file(path, &in_root) => None,
            _ if in_root.is_file() => Some(in_root),
            // A program that has been rebuilt since it started is still there under this name.
            _ => is_executable(tid, path).then(|| process.join("exe")),
        };
        let name = path_in_proc.as_ref().unwrap_or(path);
        let listed = path.as_os_str().as_bytes();
        // Opening a named pipe would wait for ever.
        let opened = match name.is_file() {
            true => File::open(name).ok()?,
            false => listed.ends_with(DELETED).then(|| recover(tid, mapping))??,
        };
        let status = opened.metadata().ok()?;
        // SAFETY: the mapping is only read, and linkers replace a binary rather than rewrite it.
        let file = unsafe { Mmap::map(&opened) }.ok()?;
        let segments = segments(&file)?;
        let modified_ns = status.mtime() as u64 * 1_000_000_000 + status.mtime_nsec() as u64;
        let mut path = PathBuf::from(OsStr::from_bytes(
            listed.strip_suffix(DELETED).unwrap_or(listed),
        ));
        // The kernel lists `libz.so.1.2.13`, where the loader opened a link called `libz.so.1`.
        if let Some(link) = soname(&file).filter(|it| is_same_file(name, &name.with_file_name(it)))
        {
            path.set_file_name(link);
        }
        Some(Self {
            image: lay_out(&opened, &segments)?,
            file,
            path,
            segments,
            stamp: (status.size(), modified_ns),
            path_in_proc,
        })
    }

    /// The vDSO has no file, and is mapped whole.
    fn copy(tid: u32, addresses: &Range<u64>) -> Option<Self> {
        let copy = || {
            let mut bytes = MmapMut::map_anon((addresses.end - addresses.start) as usize).ok()?;
            (read_memory(tid, addresses.start, &mut bytes) == bytes.len()).then_some(bytes)
        };
        let file = copy()?.make_read_only().ok()?;
        Some(Self {
            segments: segments(&file)?,
            file,
            image: copy()?,
            stamp: (0, 0),
            path: VDSO.into(),
            path_in_proc: None,
        })
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let identify = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    identify(one).is_some_and(|it| Some(it) == identify(other))
}

fn soname(file: &[u8]) -> Option<&OsStr> {
    const DT_SONAME: u64 = 14;
    let object = object::File::parse(file).ok()?;
    let section = |name| object.section_by_name(name)?.data().ok();
    let (words, _) = section(".dynamic")?.as_chunks();
    let (entries, _) = words.as_chunks();
    let [_, offset] = (entries.iter()).find(|[tag, _]| u64::from_ne_bytes(*tag) == DT_SONAME)?;
    let text = section(".dynstr")?.get(u64::from_ne_bytes(*offset) as usize..)?;
    text.split(|&byte| byte == 0).next().map(OsStr::from_bytes)
}

/// What the process has loaded of a library that is deleted. That is enough to unwind, and has the
/// build id by which another copy gives the names.
fn recover(tid: u32, code: &Mapping) -> Option<File> {
    use object::elf::FileHeader64;
    type Header = FileHeader64<object::NativeEndian>;
    let all = Mapping::all(tid).ok()?;
    let parts = || all.iter().filter(|it| it.file == code.file);
    // Generated code may lie in a deleted file too.
    let (header, mut magic) = (parts().find(|it| it.offset == 0)?, [0; 4]);
    read_memory(tid, header.addresses.start, &mut magic);
    let file = (magic == *b"\x7fELF").then(tempfile::tempfile)?.ok()?;
    for part in parts() {
        let mut bytes = vec![0; (part.addresses.end - part.addresses.start) as usize];
        let length = read_memory(tid, part.addresses.start, &mut bytes);
        file.write_all_at(&bytes[..length], part.offset).ok()?;
    }
    // The table of sections is not loaded.
    let erase = |bytes, offset| file.write_all_at(bytes, offset as u64).ok();
    erase(&[0; 8], std::mem::offset_of!(Header, e_shoff))?;
    erase(&[0; 4], std::mem::offset_of!(Header, e_shnum))?;
    Some(file)
}

/// `None` if one reaches past the end of the file, where a read would raise SIGBUS.
fn segments(file: &[u8]) -> Option<Vec<(Range<u64>, u64)>> {
    let object = object::File::parse(file).ok()?;
    let first = object.segments().next()?;
    let header_address = first.address().checked_sub(first.file_range().0)?;
    let segments = object
        .segments()
        .filter(|segment| segment.file_range().1 > 0);
    let segments = segments.map(|segment| {
        let (offset, size) = segment.file_range();
        let end = offset
            .checked_add(size)
            .filter(|&end| end <= file.len() as u64)?;
        let in_image = segment.address().checked_sub(header_address)?;
        in_image.checked_add(size).map(|_| (offset..end, in_image))
    });
    segments.collect()
}

fn lay_out(file: &File, segments: &[(Range<u64>, u64)]) -> Option<MmapMut> {
    let ends = (segments.iter()).map(|(in_file, start)| start + (in_file.end - in_file.start));
    let mut options = MmapOptions::new();
    let mut image = options
        .len(ends.max()? as usize)
        .no_reserve_swap()
        .map_anon()
        .ok()?;
    for (in_file, in_image) in segments {
        let slack = in_file.start % crate::memory::page_bytes();
        let start = image
            .as_mut_ptr()
            .wrapping_add(in_image.checked_sub(slack)? as usize);
        let length = (in_file.end - in_file.start + slack) as usize;
        let (flags, offset) = (libc::MAP_PRIVATE | libc::MAP_FIXED, in_file.start - slack);
        let descriptor = file.as_raw_fd();
        // SAFETY: this replaces only pages of `image`, to which nothing refers yet.
        let mapped = unsafe {
            libc::mmap(
                start.cast(),
                length,
                libc::PROT_READ,
                flags,
                descriptor,
                offset as i64,
            )
        };
        if mapped == libc::MAP_FAILED {
            return None;
        }
    }
    Some(image)
}
