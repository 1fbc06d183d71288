//! All that `hpprof merge` needs of MPI. It depends on no other crate of the project, so a build
//! for another MPI compiles little again.

#![cfg(feature = "mpi")]

use std::time::Duration;

use mpi::Threading;
use mpi::environment::Universe;
use mpi::traits::{Communicator, Destination, Source};

/// MPI spins while it waits, which would take a core from a rank that still has work.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// MPI_COMM_WORLD. Dropping it finalizes MPI.
pub struct World(Universe);

impl World {
    /// Only the calling thread may use the result.
    pub fn join() -> Self {
        let (universe, _) =
            mpi::initialize_with_threading(Threading::Funneled).expect("MPI is started only once");
        Self(universe)
    }

    pub fn rank(&self) -> usize {
        self.0.world().rank() as usize
    }

    pub fn size(&self) -> usize {
        self.0.world().size() as usize
    }

    pub fn send(&self, to: usize, message: &[u8]) {
        self.0.world().process_at_rank(to as i32).send(message);
    }

    pub fn receive(&self, from: usize) -> Vec<u8> {
        let world = self.0.world();
        let sender = world.process_at_rank(from as i32);
        while sender.immediate_probe().is_none() {
            std::thread::sleep(POLL_INTERVAL);
        }
        sender.receive_vec().0
    }

    pub fn abort(&self) -> ! {
        self.0.world().abort(1)
    }
}
