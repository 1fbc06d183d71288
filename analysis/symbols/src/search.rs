//! Finding binaries and debug files, which may have moved since the run.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hpprof_model::{ModuleKey, ModuleKind, SearchPaths};
use object::Object;

use super::elf::ElfFile;

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// What was found of a module's own file.
pub enum Binary {
    Matching(ElfFile),
    Changed,
    Missing,
}

/// A copy in a search folder has a new time, so only its size can be compared.
fn has_stamp(path: &Path, module: &ModuleKey) -> bool {
    module.stamp.is_none_or(|(size, modified_ns)| {
        path.metadata().is_ok_and(|found| {
            found.len() == size
                && (path != module.path || found.mtime() as u64 == modified_ns / 1_000_000_000)
        })
    })
}

fn runtime_copy(search: &SearchPaths, module: &ModuleKey) -> Option<ElfFile> {
    let is_known = module.kind == ModuleKind::Runtime && !module.build_id.is_empty();
    let copies = is_known.then_some(search.runtime_libraries)?;
    copies
        .iter()
        .filter_map(|bytes| ElfFile::embedded(&module.path, bytes))
        .find(|file| file.build_id() == module.build_id)
}

pub fn binary(search: &SearchPaths, module: &ModuleKey) -> Binary {
    let name = module.name();
    if name.starts_with("linux-vdso") || name == "[vdso]" {
        let own = ElfFile::own_vdso().filter(|file| file.build_id() == module.build_id);
        return own.map_or(Binary::Missing, Binary::Matching);
    }
    if let Some(copy) = runtime_copy(search, module) {
        return Binary::Matching(copy);
    }
    let mut outcome = Binary::Missing;
    for file in search
        .candidates(&module.path)
        .iter()
        .filter_map(|path| ElfFile::open(path))
    {
        if file.build_id() == module.build_id && has_stamp(&file.path, module) {
            return Binary::Matching(file);
        }
        outcome = Binary::Changed;
    }
    outcome
}

pub fn by_build_id(search: &SearchPaths, build_id: &[u8]) -> Option<ElfFile> {
    let (first, rest) = build_id.split_at_checked(1)?;
    let name = format!(
        ".build-id/{}/{}.debug",
        hex::encode(first),
        hex::encode(rest)
    );
    let roots = search
        .folders
        .iter()
        .map(PathBuf::as_path)
        .chain([Path::new(SYSTEM_DEBUG_FOLDER)]);
    roots
        .filter_map(|root| ElfFile::open(&root.join(&name)))
        .find(|file| file.build_id() == build_id)
}

/// The debug file that `binary` names in its `.gnu_debuglink` section, in the places gdb looks.
pub fn by_debuglink(search: &SearchPaths, binary: &ElfFile) -> Option<ElfFile> {
    let (name, checksum) = binary.object().gnu_debuglink().ok()??;
    let name = OsStr::from_bytes(name);
    let folder = binary.path.parent()?;
    let system = Path::new(SYSTEM_DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
    let mut candidates = search.candidates(&folder.join(name));
    candidates.extend([folder.join(".debug").join(name), system.join(name)]);
    let mut files = candidates
        .iter()
        .filter(|path| **path != binary.path)
        .filter_map(|path| ElfFile::open(path));
    files.find(|file| match binary.build_id() {
        [] => crc32fast::hash(file.bytes()) == checksum,
        build_id => file.build_id() == build_id,
    })
}

/// The file into which `dwz` moved the debug information that several modules share.
pub fn supplement(search: &SearchPaths, debug: &ElfFile) -> Option<ElfFile> {
    let (name, build_id) = debug.object().gnu_debugaltlink().ok()??;
    let named = debug
        .path
        .canonicalize()
        .ok()?
        .parent()?
        .join(OsStr::from_bytes(name));
    let candidates = search.candidates(&named);
    let mut files = candidates.iter().filter_map(|path| ElfFile::open(path));
    files
        .find(|file| file.build_id() == build_id)
        .or_else(|| by_build_id(search, build_id))
}
