//! SQL++, without I/O: a statement in, rows out.
//!
//! `syntax` parses, `plan` resolves names and chooses indexes, and `execute` runs the plan.
//! Data comes and goes through a [`Source`], and each step spends from the statement's [`Budget`].

mod aggregate;
mod budget;
mod cells;
mod collections;
mod columns;
mod compile;
mod error;
mod execute;
pub mod functions;
mod indexes;
mod names;
mod op;
mod plan;
mod prepared;
mod request;
mod rights;
mod run;
mod source;
mod syntax;
mod system;
pub mod value;
mod views;

pub use budget::{Account, Budget, STACK_SIZE, table_entry};
pub use columns::{Column, Columns};
pub use compile::compile_definition;
pub use error::{Code, Error, Position, Result};
pub use execute::{Matcher, run_job};
pub use names::Names;
pub use plan::Condition;
pub use request::{DEFAULT_TIMEOUT, QueryRequest};
pub use run::{Outcome, run, run_with_columns};
pub use source::Source;
pub use syntax::{IndexDefinition, ViewDefinition};
pub use value::Value;
