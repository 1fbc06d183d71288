//! Laying out text for the screen that it goes to.

use std::env;

use console::{Style, Term, measure_text_width as width_of, truncate_str};
use itertools::Itertools;

use super::numbers::{self, Scale};
use super::table::{Cell, Column, Table};
use super::terminal::harmless;
use super::{Destination, Tone};

const GAP: &str = "  ";
/// Words are not squeezed below these widths while another column can give way.
const LEAST_NAME: usize = 30;
const LEAST_MINOR: usize = 12;
/// In a file or a pipe nothing is cut, and a longer name pushes the rest of its line along.
const MOST_PADDING: usize = 64;
/// Deeper levels of a tree show their depth as a number.
const MOST_INDENT: usize = 24;
/// A row with at least this share stands out.
const HOT_PERCENT: f64 = 10.0;

#[derive(Clone, Copy, Debug)]
pub struct Screen {
    /// `None` for a file or a pipe.
    pub width: Option<usize>,
    pub height: Option<usize>,
    pub has_colour: bool,
}

impl Screen {
    pub fn of(destination: &Destination) -> Self {
        let terminal = Some(Term::stdout())
            .filter(|terminal| destination.file().is_none() && terminal.is_term());
        let size = terminal.as_ref().and_then(Term::size_checked);
        let columns = env::var("COLUMNS")
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .filter(|&columns| columns > 0);
        let refuses_colour = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self {
            width: size
                .map(|size| size.1.into())
                .or(columns)
                .or(terminal.as_ref().map(|_| 80)),
            height: size.map(|size| size.0.into()),
            has_colour: terminal.is_some() && !refuses_colour,
        }
    }

    fn paint(&self, style: Style, text: &str) -> String {
        style
            .force_styling(self.has_colour && !text.trim().is_empty())
            .apply_to(text)
            .to_string()
    }

    pub fn paragraph(&self, tone: Tone, text: &str) -> Vec<String> {
        let (style, first, later) = match tone {
            Tone::Plain => (Style::new(), "", "  "),
            Tone::Heading => (Style::new().bold(), "", "  "),
            Tone::Warning => (Style::new().yellow(), "! ", "  "),
            Tone::Hint => (Style::new().dim(), "", "  "),
        };
        let options = textwrap::Options::new(self.width.unwrap_or(usize::MAX))
            .initial_indent(first)
            .subsequent_indent(later);
        let text = harmless(text);
        let lines = textwrap::wrap(
            &text,
            options.word_splitter(textwrap::WordSplitter::NoHyphenation),
        );
        lines
            .iter()
            .map(|line| self.paint(style.clone(), line))
            .collect()
    }

    pub(super) fn table(&self, table: &Table) -> Vec<String> {
        let mut columns = table.columns.iter().filter_map(Laid::out).collect_vec();
        match self.width {
            Some(width) => squeeze(&mut columns, width),
            None => columns
                .iter_mut()
                .for_each(|column| column.width = column.width.min(MOST_PADDING)),
        }
        let line = |row: usize| {
            let cells = columns.iter().enumerate().map(|(index, column)| {
                let text = &column.texts[row];
                let text = if self.width.is_some() {
                    column.fit(text)
                } else {
                    text.clone()
                };
                let padding = " ".repeat(column.width.saturating_sub(width_of(&text)));
                let text = self.paint(column.style(row), &text);
                match (column.is_number, index + 1 == columns.len()) {
                    (true, _) => padding + &text,
                    (false, false) => text + &padding,
                    (false, true) => text,
                }
            });
            let line = cells.collect_vec().join(GAP);
            truncate_str(line.trim_end(), self.width.unwrap_or(usize::MAX), "").into_owned()
        };
        (0..=table.row_count)
            .filter(|_| !columns.is_empty())
            .map(line)
            .collect()
    }
}

/// A column as text, with its heading first.
struct Laid<'t> {
    column: &'t Column,
    texts: Vec<String>,
    width: usize,
    is_number: bool,
}

impl<'t> Laid<'t> {
    /// `None` if text does not show it, or it is empty.
    fn out(column: &'t Column) -> Option<Self> {
        let heading = column.heading.as_deref()?;
        let first = column.cells.iter().find(|cell| **cell != Cell::Empty)?;
        let sizes = column.cells.iter().map(|cell| match *cell {
            Cell::Amount(value, _) | Cell::Change(value, _) => value.abs(),
            Cell::Nested(depth, _) => depth as f64,
            _ => 0.0,
        });
        let largest = sizes.fold(0.0, f64::max);
        let cells = column.cells.iter().map(|cell| show(cell, largest));
        let texts = [harmless(heading).into_owned()]
            .into_iter()
            .chain(cells)
            .collect_vec();
        let width = texts.iter().map(|text| width_of(text)).max()?;
        Some(Self {
            column,
            texts,
            width,
            is_number: !matches!(first, Cell::Text(_) | Cell::Nested(..)),
        })
    }

    fn style(&self, row: usize) -> Style {
        match row.checked_sub(1).map(|row| &self.column.cells[row]) {
            None => Style::new().underlined(),
            Some(_) if self.column.is_minor => Style::new().dim(),
            Some(Cell::Percent(HOT_PERCENT..)) => Style::new().red().bold(),
            Some(_) => Style::new(),
        }
    }

    /// A name's end says most, and its indentation must stay, so the cut is near its start.
    fn fit(&self, text: &str) -> String {
        if width_of(text) <= self.width {
            return text.to_owned();
        }
        if self.column.is_minor || self.column.is_prose {
            return truncate_str(text, self.width, "…").into_owned();
        }
        let name = text.trim_start();
        let indent = &text[..(text.len() - name.len()).min(self.width / 2)];
        let room = self.width - indent.len();
        let head = truncate_str(name, if name.contains("::") { 0 } else { room / 2 }, "");
        let backwards: String = name.chars().rev().collect();
        let tail = truncate_str(&backwards, room.saturating_sub(width_of(&head) + 1), "");
        format!("{indent}{head}…{}", tail.chars().rev().collect::<String>())
    }
}

/// `largest` is the greatest amount or depth in the cell's column.
fn show(cell: &Cell, largest: f64) -> String {
    match *cell {
        Cell::Empty | Cell::Flag(false) => String::new(),
        Cell::Text(ref text) => harmless(text).into_owned(),
        Cell::Nested(depth, ref text) => {
            let indent = depth
                * if largest > (MOST_INDENT / 3) as f64 {
                    1
                } else {
                    2
                };
            let number = if indent > MOST_INDENT {
                format!("({depth}) ")
            } else {
                String::new()
            };
            format!(
                "{}{number}{}",
                " ".repeat(indent.min(MOST_INDENT)),
                harmless(text)
            )
        }
        Cell::Id(number) => number.to_string(),
        Cell::Count(number) => numbers::count(number),
        Cell::Change(value, unit) if value > 0.0 => {
            format!("+{}", Scale::fitting(largest, unit).format(value))
        }
        Cell::Amount(value, unit) | Cell::Change(value, unit) => {
            Scale::fitting(largest, unit).format(value)
        }
        Cell::Percent(value) => format!("{value:.1}%"),
        Cell::Ratio(value) => format!("{value:.2}"),
        Cell::Flag(true) => "yes".to_owned(),
    }
}

/// Narrows the words, then drops the minor columns and at last the numbers, from the right.
fn squeeze(columns: &mut Vec<Laid>, width: usize) {
    let needed = |columns: &[Laid], of: &dyn Fn(&Laid) -> usize| {
        columns
            .iter()
            .map(|column| of(column) + GAP.len())
            .sum::<usize>()
            .saturating_sub(GAP.len())
    };
    let least_name = LEAST_NAME.min(width / 2);
    let least = |column: &Laid| match (column.is_number, column.column.is_minor) {
        (true, _) => column.width,
        (false, true) => column.width.min(LEAST_MINOR),
        (false, false) => column.width.min(least_name),
    };
    while needed(columns, &least) > width && columns.len() > 1 {
        let minor = columns.iter().rposition(|column| column.column.is_minor);
        let dropped = minor.or_else(|| columns.iter().rposition(|column| column.is_number));
        columns.remove(dropped.unwrap_or(columns.len() - 1));
    }
    for _ in width..needed(columns, &|column| column.width) {
        let weight = |column: &&mut Laid| column.width * if column.column.is_minor { 2 } else { 1 };
        match columns
            .iter_mut()
            .filter(|column| column.width > least(column))
            .max_by_key(weight)
        {
            Some(widest) => widest.width -= 1,
            None => break,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Unit;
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
            let lines = Screen {
                width: Some(width),
                height: None,
                has_colour: false,
            }
            .table(&table);
            assert!(
                lines
                    .iter()
                    .all(|line| width_of(line) <= width && !line.contains('\x07')),
                "{lines:#?}"
            );
            assert!(width < 30 || lines[1].contains("compute"), "{lines:#?}");
        }
    }
}
