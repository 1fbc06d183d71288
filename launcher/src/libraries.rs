//! Puts the preloaded libraries where the program's loader can map them.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hprun_settings::{Events, LIBRARIES, PRELOAD_SEPARATORS, is_runtime_library};
use rustix::fs::StatVfsMountFlags;

use crate::message::{cause, shown};

/// Others may read, because a program may change its user and then exec.
const MODE: u32 = 0o755;

/// The libraries that the binary embeds.
pub struct Libraries {
    /// Of their contents. It names their directory, so that no other version is ever taken for them.
    pub hash: &'static str,
    /// Of each of `LIBRARIES`.
    pub contents: &'static [&'static [u8]],
}

/// Where processes will look for the libraries.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    ThisNode,
    /// The program is a launcher, which may pass LD_PRELOAD to nodes with another `/tmp`.
    OtherNodes,
    /// Other users may inherit LD_PRELOAD, so none of them must be able to create its path.
    OtherUsers,
}

impl Libraries {
    /// The directory that holds them: the installed copy, or else one of this user's own.
    pub(crate) fn locate(&self, reach: Reach) -> Result<PathBuf, String> {
        if let Ok(folder) = self.installed_folder()
            && self.is_whole_in(&folder)
            && can_preload_from(&folder).is_ok()
        {
            return Ok(folder);
        }
        let mut faults = Vec::new();
        for base in bases(reach) {
            match self.unpack_under(&base) {
                Ok(folder) => return Ok(folder),
                Err(error) => faults.push(format!("{}: {}", shown(base), cause(&error))),
            }
        }
        Err(format!(
            "the runtime library cannot be unpacked ({}); set TMPDIR to a directory that you can \
             write and run programs from",
            faults.join("; ")
        ))
    }

    pub(crate) fn install(&self) -> Result<PathBuf, String> {
        let folder = self.installed_folder().map_err(|error| cause(&error))?;
        match fs::create_dir_all(&folder).and_then(|()| self.write_into(&folder)) {
            Ok(()) => Ok(folder),
            Err(error) => Err(format!(
                "cannot install the runtime in {}: {}",
                shown(folder),
                cause(&error)
            )),
        }
    }

    pub(crate) fn installed_folder(&self) -> io::Result<PathBuf> {
        let mut prefix = std::env::current_exe()?;
        prefix.pop();
        prefix.pop();
        Ok(prefix.join("lib/hprun").join(self.hash))
    }

    fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let names = LIBRARIES.iter().map(|library| library.file_name);
        names.zip(self.contents.iter().copied())
    }

    fn is_whole_in(&self, folder: &Path) -> bool {
        self.files().all(|(name, bytes)| {
            fs::metadata(folder.join(name)).is_ok_and(|file| file.len() == bytes.len() as u64)
        })
    }

    fn unpack_under(&self, base: &Path) -> io::Result<PathBuf> {
        let user = rustix::process::geteuid().as_raw();
        let own = base.join(format!("hprun-{user}"));
        let status = fs::symlink_metadata(&own).or_else(|_| {
            make_folder(base)?;
            can_preload_from(base)?;
            make_folder(&own)?;
            fs::symlink_metadata(&own)
        })?;
        // Whoever can write here can run code in the user's programs.
        if !status.is_dir() || status.uid() != user || status.mode() & 0o022 != 0 {
            return Err(io::Error::other(format!(
                "others can write to hprun-{user}"
            )));
        }
        can_preload_from(&own)?;
        let folder = own.join(self.hash);
        if !self.is_whole_in(&folder) {
            make_folder(&folder)?;
            self.write_into(&folder)?;
        }
        Ok(folder)
    }

    /// Each file appears whole, however many ranks write it at once.
    fn write_into(&self, folder: &Path) -> io::Result<()> {
        for (name, bytes) in self.files() {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.as_file_mut().write_all(bytes)?;
            file.as_file()
                .set_permissions(Permissions::from_mode(MODE))?;
            // On NFS, replacing a file would pull it from under the nodes that have it mapped.
            if let Err(taken) = file.persist_noclobber(folder.join(name)) {
                let size = fs::metadata(folder.join(name)).map(|file| file.len());
                if size.ok() != Some(bytes.len() as u64) {
                    taken.file.persist(folder.join(name))?;
                }
            }
        }
        Ok(())
    }
}

/// Local disks come first, to spare a shared file system the load of every rank.
fn bases(reach: Reach) -> Vec<PathBuf> {
    if reach == Reach::OtherUsers {
        return vec!["/var/cache".into()];
    }
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").filter(|folder| folder.is_absolute());
    let cache = cache.or_else(|| Some(variable("HOME")?.join(".cache")));
    let fixed = |folder: &str| Some(PathBuf::from(folder));
    let mut bases = [
        fixed("/tmp"),
        variable("TMPDIR"),
        fixed("/var/tmp"),
        fixed("/dev/shm"),
        variable("XDG_RUNTIME_DIR"),
        cache,
    ];
    if reach == Reach::OtherNodes {
        bases.rotate_right(1);
    }
    let bases = bases.into_iter().flatten();
    bases.filter(|base| base.is_absolute()).collect()
}

fn make_folder(folder: &Path) -> io::Result<()> {
    match fs::DirBuilder::new().mode(MODE).create(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

fn can_preload_from(folder: &Path) -> io::Result<()> {
    let mut bytes = folder.as_os_str().as_bytes().iter();
    if bytes.any(|byte| PRELOAD_SEPARATORS.contains(byte) || *byte == b'$') {
        return Err(io::Error::other("the loader cannot take its name"));
    }
    match rustix::fs::statvfs(folder)?.f_flag {
        flags if flags.contains(StatVfsMountFlags::NOEXEC) => Err(io::Error::other("noexec")),
        _ => Ok(()),
    }
}

fn is_separator(byte: &u8) -> bool {
    PRELOAD_SEPARATORS.contains(byte)
}

/// The user's LD_PRELOAD, less those of its entries that are `unwanted`.
pub fn preload_without(inherited: &[u8], unwanted: fn(&[u8]) -> bool) -> Vec<u8> {
    let entries = inherited.split_inclusive(is_separator);
    let is_kept = |entry: &&[u8]| !unwanted(entry.split(is_separator).next().unwrap_or_default());
    entries.filter(is_kept).flatten().copied().collect()
}

pub fn add_to_preload(list: &mut Vec<u8>, library: &Path) {
    if list.last().is_some_and(|byte| !is_separator(byte)) {
        list.push(b':');
    }
    list.extend(library.as_os_str().as_bytes());
}

/// The user's LD_PRELOAD, less what an outer `hprun` added, with our libraries around it.
pub fn preload_list(inherited: &[u8], folder: &Path, events: &Events) -> Vec<u8> {
    let is_measured = |name| events.iter().any(|event| event.name == name);
    let ours = |is_first: bool| {
        let wanted = LIBRARIES.iter().filter(move |it| it.is_first == is_first);
        let wanted = wanted.filter(move |it| it.event.is_none_or(is_measured));
        wanted.map(|it| folder.join(it.file_name))
    };
    let mut list = Vec::new();
    for library in ours(true) {
        list.extend(library.as_os_str().as_bytes());
        list.push(b':');
    }
    list.extend(preload_without(inherited, is_runtime_library));
    for library in ours(false) {
        add_to_preload(&mut list, &library);
    }
    list
}

#[cfg(test)]
mod tests {
    use hprun_settings::RUNTIME_LIBRARY;

    use super::*;

    const EMBEDDED: Libraries = Libraries {
        hash: "0123",
        contents: &[b"runtime", b"waits"],
    };

    #[test]
    fn our_libraries_come_last_and_once() {
        let inherited = b"a.so /old/libhprun.so:/old/libhprun-waits.so:b.so";
        let list = preload_list(inherited, Path::new("/new"), &Events::default());
        assert_eq!(list, b"a.so b.so:/new/libhprun.so");
        let realtime = crate::events::resolve(&["realtime".into()], None).unwrap();
        let list = preload_list(b"", Path::new("/new"), &realtime.events());
        assert_eq!(list, b"/new/libhprun.so:/new/libhprun-waits.so");
        let memory = crate::events::resolve(&["memory".into()], None).unwrap();
        let list = preload_list(b"a.so", Path::new("/new"), &memory.events());
        assert_eq!(list, b"/new/libhprun-memory.so:a.so:/new/libhprun.so");
    }

    #[test]
    fn a_cut_copy_is_replaced_and_an_open_folder_is_shunned() {
        let base = tempfile::tempdir().unwrap();
        let folder = EMBEDDED.unpack_under(base.path()).unwrap();
        fs::write(folder.join(RUNTIME_LIBRARY), "run").unwrap();
        assert_eq!(EMBEDDED.unpack_under(base.path()).unwrap(), folder);
        assert_eq!(fs::read(folder.join(RUNTIME_LIBRARY)).unwrap(), b"runtime");

        fs::set_permissions(folder.parent().unwrap(), Permissions::from_mode(0o777)).unwrap();
        assert!(EMBEDDED.unpack_under(base.path()).is_err());
        assert!(EMBEDDED.unpack_under(&base.path().join("a b")).is_err());
    }
}
