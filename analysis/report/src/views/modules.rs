//! Time by library: each sample belongs to one executable or shared library.

use std::cmp::Reverse;

use hpprof_model::scopes::ScopeId;
use hpprof_model::{Activity, FunctionId, Job, ModuleId, NodeId, Role};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::options::ViewOptions;
use super::tally::Tally;
use crate::output::numbers::percent;
use crate::output::{Answer, Cell, Columns};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Owner {
    Module(ModuleId),
    /// A marker, such as `[unsampled]`.
    NoModule(FunctionId),
}

#[derive(Default)]
struct Share {
    own: u64,
    waiting: u64,
    inclusive: u64,
    functions: FxHashMap<FunctionId, u64>,
}

pub fn answer(job: &Job, options: &ViewOptions, answer: &mut Answer) {
    let tally = Tally::new(job, options, &options.shape());
    let (tree, symbols) = (&tally.tree, &job.symbols);
    let owners = owners(job);
    let owner = |id: ScopeId| {
        let function = tree.function(id).filter(|&it| tally.wants(it))?;
        Some(owners[function.index()])
    };
    let waiting = tree.own(&waiting_by_node(job));
    let mut shares: FxHashMap<Owner, Share> = FxHashMap::default();
    for id in tree.ids().filter(|&id| tally.own(id) > 0) {
        if let Some((owner, function)) = owner(id).zip(tree.function(id)) {
            let share = shares.entry(owner).or_default();
            share.own += tally.own(id);
            share.waiting += waiting[id.index()];
            *share.functions.entry(function).or_default() += tally.own(id);
        }
    }
    for (owner, id) in tree.outermost_by(owner) {
        shares.entry(owner).or_default().inclusive += tally.total(id);
    }
    let mut rows = (shares.into_iter())
        .filter(|(_, share)| share.inclusive > 0)
        .sorted_by_key(|(owner, share)| (Reverse((share.own, share.inclusive)), *owner))
        .collect_vec();
    let left_out = options.cut(&mut rows, tally.whole(), |(_, share)| share.own as f64);

    let name = |&(owner, _): &(Owner, Share)| match owner {
        Owner::Module(module) => symbols[module].key.name(),
        Owner::NoModule(function) => tally.label(function),
    };
    let path = |&(owner, _): &(Owner, Share)| match owner {
        Owner::Module(module) => Some(symbols[module].key.path.display().to_string()),
        Owner::NoModule(_) => None,
    };
    let hottest = |(owner, share): &(Owner, Share)| {
        let functions = share.functions.iter();
        let (&function, _) = functions.max_by_key(|&(&id, &value)| (value, Reverse(id)))?;
        matches!(owner, Owner::Module(_)).then(|| tally.label(function))
    };
    let amount = |value: u64| Cell::Amount(value as f64, job.measure.unit);
    let of_job = |value: u64| Cell::Percent(percent(value as f64, tally.whole()));
    let table = Columns::of(&rows)
        .data("name", name)
        .data("path", path)
        .both("total", "Time", |(_, share)| amount(share.own))
        .both("total_percent", "%", |(_, share)| of_job(share.own))
        .data("waiting", |(_, share)| amount(share.waiting))
        .text("Waiting", |(_, share)| {
            (share.waiting > 0).then(|| of_job(share.waiting))
        })
        .data("inclusive", |(_, share)| amount(share.inclusive))
        .both("inclusive_percent", "With calls", |(_, share)| {
            of_job(share.inclusive)
        })
        .text("Library", name)
        .both("top_function", "Top function", hottest)
        .minor();
    answer.section("Libraries: time in the code of each, and with what it calls");
    answer.rows(table.finish());
    options.mention_cut(answer, left_out, "module");
}

/// For each function.
fn owners(job: &Job) -> Vec<Owner> {
    let functions = &job.symbols.functions;
    let only_module = |test: fn(Role) -> bool| {
        let chosen = functions.iter().filter(|function| test(function.role));
        let mut modules = chosen.filter_map(|function| function.module);
        modules.all_equal_value().ok()
    };
    let openmp = only_module(Role::is_openmp);
    // An MPI function that only ever jumped to an internal one has no module of its own.
    let mpi = only_module(|role| role == Role::MpiCall);
    let owners = functions.iter().enumerate().map(|(index, function)| {
        let id = FunctionId::new(index);
        let module = match function.role {
            _ if id == FunctionId::OPENMP_WAITING => openmp,
            Role::MpiCall => function.module.or(mpi),
            _ => function.module,
        };
        module.map_or(Owner::NoModule(id), Owner::Module)
    });
    owners.collect()
}

fn waiting_by_node(job: &Job) -> Vec<u64> {
    let activities = Activity::of_nodes(job).into_iter().enumerate();
    let waiting = activities.map(|(node, activity)| {
        let metrics = job.measure.metrics.iter();
        let waits =
            metrics.filter(|&&metric| !activity.of_cost(job, NodeId::new(node), metric).is_work());
        waits.map(|id| job.totals.columns[id.index()][node]).sum()
    });
    waiting.collect()
}
