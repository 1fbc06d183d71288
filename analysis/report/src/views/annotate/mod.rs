//! `hpprof annotate`: one function's source or instructions, with time beside each line.

mod instructions;
mod source;

use anyhow::{Context, Result};
use hpprof_model::{FunctionId, Job, Pattern};
use itertools::Itertools;

use super::options::{Sort, ViewOptions};
use super::rows::Row;
use super::tally::Tally;
use super::{flat, warnings};
use crate::output::numbers::{amount, percent};
use crate::output::{Answer, Tone};

const MOST_ALTERNATIVES: usize = 3;

pub struct Options {
    /// Machine instructions, even where there are source lines.
    pub instructions: bool,
    /// Leaves out long stretches that have no samples.
    pub skips: bool,
    pub full_names: bool,
}

pub fn answer(job: &Job, function: &Pattern, options: &Options) -> Result<Answer> {
    let typed = function.to_string();
    let [tidy, whole] = &[false, true].map(|internals| ViewOptions {
        full_names: options.full_names,
        sort: Sort::Total,
        internals,
        ..ViewOptions::default()
    });
    let mut tally = Tally::new(job, tidy, &tidy.shape());
    let mut matching = candidates(&tally, function);
    // Tidy stacks lack the lines of a standard library, and many functions of the runtimes.
    if matching
        .first()
        .is_none_or(|row| job.symbols.standard_library()[row.function.index()])
    {
        tally = Tally::new(job, whole, &whole.shape());
        matching = candidates(&tally, function);
    }
    let (chosen, others) = matching.split_first().with_context(|| {
        format!(
            "{typed} matches no sampled function; hpprof report --view flat --limit 0 lists them"
        )
    })?;
    let functions = with_regions(job, chosen.function);

    let mut answer = Answer::default();
    let [own, total] = [chosen.amounts.own[0], chosen.amounts.total[0]].map(|value| {
        format!(
            "{} ({:.1}%)",
            amount(value as f64, job.measure.unit),
            percent(value as f64, tally.whole())
        )
    });
    let module = job
        .symbols
        .module_name(chosen.function)
        .map(|name| format!(" in {name}"))
        .unwrap_or_default();
    answer.fact("function", tally.label(chosen.function));
    answer.say(
        Tone::Heading,
        format!("{}{module}", tally.label(chosen.function)),
    );
    answer.say(
        Tone::Plain,
        format!("{}: self {own}, total {total}", job.measure.name),
    );
    let warnings = warnings::of(job);
    warnings
        .iter()
        .for_each(|warning| answer.say(Tone::Warning, &warning.text));
    answer.fact("doubts", warnings);

    let skips = options.skips;
    if options.instructions || !source::write(job, tally.options, &functions, skips, &mut answer) {
        if !options.instructions {
            answer.say(
                Tone::Hint,
                "It has no source lines (compile with -g), so these are its instructions.",
            );
        }
        instructions::write(&tally, &functions, skips, &mut answer)?;
    }
    let mut others = others
        .iter()
        .filter(|row| !functions.contains(&row.function))
        .map(|row| tally.label(row.function))
        .take(MOST_ALTERNATIVES)
        .peekable();
    if others.peek().is_some() {
        answer.say(
            Tone::Hint,
            format!("{} also matches {}.", function, others.join(", ")),
        );
    }
    Ok(answer)
}

/// The best match first: the very name, then a name that ends so, and among equals the hottest.
fn candidates(tally: &Tally, pattern: &Pattern) -> Vec<Row> {
    let (matches, typed) = (pattern.functions(&tally.job.symbols), pattern.to_string());
    let distance = |row: &Row| {
        let function = &tally.job.symbols[row.function];
        let names = [
            &function.name,
            &function.signature,
            &tally.label(row.function),
        ]
        .map(|name| name.to_lowercase());
        let last_part = function
            .name
            .split('<')
            .next()
            .and_then(|name| name.rsplit("::").next());
        let is_last_part = last_part.is_some_and(|part| part.eq_ignore_ascii_case(&typed))
            || function.name.ends_with(&format!("::{typed}"));
        (!names.contains(&typed.to_lowercase()), !is_last_part)
    };
    let rows = flat::functions(tally)
        .into_iter()
        .filter(|row| matches[row.function.index()]);
    rows.sorted_by_cached_key(distance).collect()
}

/// A function and the OpenMP regions that were written in it.
fn with_regions(job: &Job, function: FunctionId) -> Vec<FunctionId> {
    let parent = &job.symbols[function];
    let regions = job.symbols.functions.iter().positions(|other| {
        other.module == parent.module && other.region_of.as_ref() == Some(&parent.name)
    });
    [function]
        .into_iter()
        .chain(regions.map(FunctionId::new))
        .collect()
}

/// Keeps the rows near a hot one, and puts `None` for each longer stretch between them.
fn without_cold<T>(rows: Vec<T>, context: usize, is_hot: impl Fn(&T) -> bool) -> Vec<Option<T>> {
    let hot = rows.iter().map(is_hot).collect_vec();
    let is_near = |index: usize| {
        hot[index.saturating_sub(context)..hot.len().min(index + context + 1)].contains(&true)
    };
    let rows = rows
        .into_iter()
        .enumerate()
        .map(|(index, row)| is_near(index).then_some(row));
    rows.dedup_by(|a, b| a.is_none() && b.is_none()).collect()
}
