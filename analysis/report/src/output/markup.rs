//! Laying out an answer's tables as HTML.

use itertools::Itertools;
use maud::{Markup, html};

use super::layout::{largest, show};
use super::numbers::Scale;
use super::table::{Cell, Column, Table};

pub const MOST_MARKUP_ROWS: usize = 100;

/// The columns that text shows, but for the minor ones. `clip` makes a name fit to show.
pub fn table(table: &Table, clip: impl Fn(&str) -> String) -> Markup {
    let is_shown = |column: &&Column| {
        column.heading.is_some()
            && !column.is_minor
            && column.cells.iter().any(|cell| *cell != Cell::Empty)
    };
    let is_name = |cell: &Cell| matches!(cell, Cell::Text(_) | Cell::Nested(..));
    let columns = table.columns.iter().filter(is_shown);
    let columns = columns.collect_vec();
    let scale = |unit| {
        let sizes = columns.iter().map(|column| largest(column, unit));
        Scale::fitting(sizes.fold(0.0, f64::max), unit)
    };
    html! {
        table {
            tr {
                @for column in &columns {
                    th.name[column.cells.iter().any(is_name)] { (clip(column.heading.as_deref().unwrap_or_default())) }
                }
            }
            @for row in 0..table.row_count.min(MOST_MARKUP_ROWS) {
                tr {
                    @for column in &columns {
                        @match &column.cells[row] {
                            Cell::Text(text) => td.name { (clip(text)) },
                            Cell::Nested(depth, text) => td.name style={ "--depth:" (depth) } { (clip(text)) },
                            cell => td { (show(cell, scale)) },
                        }
                    }
                }
            }
        }
    }
}
