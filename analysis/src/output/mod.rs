//! Writing answers: to a terminal or a file, as text, CSV or JSON.

mod destination;
pub mod terminal;

pub use destination::Destination;
