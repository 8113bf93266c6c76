//! SQL++, without I/O: a statement in, rows out.
//!
//! `syntax` parses, `plan` resolves names and chooses indexes, and `execute` runs the plan.
//! Data comes and goes through a [`Source`], and each step spends from the statement's [`Budget`].

mod aggregate;
mod budget;

mod error;
mod execute;
pub mod functions;
mod indexes;
mod op;
mod plan;
mod request;
mod run;
mod source;
mod syntax;
mod system;
pub mod value;

pub use budget::{Account, Budget, table_entry};
pub use error::{Code, Error, Position, Result};
pub use execute::run_job;
pub use indexes::compile_index;
pub use request::{DEFAULT_TIMEOUT, QueryRequest};
pub use run::{Outcome, STACK_SIZE, run};
pub use source::Source;
pub use syntax::IndexDefinition;
pub use value::Value;
