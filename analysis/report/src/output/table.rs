//! A table that can be written as text, CSV or JSON.

use std::io::Write;

use anyhow::Result;
use hpprof_model::{Unit, harmless};
use serde::ser::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Empty,
    Text(String),
    /// A name in a tree, at a depth. Only text indents it.
    Nested(usize, String),
    /// A number that names something, such as a line or a rank.
    Id(u64),
    Count(u64),
    /// Nanoseconds or events. CSV and JSON give times in seconds.
    Amount(f64, Unit),
    /// An amount that text shows with its sign.
    Change(f64, Unit),
    Percent(f64),
    Ratio(f64),
    /// A plain number with a fraction.
    Decimal(f64),
    Flag(bool),
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(content: Option<T>) -> Self {
        content.map_or(Self::Empty, Into::into)
    }
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let rounded = |value: f64| (value * 1e4).round() / 1e4 + 0.0;
        match *self {
            Self::Empty => out.serialize_none(),
            Self::Text(ref text) | Self::Nested(_, ref text) => out.serialize_str(text),
            Self::Id(number) | Self::Count(number) => out.serialize_u64(number),
            Self::Amount(value, unit) | Self::Change(value, unit) => match unit {
                Unit::Nanoseconds => out.serialize_f64(value.round() / 1e9 + 0.0),
                Unit::Events | Unit::Bytes => out.serialize_i64(value.round() as i64),
            },
            Self::Percent(value) | Self::Ratio(value) | Self::Decimal(value) => {
                out.serialize_f64(rounded(value))
            }
            Self::Flag(flag) => out.serialize_bool(flag),
        }
    }
}

pub(super) struct Column {
    /// Its name in CSV and JSON; `None` if only text shows it.
    pub key: Option<String>,
    /// Its name in text; `None` if only CSV and JSON have it.
    pub heading: Option<String>,
    /// Text dims it, and narrows or drops it first.
    pub is_minor: bool,
    /// Too long a cell loses its end, where a name loses its start.
    pub is_prose: bool,
    pub cells: Vec<Cell>,
}

#[derive(Default)]
pub struct Table {
    pub(super) columns: Vec<Column>,
    pub(super) row_count: usize,
}

/// Builds a table from rows of any type, one column at a time.
pub struct Columns<'r, R> {
    rows: &'r [R],
    table: Table,
}

impl<'r, R> Columns<'r, R> {
    pub fn of(rows: &'r [R]) -> Self {
        Self {
            rows,
            table: Table {
                columns: Vec::new(),
                row_count: rows.len(),
            },
        }
    }

    fn add<C: Into<Cell>>(
        mut self,
        key: Option<&str>,
        heading: Option<&str>,
        cell: impl Fn(&'r R) -> C,
    ) -> Self {
        let cells = self.rows.iter().map(|row| cell(row).into()).collect();
        self.table.columns.push(Column {
            key: key.map(str::to_owned),
            heading: heading.map(str::to_owned),
            is_minor: false,
            is_prose: false,
            cells,
        });
        self
    }

    /// A column of every format.
    pub fn both<C: Into<Cell>>(self, key: &str, heading: &str, cell: impl Fn(&'r R) -> C) -> Self {
        self.add(Some(key), Some(heading), cell)
    }

    /// A column of CSV and JSON alone.
    pub fn data<C: Into<Cell>>(self, key: &str, cell: impl Fn(&'r R) -> C) -> Self {
        self.add(Some(key), None, cell)
    }

    /// A column of text alone.
    pub fn text<C: Into<Cell>>(self, heading: &str, cell: impl Fn(&'r R) -> C) -> Self {
        self.add(None, Some(heading), cell)
    }

    /// Marks the last column as the one to give way on a narrow screen.
    pub fn minor(mut self) -> Self {
        self.table
            .columns
            .last_mut()
            .into_iter()
            .for_each(|column| column.is_minor = true);
        self
    }

    /// Marks the last column as one that is read from its start, such as source code.
    pub fn prose(mut self) -> Self {
        self.table
            .columns
            .last_mut()
            .into_iter()
            .for_each(|column| column.is_prose = true);
        self
    }

    pub fn finish(self) -> Table {
        self.table
    }
}

impl Table {
    pub fn is_empty(&self) -> bool {
        self.row_count == 0
    }

    fn data_columns(&self) -> impl Iterator<Item = (&str, &[Cell])> {
        self.columns
            .iter()
            .filter_map(|column| Some((column.key.as_deref()?, &column.cells[..])))
    }

    pub fn write_csv(&self, out: &mut dyn Write) -> Result<()> {
        let mut csv = csv::WriterBuilder::new()
            .has_headers(false)
            .from_writer(Vec::new());
        csv.write_record(self.data_columns().map(|(key, _)| inert(key)))?;
        for row in 0..self.row_count {
            let cells = self.data_columns().map(|(_, cells)| match &cells[row] {
                Cell::Text(text) | Cell::Nested(_, text) => Cell::Text(inert(text)),
                other => other.clone(),
            });
            csv.serialize(cells.collect::<Vec<_>>())?;
        }
        Ok(out.write_all(&csv.into_inner()?)?)
    }
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn inert(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) {
        "'"
    } else {
        ""
    };
    format!("{guard}{}", harmless(text))
}

/// A list with one object for each row.
impl Serialize for Table {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        struct Row<'t>(&'t Table, usize);
        impl Serialize for Row<'_> {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_map(
                    self.0
                        .data_columns()
                        .map(|(key, cells)| (key, &cells[self.1])),
                )
            }
        }
        out.collect_seq((0..self.row_count).map(|row| Row(self, row)))
    }
}
