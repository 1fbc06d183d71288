//! A tree of scopes with every event's values on it.

use hpprof_model::scopes::{ScopeId, ScopeTree, Shape};
use hpprof_model::{FunctionId, Job, Measure};
use itertools::Itertools;

use super::options::{Sort, ViewOptions};

pub struct Tally<'a> {
    pub job: &'a Job,
    pub options: &'a ViewOptions,
    pub tree: ScopeTree,
    /// The chosen one first.
    pub measures: Vec<Measure>,
    wanted: Vec<bool>,
    /// For each measure and then for samples, each scope's value.
    own: Vec<Vec<u64>>,
    total: Vec<Vec<u64>>,
}

/// One value for each of a tally's measures, and then the number of samples.
#[derive(Clone, Debug)]
pub struct Amounts {
    pub own: Vec<u64>,
    pub total: Vec<u64>,
}

impl Amounts {
    pub fn by(&self, sort: Sort) -> &[u64] {
        match sort {
            Sort::Own => &self.own,
            Sort::Total => &self.total,
        }
    }

    /// Larger amounts have smaller keys.
    pub fn order(&self, sort: Sort) -> impl Ord + use<> {
        std::cmp::Reverse((self.by(sort)[0], self.total[0], self.own[0]))
    }

    pub fn is_zero(&self) -> bool {
        self.total[..self.total.len() - 1]
            .iter()
            .all(|&value| value == 0)
    }
}

impl<'a> Tally<'a> {
    pub fn new(job: &'a Job, options: &'a ViewOptions, shape: &Shape) -> Self {
        let tree = ScopeTree::new(job, shape);
        let others = (job.measure.with_its_kind(&job.metrics))
            .into_iter()
            .filter(|measure| *measure != job.measure);
        let measures = [job.measure.clone()]
            .into_iter()
            .chain(others)
            .collect_vec();
        let mut own = measures
            .iter()
            .map(|measure| tree.own(&job.totals.values(measure)))
            .collect_vec();
        own.push(tree.own(&job.totals.samples));
        let total = own.iter().map(|own| tree.inclusive(own)).collect();
        Self {
            job,
            options,
            tree,
            measures,
            wanted: options.wanted(job),
            own,
            total,
        }
    }

    /// The chosen measure's value in the whole job.
    pub fn whole(&self) -> f64 {
        self.total(ScopeId::ROOT) as f64
    }

    pub fn own(&self, scope: ScopeId) -> u64 {
        self.own[0][scope.index()]
    }

    pub fn total(&self, scope: ScopeId) -> u64 {
        self.total[0][scope.index()]
    }

    pub fn wants(&self, function: FunctionId) -> bool {
        self.wanted[function.index()]
    }

    pub fn label(&self, function: FunctionId) -> String {
        self.job
            .symbols
            .function_label(function, self.options.full_names)
    }

    pub fn zero(&self) -> Amounts {
        Amounts {
            own: vec![0; self.own.len()],
            total: vec![0; self.own.len()],
        }
    }

    pub fn at(&self, scope: ScopeId) -> Amounts {
        let mut amounts = self.zero();
        self.add_own(&mut amounts, scope);
        self.add_total(&mut amounts, scope);
        amounts
    }

    pub fn add_own(&self, amounts: &mut Amounts, scope: ScopeId) {
        add(&mut amounts.own, &self.own, scope);
    }

    pub fn add_total(&self, amounts: &mut Amounts, scope: ScopeId) {
        add(&mut amounts.total, &self.total, scope);
    }

    /// The largest first.
    pub fn children(&self, scope: ScopeId) -> Vec<ScopeId> {
        let children = self.tree.children(scope).iter().copied();
        children
            .sorted_by_key(|&child| (std::cmp::Reverse(self.total(child)), child))
            .collect()
    }
}

fn add(sums: &mut [u64], columns: &[Vec<u64>], scope: ScopeId) {
    for (sum, column) in sums.iter_mut().zip(columns) {
        *sum += column[scope.index()];
    }
}
