//! What counts as JSON, for everything that looks inside a stored value.
//!
//! It is RFC 8259's grammar in UTF-8 and nothing less: a number may have any length, nesting any
//! depth, and an escaped half of a surrogate pair reads as U+FFFD. The crates that can step through
//! a text each refuse one of these, which would hide such a document from a query. `serde_json`
//! accepts the same texts as long as it converts nothing, as with `RawValue`.

mod leads;
mod outline;
mod reader;
mod string;

pub use leads::Leads;
pub use outline::{Form, Outline, Parts, Span};
pub use reader::{Reader, depth};
pub use string::Quoted;
