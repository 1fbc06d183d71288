//! Profiles written straight to disk. Their functions are generated code, with its names in the profile.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hprun_profile::{
    Break, Identity, Location, MetricFlags, NewImage, NewMetric, NewProcess, Process, ProfileFile,
    Quantity, Rank, Rate, TraceRecord,
};

use crate::support::*;

const MILLISECOND: u64 = 1_000_000;
/// Above every real pid.
const FIRST_PID: u32 = 5_000_000;
/// Of the header's `start` in `profile/FORMAT.md`.
const START_OFFSET: u64 = 80;
/// Later than any instant that the writer takes from the clock.
static EPOCH_NS: LazyLock<u64> = LazyLock::new(|| {
    let tomorrow = SystemTime::now() + Duration::from_secs(86_400);
    tomorrow.duration_since(UNIX_EPOCH).unwrap().as_secs() * 1000 * MILLISECOND
});

/// Frames between semicolons, and milliseconds or events for each metric. A stack has one sample
/// for each unit of its first value. With no frames, it is time that no sample saw.
pub type Stack<'a> = (&'a str, &'a [u64]);

#[derive(Clone)]
pub struct MadeUp {
    pub folder: &'static str,
    pub experiment: u8,
    pub command: &'static str,
    pub rank: Option<Rank>,
    pub metrics: Vec<(&'static str, Quantity, MetricFlags)>,
    pub requested: Option<&'static str>,
    pub start_ms: Option<u64>,
}

impl MadeUp {
    pub fn new(folder: &'static str) -> Self {
        let metrics = vec![("CPUTIME", Quantity::CpuTime, MetricFlags::PERF_EVENT)];
        Self {
            folder,
            experiment: 1,
            command: "app",
            rank: None,
            metrics,
            requested: None,
            start_ms: None,
        }
    }

    pub fn rank(self, rank: u32, size: u32) -> Self {
        Self {
            rank: Some(Rank {
                world: 0,
                rank,
                size: Some(size),
                local_rank: None,
            }),
            ..self
        }
    }

    /// Puts it on a clock that all share, and gives its threads their CPU time.
    pub fn starting_at(self, start_ms: u64) -> Self {
        Self {
            start_ms: Some(start_ms),
            ..self
        }
    }

    /// Writes one process. Each thread runs its stacks one after the other.
    pub fn write(&self, scratch: &Scratch, threads: &[&[Stack]]) {
        // The file has a byte for each pid that is taken.
        let mut options = File::options();
        let pids = options.create(true).append(true).open(scratch.join("pids"));
        let mut pids = pids.unwrap();
        let pid = FIRST_PID + pids.metadata().unwrap().len() as u32;
        pids.write_all(b".").unwrap();
        fs::create_dir_all(scratch.join(self.folder)).unwrap();
        let path = scratch.join(self.folder).join(format!("{pid}.hprun"));
        let file = Box::new(ProfileFile::closed());
        let process = NewProcess {
            identity: Identity {
                pid,
                ..Identity::default()
            },
            parent_pid: 1,
            host: b"node",
            experiment: [self.experiment; 16],
            rank: self.rank,
        };
        file.create(
            &CString::new(path.as_os_str().as_bytes()).unwrap(),
            &process,
        )
        .unwrap();
        if let Some(start_ms) = self.start_ms {
            let start = (*EPOCH_NS + start_ms * MILLISECOND).to_le_bytes();
            let same_file = File::options().write(true).open(&path).unwrap();
            same_file.write_all_at(&start, START_OFFSET).unwrap();
        }
        let started_ns = Process::read(&path).unwrap().started_ns;
        let image = NewImage {
            executable: self.command.as_bytes(),
            working_directory: b"/",
            arguments: [self.command.as_bytes()].into_iter(),
            settings: std::iter::empty(),
            from_launcher: false,
            traced: true,
        };
        let image = file.add_image(image).unwrap();
        let unit = |metric: usize| {
            if self.metrics[metric].1 == Quantity::Events {
                1
            } else {
                MILLISECOND
            }
        };
        for (index, &(name, quantity, flags)) in self.metrics.iter().enumerate() {
            let metric = NewMetric {
                name,
                requested: self.requested,
                quantity,
                rate: Rate::Period(unit(index)),
                flags,
            };
            file.add_metric(image, &metric).unwrap();
        }

        let (mut map, mut address, mut ended_ns) = (String::new(), 0, started_ns);
        for (tid, stacks) in (pid..).zip(threads) {
            let mut thread = file
                .add_thread(image, self.metrics.len(), tid, started_ns)
                .unwrap();
            let mut time_ns = started_ns;
            for (frames, values) in *stacks {
                let first_ns = values[0] * MILLISECOND;
                if frames.is_empty() {
                    time_ns += first_ns;
                    continue;
                }
                if self.start_ms.is_some() {
                    thread.record().cpu_ns.fetch_add(first_ns, Relaxed);
                }
                let mut leaf = None;
                for name in frames.split(';') {
                    address += 1;
                    map += &format!("{address:x} 1 {name}\n");
                    let location = match name {
                        "[partial]" => Location::Partial(Break::NoUnwindInfo),
                        _ => Location::Unmapped { address },
                    };
                    leaf = Some(
                        thread
                            .add_node(leaf.map_or(0, hprun_profile::NodeRef::index), location)
                            .unwrap(),
                    );
                }
                let leaf = leaf.unwrap();
                (0..values[0]).for_each(|_| leaf.count_sample());
                thread.record().samples.fetch_add(values[0], Relaxed);
                thread.record().partial.fetch_add(
                    values[0] * u64::from(frames.starts_with("[partial]")),
                    Relaxed,
                );
                for (metric, value) in values.iter().enumerate() {
                    let value = value * unit(metric);
                    time_ns += value;
                    leaf.add(metric, value);
                    thread
                        .add_trace(TraceRecord {
                            time_ns,
                            node: leaf.index(),
                            metric,
                            value,
                        })
                        .unwrap();
                }
            }
            ended_ns = ended_ns.max(time_ns);
        }
        file.add_code_names(image, map.as_bytes()).unwrap();
        file.header().unwrap().set_exited(0, ended_ns);
        file.trim().unwrap();
    }
}

pub fn read(scratch: &Scratch, arguments: &str) -> Outcome {
    super::hpprof(scratch, arguments)
}

/// One serial process in the folder `run`.
pub fn serial(stacks: &[Stack]) -> Scratch {
    let scratch = Scratch::new();
    MadeUp::new("run").write(&scratch, &[stacks]);
    scratch
}
