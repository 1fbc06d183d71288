//! The processes that merge together, and the binomial tree along which they talk.

use std::collections::HashMap;
use std::os::unix::ffi::OsStringExt;

use anyhow::Result;
use hpprof_store::merged::{Stored, decode, encode};

use crate::terminal;

/// Messages between two ranks arrive in the order in which they were sent.
pub trait Communicator {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    fn send(&self, to: usize, message: &[u8]);
    fn receive(&self, from: usize) -> Vec<u8>;
    /// Ends every rank with a failure.
    fn abort(&self) -> !;
}

/// Starts MPI, in a build that has it.
pub type StartMpi = fn() -> Box<dyn Communicator>;

struct Alone;

impl Communicator for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn send(&self, _: usize, _: &[u8]) {
        unreachable!("there is no other rank")
    }

    fn receive(&self, _: usize) -> Vec<u8> {
        unreachable!("there is no other rank")
    }

    fn abort(&self) -> ! {
        std::process::exit(1)
    }
}

/// MPI is started only under a launcher, since on a login node it may be slow or refuse.
pub fn join(start_mpi: Option<StartMpi>) -> Box<dyn Communicator> {
    let variables: HashMap<_, _> = std::env::vars_os()
        .map(|(name, value)| (name.into_vec(), value.into_vec()))
        .collect();
    let environment = |name: &str| variables.get(name.as_bytes()).map(Vec::as_slice);
    let place = hprun_settings::LAUNCHERS
        .iter()
        .find_map(|launcher| launcher.rank(&environment));
    let Some(place) = place.filter(|place| place.size != Some(1)) else {
        return Box::new(Alone);
    };
    let ranks = start_mpi.map_or_else(|| Box::new(Alone) as Box<dyn Communicator>, |start| start());
    if ranks.size() == 1 && place.rank == 1 {
        terminal::say(
            "each process merges alone; to share the work, build hpprof with --features mpi against this launcher's MPI",
        );
    }
    ranks
}

impl dyn Communicator + '_ {
    pub(super) fn send_value(&self, to: usize, value: &impl Stored) {
        self.send(to, &encode(value));
    }

    pub(super) fn receive_value<T: Stored>(&self, from: usize) -> Result<T> {
        Ok(decode(&self.receive(from))?.0)
    }

    fn parent(&self) -> Option<usize> {
        self.rank()
            .checked_sub(1)
            .map(|before| before & self.rank())
    }

    /// Each child's subtree holds the ranks that follow those of the child before.
    fn children(&self) -> Vec<usize> {
        let steps = (0..self.rank().trailing_zeros()).map(|bit| self.rank() + (1 << bit));
        steps.take_while(|&child| child < self.size()).collect()
    }

    /// Combines every rank's value in order of rank. Rank 0 gets the result.
    pub(super) fn reduce<T: Stored>(
        &self,
        mut value: T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<Option<T>> {
        for child in self.children() {
            value = combine(value, self.receive_value(child)?);
        }
        let Some(parent) = self.parent() else {
            return Ok(Some(value));
        };
        self.send_value(parent, &value);
        Ok(None)
    }

    /// Rank 0's half of a broadcast.
    pub(super) fn announce(&self, value: &impl Stored) {
        for child in self.children().into_iter().rev() {
            self.send_value(child, value);
        }
    }

    /// The other half.
    pub(super) fn hear<T: Stored>(&self) -> Result<T> {
        let value = self.receive_value(self.parent().unwrap_or_default())?;
        self.announce(&value);
        Ok(value)
    }

    /// For a failure while others may be waiting for this rank.
    pub(super) fn or_abort<T>(&self, result: Result<T>) -> Result<T> {
        if let Some(error) = result.as_ref().err().filter(|_| self.size() > 1) {
            terminal::say(&format!("{error:#}"));
            self.abort();
        }
        result
    }
}
