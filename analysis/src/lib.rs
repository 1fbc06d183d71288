//! `hpprof`: from a measurement to answers.
//!
//! [`load`] merges a folder's files into a [`model::Job`], with names from [`symbols`]. Every view
//! and export reads that alone, most of them through a [`scopes::ScopeTree`].

pub mod cli;
pub mod code;
pub mod export;
pub mod html;
pub mod load;
pub mod merge;
pub mod model;
pub mod output;
pub mod scopes;
pub mod status;
pub mod symbols;
pub mod views;
