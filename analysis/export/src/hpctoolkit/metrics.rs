//! The database's metrics: each measure in each of four propagation scopes.

use std::collections::BTreeMap;
use std::fmt::Write;

use hpprof_model::{Cost, Job, Measure, Unit};

use super::bytes::ascii;
use super::contexts::{Context, Contexts, GLOBAL};
use crate::columns;

/// Each scope's name and type. A value's id is four times its measure's index plus its scope's.
pub const SCOPES: [(&str, u8); 4] = [
    ("point", 1),
    ("function", TRANSITIVE),
    ("lex_aware", 0),
    ("execution", 2),
];
/// The type of the one scope that follows a bit of each context.
pub const TRANSITIVE: u8 = 3;

/// A context, a metric's id, and a value that is not zero.
pub type Value = (u32, u16, f64);

pub struct Metrics {
    pub measures: Vec<Measure>,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    point: u64,
    /// With all that lies inside it, short of calls.
    function: u64,
    /// The same, short of loops too.
    outside_loops: u64,
    execution: u64,
}

impl Metrics {
    pub fn of(job: &Job) -> Self {
        let mut measures = columns(job);
        // Hatchet's search for time runs off the end of a context that has only lower ids.
        measures.sort_by_key(|measure| measure.unit != Unit::Nanoseconds);
        Self { measures }
    }

    pub fn id_count(&self) -> usize {
        self.measures.len() * SCOPES.len()
    }

    pub fn id(measure: usize, scope: usize) -> u16 {
        (measure * SCOPES.len() + scope) as u16
    }

    pub fn name(measure: &Measure) -> String {
        match measure.unit {
            Unit::Nanoseconds => format!("{} (sec)", measure.name),
            Unit::Events | Unit::Bytes => measure.name.clone(),
        }
    }

    /// One thread's values in every scope, sorted by context and id.
    pub fn propagate(&self, contexts: &Contexts, costs: &[Cost]) -> Vec<Value> {
        let mut pending: BTreeMap<(u32, usize), Sums> = BTreeMap::new();
        for cost in costs {
            for (index, measure) in self.measures.iter().enumerate() {
                if measure.metrics.contains(&cost.metric) {
                    for (context, value) in contexts.ends.divide(cost.node, cost.value) {
                        pending.entry((context, index)).or_default().point += value;
                    }
                }
            }
        }
        let mut values = Vec::new();
        while let Some(((id, measure), below)) = pending.pop_last() {
            let (parent, context) = contexts.all[id as usize];
            let [function, outside_loops, execution] =
                [below.function, below.outside_loops, below.execution].map(|sum| sum + below.point);
            let is_loop = matches!(context, Context::Loop { .. });
            if id != GLOBAL {
                let parent = pending.entry((parent, measure)).or_default();
                parent.execution += execution;
                if is_loop || matches!(context, Context::Line { .. }) {
                    parent.function += function;
                    parent.outside_loops += if is_loop { 0 } else { outside_loops };
                }
            }
            let lex_aware = if is_loop { outside_loops } else { function };
            let divisor = match self.measures[measure].unit {
                Unit::Nanoseconds => 1e9,
                Unit::Events | Unit::Bytes => 1.0,
            };
            let by_scope = [below.point, function, lex_aware, execution]
                .into_iter()
                .enumerate()
                .rev();
            let by_scope = by_scope.filter(|&(_, value)| value > 0);
            values.extend(
                by_scope
                    .map(|(scope, value)| (id, Self::id(measure, scope), value as f64 / divisor)),
            );
        }
        values.reverse();
        values
    }

    /// `metrics/default.yaml`, which tells hpcviewer what columns to show.
    pub fn taxonomy(&self) -> String {
        let (mut inputs, mut roots) = (String::new(), String::new());
        for (index, measure) in self.measures.iter().enumerate() {
            // A JSON string is a YAML one.
            let name = serde_json::Value::from(ascii(&Self::name(measure)));
            for (scope, _) in &SCOPES[1..] {
                let _ = write!(
                    inputs,
                    "
  - &m{index}-{scope}
    metric: {name}
    scope: {scope}
    formula: $$
    combine: sum"
                );
            }
            let _ = write!(
                roots,
                "
  - name: {name}
    description: {name}
    variants:
      Sum:
        render: [number, percent]
        formula:
          inclusive:
            standard: *m{index}-execution
          exclusive:
            custom: *m{index}-lex_aware
            standard: *m{index}-function"
            );
        }
        format!("version: 0\ninputs:{inputs}\nroots:{roots}\n")
    }
}
