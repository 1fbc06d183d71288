//! Measures a program that can load no runtime, from a process beside it.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hprun_remote::{OutsideProfile, Plan, Purpose, Target, cpu_ns, record};
use hprun_settings::copier::adopts_orphans;
use hprun_settings::{EventKind, Inspection, Obstacle, Settings, WATCHER_NAME};
use rustix::fs::AtFlags;

use crate::attach;
use crate::folder::Folder;
use crate::request::Request;
use crate::variables::Variables;

/// It starts to sample when this process calls exec.
pub struct Watcher {
    profile: PathBuf,
    _closed_by_exec: PipeWriter,
}

/// Whether the job's static and musl programs are to be sampled, where perf events allow it.
pub fn is_allowed(request: &Request) -> bool {
    let (options, events) = (request.options, request.events.events());
    !(options.env || options.delay_sampling || options.hold().is_some())
        && events.iter().all(|it| it.kind != EventKind::Counted)
        && !adopts_orphans()
}

/// Whether the program that `hprun` itself starts is one of those.
pub fn is_wanted(request: &Request) -> bool {
    (request.program.obstacle).is_some_and(Obstacle::allows_sampling_from_outside)
        && request.is_selected()
        && !request.program.is_launcher()
        && is_allowed(request)
        && attach::obstacle(&request.events).is_none()
}

impl Watcher {
    pub fn start(request: &Request, folder: &Folder, executable: &Path) -> io::Result<Self> {
        let pid = std::process::id();
        let words = request.options.command.iter();
        let target = Target {
            rank: request.rank(),
            executable: executable.to_owned(),
            arguments: words.map(|word| word.as_bytes().to_vec()).collect(),
            ..Target::read(pid).ok_or_else(|| io::Error::other("/proc is not mounted"))?
        };
        let plan = Plan {
            purpose: Purpose::Launch {
                earlier_cpu_ns: cpu_ns(pid).unwrap_or(0),
            },
            events: request.events.events(),
            selection: Some(request.selection),
            traced: request.options.trace,
            size_limit: request.options.size_limit,
            folder: std::path::absolute(&folder.path)?,
            experiment: folder.experiment,
        };
        let profile = OutsideProfile::create(target, &plan)?;
        let (exec, closed_by_exec) = io::pipe()?;
        let (mut greeting, greeter) = io::pipe()?;
        // SAFETY: this process has one thread. The child sends no SIGCHLD, which the program would
        // inherit, and ends at once, so that the watcher is no child of the program's.
        unsafe {
            match libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize) {
                ..0 => return Err(io::Error::last_os_error()),
                0 => {
                    if libc::fork() == 0 {
                        watch(profile, &plan, exec, greeter);
                    }
                    libc::_exit(0);
                }
                child => libc::waitpid(child as i32, std::ptr::null_mut(), libc::__WCLONE),
            };
        }
        drop(greeter);
        let mut watcher = [0; 4];
        (greeting.read_exact(&mut watcher))
            .map_err(|_| io::Error::other("no process could be started"))?;
        // SAFETY: this takes no pointer. It lets the watcher read our memory under Yama.
        unsafe {
            libc::prctl(
                libc::PR_SET_PTRACER,
                libc::c_ulong::from(u32::from_ne_bytes(watcher)),
            )
        };
        Ok(Self {
            profile: profile.path,
            _closed_by_exec: closed_by_exec,
        })
    }

    pub fn withdraw(&self) {
        let _ = std::fs::remove_file(&self.profile);
    }
}

fn watch(profile: OutsideProfile, plan: &Plan, mut exec: PipeReader, mut greeter: PipeWriter) {
    leave_the_program(&[exec.as_raw_fd(), greeter.as_raw_fd()]);
    let _ = greeter.write_all(&std::process::id().to_ne_bytes());
    let _ = exec.read_to_end(&mut Vec::new());
    record(&[profile], plan, || false);
}

/// `hprun-watcher`, as the runtime starts it just before an exec. That may yet fail.
pub fn follow_exec(target: &CStr, variables: &Variables) -> Option<()> {
    /// The brief commands of a script are over by the first look, and leave no file.
    const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
    const MOST_LOOKS: usize = 1000;
    leave_the_program(&[]);
    let settings = Settings::read(&variables.lookup()).ok()??;
    let (pid, earlier_cpu_ns) = target.to_str().ok()?.split_once(':')?;
    // In a new pid namespace with the old `/proc`, that would be another process.
    let own_pid = std::fs::read_link("/proc/self").ok()?;
    (own_pid == Path::new(&std::process::id().to_string())).then_some(())?;
    // This directory stays the process's, whoever gets its pid next.
    let process = File::open(format!("/proc/{pid}")).ok()?;
    for _ in 0..MOST_LOOKS {
        std::thread::sleep(BETWEEN_LOOKS);
        rustix::fs::statat(&process, c"exe", AtFlags::empty()).ok()?;
        let obstacle = Inspection::of(process.as_fd(), c"exe").obstacle;
        if !obstacle.is_some_and(Obstacle::allows_sampling_from_outside) {
            continue;
        }
        let mut target = Target::read(pid.parse().ok()?)?;
        target.rank = target.rank_in(&settings.launch);
        settings.selection.includes(target.rank).then_some(())?;
        let plan = Plan {
            purpose: Purpose::Launch {
                earlier_cpu_ns: earlier_cpu_ns.parse().ok()?,
            },
            events: settings.events,
            selection: Some(settings.selection),
            traced: settings.trace,
            size_limit: settings.size_limit,
            folder: OsStr::from_bytes(settings.folder).into(),
            experiment: settings.experiment,
        };
        let profile = OutsideProfile::create(target, &plan).ok()?;
        record(&[profile], &plan, || false);
        return Some(());
    }
    None
}

/// Gives up the program's session, directory and CPUs, and its descriptors but for those `kept`.
fn leave_the_program(kept: &[RawFd]) {
    let _ = rustix::process::setsid();
    let _ = rustix::thread::set_name(WATCHER_NAME);
    let _ = std::env::set_current_dir("/");
    crate::copier::run_on_any_cpu();
    // Launchers wait for every holder of the program's pipes.
    let entries = std::fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let open = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for descriptor in open.collect::<Vec<RawFd>>() {
        if !kept.contains(&descriptor) {
            // SAFETY: whatever owns it is never used or dropped in this process.
            unsafe { libc::close(descriptor) };
        }
    }
    // A panic's message must not land in a profile.
    std::mem::forget([(); 3].map(|()| File::open("/dev/null")));
}
