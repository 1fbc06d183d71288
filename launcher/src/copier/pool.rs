//! The threads that do what cannot wait for the next round.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};

use rustix::event::{EventfdFlags, eventfd};

use super::{lock, spawn};

/// A node's ranks end together, and each write may wait for a server. More threads would count
/// against the program's `ulimit -u`.
const THREADS: usize = 4;

type Task = Box<dyn FnOnce() + Send>;

pub struct Pool {
    tasks: Sender<Task>,
    progress: Arc<Progress>,
}

struct Progress {
    unfinished: AtomicUsize,
    finished: OwnedFd,
}

impl Pool {
    pub fn new() -> io::Result<Self> {
        let (tasks, queue) = mpsc::channel::<Task>();
        let queue = Arc::new(Mutex::new(queue));
        let progress = Arc::new(Progress {
            unfinished: AtomicUsize::new(0),
            finished: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        });
        for _ in 0..THREADS {
            let (queue, progress) = (Arc::clone(&queue), Arc::clone(&progress));
            spawn(move || {
                for task in std::iter::from_fn(|| lock(&queue).recv().ok()) {
                    task();
                    progress.unfinished.fetch_sub(1, SeqCst);
                    let _ = rustix::io::write(&progress.finished, &1u64.to_ne_bytes());
                }
            })?;
        }
        Ok(Self { tasks, progress })
    }

    pub fn run(&self, task: impl FnOnce() + Send + 'static) {
        self.progress.unfinished.fetch_add(1, SeqCst);
        let _ = self.tasks.send(Box::new(task));
    }

    /// Readable if a task has finished since the last call of `is_idle`.
    pub fn finished(&self) -> BorrowedFd<'_> {
        self.progress.finished.as_fd()
    }

    pub fn is_idle(&self) -> bool {
        let _ = rustix::io::read(&self.progress.finished, &mut [0; 8]);
        self.progress.unfinished.load(SeqCst) == 0
    }
}
