//! `cct.db`: the values of `profile.db` again, by context. It is made from that file, a range of
//! contexts at a time, so memory does not grow with the number of threads.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use memmap2::Mmap;

use super::bytes::{Bytes, DbFile};
use super::profile_db::{Block, INDEX_BYTES, VALUE_BYTES, Written};

const INFO_BYTES: u8 = 32;
/// A profile's index and its value.
const PAIR_BYTES: usize = 12;
const VALUES_AT_A_TIME: u64 = 8 << 20;

/// `ids` is the number of metric ids.
pub fn write(path: &Path, profile_path: &Path, written: &Written, ids: usize) -> Result<()> {
    // SAFETY: the file is our own, in a directory that has no lasting name yet.
    let profiles = unsafe { Mmap::map(&File::open(profile_path)?)? };
    let mut file = DbFile::create(path, 1)?;
    let mut infos = Bytes::at(0);
    for contexts in ranges(&written.counts, ids) {
        file.append(|out| {
            let mut cursors = Vec::new();
            let start = out.offset();
            for counts in written.counts[contexts.start * ids..contexts.end * ids].chunks(ids) {
                reserve(counts, &mut cursors, &mut infos, out);
            }
            for (profile, block) in (1u32..).zip(&written.blocks) {
                for_each_value(&profiles, block, &contexts, |context, id, value| {
                    let cursor = &mut cursors[(context - contexts.start) * ids + id];
                    let pair = &mut out.bytes[(*cursor - start) as usize..][..PAIR_BYTES];
                    pair[..4].copy_from_slice(&profile.to_le_bytes());
                    pair[4..].copy_from_slice(value);
                    *cursor += PAIR_BYTES as u64;
                });
            }
        })?;
    }
    let section = file.append(|out| {
        out.section(|out| {
            let list = out.pointer();
            out.u32((written.counts.len() / ids) as u32)
                .u8(INFO_BYTES)
                .point_here(list);
            out.raw(&infos.bytes);
        })
    })?;
    Ok(file.finish(b"ctxt", &[section], b"__ctx.db")?)
}

fn ranges(counts: &[u32], ids: usize) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    let mut values = 0;
    for (context, counts) in counts.chunks(ids).enumerate() {
        match ranges.last_mut() {
            Some(last) if values < VALUES_AT_A_TIME => last.end += 1,
            _ => {
                ranges.push(context..context + 1);
                values = 0;
            }
        }
        values += counts.iter().copied().map(u64::from).sum::<u64>();
    }
    ranges
}

/// Lays out one context's block with its values blank, and notes where each metric's begin.
fn reserve(counts: &[u32], cursors: &mut Vec<u64>, infos: &mut Bytes, out: &mut Bytes) {
    let values = out.align(4).offset();
    for &count in counts {
        cursors.push(out.offset());
        out.bytes
            .resize(out.bytes.len() + count as usize * PAIR_BYTES, 0);
    }
    let indices = out.offset();
    let (mut value_count, mut metric_count) = (0, 0);
    for (id, &count) in (0..).zip(counts).filter(|&(_, &count)| count > 0) {
        out.u16(id).u64(value_count);
        value_count += u64::from(count);
        metric_count += 1;
    }
    infos
        .u64(value_count)
        .u64(values)
        .u16(metric_count)
        .align(8)
        .u64(indices);
}

/// Passes on a profile's values within a range of contexts: the context, the id, the value's bytes.
fn for_each_value(
    file: &[u8],
    block: &Block,
    contexts: &Range<usize>,
    mut visit: impl FnMut(usize, usize, &[u8]),
) {
    let indices =
        &file[block.indices as usize..].as_chunks::<INDEX_BYTES>().0[..block.context_count];
    let values = &file[block.values as usize..].as_chunks::<VALUE_BYTES>().0[..block.value_count];
    let context = |&[a, b, c, d, ..]: &[u8; INDEX_BYTES]| u32::from_le_bytes([a, b, c, d]) as usize;
    let first_value = |position: usize| {
        indices
            .get(position)
            .map_or(values.len(), |&[_, _, _, _, start @ ..]| {
                u64::from_le_bytes(start) as usize
            })
    };
    let position_of = |wanted: usize| indices.partition_point(|index| context(index) < wanted);
    for position in position_of(contexts.start)..position_of(contexts.end) {
        for [low, high, value @ ..] in &values[first_value(position)..first_value(position + 1)] {
            visit(
                context(&indices[position]),
                u16::from_le_bytes([*low, *high]).into(),
                value,
            );
        }
    }
}
