//! What is to be sampled, and the file that describes it.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hprun_profile::{
    self as profile, FILE_EXTENSION, Identity, ImageId, MetricFlags, NewImage, NewMetric,
    NewProcess, NoteKind, Phase, ProfileFile, Quantity, WriteError,
};
use hprun_settings::{Counter, Event, EventKind, Events, ProcessName, Rate, Selection};

use crate::Target;

pub struct Plan<'a> {
    pub purpose: Purpose,
    pub events: Events<'a>,
    pub selection: Option<Selection<'a>>,
    pub traced: bool,
    pub size_limit: u64,
    /// An absolute path.
    pub folder: PathBuf,
    pub experiment: [u8; 16],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A stretch of a process that was running already.
    Attach,
    /// The whole of a program, whose process had used so much CPU time before its exec.
    Launch { earlier_cpu_ns: u64 },
    /// A moment's samples, which are read at once as those of a live process.
    Glance,
}

/// Which of a node's values each source adds to.
#[derive(Default)]
pub(super) struct Columns {
    pub count: usize,
    pub period_ns: Option<u64>,
    pub on_cpu: Vec<usize>,
    pub off_cpu: Option<usize>,
    pub counters: Vec<(Counter, Rate, usize)>,
}

/// The profile of a process that does not write its own.
pub struct OutsideProfile {
    pub path: PathBuf,
    pub target: Target,
    pub(super) file: Box<ProfileFile>,
    pub(super) image: ImageId,
    pub(super) columns: Columns,
}

impl OutsideProfile {
    pub fn create(target: Target, plan: &Plan) -> io::Result<Self> {
        let host = std::fs::read("/proc/sys/kernel/hostname")?;
        let (host, pid) = (host.trim_ascii(), target.pid);
        // If it calls exec, the runtime may write a profile of the same process.
        let name = format!("{}-outside.{FILE_EXTENSION}", ProcessName { host, pid });
        let path = plan.folder.join(name);
        let process = NewProcess {
            identity: Identity {
                pid,
                start_ticks: target.start_ticks,
                ..Identity::of_this_process()
            },
            parent_pid: target.parent_pid,
            host,
            experiment: plan.experiment,
            rank: target.rank,
        };
        let file = Box::new(ProfileFile::closed());
        let created = file.create(&CString::new(path.as_os_str().as_bytes())?, &process);
        let (image, columns) = created
            .and_then(|()| describe(&file, &target, plan))
            .map_err(|error| match error {
                WriteError::Exists => io::ErrorKind::AlreadyExists.into(),
                other => io::Error::other(other),
            })?;
        Ok(Self {
            path,
            target,
            file,
            image,
            columns,
        })
    }

    pub fn warn(&self, text: &str) {
        let _ = self.file.add_note(NoteKind::Degraded, text.as_bytes());
    }
}

fn describe(
    file: &ProfileFile,
    target: &Target,
    plan: &Plan,
) -> Result<(ImageId, Columns), WriteError> {
    fn bytes(path: &Path) -> &[u8] {
        path.as_os_str().as_bytes()
    }
    file.set_size_limit(plan.size_limit);
    let selection = plan.selection.map(|it| format!("HPRUN_SELECTION={it}"));
    let image = file.add_image(NewImage {
        executable: bytes(&target.executable),
        working_directory: bytes(&target.working_directory),
        arguments: target.arguments.iter().map(Vec::as_slice),
        settings: selection.iter().map(String::as_bytes),
        from_launcher: false,
        traced: plan.traced,
    })?;
    let mut columns = Columns::default();
    let mut previous = None;
    for event in plan.events.iter() {
        let mut add = |quantity| {
            file.add_metric(image, &metric(event, quantity))?;
            columns.count += 1;
            Ok::<_, WriteError>(columns.count - 1)
        };
        match event.kind {
            EventKind::CpuTime => columns.on_cpu.push(add(Quantity::CpuTime)?),
            EventKind::RealTime => {
                columns.on_cpu.push(add(Quantity::OnCpuTime)?);
                columns.off_cpu = Some(add(Quantity::OffCpuTime)?);
            }
            EventKind::Counter(counter) => {
                let column = match previous {
                    Some((name, column)) if name == event.name => column,
                    _ => add(Quantity::Events)?,
                };
                previous = Some((event.name, column));
                let kinds = counter.on_each_kind_of_core();
                (columns.counters).extend(kinds.map(|it| (it, event.rate, column)));
            }
            EventKind::Counted => {}
        }
        if matches!(event.kind, EventKind::CpuTime | EventKind::RealTime) {
            let period_ns = match event.rate {
                Rate::Period(period_us) => period_us.saturating_mul(1000),
                Rate::Frequency(frequency) => 1_000_000_000 / frequency.max(1),
            };
            // A round period would lock onto the kernel's tick, or the program's own timers.
            let period_ns = period_ns.clamp(10_000, 1 << 50);
            columns.period_ns.get_or_insert(period_ns + period_ns / 97);
        }
    }
    if let Some(header) = file.header() {
        header.set_sampled_from_outside();
        header.set_phase(Phase::Running);
    }
    Ok((image, columns))
}

fn metric<'a>(event: &Event<'a>, quantity: Quantity) -> NewMetric<'a> {
    let (unit, is_user_only) = match event.kind {
        EventKind::Counter(counter) => (1, counter.exclude_kernel),
        _ => (1000, false),
    };
    let mut flags = MetricFlags::PERF_EVENT;
    flags.set(MetricFlags::USER_ONLY, is_user_only);
    flags.set(MetricFlags::SAMPLED_WAITS, quantity == Quantity::OffCpuTime);
    NewMetric {
        name: event.name,
        requested: event.requested,
        quantity,
        rate: match event.rate {
            Rate::Period(period) => profile::Rate::Period(period.saturating_mul(unit)),
            Rate::Frequency(frequency) => profile::Rate::Frequency(frequency),
        },
        flags,
    }
}
