//! `trace.db`: for each thread, the instants at which it moved to another context.

use std::io;
use std::ops::Range;
use std::path::Path;

use itertools::Itertools;

use super::bytes::DbFile;
use super::contexts::{Contexts, GLOBAL};
use crate::timeline::{Stretch, unbroken_runs};

const HEADER_BYTES: u8 = 24;

pub struct TraceDb {
    file: DbFile,
    /// Each trace's profile and place.
    traces: Vec<(u32, Range<u64>)>,
    first_ns: u64,
    last_ns: u64,
}

impl TraceDb {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self {
            file: DbFile::create(path, 1)?,
            traces: Vec::new(),
            first_ns: u64::MAX,
            last_ns: 0,
        })
    }

    pub fn add(
        &mut self,
        profile: u32,
        stretches: &[Stretch],
        contexts: &Contexts,
    ) -> io::Result<()> {
        let (Some(first), Some(last)) = (stretches.first(), stretches.last()) else {
            return Ok(());
        };
        self.first_ns = self.first_ns.min(first.start_ns);
        self.last_ns = self.last_ns.max(last.end_ns);
        let moves = unbroken_runs(stretches).flat_map(|run| {
            let moves = run
                .iter()
                .map(|stretch| (stretch.start_ns, contexts.ends.main(stretch.cost.node)));
            // The global context means that the thread is not running.
            moves
                .dedup_by(|a, b| a.1 == b.1)
                .chain([(run[run.len() - 1].end_ns, GLOBAL)])
        });
        let place = self.file.append(|out| {
            out.section(|out| {
                for (time_ns, context) in moves {
                    out.u64(time_ns).u32(context);
                }
            })
        })?;
        self.traces.push((profile, place));
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        let section = self.file.append(|out| {
            out.section(|out| {
                let list = out.pointer();
                out.u32(self.traces.len() as u32).u8(HEADER_BYTES).align(8);
                out.u64(self.first_ns.min(self.last_ns))
                    .u64(self.last_ns)
                    .point_here(list);
                for (profile, place) in &self.traces {
                    out.u32(*profile).align(8).u64(place.start).u64(place.end);
                }
            })
        })?;
        self.file.finish(b"trce", &[section], b"trace.db")
    }
}
