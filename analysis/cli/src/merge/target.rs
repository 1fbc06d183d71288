//! The file that a merge writes. It gets its name only once it is whole.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use atomic_write_file::AtomicWriteFile;
use hprun_profile::{FILE_EXTENSION, PRIVATE_FILE_MODE};

use hpprof_store::is_merged_file;

/// Beside the input, and named after it.
pub fn default_path(input: &Path) -> PathBuf {
    let named = match input.file_name() {
        Some(_) => input.components().collect(),
        None => input.canonicalize().unwrap_or_else(|_| input.to_owned()),
    };
    let mut path = named.into_os_string();
    path.push(".hpprof");
    path.into()
}

pub struct Target {
    path: PathBuf,
    out: BufWriter<File>,
    /// Absent for a pipe or a device, which cannot be replaced.
    draft: Option<AtomicWriteFile>,
}

impl Target {
    pub fn create(path: &Path, input: &Path) -> Result<Self> {
        Self::check_and_open(path, input)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn check_and_open(path: &Path, input: &Path) -> Result<Self> {
        ensure!(
            !path.is_dir() && !path.as_os_str().as_encoded_bytes().ends_with(b"/") || path == "-",
            "it is a directory; give -o the name of a file"
        );
        let (file, draft) = if path == "-" {
            (io::stdout().as_fd().try_clone_to_owned()?.into(), None)
        } else if path.exists() && !path.is_file() {
            (File::create(path)?, None)
        } else {
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            spare_other_data(&path, &input.canonicalize()?)?;
            // It holds every command line that the job ran.
            let draft = AtomicWriteFile::options()
                .mode(PRIVATE_FILE_MODE)
                .open(path)?;
            (draft.as_file().try_clone()?, Some(draft))
        };
        ensure!(
            !io::IsTerminal::is_terminal(&file),
            "a merged file is not text; name a file with -o"
        );
        Ok(Self {
            path: path.to_owned(),
            out: BufWriter::with_capacity(1 << 18, file),
            draft,
        })
    }

    /// Runs `write`, and publishes the file if that succeeds.
    pub fn fill<T>(mut self, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
        let written = write(&mut self.out).and_then(|result| {
            self.out.flush()?;
            self.draft.map(AtomicWriteFile::commit).transpose()?;
            Ok(result)
        });
        written.with_context(|| format!("cannot merge into {}", self.path.display()))
    }
}

/// Both paths are absolute.
fn spare_other_data(path: &Path, input: &Path) -> Result<()> {
    ensure!(
        path != input,
        "it is the input; choose another name with -o"
    );
    let is_in_input = path
        .parent()
        .and_then(|folder| folder.canonicalize().ok())
        .is_some_and(|folder| folder == input);
    let is_named_as_profile = path
        .extension()
        .is_some_and(|extension| extension == FILE_EXTENSION);
    let belongs_to_input =
        is_in_input && (is_named_as_profile || path.exists() && !is_merged_file(path));
    ensure!(
        !belongs_to_input && hprun_profile::Process::read(path).is_err(),
        "that would change a measurement; choose another name with -o"
    );
    Ok(())
}
