//! Answers about a job: its [`diagnosis`], the [`views`], their [`output`] as text, CSV or JSON, and
//! the [`html`] page.

pub mod diagnosis;
pub mod html;
pub mod output;
pub mod views;
