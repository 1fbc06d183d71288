//! Another process's memory, and the binaries that are mapped into it.

use std::ffi::OsStr;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, str};

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, NativeEndian, UnwindSection};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use object::{Object, ObjectSection, ObjectSegment};
use rustc_hash::FxHashMap;

use hpprof_model::{ModuleKey, ModuleKind};
use hpprof_symbols::ElfFile;

const VDSO: &str = "[vdso]";

/// Each file is read once, however many ranks have mapped it.
#[derive(Default)]
pub struct Binaries(Mutex<FxHashMap<(PathBuf, u64), Arc<Slot>>>);

type Slot = OnceLock<Option<Arc<Binary>>>;

pub struct Binary {
    key: ModuleKey,
    /// Each segment's bytes in the file, and its link-time address.
    segments: Vec<(Range<u64>, u64)>,
    table: Option<Section>,
    index: Option<Section>,
}

struct Section {
    addresses: Range<u64>,
    bytes: Arc<[u8]>,
}

/// A mapping of executable memory.
struct Mapping {
    addresses: Range<u64>,
    offset: u64,
    inode: u64,
    path: PathBuf,
}

/// A mapping whose file has been read.
pub struct Loaded {
    pub addresses: Range<u64>,
    pub bias: u64,
    binary: Arc<Binary>,
}

pub struct Space<'b> {
    tid: u32,
    binaries: &'b Binaries,
    mappings: Vec<Mapping>,
    /// In the order in which stacks met them.
    pub loaded: Vec<Loaded>,
    /// The stack pointer with which the process started.
    pub first_sp: Option<u64>,
}

impl<'b> Space<'b> {
    pub fn of(tid: u32, binaries: &'b Binaries) -> io::Result<Self> {
        let maps = fs::read(format!("/proc/{tid}/maps"))?;
        let stat = fs::read(format!("/proc/{tid}/stat"))?;
        let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
        let first_sp = after_name.split(|&byte| byte == b' ').nth(26);
        Ok(Self {
            tid,
            binaries,
            mappings: (maps.split(|&byte| byte == b'\n'))
                .filter_map(Mapping::parse)
                .collect(),
            loaded: Vec::new(),
            first_sp: first_sp.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()),
        })
    }

    /// As many of `length` bytes as can be read.
    pub fn bytes(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let remote = RemoteIoVec {
            base: address as usize,
            len: length,
        };
        let pid = Pid::from_raw(self.tid as i32);
        let read = process_vm_readv(pid, &mut [IoSliceMut::new(&mut bytes)], &[remote]);
        bytes.truncate(read.unwrap_or(0));
        bytes
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        Some(u64::from_ne_bytes(self.bytes(address, 8).try_into().ok()?))
    }

    pub fn is_code(&self, address: u64) -> bool {
        (self.mappings.iter()).any(|mapping| mapping.addresses.contains(&address))
    }

    /// The index in `loaded` of the module that holds `address`.
    pub fn load(&mut self, address: u64) -> Option<usize> {
        let holds = |addresses: &Range<u64>| addresses.contains(&address);
        if let Some(index) = self.loaded.iter().position(|it| holds(&it.addresses)) {
            return Some(index);
        }
        let mapping = self.mappings.iter().find(|it| holds(&it.addresses))?;
        let binary = self.binaries.get(mapping, self.tid)?;
        let file_offset = address - mapping.addresses.start + mapping.offset;
        let mut segments = binary.segments.iter();
        let (in_file, linked_at) = segments.find(|(in_file, _)| in_file.contains(&file_offset))?;
        self.loaded.push(Loaded {
            addresses: mapping.addresses.clone(),
            bias: address.wrapping_sub(linked_at.wrapping_add(file_offset - in_file.start)),
            binary,
        });
        Some(self.loaded.len() - 1)
    }

    pub fn module_keys(&self) -> impl Iterator<Item = ModuleKey> {
        self.loaded.iter().map(|loaded| loaded.binary.key.clone())
    }
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (range, rights, offset, _device, inode) = (text()?, text()?, text()?, text()?, text()?);
        let (start, end) = range.split_once('-').filter(|_| rights.contains('x'))?;
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            path: OsStr::from_bytes(fields.next()?.trim_ascii_start()).into(),
        })
    }

    fn open(&self, tid: u32) -> Option<ElfFile> {
        if self.path == Path::new(VDSO) {
            return ElfFile::own_vdso();
        }
        let process = PathBuf::from(format!("/proc/{tid}"));
        let in_its_root = process.join("root").join(self.path.strip_prefix("/").ok()?);
        // A program that has been rebuilt since it started is still there under this name.
        let executable = process.join("exe");
        let is_executable = || fs::read_link(&executable).is_ok_and(|path| path == self.path);
        let is_in_our_root =
            fs::read_link(process.join("ns/mnt")).ok() == fs::read_link("/proc/self/ns/mnt").ok();
        ElfFile::open(if is_in_our_root {
            &self.path
        } else {
            &in_its_root
        })
        .or_else(|| ElfFile::open(is_executable().then_some(&executable)?))
    }
}

impl Binaries {
    fn get(&self, mapping: &Mapping, tid: u32) -> Option<Arc<Binary>> {
        let mut known = self.0.lock().ok()?;
        let slot = Arc::clone(
            known
                .entry((mapping.path.clone(), mapping.inode))
                .or_default(),
        );
        drop(known);
        let read = || Some(Arc::new(Binary::read(&mapping.open(tid)?)));
        slot.get_or_init(read).clone()
    }
}

impl Binary {
    fn read(file: &ElfFile) -> Self {
        let object = file.object();
        let section = |name| {
            let section = object.section_by_name(name)?;
            Some(Section {
                addresses: section.address()..section.address().checked_add(section.size())?,
                bytes: section.data().ok()?.into(),
            })
        };
        let segments = object.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        let name = file.path.file_name().unwrap_or_default();
        Self {
            key: ModuleKey {
                path: file.path.clone(),
                build_id: file.build_id().to_vec(),
                kind: match hprun_settings::is_runtime_library(name.as_bytes()) {
                    true => ModuleKind::Runtime,
                    false => ModuleKind::Elf,
                },
                stamp: None,
            },
            segments: segments.collect(),
            table: section(".eh_frame"),
            index: section(".eh_frame_hdr"),
        }
    }
}

impl Loaded {
    pub fn for_framehop(&self) -> framehop::Module<Arc<[u8]>> {
        let Binary { table, index, .. } = &*self.binary;
        let sections = framehop::ExplicitModuleSectionInfo {
            base_svma: self.addresses.start.wrapping_sub(self.bias),
            eh_frame: table.as_ref().map(|it| it.bytes.clone()),
            eh_frame_svma: table.as_ref().map(|it| it.addresses.clone()),
            eh_frame_hdr: index.as_ref().map(|it| it.bytes.clone()),
            eh_frame_hdr_svma: index.as_ref().map(|it| it.addresses.clone()),
            ..Default::default()
        };
        let addresses = self.addresses.clone();
        framehop::Module::new(String::new(), addresses, self.addresses.start, sections)
    }

    /// The start of the function around `address`, if the unwind table covers it.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        let section = self.binary.table.as_ref()?;
        let table = EhFrame::new(&section.bytes, NativeEndian);
        let bases = BaseAddresses::default().set_eh_frame(section.addresses.start);
        let linked = address.wrapping_sub(self.bias);
        let entry = match &self.binary.index {
            Some(index) => {
                let bases = bases.set_eh_frame_hdr(index.addresses.start);
                let index = EhFrameHdr::new(&index.bytes, NativeEndian);
                let index = index.parse(&bases, 8).ok()?;
                (index.table()?).fde_for_address(&table, &bases, linked, EhFrame::cie_from_offset)
            }
            None => table.fde_for_address(&bases, linked, EhFrame::cie_from_offset),
        };
        Some(entry.ok()?.initial_address().wrapping_add(self.bias))
    }
}
