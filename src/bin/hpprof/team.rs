//! The ranks of an MPI job as the team of a merge.

use hprun_analysis::merge::{JoinTeam, Team};
use hprun_mpi::World;

pub const JOIN: Option<JoinTeam> = Some(|| Box::new(Ranks(World::join())));

struct Ranks(World);

impl Team for Ranks {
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
