//! The parts of a merged file, in order: header, groups of processes, catalog, footer.
//!
//! No part knows its own offset, so several writers' groups can simply be joined.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use hpprof_model::{Metric, OtherJob, Process, Symbols, Totals, Tree, Unread, Window};

use super::encoding::{Sizes, Stored, decode, encode};
use crate::Extent;

/// The header is this and the version; the footer is the catalog's length and this.
pub const MAGIC: [u8; 8] = *b"\x89HPPROF\n";
pub const VERSION: u32 = 1;
pub const HEADER_BYTES: u64 = 12;
pub const FOOTER_BYTES: u64 = 16;

/// How many of the directory's files make one group.
pub const GROUP_FILES: usize = 64;

/// All that belongs to no single process.
pub struct Catalog {
    pub experiment: [u8; 16],
    pub metrics: Vec<Metric>,
    pub symbols: Symbols,
    pub tree: Tree,
    pub totals: Totals,
    pub unread: Vec<Unread>,
    pub other_jobs: Vec<OtherJob>,
    pub groups: Vec<Group>,
    /// Without it, the processes are all that the job had, in any order.
    pub part: Option<Subset>,
}

/// Each process's values and trace, and then the list of their entries.
pub struct Group {
    pub block_bytes: u64,
    pub list_bytes: u64,
}

pub struct Entry {
    pub process: Process,
    pub value_bytes: u64,
    pub trace_bytes: u64,
}

/// What a file that was merged with a selection remembers of it, and of the whole job.
pub struct Subset {
    pub extent: Extent,
    pub narrowed_by: Vec<String>,
    pub event: String,
    pub window: Option<Window>,
}

pub fn is_merged_file(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    path.is_file()
        && File::open(path)
            .and_then(|mut file| file.read_exact(&mut start))
            .is_ok()
        && start == MAGIC
}

/// How a part is wrapped. Both ways carry a CRC-32.
#[derive(Clone, Copy)]
pub enum Wrapping {
    /// For values and traces, which are compact as they are.
    Plain,
    Gzip,
}

impl Wrapping {
    pub fn wrap(self, value: &impl Stored) -> Vec<u8> {
        let mut bytes = encode(value);
        match self {
            Self::Plain => {
                bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
                bytes
            }
            Self::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
                encoder
                    .write_all(&bytes)
                    .and_then(|()| encoder.finish())
                    .expect("a vector takes any bytes")
            }
        }
    }

    pub fn open<T: Stored>(self, bytes: &[u8]) -> Result<(T, Sizes)> {
        match self {
            Self::Plain => {
                let (content, checksum) = bytes.split_last_chunk().context("a part is empty")?;
                ensure!(
                    crc32fast::hash(content).to_le_bytes() == *checksum,
                    "a checksum is wrong"
                );
                decode(content)
            }
            Self::Gzip => {
                let mut content = Vec::with_capacity(4 * bytes.len());
                GzDecoder::new(bytes).read_to_end(&mut content)?;
                decode(&content)
            }
        }
    }
}
