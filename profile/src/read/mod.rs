//! Reads a profile, which may be cut short, damaged or still growing. What is whole is kept, and
//! nothing is allocated beyond a small multiple of the file's size.

mod model;
mod mpi;
mod pack;
mod parse;

pub use model::{
    CountedValue, Image, Liveness, MemoryPoint, Metric, Module, NamedFrame, Node, Note, Process,
    Thread,
};
pub use pack::{is_pack, pack_members};

use crate::FORMAT_VERSION;
use crate::layout::Header;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::{fmt, fs, io};

#[derive(Debug)]
pub enum ReadError {
    Io(io::Error),
    /// Shorter than a header, as a profile is for an instant after it is created.
    TooShort,
    NotAProfile,
    NewerVersion(u32),
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::TooShort => f.write_str("it is cut short inside its header"),
            Self::NotAProfile => f.write_str("it is not an hprun profile, or its start is damaged"),
            Self::NewerVersion(version) => write!(
                f,
                "it has format version {version}, and this hpprof reads versions up to \
                 {FORMAT_VERSION}; use the hpprof that came with the hprun that wrote it"
            ),
        }
    }
}

impl std::error::Error for ReadError {}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl Process {
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        const MOST_REREADS: usize = 4;
        // Copying a file that is growing can cut or tear a chunk. Real damage reads the same twice.
        let mut bytes = read_bytes(path)?;
        for _ in 0..MOST_REREADS {
            let process = Self::parse(&bytes)?;
            if process.damage.is_none() {
                return Ok(process);
            }
            let again = read_bytes(path)?;
            if again == bytes {
                return Ok(process);
            }
            bytes = again;
        }
        Self::parse(&bytes)
    }

    /// What the header alone says: no images, and no verdict on damage.
    pub fn read_header(path: &Path) -> Result<Self, ReadError> {
        let mut process = Self::parse(&open(path)?.1)?;
        process.damage = None;
        Ok(process)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, ReadError> {
        parse::process(bytes)
    }
}

/// Returns the file, and the bytes of its header.
fn open(path: &Path) -> Result<(fs::File, Vec<u8>), ReadError> {
    let (path, offset) = pack::split_member(path).unwrap_or((path, 0));
    // Opening a pipe would hang.
    if !fs::metadata(path)?.is_file() {
        return Err(ReadError::NotAProfile);
    }
    let mut file = fs::File::open(path)?;
    if offset != 0 {
        file.seek(SeekFrom::Start(offset))?;
    }
    let mut bytes = Vec::with_capacity(size_of::<Header>());
    let mut header = file.by_ref().take(size_of::<Header>() as u64);
    header.read_to_end(&mut bytes)?;
    Ok((file, bytes))
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, ReadError> {
    let (file, mut bytes) = open(path)?;
    let length = parse::header(&bytes)?.length.into_inner();
    // A running process may add chunks while we read, and earlier ones may refer to them.
    let most = match pack::split_member(path) {
        Some(_) => length.saturating_sub(bytes.len() as u64),
        None => length.saturating_add(1 << 20),
    };
    bytes.reserve(file.metadata()?.len().min(most).min(1 << 26) as usize);
    file.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}
