//! From a statement's text to its tree.
//!
//! The grammar is recursive, so its four parts call one another: `expression`, `primary`, `select`
//! and `window`.

pub mod ast;
mod collections;
mod expression;
mod index_definition;
mod input;
mod lexer;
mod parse;
mod prepare;
mod primary;
mod select;
mod statement;
mod view;
mod view_definition;
mod window;
mod write;

pub use index_definition::IndexDefinition;
pub use parse::{
    parse_condition, parse_execute, parse_from, parse_index, parse_keyspace, parse_view,
};
pub use prepare::{Prepare, is_execute};
pub use view_definition::ViewDefinition;
