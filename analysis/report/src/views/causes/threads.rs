//! What OpenMP threads waited for, by function.

use anyhow::Result;
use hpprof_model::{Activity, Idleness, Job, NodeId};
use rustc_hash::FxHashMap;

use super::ranks::{Account, authors};
use super::{Cause, Subject, Waiters};
use crate::views::options::ViewOptions;

pub fn causes(job: &Job, options: &ViewOptions) -> Result<Vec<Cause>> {
    let Some(idleness) = Idleness::of(job)? else {
        return Ok(Vec::new());
    };
    let (author, activities) = (authors(job, options), Activity::of_nodes(job));
    let mut causes = Vec::new();
    for (waiters, waited) in [
        (Waiters::Workers, idleness.serial),
        (Waiters::Team, idleness.imbalance),
        (Waiters::Lock, idleness.lock),
    ] {
        let mut accounts: FxHashMap<_, Account> = FxHashMap::default();
        for (index, ns) in waited.into_iter().enumerate().filter(|it| it.1 > 0) {
            let spot = author(NodeId::new(index));
            let account = accounts.entry(spot.0).or_default();
            account.charge(spot, activities[index], ns as f64);
        }
        causes.extend(accounts.into_iter().map(|(function, account)| Cause {
            waiters,
            ..account.cause(Subject::Function(function))
        }));
    }
    Ok(causes)
}
