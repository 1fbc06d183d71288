//! A function's source, with time beside each line.

use std::collections::BTreeMap;

use hpprof_model::{FileId, FunctionId, Job, SourceLine};
use itertools::Itertools;

use crate::output::numbers::percent;
use crate::output::{Answer, Cell, Columns, Tone};
use crate::views::lines;
use crate::views::options::ViewOptions;

const CONTEXT: usize = 6;
/// Lines shown after the last sampled one, which is seldom the function's last.
const TRAILING: u32 = 2;
/// Between lines further apart, as `#line` may put them, nothing is filled in.
const LONGEST_GAP: u32 = 2000;

struct Line {
    at: SourceLine,
    own: u64,
    total: u64,
    code: Option<String>,
}

/// Returns false, and writes nothing, if no sampled line of the functions is known.
pub fn write(
    job: &Job,
    options: &ViewOptions,
    functions: &[FunctionId],
    skips: bool,
    answer: &mut Answer,
) -> bool {
    let tally = lines::tally(job, options);
    let mut values: BTreeMap<SourceLine, (u64, u64)> = BTreeMap::new();
    for ((function, line), amounts) in lines::by_line(&tally) {
        if let Some(line) = line.filter(|_| functions.contains(&function)) {
            let (own, total) = values.entry(line).or_default();
            *own += amounts.own[0];
            // A directive's line is in the parent, whose total there includes the region's.
            *total = amounts.total[0].max(*total).max(*own);
        }
    }
    if values.is_empty() {
        return false;
    }
    let start = job.symbols[functions[0]].source;
    let files = values
        .keys()
        .map(|line| line.file)
        .dedup()
        .sorted_by_key(|&file| Some(file) != start.map(|start| start.file))
        .collect_vec();
    let mut rows = Vec::new();
    for &file in &files {
        let text = job.source_text(file);
        let path = &job.symbols[file].path;
        match &text {
            None => answer.say(Tone::Warning, format!("{path} cannot be found; give its directory with --search-path, or --source-map OLD=NEW.")),
            Some(_) if job.source_is_newer(file) => answer.say(Tone::Warning, format!("{path} was changed after the run, so its lines may have moved.")),
            Some(_) => answer.say(Tone::Plain, path),
        }
        rows.extend(file_lines(file, text.as_deref(), start, &values));
    }
    let first = rows[0].at;
    let rows = if skips {
        super::without_cold(rows, CONTEXT, |line| line.total > 0 || line.at == first)
    } else {
        rows.into_iter().map(Some).collect()
    };

    let amount = |value: u64| Cell::Amount(value as f64, job.measure.unit);
    let share = |value: u64| Cell::Percent(percent(value as f64, tally.whole()));
    let hot = |row: &Option<Line>, value: fn(&Line) -> u64| {
        row.as_ref().map(value).filter(|&value| value > 0)
    };
    let table = Columns::of(&rows)
        .data("file", |row| {
            row.as_ref()
                .map(|line| job.symbols[line.at.file].path.as_str())
        })
        .text("Total", |row| hot(row, |line| line.total).map(amount))
        .text("%", |row| hot(row, |line| line.total).map(share))
        .text("Self", |row| hot(row, |line| line.own).map(share))
        .text("File", |row| {
            row.as_ref()
                .filter(|_| files.len() > 1)
                .map(|line| job.symbols[line.at.file].name())
        })
        .minor()
        .both("line", "Line", |row| {
            row.as_ref().map(|line| Cell::Id(line.at.line.into()))
        })
        .data("self", |row| row.as_ref().map(|line| amount(line.own)))
        .data("self_percent", |row| {
            row.as_ref().map(|line| share(line.own))
        })
        .data("total", |row| row.as_ref().map(|line| amount(line.total)))
        .data("total_percent", |row| {
            row.as_ref().map(|line| share(line.total))
        })
        .both("code", "Source", |row| {
            row.as_ref().map_or(Some("⋮"), |line| line.code.as_deref())
        })
        .prose();
    answer.gap();
    answer.rows(table.finish());
    true
}

/// From the function's first line to a little past its last sampled one. Without the text, only the sampled ones.
fn file_lines(
    file: FileId,
    text: Option<&str>,
    start: Option<SourceLine>,
    values: &BTreeMap<SourceLine, (u64, u64)>,
) -> Vec<Line> {
    let code = text.unwrap_or_default().lines().collect_vec();
    let mut numbers = values
        .keys()
        .filter(|line| line.file == file)
        .map(|line| line.line)
        .collect_vec();
    if text.is_some() {
        let last = numbers
            .last()
            .map(|last| last.saturating_add(TRAILING).min(code.len() as u32));
        let anchors = numbers
            .iter()
            .copied()
            .chain(
                start
                    .filter(|start| start.file == file)
                    .map(|start| start.line),
            )
            .chain(last)
            .sorted()
            .collect_vec();
        let between = anchors
            .iter()
            .tuple_windows()
            .filter(|&(a, b)| b - a <= LONGEST_GAP)
            .flat_map(|(&a, &b)| a..b);
        numbers = between
            .chain(anchors.iter().copied())
            .filter(|&number| number > 0)
            .sorted()
            .dedup()
            .collect();
    }
    let line = |number: u32| {
        let at = SourceLine { file, line: number };
        let (own, total) = values.get(&at).copied().unwrap_or_default();
        let code = code
            .get((number as usize).wrapping_sub(1))
            .map(|code| code.trim_end().replace('\t', "    "));
        Line {
            at,
            own,
            total,
            code,
        }
    };
    numbers.into_iter().map(line).collect()
}
