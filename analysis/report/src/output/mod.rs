//! Writing answers: to a terminal or a file, as text, CSV or JSON.

mod answer;
mod layout;
mod markup;
pub mod numbers;
mod screen;
mod shorten;
mod table;

pub use answer::{Answer, Format, Tone};
pub use markup::MOST_MARKUP_ROWS;
pub use screen::Screen;
pub use table::{Cell, Columns, Table};
