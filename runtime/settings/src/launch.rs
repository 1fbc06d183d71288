//! A process's rank, from what the launcher saw and what has changed since.

use core::fmt;

use hprun_profile::Rank;

use crate::{Environment, LAUNCHERS, Launcher};

/// The rank that `hprun` settled on, and the rank variables as they were then.
///
/// `hprun` can look at its ancestors to learn which launcher's variables are fresh. The runtime
/// keeps that answer until a launcher or an MPI library further in changes the variables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    settled: Option<Rank>,
    seen: [Option<Seen>; LAUNCHERS.len()],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Seen {
    rank: u32,
    world: u32,
    key: u32,
}

impl Seen {
    fn now<'a>(launcher: &Launcher, env: &impl Environment<'a>) -> Option<Self> {
        let Rank { rank, world, .. } = launcher.rank(env)?;
        let key = launcher.key_hash(env).value() as u32;
        Some(Self { rank, world, key })
    }
}

impl Launch {
    pub fn new<'a>(settled: Option<Rank>, env: &impl Environment<'a>) -> Self {
        let seen = core::array::from_fn(|index| Seen::now(&LAUNCHERS[index], env));
        Self { settled, seen }
    }

    /// This process's rank now. Ask at start-up, after a fork, at `main` and at exit.
    pub fn current_rank<'a>(&self, env: &impl Environment<'a>) -> Option<Rank> {
        for (launcher, before) in LAUNCHERS.iter().zip(self.seen) {
            let Some(now) = Seen::now(launcher, env).filter(|now| Some(*now) != before) else {
                continue;
            };
            let found = launcher.rank(env)?;
            let Some(settled) = self.settled else {
                return Some(found);
            };
            // A rank that runs a launcher of its own starts helpers, not more ranks of this job.
            let is_other_job = before.is_some_and(|before| before.key != now.key)
                && settled.size.is_some_and(|size| size > 1);
            // MPI_Init may repeat the rank in another launcher's variables, with less detail.
            let is_repeated = found.size.is_none() && found.rank == settled.rank;
            return Some(if is_other_job || is_repeated {
                settled
            } else {
                found
            });
        }
        self.settled
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(',');
        let mut launch = Self::default();
        if let [Some(rank), size, local_rank, Some(world)] = numbers(parts.next()?)? {
            launch.settled = Some(Rank {
                rank,
                size,
                local_rank,
                world,
            });
        }
        for part in parts {
            let [index, rank, world, key] = numbers(part)?;
            *launch.seen.get_mut(index? as usize)? = Some(Seen {
                rank: rank?,
                world: world?,
                key: key?,
            });
        }
        Some(launch)
    }
}

/// Four numbers between colons, any of which may be left out.
fn numbers(text: &str) -> Option<[Option<u32>; 4]> {
    let mut fields = text.split(':');
    let mut numbers = [None; 4];
    for number in &mut numbers {
        *number = fields.next()?.parse().ok();
    }
    Some(numbers)
}

impl fmt::Display for Launch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let settled = self.settled.map_or([None; 4], |rank| {
            [
                Some(rank.rank),
                rank.size,
                rank.local_rank,
                Some(rank.world),
            ]
        });
        for (index, number) in settled.into_iter().enumerate() {
            if index > 0 {
                out.write_str(":")?;
            }
            if let Some(number) = number {
                write!(out, "{number}")?;
            }
        }
        for (index, seen) in self.seen.iter().enumerate() {
            if let Some(Seen { rank, world, key }) = seen {
                write!(out, ",{index}:{rank}:{world}:{key}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment_of;

    type Variables<'a> = &'a [(&'a str, &'a str)];

    /// `hprun` settles on the PMI variables in `before`; then `changes` override them.
    fn rank_after(before: Variables, changes: Variables) -> Option<u32> {
        let env = environment_of(before);
        let launch = Launch::new(LAUNCHERS[4].rank(&env), &env);
        assert_eq!(Launch::parse(&launch.to_string()), Some(launch));
        let after = [changes, before].concat();
        let rank = launch.current_rank(&environment_of(&after));
        rank.map(|rank| rank.rank)
    }

    const HYDRA_IN_OPEN_MPI: Variables = &[
        ("OMPI_COMM_WORLD_RANK", "0"),
        ("PMI_RANK", "3"),
        ("PMI_SIZE", "4"),
        ("I_MPI_HYDRA_UUID", "a"),
    ];

    #[test]
    fn the_settled_rank_holds_against_stale_variables() {
        assert_eq!(rank_after(HYDRA_IN_OPEN_MPI, &[]), Some(3));
        assert_eq!(rank_after(&[], &[]), None);
    }

    #[test]
    fn a_changed_variable_wins_over_an_unchanged_one() {
        let stale = &[("OMPI_COMM_WORLD_RANK", "0")];
        assert_eq!(rank_after(stale, &[("PMI_RANK", "2")]), Some(2));
        let forked = &[("PMI_FORK_RANK", "7")];
        assert_eq!(rank_after(HYDRA_IN_OPEN_MPI, forked), Some(7));
    }

    #[test]
    fn a_job_that_a_rank_launches_carries_that_rank() {
        let nested = &[("PMI_RANK", "1"), ("I_MPI_HYDRA_UUID", "b")];
        assert_eq!(rank_after(HYDRA_IN_OPEN_MPI, nested), Some(3));
    }
}
