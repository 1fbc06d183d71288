//! `profile.db`: each thread's values by context, and their sums.

use std::io;
use std::path::Path;

use hpprof_model::{Cost, Process, Thread};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::bytes::{Bytes, DbFile};
use super::contexts::Contexts;
use super::metrics::{Metrics, Value};

/// Hatchet knows NODE and CORE by their numbers.
pub const IDENTIFIER_KINDS: [&str; 8] = [
    "SUMMARY",
    "NODE",
    "RANK",
    "THREAD",
    "GPUDEVICE",
    "GPUCONTEXT",
    "GPUSTREAM",
    "CORE",
];
const NODE: u8 = 1;
const RANK: u8 = 2;
const THREAD: u8 = 3;

const PROFILE_BYTES: u8 = 48;
pub const VALUE_BYTES: usize = 10;
pub const INDEX_BYTES: usize = 12;

/// Where one profile's two arrays are.
#[derive(Clone, Copy)]
pub struct Block {
    pub value_count: usize,
    pub values: u64,
    pub context_count: usize,
    pub indices: u64,
}

/// What `cct.db` is made from.
pub struct Written {
    /// The threads' profiles, which count from 1.
    pub blocks: Vec<Block>,
    /// How many threads have a value, for each context and each metric's id within it.
    pub counts: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity {
    node: u32,
    rank: Option<u32>,
    thread: u32,
}

pub struct ProfileDb<'a> {
    file: DbFile,
    contexts: &'a Contexts,
    metrics: &'a Metrics,
    written: Written,
    /// Laid out as the counts are.
    sums: Vec<f64>,
    hosts: IndexSet<&'a str>,
    /// Each thread's identity, and whether its process stands for its rank.
    threads: Vec<(Identity, bool)>,
}

impl<'a> ProfileDb<'a> {
    pub fn create(path: &Path, contexts: &'a Contexts, metrics: &'a Metrics) -> io::Result<Self> {
        let cells = contexts.all.len() * metrics.id_count();
        Ok(Self {
            file: DbFile::create(path, 2)?,
            contexts,
            metrics,
            written: Written {
                blocks: Vec::new(),
                counts: vec![0; cells],
            },
            sums: vec![0.0; cells],
            hosts: IndexSet::new(),
            threads: Vec::new(),
        })
    }

    /// Gives the profile's index.
    pub fn add(
        &mut self,
        process: &'a Process,
        thread: &Thread,
        costs: &[Cost],
    ) -> io::Result<u32> {
        let values = self.metrics.propagate(self.contexts, costs);
        for &(context, id, value) in &values {
            let cell = context as usize * self.metrics.id_count() + usize::from(id);
            self.written.counts[cell] += 1;
            self.sums[cell] += value;
        }
        self.written
            .blocks
            .push(self.file.append(|out| block(&values, out))?);
        let identity = Identity {
            node: self.hosts.insert_full(&process.host).0 as u32,
            rank: process.rank.map(|rank| rank.number),
            thread: thread.number,
        };
        self.threads.push((identity, !process.is_helper));
        Ok(self.threads.len() as u32)
    }

    pub fn finish(mut self) -> io::Result<Written> {
        let ids = self.metrics.id_count();
        let sums = self.sums.iter().enumerate().filter(|&(_, &sum)| sum > 0.0);
        let sums: Vec<Value> = sums
            .map(|(cell, &sum)| ((cell / ids) as u32, (cell % ids) as u16, sum))
            .collect();
        let identities = distinct(&self.threads);
        let sections = self.file.append(|out| {
            let summary = block(&sums, out);
            let mut tuples = Vec::new();
            let tuple_section = out.section(|out| {
                tuples.extend(
                    identities
                        .iter()
                        .map(|identity| tuple(identity, &self.hosts, out)),
                )
            });
            let infos = out.section(|out| {
                let list = out.pointer();
                out.u32(tuples.len() as u32 + 1)
                    .u8(PROFILE_BYTES)
                    .point_here(list);
                info(&summary, None, out);
                for (block, tuple) in self.written.blocks.iter().zip(tuples) {
                    info(block, Some(tuple), out);
                }
            });
            [infos, tuple_section]
        })?;
        self.file.finish(b"prof", &sections, b"_prof.db")?;
        Ok(self.written)
    }
}

/// The format has no kind for a process, so the threads of a rank's other processes, and of a
/// job outside MPI, take the numbers that are left.
fn distinct(threads: &[(Identity, bool)]) -> Vec<Identity> {
    let mut taken = FxHashSet::default();
    let keeps_number: Vec<bool> = threads
        .iter()
        .map(|&(identity, is_main)| is_main && taken.insert(identity))
        .collect();
    let mut next_numbers = FxHashMap::default();
    let numbered = threads
        .iter()
        .zip(keeps_number)
        .map(|(&(mut identity, _), keeps_number)| {
            let next = next_numbers
                .entry((identity.node, identity.rank))
                .or_insert(0);
            while !keeps_number && !taken.insert(identity) {
                identity.thread = *next;
                *next += 1;
            }
            identity
        });
    numbered.collect()
}

fn block(values: &[Value], out: &mut Bytes) -> Block {
    let start = out.align(8).offset();
    for &(_, id, value) in values {
        out.u16(id).f64(value);
    }
    let indices = out.align(4).offset();
    let (mut value_count, mut context_count) = (0, 0);
    for of_context in values.chunk_by(|a, b| a.0 == b.0) {
        out.u32(of_context[0].0).u64(value_count as u64);
        value_count += of_context.len();
        context_count += 1;
    }
    Block {
        value_count,
        values: start,
        context_count,
        indices,
    }
}

/// Gives the tuple's offset.
fn tuple(identity: &Identity, hosts: &IndexSet<&str>, out: &mut Bytes) -> u64 {
    const IS_PHYSICAL: u16 = 1;
    let offset = out.offset();
    let host_id = crc32fast::hash(hosts[identity.node as usize].as_bytes());
    let ids = [
        Some((NODE, IS_PHYSICAL, identity.node, host_id)),
        identity.rank.map(|rank| (RANK, 0, rank, rank)),
        Some((THREAD, 0, identity.thread, identity.thread)),
    ];
    out.u16(ids.iter().flatten().count() as u16).align(8);
    for (kind, flags, logical, physical) in ids.into_iter().flatten() {
        out.u8(kind)
            .align(2)
            .u16(flags)
            .u32(logical)
            .u64(physical.into());
    }
    offset
}

/// The summary is the one with no tuple.
fn info(block: &Block, tuple: Option<u64>, out: &mut Bytes) {
    out.u64(block.value_count as u64)
        .u64(block.values)
        .u32(block.context_count as u32)
        .align(8)
        .u64(block.indices);
    out.u64(tuple.unwrap_or(0))
        .u32(tuple.is_none().into())
        .align(8);
}
