//! Measures a program that can load no runtime, from a process beside it.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hprun_remote::{OutsideProfile, Plan, Purpose, Target, cpu_ns, record};
use hprun_settings::Obstacle;

use crate::attach;
use crate::folder::Folder;
use crate::request::Request;

/// It starts to sample when this process calls exec.
pub struct Watcher {
    profile: PathBuf,
    _closed_by_exec: PipeWriter,
}

pub fn is_wanted(request: &Request) -> bool {
    let options = request.options;
    matches!(
        request.program.obstacle,
        Some(Obstacle::Static | Obstacle::Musl)
    ) && request.is_selected()
        && !request.program.is_launcher()
        && !(options.env || options.delay_sampling || options.hold().is_some())
        && !adopts_orphans()
        && attach::obstacle(&request.events).is_none()
}

/// The watcher would be such a program's child, for which it might wait.
fn adopts_orphans() -> bool {
    std::process::id() == 1 || !matches!(rustix::process::child_subreaper(), Ok(None))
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
    let _ = rustix::process::setsid();
    let _ = rustix::thread::set_name(c"hprun-watcher");
    let _ = std::env::set_current_dir("/");
    // Launchers wait for every holder of the program's pipes.
    let entries = std::fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let open = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for descriptor in open.collect::<Vec<i32>>() {
        if ![exec.as_raw_fd(), greeter.as_raw_fd()].contains(&descriptor) {
            // SAFETY: whatever owns it is never used or dropped in this process.
            unsafe { libc::close(descriptor) };
        }
    }
    let _ = greeter.write_all(&std::process::id().to_ne_bytes());
    let _ = exec.read_to_end(&mut Vec::new());
    record(&[profile], plan, || false);
}
