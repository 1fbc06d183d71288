//! Writing answers: to a terminal or a file, as text, CSV or JSON.

mod answer;
mod destination;
pub mod numbers;
mod table;
pub mod terminal;
mod text;

pub use answer::{Answer, Format, Tone};
pub use destination::Destination;
pub use table::{Cell, Columns, Table};
pub use text::Screen;
