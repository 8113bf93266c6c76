//! A dump as JSON Lines: a header, the catalog, a line for each item, and a line that ends it.
//!
//! What a later release adds is a new field or kind of catalog line, not a new version. It is
//! written only where it is used, and refused by name here, since to skip it would lose it.

mod lines;
mod reader;
mod writer;

pub use reader::{Error, Reader};
pub use writer::Writer;
