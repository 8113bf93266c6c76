//! SQL++, without I/O: a statement in, rows out.

mod error;
pub mod functions;
pub mod value;

pub use error::{Code, Error, Result};
pub use value::Value;
