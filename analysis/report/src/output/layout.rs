//! A table as lines of text.

use console::{Style, measure_text_width as width_of, truncate_str};
use hpprof_model::{Unit, harmless};
use itertools::Itertools;

use super::numbers::{self, Scale};
use super::table::{Cell, Column, Table};
use super::{Screen, Tone, shorten};

const GAP: &str = "  ";
/// Words are not squeezed below these widths while another column can give way.
const LEAST_NAME: usize = 28;
const LEAST_MINOR: usize = 14;
/// A name gets no more than this while numbers would have to go.
const BAREST_NAME: usize = 20;
/// In a file or a pipe nothing is cut, and a longer name pushes the rest of its line along.
const MOST_PADDING: usize = 64;
/// A tree of more levels is indented by one place and not two.
const MOST_WIDE_LEVELS: usize = 7;
/// Deeper levels of a tree show their depth as a number.
const MOST_LEVELS: usize = 24;
/// A row with at least this share stands out.
const HOT_PERCENT: f64 = 10.0;

pub fn lines(table: &Table, screen: &Screen) -> Vec<String> {
    // All times of a table have one unit, so that they compare at a glance.
    let shown = || {
        table
            .columns
            .iter()
            .filter(|column| column.heading.is_some())
    };
    let longest = shown()
        .map(|column| largest(column, Unit::Nanoseconds))
        .fold(0.0, f64::max);
    let mut columns = shown()
        .filter_map(|column| Laid::out(column, longest, screen))
        .collect_vec();
    let mut dropped = Vec::new();
    match screen.width {
        Some(width) => dropped = squeeze(&mut columns, width),
        None => columns
            .iter_mut()
            .for_each(|column| column.width = column.width.min(MOST_PADDING)),
    }
    let line = |row: usize| {
        let line = columns
            .iter()
            .map(|column| column.cell(row, screen))
            .join(GAP);
        truncate_str(line.trim_end(), screen.width.unwrap_or(usize::MAX), "").into_owned()
    };
    let mut lines = (0..=table.row_count)
        .filter(|_| !columns.is_empty())
        .map(line)
        .collect_vec();
    if !dropped.is_empty() {
        lines.extend(screen.paragraph(
            Tone::Hint,
            &format!("No room for: {}", dropped.iter().rev().join(", ")),
        ));
    }
    lines
}

pub(super) fn largest(column: &Column, of: Unit) -> f64 {
    let sizes = column.cells.iter().map(|cell| match *cell {
        Cell::Amount(value, unit) | Cell::Change(value, unit) if unit == of => value.abs(),
        _ => 0.0,
    });
    sizes.fold(0.0, f64::max)
}

/// A column as text, with its heading first.
struct Laid<'t> {
    column: &'t Column,
    /// Each cell's indentation and words.
    texts: Vec<(String, String)>,
    width: usize,
    is_number: bool,
    deepest_indent: usize,
}

impl<'t> Laid<'t> {
    /// `None` if it is empty.
    fn out(column: &'t Column, longest: f64, screen: &Screen) -> Option<Self> {
        let first = column.cells.iter().find(|cell| **cell != Cell::Empty)?;
        let scale = |unit| {
            Scale::fitting(
                if unit != Unit::Nanoseconds {
                    largest(column, unit)
                } else {
                    longest
                },
                unit,
            )
        };
        let cells = indents(&column.cells, screen.width.is_some())
            .into_iter()
            .zip(column.cells.iter().map(|cell| show(cell, scale)));
        let texts = [(
            String::new(),
            harmless(column.heading.as_deref()?).into_owned(),
        )]
        .into_iter()
        .chain(cells)
        .collect_vec();
        Some(Self {
            column,
            width: texts
                .iter()
                .map(|(indent, words)| width_of(indent) + width_of(words))
                .max()?,
            deepest_indent: texts.iter().map(|(indent, _)| width_of(indent)).max()?,
            texts,
            is_number: !matches!(first, Cell::Text(_) | Cell::Nested(..)),
        })
    }

    fn cell(&self, row: usize, screen: &Screen) -> String {
        let (indent, words) = &self.texts[row];
        let (indent, words) = match screen.width {
            None => (indent.as_str().into(), words.clone()),
            Some(_) => {
                let indent = truncate_str(indent, self.width * 2 / 3, "");
                let fit = match self.column {
                    Column { is_prose: true, .. } => shorten::prose,
                    Column { is_minor: true, .. } => shorten::detail,
                    _ => shorten::name,
                };
                let words = fit(words, self.width - width_of(&indent));
                (indent, words)
            }
        };
        let padding = " ".repeat(
            self.width
                .saturating_sub(width_of(&indent) + width_of(&words)),
        );
        let text =
            screen.paint(Style::new().dim(), &indent) + &screen.paint(self.style(row), &words);
        if self.is_number {
            padding + &text
        } else {
            text + &padding
        }
    }

    fn style(&self, row: usize) -> Style {
        match row.checked_sub(1).map(|row| &self.column.cells[row]) {
            None => Style::new().underlined(),
            Some(_) if self.column.is_minor => Style::new().dim(),
            Some(Cell::Percent(HOT_PERCENT..)) => Style::new().red().bold(),
            Some(_) => Style::new(),
        }
    }
}

/// On a screen, guides join the rows of a tree that have one parent.
fn indents(cells: &[Cell], has_guides: bool) -> Vec<String> {
    let depths = cells
        .iter()
        .map(|cell| {
            if let Cell::Nested(depth, _) = cell {
                *depth
            } else {
                0
            }
        })
        .collect_vec();
    let is_wide = depths.iter().all(|&depth| depth <= MOST_WIDE_LEVELS);
    let mut indents = Vec::new();
    // Going upwards: for each level, whether a later row of it has the same parent.
    let mut continues: Vec<bool> = Vec::new();
    for &depth in depths.iter().rev() {
        continues.resize(depth + 1, false);
        let guide = |level: usize| match (continues[level], level == depth) {
            _ if !has_guides => ' ',
            (true, true) => '├',
            (false, true) => '└',
            (true, false) => '│',
            (false, false) => ' ',
        };
        let mut indent: String = (1..=depth.min(MOST_LEVELS))
            .flat_map(|level| [Some(guide(level)), is_wide.then_some(' ')])
            .flatten()
            .collect();
        if depth > MOST_LEVELS {
            indent += &format!("({depth}) ");
        }
        indents.push(indent);
        continues[depth] = true;
    }
    indents.reverse();
    indents
}

pub(super) fn show(cell: &Cell, scale: impl Fn(Unit) -> Scale) -> String {
    match *cell {
        Cell::Empty | Cell::Flag(false) => String::new(),
        Cell::Text(ref text) | Cell::Nested(_, ref text) => harmless(text).into_owned(),
        Cell::Id(number) => number.to_string(),
        Cell::Count(number) => numbers::count(number),
        Cell::Change(value, unit) if value > 0.0 => format!("+{}", scale(unit).format(value)),
        Cell::Amount(value, unit) | Cell::Change(value, unit) => scale(unit).format(value),
        Cell::Percent(value) => format!("{value:.1}%"),
        Cell::Decimal(value) => format!("{value:.2}"),
        Cell::Ratio(value) => format!("{value:.2}"),
        Cell::Flag(true) => "yes".to_owned(),
    }
}

/// Narrows the words, the minor ones first. Where that is not enough, drops the minor columns and
/// at last the numbers, from the right. Returns the headings of the numbers that it dropped.
fn squeeze(columns: &mut Vec<Laid>, width: usize) -> Vec<String> {
    let needed = |columns: &[Laid], of: &dyn Fn(&Laid) -> usize| {
        let widths = columns.iter().map(|column| of(column) + GAP.len());
        widths.sum::<usize>().saturating_sub(GAP.len())
    };
    let names = columns
        .iter()
        .filter(|column| !column.is_number && !column.column.is_minor && column.width > LEAST_MINOR)
        .count();
    let least = |column: &Laid| match (column.is_number, column.column.is_minor) {
        (true, _) => column.width,
        (false, false) if column.column.is_prose => column.width.min(LEAST_NAME.min(width / 4)),
        (false, true) => column.width.min(LEAST_MINOR),
        (false, false) => column
            .width
            .min((LEAST_NAME + column.deepest_indent).min(width / (names + 1))),
    };
    while needed(columns, &least) > width
        && let Some(minor) = columns.iter().rposition(|column| column.column.is_minor)
    {
        columns.remove(minor);
    }
    let barest = |column: &Laid| {
        if column.is_number {
            column.width
        } else {
            least(column).min(BAREST_NAME)
        }
    };
    let mut dropped = Vec::new();
    while needed(columns, &barest) > width
        && let Some(number) = columns.iter().rposition(|column| column.is_number)
    {
        dropped.push(columns.remove(number).texts.swap_remove(0).1);
    }
    let least: &dyn Fn(&Laid) -> usize = if needed(columns, &least) > width {
        &barest
    } else {
        &least
    };
    for column in columns.iter_mut() {
        column.width = column.width.min(width);
    }
    for _ in width..needed(columns, &|column| column.width) {
        let weight = |column: &&mut Laid| column.width * if column.column.is_minor { 3 } else { 1 };
        match columns
            .iter_mut()
            .filter(|column| column.width > least(column))
            .max_by_key(weight)
        {
            Some(widest) => widest.width -= 1,
            None => break,
        }
    }
    dropped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::Columns;

    #[test]
    fn a_table_fits_any_width() {
        let rows = [
            (
                0,
                "漢字::very::long::name::that::goes::on::and::on::compute",
            ),
            (40, "bell\x07"),
            (3, "short"),
        ];
        let table = Columns::of(&rows)
            .text("Time", |_| Cell::Amount(1.5e9, Unit::Nanoseconds))
            .text("Function", |row| Cell::Nested(row.0, row.1.to_owned()))
            .text("Where", |row| row.1)
            .minor()
            .finish();
        for width in 1..140 {
            let lines = lines(
                &table,
                &Screen {
                    width: Some(width),
                    height: None,
                    has_colour: false,
                },
            );
            assert!(
                lines
                    .iter()
                    .all(|line| width_of(line) <= width && !line.contains('\x07')),
                "{lines:#?}"
            );
            assert!(width < 30 || lines[1].contains("compute"), "{lines:#?}");
        }
    }

    #[test]
    fn guides_join_siblings() {
        let cells = [0, 1, 2, 1, 2, 2, 0].map(|depth| Cell::Nested(depth, String::new()));
        assert_eq!(
            indents(&cells, true),
            ["", "├ ", "│ └ ", "└ ", "  ├ ", "  └ ", ""]
        );
    }
}
