//! Whether the program that is about to be run can load the runtime. The loader of a 32-bit one
//! would print an error, and musl's would refuse to start it.

use core::ffi::CStr;

use hprun_sampler::confinement;
use hprun_settings::{Inspection, Obstacle, base_name, is_loader};
use rustix::fd::BorrowedFd;
use rustix::fs::{Access, CWD};

use crate::child_libraries::{self, ShortPath};
use crate::environment::Strings;
use crate::job::Job;
use crate::{unmeasured, watcher};

#[derive(Clone, Copy)]
pub enum Program<'a> {
    /// An empty path stands for the descriptor's own file.
    At(BorrowedFd<'a>, &'a CStr),
    /// To be looked for as a shell would.
    Named(&'a CStr),
}

impl Program<'_> {
    /// The list with the libraries to preload into it. If it cannot be measured, the user is told.
    /// If `is_exec`, it is to run in this process.
    pub fn preload(self, job: &'static Job, is_exec: bool) -> Option<&'static [u8]> {
        if confinement::is_sandboxed() {
            return None;
        }
        let (Self::At(_, name) | Self::Named(name)) = self;
        let obstacle = self.obstacle();
        let is_forbidden = obstacle.is_some_and(Obstacle::forbids_preload);
        let list = (!is_forbidden)
            .then(|| child_libraries::find(job))
            .flatten();
        let obstacle = obstacle.or(list.is_none().then_some(Obstacle::RuntimeHidden));
        // `ldd` tries every loader, and Python asks `ldconfig` for libraries. Neither is work.
        let is_lookup = is_loader(name.to_bytes()) || base_name(name.to_bytes()) == b"ldconfig";
        if let Some(obstacle) = obstacle.filter(|_| !is_lookup)
            && !(is_exec && obstacle.allows_sampling_from_outside() && watcher::start(job))
        {
            unmeasured::tell_of_program(name.to_bytes(), obstacle);
        }
        list
    }

    #[inline(never)]
    fn obstacle(self) -> Option<Obstacle> {
        match self {
            Self::At(folder, path) => Inspection::of(folder, path).obstacle,
            Self::Named(name) if name.to_bytes().contains(&b'/') => {
                Inspection::of(CWD, name).obstacle
            }
            Self::Named(name) => Inspection::of(CWD, search(name)?.as_c_str()).obstacle,
        }
    }
}

fn search(name: &CStr) -> Option<ShortPath> {
    let folders = Strings::variables()
        .value(b"PATH")
        .unwrap_or(b"/bin:/usr/bin");
    folders.split(|byte| *byte == b':').find_map(|folder| {
        let mut path = ShortPath::of(
            if folder.is_empty() { b"." } else { folder },
            format_args!("/"),
        );
        path.push(name.to_bytes());
        rustix::fs::access(path.as_c_str(), Access::EXEC_OK)
            .is_ok()
            .then_some(path)
    })
}
