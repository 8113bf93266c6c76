//! The event pattern, as an ordinary client of the server. `docs/events.md` describes it.

mod error;
pub mod input;
mod lifetime;
pub mod one_line;
pub mod reader;
pub mod writer;

pub use error::Error;
