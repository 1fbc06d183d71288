//! The default report: the diagnosis, the hot path and the top functions, on one screen with the summary.

use hpprof_model::Job;
use hpprof_model::scopes::{Scope, ScopeId, Shape};

use super::options::{Sort, ViewOptions};
use super::rows::Row;
use super::summary::Summary;
use super::tally::Tally;
use super::{flat, top_down};
use crate::output::{Answer, Screen, Tone};

/// The lines to fill where the screen's height is not known, and the most and least on any.
const USUAL_HEIGHT: usize = 30;
const HEIGHTS: (usize, usize) = (24, 44);
/// Headings, gaps, the closing hint and the shell's prompt.
const FIXED_LINES: usize = 8;
/// Those of them that belong to the hot path, which gives way to the findings on a small screen.
const HOT_PATH_LINES: usize = 3;
const LEAST_PATH_ROWS: usize = 2;
const LEAST_ROWS: usize = 4;
/// The path ends where no callee has these parts of its caller's time and of the whole.
const HOT_PART: f64 = 0.2;
const LEAST_PART: f64 = 0.1;

pub fn answer(
    job: &Job,
    summary: &Summary,
    options: &ViewOptions,
    screen: &Screen,
    answer: &mut Answer,
) {
    let height = screen
        .height
        .unwrap_or(USUAL_HEIGHT)
        .clamp(HEIGHTS.0, HEIGHTS.1);
    let free = height - (FIXED_LINES - HOT_PATH_LINES);
    if let Some(diagnosis) = &summary.diagnosis {
        diagnosis.write(answer, screen, free - LEAST_ROWS);
    }
    let free = free.saturating_sub(answer.lines(screen).count());
    let room = free.saturating_sub(HOT_PATH_LINES);
    if room >= LEAST_ROWS + LEAST_PATH_ROWS {
        tables(job, options, room, answer);
    } else if screen.width.is_none() || !options.is_text {
        tables(job, options, 2 * LEAST_ROWS, answer);
    } else {
        top_functions(job, options, free.max(LEAST_ROWS), answer);
    }
    let views = if job.worlds.is_empty() {
        "threads"
    } else {
        "mpi|ranks"
    };
    answer.say(
        Tone::Hint,
        format!("More: --view top-down|bottom-up|flat|lines|{views}, hpprof annotate"),
    );
}

/// In text, the two have `room` rows between them.
pub fn tables(job: &Job, options: &ViewOptions, room: usize, answer: &mut Answer) {
    let tree = Tally::new(
        job,
        options,
        &Shape {
            fold_recursion: true,
            ..options.tree_shape()
        },
    );
    let mut path = hot_path(&tree);
    let length = path.len();
    let most = if options.is_text {
        (room * 3 / 5).min(room - LEAST_ROWS)
    } else {
        usize::MAX
    };
    if length > most {
        path.drain(1..=length - most);
    }
    for (depth, row) in path.iter_mut().enumerate() {
        row.depth = depth;
    }
    answer.section(match length - path.len() {
        0 => "Hot path".to_owned(),
        1 => "Hot path, without 1 call after the first".to_owned(),
        skipped => format!("Hot path, without {skipped} calls after the first"),
    });
    answer.side_table("hot_path", tree.table(&path, Sort::Total));
    top_functions(job, options, room.saturating_sub(path.len()), answer);
}

fn top_functions(job: &Job, options: &ViewOptions, room: usize, answer: &mut Answer) {
    let tally = Tally::new(job, options, &options.shape());
    let mut functions = flat::functions(&tally);
    if options.is_text && options.limit.is_none() {
        functions.retain(|row| options.is_filtered() || row.amounts.by(options.sort)[0] > 0);
        functions.truncate(room);
    }
    options.cut(&mut functions, tally.whole(), |row| {
        row.amounts.by(options.sort)[0] as f64
    });
    answer.section("Top functions");
    answer.rows(tally.table(&functions, options.sort));
}

/// Follows the largest callee for as long as it matters.
fn descent(tally: &Tally, from: ScopeId, may_enter: impl Fn(ScopeId) -> bool) -> Vec<ScopeId> {
    let relevant = top_down::relevant_values(tally);
    let value = |id: ScopeId| relevant[id.index()].unwrap_or(0);
    let next = |&id: &ScopeId| {
        let children = tally
            .children(id)
            .into_iter()
            .filter(|&child| may_enter(child));
        let largest = children.min_by_key(|&child| std::cmp::Reverse(value(child)))?;
        let least = (HOT_PART * value(id) as f64).max(LEAST_PART * value(from) as f64);
        let is_hot = id == ScopeId::ROOT || value(largest) as f64 >= least;
        (is_hot && value(largest) > 0).then_some(largest)
    };
    std::iter::successors(Some(from), next).skip(1).collect()
}

/// The hot calls, and then the hottest loop of the last function if its lines are known.
fn hot_path(tally: &Tally) -> Vec<Row> {
    let calls = descent(tally, ScopeId::ROOT, |_| true);
    let mut path: Vec<Row> = calls
        .into_iter()
        .filter_map(|id| Row::of_scope(tally, id, 0))
        .collect();
    if !tally.options.no_loops {
        path.extend(hottest_loop(tally, &path));
    }
    path.truncate(
        tally
            .options
            .depth
            .map_or(usize::MAX, |depth| depth as usize),
    );
    path
}

fn hottest_loop(calls: &Tally, path: &[Row]) -> Option<Row> {
    let tally = Tally::new(
        calls.job,
        calls.options,
        &Shape {
            fold_recursion: true,
            loops: true,
            ..calls.options.tree_shape()
        },
    );
    let tree = &tally.tree;
    let is_on_path = |&id: &ScopeId| {
        let functions = tree.path_to_root(id).filter_map(|id| tree.function(id));
        tree.function(id).is_some() && functions.eq(path.iter().rev().map(|row| row.function))
    };
    let last = tree
        .ids()
        .filter(is_on_path)
        .max_by_key(|&id| tally.total(id))?;
    let loops = descent(
        &tally,
        last,
        |id| matches!(tree[id], Scope::Loop(found) if found.lines.is_some()),
    );
    Row::of_scope(&tally, *loops.last()?, 0)
}
