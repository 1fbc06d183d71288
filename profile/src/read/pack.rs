//! Finds the profiles in a pack.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::layout::{Header, MAGIC, Record};
use crate::pack::PACK_SUFFIX;

pub fn is_pack(path: &Path) -> bool {
    (path.as_os_str().as_encoded_bytes()).ends_with(PACK_SUFFIX.as_bytes())
}

/// The pack and the offset that `PACK/OFFSET` names.
pub(super) fn split_member(path: &Path) -> Option<(&Path, u64)> {
    let pack = path.parent().filter(|parent| is_pack(parent))?;
    Some((pack, path.file_name()?.to_str()?.parse().ok()?))
}

/// The offset of each profile, and of each stretch of damage, which a reader then finds to be none.
pub fn pack_members(path: &Path) -> io::Result<Vec<u64>> {
    if !path.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let length_at = |offset| {
        let mut bytes = [0; size_of::<Header>()];
        file.read_exact_at(&mut bytes, offset).ok()?;
        let (header, _) = Header::split_from(&bytes)?;
        (header.magic == MAGIC).then(|| header.length().clamp(bytes.len() as u64, size))
    };
    let (mut offsets, mut offset) = (Vec::new(), 0);
    while offset < size {
        let end = length_at(offset).map(|length| offset + length);
        let next = match end.filter(|end| *end == size || length_at(*end).is_some()) {
            Some(end) => end,
            None => next_magic(&file, offset + 1)?.unwrap_or(size),
        };
        // A write that a full disk cut short has another profile inside it. It kept its own file.
        if end.is_none_or(|end| end <= next || next == size) {
            offsets.push(offset);
        }
        offset = end.map_or(next, |end| end.min(next));
    }
    Ok(offsets)
}

fn next_magic(file: &File, from: u64) -> io::Result<Option<u64>> {
    let mut reader = BufReader::new(file);
    let mut offset = reader.seek(SeekFrom::Start(from))?;
    loop {
        let passed = reader.skip_until(MAGIC[0])?;
        if passed == 0 {
            return Ok(None);
        }
        offset += passed as u64;
        let mut found = [0; MAGIC.len()];
        if file.read_exact_at(&mut found, offset - 1).is_ok() && found == MAGIC {
            return Ok(Some(offset - 1));
        }
    }
}
