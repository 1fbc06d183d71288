//! The ranks of an MPI job as the communicator of a merge.

use hpprof_cli::{Communicator, StartMpi};
use hpprof_mpi::World;

pub const START: Option<StartMpi> = Some(|| Box::new(Ranks(World::join())));

struct Ranks(World);

impl Communicator for Ranks {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn send(&self, to: usize, message: &[u8]) {
        self.0.send(to, message);
    }

    fn receive(&self, from: usize) -> Vec<u8> {
        self.0.receive(from)
    }

    fn abort(&self) -> ! {
        self.0.abort()
    }
}
