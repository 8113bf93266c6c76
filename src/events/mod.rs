//! The event pattern, as an ordinary client of the server. `docs/events.md` describes it.

pub mod directory;
mod error;
pub mod files;
pub mod input;
mod lifetime;
pub mod one_line;
mod outcome;
pub mod period;
pub mod reader;
pub mod removal;
pub mod step;
mod two_steps;
pub mod writer;

pub use error::Error;
pub use outcome::Outcome;
