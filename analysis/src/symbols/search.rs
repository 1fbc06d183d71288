//! Finding binaries, debug files and sources, which may have moved since the run.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use object::Object;

use super::elf::ElfFile;
use crate::model::{ModuleKey, ModuleKind};

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Copies of the preloaded libraries, whose symbols name the calls that threads wait in. The ones
/// that ran may have been unpacked in a compute node's own `/tmp`.
pub static RUNTIME_COPIES: OnceLock<&[&[u8]]> = OnceLock::new();

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Files that have moved")]
pub struct SearchPaths {
    /// Also look here for binaries, debug files and sources that have moved (may be repeated)
    #[arg(long = "search-path", value_name = "DIR", value_delimiter = ':', value_parser = existing_folder)]
    pub folders: Vec<PathBuf>,

    /// Read sources that were compiled under OLD from NEW (may be repeated)
    #[arg(long = "source-map", value_name = "OLD=NEW", value_parser = source_map)]
    pub source_maps: Vec<(PathBuf, PathBuf)>,
}

fn existing_folder(text: &str) -> Result<PathBuf, String> {
    let folder = PathBuf::from(text);
    if folder.is_dir() {
        Ok(folder)
    } else {
        Err("there is no such folder; name the folder that holds the file".to_owned())
    }
}

fn source_map(text: &str) -> Result<(PathBuf, PathBuf), String> {
    let (old, new) = text
        .split_once('=')
        .ok_or("write it as OLD=NEW, such as /build/app=/home/me/app")?;
    Ok((old.into(), existing_folder(new)?))
}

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

fn runtime_copy(module: &ModuleKey) -> Option<ElfFile> {
    let is_known = module.kind == ModuleKind::Runtime && !module.build_id.is_empty();
    let copies = RUNTIME_COPIES.get().filter(|_| is_known)?;
    copies
        .iter()
        .filter_map(|bytes| ElfFile::embedded(&module.path, bytes))
        .find(|file| file.build_id() == module.build_id)
}

impl SearchPaths {
    /// `path` itself, then each tail of it under each search folder, longest first.
    pub fn candidates(&self, path: &Path) -> Vec<PathBuf> {
        let parts: Vec<_> = path.iter().filter(|part| *part != "/").collect();
        let mut candidates = vec![path.to_owned()];
        for folder in &self.folders {
            let tails = (0..parts.len()).map(|skipped| PathBuf::from_iter(&parts[skipped..]));
            candidates.extend(tails.map(|tail| folder.join(tail)));
        }
        candidates
    }

    pub fn source_file(&self, compiled_as: &Path) -> Option<PathBuf> {
        let mapped = self
            .source_maps
            .iter()
            .filter_map(|(old, new)| Some(new.join(compiled_as.strip_prefix(old).ok()?)));
        mapped
            .chain(self.candidates(compiled_as))
            .find(|path| path.is_file())
    }

    pub fn binary(&self, module: &ModuleKey) -> Binary {
        let name = module.name();
        if name.starts_with("linux-vdso") || name == "[vdso]" {
            let own = ElfFile::own_vdso().filter(|file| file.build_id() == module.build_id);
            return own.map_or(Binary::Missing, Binary::Matching);
        }
        if let Some(copy) = runtime_copy(module) {
            return Binary::Matching(copy);
        }
        let mut outcome = Binary::Missing;
        for file in self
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

    pub fn by_build_id(&self, build_id: &[u8]) -> Option<ElfFile> {
        let (first, rest) = build_id.split_at_checked(1)?;
        let name = format!(
            ".build-id/{}/{}.debug",
            hex::encode(first),
            hex::encode(rest)
        );
        let roots = self
            .folders
            .iter()
            .map(PathBuf::as_path)
            .chain([Path::new(SYSTEM_DEBUG_FOLDER)]);
        roots
            .filter_map(|root| ElfFile::open(&root.join(&name)))
            .find(|file| file.build_id() == build_id)
    }

    /// The debug file that `binary` names in its `.gnu_debuglink` section, in the places gdb looks.
    pub fn by_debuglink(&self, binary: &ElfFile) -> Option<ElfFile> {
        let (name, checksum) = binary.object().gnu_debuglink().ok()??;
        let name = OsStr::from_bytes(name);
        let folder = binary.path.parent()?;
        let system =
            Path::new(SYSTEM_DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        let mut candidates = self.candidates(&folder.join(name));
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
    pub fn supplement(&self, debug: &ElfFile) -> Option<ElfFile> {
        let (name, build_id) = debug.object().gnu_debugaltlink().ok()??;
        let named = debug
            .path
            .canonicalize()
            .ok()?
            .parent()?
            .join(OsStr::from_bytes(name));
        let candidates = self.candidates(&named);
        let mut files = candidates.iter().filter_map(|path| ElfFile::open(path));
        files
            .find(|file| file.build_id() == build_id)
            .or_else(|| self.by_build_id(build_id))
    }
}
