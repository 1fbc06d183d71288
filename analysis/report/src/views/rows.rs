//! The rows and columns that the views of functions, loops and lines share.

use hpprof_model::scopes::{Scope, ScopeId};
use hpprof_model::{FunctionId, Job, Marker, Place, Role, SourceLine};

use super::options::Sort;
use super::tally::{Amounts, Tally};
use crate::output::numbers::percent;
use crate::output::{Cell, Columns, Table};

/// A ratio's key and heading, the names of its numerator and denominator, and whether it is a share.
type Ratio = (
    &'static str,
    &'static str,
    &'static [&'static str],
    &'static [&'static str],
    bool,
);

const CYCLES: &[&str] = &[
    "cycles",
    "cpu-cycles",
    "PERF_COUNT_HW_CPU_CYCLES",
    "PAPI_TOT_CYC",
];
const INSTRUCTIONS: &[&str] = &["instructions", "PERF_COUNT_HW_INSTRUCTIONS", "PAPI_TOT_INS"];
const RATIOS: &[Ratio] = &[
    ("instructions_per_cycle", "IPC", INSTRUCTIONS, CYCLES, false),
    (
        "branch_miss_percent",
        "Br miss",
        &["branch-misses", "PAPI_BR_MSP"],
        &["branches", "branch-instructions", "PAPI_BR_INS"],
        true,
    ),
    (
        "cache_miss_percent",
        "Cache miss",
        &["cache-misses"],
        &["cache-references"],
        true,
    ),
    (
        "l1_load_miss_percent",
        "L1 miss",
        &["L1-dcache-load-misses", "PAPI_L1_DCM", "PAPI_L1_LDM"],
        &["L1-dcache-loads"],
        true,
    ),
    (
        "llc_load_miss_percent",
        "LLC miss",
        &["LLC-load-misses"],
        &["LLC-loads"],
        true,
    ),
];

pub struct Row {
    pub depth: usize,
    pub scope: Scope,
    /// The function that it is, or lies in.
    pub function: FunctionId,
    pub amounts: Amounts,
}

impl Row {
    /// `None` for the root.
    pub fn of_scope(tally: &Tally, id: ScopeId, depth: usize) -> Option<Self> {
        Some(Self {
            depth,
            scope: tally.tree[id],
            function: tally.tree.owner(id)?,
            amounts: tally.at(id),
        })
    }

    pub fn is_inlined(&self) -> bool {
        matches!(self.scope, Scope::Function { inlined: true, .. })
    }

    fn kind(&self) -> &'static str {
        match self.scope {
            Scope::Loop(_) => "loop",
            Scope::Line(_) => "line",
            Scope::Root | Scope::Function { .. } => "function",
        }
    }

    /// Where a call was made, if the tree tells; else where its subject starts.
    pub fn line(&self, job: &Job) -> Option<SourceLine> {
        match self.scope {
            Scope::Loop(found) => found.lines.map(|lines| SourceLine {
                file: lines.file,
                line: lines.first,
            }),
            Scope::Line(line)
            | Scope::Function {
                called_at: Some(line),
                ..
            } => Some(line),
            Scope::Root | Scope::Function { .. } => job.symbols[self.function].source,
        }
    }

    /// `solver.c:12, app`. Nobody looks up a line of the system's libraries.
    fn whereabouts(&self, job: &Job) -> Option<String> {
        let module = job.symbols.module_name(self.function);
        let is_call = matches!(
            self.scope,
            Scope::Function {
                called_at: Some(_),
                ..
            }
        );
        match self
            .line(job)
            .filter(|_| is_call || job.symbols[self.function].role == Role::Program)
        {
            Some(line) if is_call => Some(format!("at {}", job.symbols.line_label(line))),
            Some(line) => Some(itertools::join(
                [job.symbols.line_label(line)].into_iter().chain(module),
                ", ",
            )),
            None => module,
        }
    }

    fn name(&self, tally: &Tally) -> String {
        match self.scope {
            Scope::Loop(found) => tally.job.symbols.loop_label(found),
            Scope::Line(line) => tally.job.symbols.line_label(line),
            Scope::Root | Scope::Function { .. } => tally.label(self.function),
        }
    }

    fn marked_name(&self, tally: &Tally) -> String {
        let name = self.name(tally);
        match name.as_str() {
            _ if self.is_inlined() => name + " [inlined]",
            partial if partial == Marker::Partial(0).name() => {
                format!("{name} {}", break_reasons(tally.job))
            }
            _ => name,
        }
    }
}

fn break_reasons(job: &Job) -> String {
    let reasons = job
        .symbols
        .sites
        .iter()
        .filter_map(|site| match site.place {
            Place::Marker(marker) => marker.break_reason(),
            Place::Code { .. } => None,
        });
    format!("({})", itertools::join(reasons, "; "))
}

impl Tally<'_> {
    /// The usual table, with the columns of `lead` first.
    pub fn table(&self, rows: &[Row], lead: Sort) -> Table {
        let is_function = |row: &Row| matches!(row.scope, Scope::Function { .. });
        self.amount_columns(self.identity_columns(rows), lead)
            .text("Function", |row| {
                Cell::Nested(row.depth, row.marked_name(self))
            })
            .text("Where", |row| {
                is_function(row)
                    .then(|| row.whereabouts(self.job))
                    .flatten()
            })
            .minor()
            .finish()
    }

    /// What CSV and JSON say of a row before its amounts.
    pub fn identity_columns<'r>(&self, rows: &'r [Row]) -> Columns<'r, Row> {
        let symbols = &self.job.symbols;
        let last_line = |row: &Row| match row.scope {
            Scope::Loop(found) => found.lines.map(|lines| Cell::Id(lines.last.into())),
            _ => None,
        };
        Columns::of(rows)
            .data("name", |row| row.name(self))
            .data("kind", Row::kind)
            .data("depth", |row| Cell::Id(row.depth as u64))
            .data("function", |row| self.label(row.function))
            .data("inlined", |row| Cell::Flag(row.is_inlined()))
            .data("module", |row| symbols.module_name(row.function))
            .data("file", |row| {
                row.line(self.job)
                    .map(|line| symbols[line.file].path.as_str())
            })
            .data("line", |row| {
                row.line(self.job).map(|line| Cell::Id(line.line.into()))
            })
            .data("last_line", last_line)
    }

    /// Self and total of the chosen event, then the other events and the ratios between them.
    /// Text shows those for `lead` alone.
    pub fn amount_columns<'r>(
        &self,
        mut columns: Columns<'r, Row>,
        lead: Sort,
    ) -> Columns<'r, Row> {
        let sides = [(Sort::Own, "self", "Self"), (Sort::Total, "total", "Total")];
        let sides = if lead == Sort::Own {
            sides
        } else {
            [sides[1], sides[0]]
        };
        let amount = |row: &Row, side, index: usize| {
            Cell::Amount(
                row.amounts.by(side)[index] as f64,
                self.measures[index].unit,
            )
        };
        for (side, key, heading) in sides {
            let share =
                |row: &Row| Cell::Percent(percent(row.amounts.by(side)[0] as f64, self.whole()));
            // Zeros would hide the few rows of a tree that have time of their own.
            let is_shown = |row: &Row| side == lead || row.amounts.by(side)[0] > 0;
            columns = columns
                .data(key, |row| amount(row, side, 0))
                .data(&format!("{key}_percent"), share)
                .data(&format!("{key}_samples"), |row| {
                    Cell::Count(row.amounts.by(side)[self.measures.len()])
                });
            if side == lead || self.measures.len() == 1 && lead == Sort::Own {
                columns = columns
                    .text(heading, |row| is_shown(row).then(|| amount(row, side, 0)))
                    .text("%", |row| is_shown(row).then(|| share(row)));
            } else {
                columns = columns.text(heading, |row| is_shown(row).then(|| share(row)));
            }
        }
        for (side, key, _) in sides {
            for (index, measure) in self.measures.iter().enumerate().skip(1) {
                columns = columns.data(&format!("{key}_{}", measure.name), |row| {
                    amount(row, side, index)
                });
                if side == lead {
                    columns = columns.text(&measure.name, |row| amount(row, side, index));
                }
            }
            for &(name, heading, numerator, denominator, is_share) in RATIOS {
                let Some((above, below)) = self.find(numerator).zip(self.find(denominator)) else {
                    continue;
                };
                let ratio = |row: &Row| {
                    let values = row.amounts.by(side);
                    let ratio =
                        (values[below] > 0).then(|| values[above] as f64 / values[below] as f64)?;
                    Some(if is_share {
                        Cell::Percent(100.0 * ratio)
                    } else {
                        Cell::Ratio(ratio)
                    })
                };
                columns = columns.data(&format!("{key}_{name}"), ratio);
                if side == lead {
                    columns = columns.text(heading, ratio);
                }
            }
        }
        columns
    }

    fn find(&self, names: &[&str]) -> Option<usize> {
        self.measures.iter().position(|measure| {
            names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(&measure.name))
        })
    }
}
