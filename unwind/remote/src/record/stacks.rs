//! Turns a process's samples into paths, and adds to its profile what those refer to.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hprun_profile::{Location, NamedFrame, NewFrame, NewModule};
use hprun_settings::StableHash;

use super::{OutsideProfile, Plan, Purpose};
use crate::target::has_mapped;
use crate::task::KernelEntry;
use crate::{Binaries, MappedModule, MixedFrame, RemoteProcess, Sample, Stack, StackFrame};

/// Code in no known module has the mappings read again, but no more often than this.
const BETWEEN_READINGS: Duration = Duration::from_millis(200);

pub struct CallPath {
    /// Outermost first.
    pub locations: Vec<Location>,
    pub is_whole: bool,
    pub is_guessed: bool,
}

pub struct Stacks<'a> {
    profile: &'a OutsideProfile,
    plan: &'a Plan<'a>,
    binaries: Binaries,
    remote: Option<RemoteProcess>,
    read_at: Instant,
    /// The ids of `remote`'s modules.
    current: Vec<Option<u32>>,
    modules: HashMap<MappedModule, Option<u32>>,
    frames: HashMap<NamedFrame, Option<u32>>,
    pub is_stale: bool,
    /// The process has become a program that measures itself.
    pub has_runtime: bool,
}

impl<'a> Stacks<'a> {
    pub fn new(profile: &'a OutsideProfile, plan: &'a Plan<'a>, binaries: &Binaries) -> Self {
        let mut stacks = Self {
            profile,
            plan,
            binaries: binaries.clone(),
            remote: None,
            read_at: Instant::now(),
            current: Vec::new(),
            modules: HashMap::new(),
            frames: HashMap::new(),
            is_stale: true,
            has_runtime: false,
        };
        stacks.remote(profile.target.pid);
        stacks
    }

    /// A process that has ended keeps the mappings that it was last seen with.
    fn remote(&mut self, tid: u32) -> Option<&mut RemoteProcess> {
        if self.is_stale
            && let Ok(remote) = RemoteProcess::open(tid, &self.binaries)
            && remote.mapped_files().next().is_some()
        {
            self.has_runtime = (remote.mapped_files())
                .any(|path| hprun_settings::is_runtime_library(path.as_os_str().as_bytes()));
            (self.remote, self.read_at, self.is_stale) = (Some(remote), Instant::now(), false);
            self.current.clear();
        }
        self.remote.as_mut()
    }

    /// Python's frames have to be read as soon as possible after each sample.
    pub fn may_run_python(&mut self) -> bool {
        let pid = self.profile.target.pid;
        let is_starting = matches!(self.plan.purpose, Purpose::Launch { .. });
        has_mapped(pid, b"python")
            && (is_starting
                || !self
                    .remote(pid)
                    .is_some_and(RemoteProcess::has_dormant_python))
    }

    pub fn of_sample(&mut self, tid: u32, sample: &Sample) -> Option<CallPath> {
        self.is_stale |= sample.follows_new_code;
        let stack = self.remote(tid)?.walk_sample(tid, sample);
        self.path(&stack)
    }

    /// The caller must see to it that the thread has not run meanwhile.
    pub fn of_blocked(&mut self, tid: u32) -> Option<CallPath> {
        let entry = KernelEntry::read(self.profile.target.pid, tid).ok()??;
        let remote = self.remote(tid)?;
        let mut stack = remote.walk_blocked(entry.pc, entry.sp);
        remote.add_python_frames(tid, &mut stack);
        self.path(&stack)
    }

    /// `None` if the file has no room.
    fn path(&mut self, stack: &Stack) -> Option<CallPath> {
        let OutsideProfile { file, image, .. } = self.profile;
        let remote = self.remote.as_ref()?;
        for module in remote.modules().skip(self.current.len()) {
            let add = || add_module(self.profile, self.plan, module);
            let id = *self.modules.entry(module.clone()).or_insert_with(add);
            self.current.push(id);
        }
        let locate = |frame| match frame {
            MixedFrame::Native(StackFrame { module, address }) => Some(match module {
                Some(index) => Location::Code {
                    module: self.current[index as usize]?,
                    address,
                },
                None => {
                    self.is_stale |= self.read_at.elapsed() > BETWEEN_READINGS;
                    Location::Unmapped { address }
                }
            }),
            MixedFrame::Python(python) => {
                let frame = NewFrame {
                    name: python.name.as_bytes(),
                    file: python.file.as_bytes(),
                    first_line: python.first_line,
                };
                let add = || file.add_python_frame(*image, &frame).ok();
                Some(Location::Named {
                    frame: (*self.frames.entry(python.function()).or_insert_with(add))?,
                    line: python.line,
                })
            }
        };
        let mut locations: Vec<_> = stack.with_python().map(locate).collect::<Option<_>>()?;
        locations.extend((!stack.is_whole).then(|| Location::Partial(remote.latest_break())));
        locations.reverse();
        Some(CallPath {
            locations,
            is_whole: stack.is_whole,
            is_guessed: stack.is_guessed,
        })
    }
}

fn add_module(profile: &OutsideProfile, plan: &Plan, mapped: &MappedModule) -> Option<u32> {
    let path = Path::new(&mapped.path);
    let reachable = match mapped.path_in_proc.as_deref().map(Path::new) {
        Some(in_proc) if plan.purpose == Purpose::Glance => Some(in_proc.to_owned()),
        Some(in_proc) => keep_copy(in_proc, mapped, &plan.folder),
        None => None,
    };
    let module = NewModule {
        path: reachable.as_deref().unwrap_or(path).as_os_str().as_bytes(),
        build_id: &mapped.build_id,
        load_bias: mapped.load_bias,
        start: mapped.range.start,
        end: mapped.range.end,
        flags: mapped.to_module().flags,
        file_size: mapped.stamp.0,
        modified_ns: mapped.stamp.1,
        ..NewModule::default()
    };
    profile.file.add_module(profile.image, &module).ok()
}

/// A file in a container, or a deleted one, would be out of reach once its process has ended.
fn keep_copy(in_proc: &Path, mapped: &MappedModule, folder: &Path) -> Option<PathBuf> {
    let hash = StableHash::default().with(&mapped.build_id);
    let hash = hash.with(&mapped.stamp.1.to_le_bytes()).value();
    let folder = folder.join(format!("binaries/{hash:016x}"));
    let copy = folder.join(Path::new(&mapped.path).file_name()?);
    if !copy.exists() {
        fs::create_dir_all(&folder).ok()?;
        let mut original = fs::File::open(in_proc).ok()?;
        let mut new = tempfile::NamedTempFile::new_in(&folder).ok()?;
        std::io::copy(&mut original, new.as_file_mut()).ok()?;
        let modified = original.metadata().and_then(|it| it.modified()).ok()?;
        new.as_file().set_modified(modified).ok()?;
        new.persist(&copy).ok()?;
    }
    Some(copy)
}
