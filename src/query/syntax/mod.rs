//! From a statement's text to its tree.
//!
//! The grammar is recursive, so its four parts call one another: `expression`, `primary`, `select`
//! and `window`.

pub mod ast;
mod expression;
mod index_definition;
mod input;
mod lexer;
mod parse;
mod primary;
mod select;
mod statement;
mod window;

pub use index_definition::IndexDefinition;
pub use parse::{is_prepare, parse, parse_index};
