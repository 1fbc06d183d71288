//! Charging the time that ranks spend in MPI to what the other ranks do then.
//!
//! At each of many evenly spaced instants, the ranks in MPI share their time equally among the ranks
//! outside it. A rank that waits in a chain is thus charged to the head of the chain. One pass over the
//! traces counts both kinds, and a second charges the ranks outside, so memory does not grow with ranks.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use anyhow::Result;
use hpprof_model::call_paths::CallPaths;
use hpprof_model::{Activity, FunctionId, Job, NodeId, Process, Rank, SourceLine};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::track::{Interval, State, Tracks};
use super::{Cause, Subject, Waiters};
use crate::views::options::ViewOptions;
use crate::views::summary;

const MOST_INSTANTS: u64 = 1 << 20;
const SHORTEST_STEP_NS: u64 = 100_000;

/// Why the method cannot be used on this job, and what to do.
pub fn obstacle(job: &Job) -> Option<&'static str> {
    if summary::rank_count(job) < 2 {
        Some("that takes the profiles of two ranks or more.")
    } else if ranks(job).any(|process| !process.traced) {
        Some(
            "that takes a trace. Measure again with hprun -t -e REALTIME; --view ranks shows what the totals explain.",
        )
    } else if !job.is_timed() {
        Some("that takes a timer. Choose CPUTIME or REALTIME with --event.")
    } else {
        None
    }
}

fn ranks(job: &Job) -> impl Iterator<Item = &Process> {
    (job.processes.iter()).filter(|process| process.rank.is_some() && !process.is_helper)
}

struct Instants {
    from_ns: u64,
    step_ns: u64,
    count: usize,
}

impl Instants {
    fn of(job: &Job) -> Self {
        let length_ns = summary::wall_ns(job);
        let step_ns = (length_ns / MOST_INSTANTS).max(SHORTEST_STEP_NS);
        Self {
            from_ns: summary::span_ns(job).0,
            step_ns,
            count: (length_ns / step_ns) as usize,
        }
    }

    /// The first inside, and the first after.
    fn within(&self, interval: &Interval) -> [usize; 2] {
        [interval.start_ns, interval.end_ns].map(|time_ns| {
            let since_ns = time_ns.saturating_sub(self.from_ns);
            (since_ns.div_ceil(self.step_ns) as usize).min(self.count)
        })
    }
}

/// How a number of ranks changes at each instant.
struct Census(Vec<AtomicI32>);

impl Census {
    fn new(instants: &Instants) -> Self {
        Self((0..=instants.count).map(|_| AtomicI32::new(0)).collect())
    }

    fn add(&self, [first, after]: [usize; 2]) {
        self.0[first].fetch_add(1, Relaxed);
        self.0[after].fetch_sub(1, Relaxed);
    }

    fn counts(self) -> impl Iterator<Item = f64> {
        self.0.into_iter().scan(0, |count, change| {
            *count += change.into_inner();
            Some(f64::from(*count))
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Waiting {
    total_ns: f64,
    sure_ns: f64,
}

impl std::ops::AddAssign for Waiting {
    fn add_assign(&mut self, other: Self) {
        self.total_ns += other.total_ns;
        self.sure_ns += other.sure_ns;
    }
}

type Spot = Option<(FunctionId, Option<SourceLine>)>;

/// What one subject has been charged.
#[derive(Default)]
pub struct Account {
    waiting: Waiting,
    /// With the activity as a number, which orders ties.
    by_spot: FxHashMap<(Spot, Option<usize>), f64>,
    worst_rank: (f64, Option<Rank>),
}

impl Account {
    fn absorb(&mut self, other: Self) {
        self.waiting += other.waiting;
        for (spot, ns) in other.by_spot {
            *self.by_spot.entry(spot).or_default() += ns;
        }
        if other.worst_rank.0 > self.worst_rank.0 {
            self.worst_rank = other.worst_rank;
        }
    }

    /// For waiting whose cause was seen, and not only met at the same instant.
    pub fn charge(&mut self, spot: (FunctionId, Option<SourceLine>), activity: Activity, ns: f64) {
        self.waiting += Waiting {
            total_ns: ns,
            sure_ns: ns,
        };
        let key = (Some(spot), Some(activity as usize));
        *self.by_spot.entry(key).or_default() += ns;
    }

    pub fn cause(self, subject: Subject) -> Cause {
        let spots = self.by_spot.into_iter();
        let worst = spots.max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)));
        let (spot, activity) = worst.map_or((None, None), |(key, _)| key);
        let (Waiting { total_ns, sure_ns }, (rank_ns, rank)) = (self.waiting, self.worst_rank);
        Cause {
            subject,
            waiters: Waiters::Ranks,
            total_ns,
            sure_ns,
            function: spot.map(|spot| spot.0),
            line: spot.and_then(|spot| spot.1),
            activity: activity.map(|index| Activity::ALL[index]),
            rank: rank.filter(|_| rank_ns > total_ns * 2.0 / 3.0),
        }
    }
}

pub fn causes(job: &Job, options: &ViewOptions) -> Result<Vec<Cause>> {
    if obstacle(job).is_some() {
        return Ok(Vec::new());
    }
    let (ranks, tracks, instants) = (
        ranks(job).collect_vec(),
        Tracks::new(job),
        Instants::of(job),
    );
    let (blame, unblamed) = blame(job, &ranks, &tracks, &instants)?;
    let author = authors(job, options);
    let unsampled = match job.has_every_stack() {
        true => Subject::OffCpu,
        false => Subject::LeftOut,
    };

    type Accounts = FxHashMap<Subject, Account>;
    let parts = job.fold(&ranks, Accounts::default, |accounts, process| {
        let mut own = Accounts::default();
        for interval in tracks.read(process)? {
            let (subject, spot, activity) = match interval.state {
                State::InMpi { .. } => continue,
                State::At(node, activity) => {
                    let spot = author(node);
                    (Subject::Function(spot.0), Some(spot), Some(activity))
                }
                State::Unsampled(latest) => (unsampled, latest.map(&author), None),
            };
            let [before, after] = instants.within(&interval).map(|index| blame[index]);
            let total_ns = after.total_ns - before.total_ns;
            let sure_ns = after.sure_ns - before.sure_ns;
            let account = own.entry(subject).or_default();
            account.waiting += Waiting { total_ns, sure_ns };
            account.worst_rank = (account.waiting.total_ns, process.rank);
            let key = (spot, activity.map(|activity| activity as usize));
            *account.by_spot.entry(key).or_default() += total_ns;
        }
        for (subject, account) in own {
            accounts.entry(subject).or_default().absorb(account);
        }
        Ok(())
    })?;

    let mut accounts = Accounts::default();
    accounts.entry(Subject::Mpi).or_default().waiting = unblamed;
    for (subject, account) in parts.into_iter().flatten() {
        accounts.entry(subject).or_default().absorb(account);
    }
    let causes = (accounts.into_iter()).map(|(subject, account)| account.cause(subject));
    Ok(causes.filter(|cause| cause.total_ns > 0.0).collect())
}

/// For each instant, what a rank that had always been outside MPI would have been charged before it.
/// Then the waiting at instants with no such rank.
fn blame(
    job: &Job,
    ranks: &[&Process],
    tracks: &Tracks,
    instants: &Instants,
) -> Result<(Vec<Waiting>, Waiting)> {
    let [inside, long, outside] = [(); 3].map(|()| Census::new(instants));
    let count = |(): &mut (), process: &&Process| {
        for interval in tracks.read(process)? {
            let range = instants.within(&interval);
            match interval.state {
                State::InMpi { is_long: true } => {
                    [&inside, &long].iter().for_each(|it| it.add(range))
                }
                State::InMpi { is_long: false } => inside.add(range),
                State::At(..) | State::Unsampled(_) => outside.add(range),
            }
        }
        Ok(())
    };
    job.fold(ranks, || (), count)?;

    let (mut blamed, mut unblamed) = (Waiting::default(), Waiting::default());
    let counts = itertools::izip!(inside.counts(), long.counts(), outside.counts());
    let sums = counts.map(|(inside, long, outside)| {
        let before = blamed;
        let each_ns = instants.step_ns as f64 / outside.max(1.0);
        *(if outside > 0.0 {
            &mut blamed
        } else {
            &mut unblamed
        }) += Waiting {
            total_ns: inside * each_ns,
            sure_ns: long * each_ns,
        };
        before
    });
    Ok((sums.collect(), unblamed))
}

/// For a node, the nearest function on its path that is the program's, and its line there.
pub fn authors<'j>(
    job: &'j Job,
    options: &ViewOptions,
) -> impl Fn(NodeId) -> (FunctionId, Option<SourceLine>) + Sync + use<'j> {
    let paths = CallPaths::new(job, options.shape().folding);
    let is_library = job.symbols.libraries();
    let mut authors: Vec<Spot> = vec![None];
    for (_, frame) in paths.iter() {
        let is_own = options.internals || !is_library[frame.function.index()];
        let own = is_own.then_some((frame.function, frame.line));
        authors.push(own.or(authors[frame.caller.index()]));
    }
    move |node| {
        let path = paths.ends.main(node);
        authors[path.index()].unwrap_or((paths[path].function, None))
    }
}
