//! Finding binaries and debug files, which may have moved since the run.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hpprof_model::{Found, ModuleKey, ModuleKind, SearchPaths};
use object::Object;

use super::debuginfod::{self, Artifact};
use super::elf::ElfFile;

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";
/// Of each directory, when a file is sought under any name.
const MOST_NEIGHBOURS: usize = 2000;

/// All that tells of one module.
#[derive(Default)]
pub struct ModuleFiles {
    pub binary: Option<ElfFile>,
    /// A debug file, or else the symbols that the binary holds compressed.
    pub separate: Option<ElfFile>,
    /// The file into which `dwz` moved the debug information that several modules share.
    pub supplement: Option<ElfFile>,
    /// Another build is where the binary was.
    is_changed: bool,
    /// As in [`hpprof_model::Module`].
    pub obstacle: Option<String>,
}

impl ModuleFiles {
    pub fn find(search: &SearchPaths, module: &ModuleKey) -> Self {
        let mut finder = Finder {
            search,
            module,
            files: Self::default(),
        };
        finder.files.binary = finder.binary();
        if !finder.files.binary.as_ref().is_some_and(ElfFile::has_dwarf) {
            finder.files.separate = finder.separate();
        }
        finder.files.supplement = finder.supplement();
        finder.files
    }

    pub fn with_dwarf(&self) -> Option<&ElfFile> {
        let file = self.separate.as_ref().or(self.binary.as_ref());
        file.filter(|file| file.has_dwarf())
    }

    pub fn found(&self) -> Found {
        match (&self.binary, &self.separate) {
            _ if self.with_dwarf().is_some() => Found::Lines,
            (None, None) if self.is_changed => Found::Changed,
            (None, None) => Found::Missing,
            _ => Found::Names,
        }
    }
}

struct Finder<'a> {
    search: &'a SearchPaths,
    module: &'a ModuleKey,
    files: ModuleFiles,
}

impl Finder<'_> {
    fn meet(&mut self, obstacle: String) {
        self.files.obstacle.get_or_insert(obstacle);
    }

    fn open(&mut self, path: &Path) -> Option<ElfFile> {
        let opened = ElfFile::try_open(path);
        match opened.as_ref().map_err(std::io::Error::kind) {
            Err(ErrorKind::PermissionDenied) => {
                self.meet(format!("you may not read {}", path.display()));
            }
            Err(ErrorKind::InvalidData) => self.meet(format!("{} is no ELF file", path.display())),
            _ => {}
        }
        opened.ok()
    }

    /// What stood in the way of one place does not matter once another has the file.
    fn unless_found(&mut self, find: impl FnOnce(&mut Self) -> Option<ElfFile>) -> Option<ElfFile> {
        let before = self.files.obstacle.clone();
        find(self).inspect(|_| self.files.obstacle = before)
    }

    fn binary(&mut self) -> Option<ElfFile> {
        let (search, module) = (self.search, self.module);
        if is_vdso(module) {
            return ElfFile::own_vdso().filter(|file| file.build_id() == module.build_id);
        }
        runtime_copy(search, module).or_else(|| {
            self.unless_found(|finder| {
                finder
                    .binary_by_name()
                    .or_else(|| finder.neighbour(ElfFile::has_code))
                    .or_else(|| finder.by_build_id(Artifact::Binary, &module.build_id))
                    .or_else(|| finder.fetch(Artifact::Binary, &module.build_id))
            })
        })
    }

    fn binary_by_name(&mut self) -> Option<ElfFile> {
        let mut candidates = self.search.candidates(&self.module.path);
        if self.module.is_pathless() {
            self.meet("it was loaded from memory, and had no file".to_owned());
            candidates.remove(0);
        }
        for path in candidates {
            let Some(file) = self.open(&path) else {
                continue;
            };
            if self.is_the_module(&file) {
                return Some(file);
            }
            self.files.is_changed = true;
        }
        None
    }

    /// A copy has a new time, so under the module's name in another directory only its size is compared.
    fn is_the_module(&self, file: &ElfFile) -> bool {
        let module = self.module;
        let is_copy = file.path != module.path && file.path.file_name() == module.path.file_name();
        let has_stamp = |(size, modified_ns): (u64, u64)| {
            (file.path.metadata()).is_ok_and(|found| {
                found.len() == size && (is_copy || has_time(&found, modified_ns))
            })
        };
        // The hash is not of all of it, so the file that has taken its place is not trusted.
        let has_hash = |hash| file.path != module.path && file.loaded_hash() == hash;
        file.build_id() == module.build_id
            && module.stamp.is_none_or(has_stamp)
            && module.loaded_hash.is_none_or(has_hash)
    }

    /// The module under another name, where it was or in a search directory.
    fn neighbour(&self, is_wanted: impl Fn(&ElfFile) -> bool) -> Option<ElfFile> {
        let module = self.module;
        let can_tell = !module.build_id.is_empty() || module.stamp.is_some();
        (can_tell || module.loaded_hash.is_some()).then_some(())?;
        let is_lost = self.files.binary.is_none() && !module.is_pathless();
        let own = module.path.parent().filter(|_| is_lost);
        let folders = self.search.folders.iter().map(PathBuf::as_path).chain(own);
        let entries = folders.filter_map(|folder| fs::read_dir(folder).ok());
        (entries.flat_map(|entries| entries.take(MOST_NEIGHBOURS)))
            .filter_map(|entry| ElfFile::open(&entry.ok()?.path()))
            .find(|file| self.is_the_module(file) && is_wanted(file))
    }

    fn separate(&mut self) -> Option<ElfFile> {
        let build_id = &self.module.build_id;
        let found = self.unless_found(|finder| {
            (finder.by_build_id(Artifact::DebugFile, build_id))
                .or_else(|| finder.by_debuglink())
                .or_else(|| finder.neighbour(|file| !build_id.is_empty() && file.has_dwarf()))
                .or_else(|| finder.fetch(Artifact::DebugFile, build_id))
        });
        found.or_else(|| self.files.binary.as_ref()?.mini_debug_info())
    }

    /// In trees laid out as `/usr/lib/debug` is, or as debuginfod's cache.
    fn by_build_id(&self, artifact: Artifact, build_id: &[u8]) -> Option<ElfFile> {
        let (first, rest) = build_id.split_at_checked(1)?;
        let (first, rest) = (hex::encode(first), hex::encode(rest));
        let name = match artifact {
            Artifact::Binary => format!(".build-id/{first}/{rest}"),
            Artifact::DebugFile => format!(".build-id/{first}/{rest}.debug"),
        };
        let folders = self.search.folders.iter().cloned();
        let trees = folders.clone().chain([SYSTEM_DEBUG_FOLDER.into()]);
        let caches = folders.chain(debuginfod::cache());
        let cached = caches.map(|cache| artifact.in_cache(&cache, build_id));
        (trees.map(|tree| tree.join(&name)).chain(cached))
            .filter_map(|path| ElfFile::open(&path))
            .find(|file| file.build_id() == build_id)
    }

    fn fetch(&mut self, artifact: Artifact, build_id: &[u8]) -> Option<ElfFile> {
        (self.module.kind == ModuleKind::Elf && !is_vdso(self.module)).then_some(())?;
        let fetched = debuginfod::fetch(artifact, build_id);
        fetched.map_err(|failure| self.meet(failure)).ok()?
    }

    /// The debug file that the binary names in its `.gnu_debuglink` section, in the places gdb looks.
    fn by_debuglink(&mut self) -> Option<ElfFile> {
        let binary = self.files.binary.as_ref()?;
        let (name, checksum) = binary.object().gnu_debuglink().ok()??;
        let name = OsStr::from_bytes(name);
        let mut candidates = Vec::new();
        // A library is most often loaded through a symbolic link.
        for path in [Some(binary.path.clone()), binary.path.canonicalize().ok()] {
            let Some(folder) = path.as_deref().and_then(Path::parent) else {
                continue;
            };
            let in_system = folder.strip_prefix("/").unwrap_or(folder).join(name);
            candidates.extend(self.search.candidates(&folder.join(name)));
            candidates.push(folder.join(".debug").join(name));
            candidates.push(Path::new(SYSTEM_DEBUG_FOLDER).join(in_system));
        }
        candidates.retain(|path| *path != binary.path);
        candidates.iter().find_map(|path| {
            let file = self.open(path)?;
            let matches = match &self.module.build_id[..] {
                [] => crc32fast::hash(file.bytes()) == checksum,
                build_id => file.build_id() == build_id,
            };
            if !matches {
                self.meet(format!("{} is of another build", path.display()));
            }
            matches.then_some(file)
        })
    }

    fn supplement(&mut self) -> Option<ElfFile> {
        let debug = self.files.with_dwarf()?;
        let (name, id) = debug.supplement_link()?;
        let folder = debug.path.canonicalize().unwrap_or_default();
        let named = folder.parent().unwrap_or(&folder).join(&name);
        let candidates = self.search.candidates(&named);
        let mut files = candidates.iter().filter_map(|path| ElfFile::open(path));
        let found = (files.find(|file| file.is_supplement_with(&id)))
            .or_else(|| self.by_build_id(Artifact::DebugFile, &id))
            .or_else(|| self.fetch(Artifact::DebugFile, &id));
        if found.is_none() {
            self.meet(missing_part(&name));
        }
        found
    }
}

pub fn missing_part(name: &Path) -> String {
    format!(
        "{} is missing, and holds part of its debug information",
        name.display()
    )
}

fn is_vdso(module: &ModuleKey) -> bool {
    let name = module.name();
    name.starts_with("linux-vdso") || name == "[vdso]"
}

/// Some file systems and archives keep only whole seconds.
fn has_time(found: &Metadata, modified_ns: u64) -> bool {
    let (seconds, rest) = (modified_ns / 1_000_000_000, modified_ns % 1_000_000_000);
    found.mtime() as u64 == seconds && [0, rest].contains(&(found.mtime_nsec() as u64))
}

fn runtime_copy(search: &SearchPaths, module: &ModuleKey) -> Option<ElfFile> {
    let is_known = module.kind == ModuleKind::Runtime && !module.build_id.is_empty();
    let copies = is_known.then_some(search.runtime_libraries)?;
    copies
        .iter()
        .filter_map(|bytes| ElfFile::embedded(&module.path, bytes))
        .find(|file| file.build_id() == module.build_id)
}
