//! Reading and changing parts of a JSON document, as functions on its bytes.
//!
//! A document is validated once. Each operation then finds its path in one pass over the text, and
//! a change splices validated text in, so every other byte stays and the result is valid too.

mod lookup;
mod mutation;
mod patch;
mod path;
mod text;

pub use lookup::{Document, Lookup};
pub use mutation::{Edited, Failure, Mutated, Mutation, Spec, mutate};
pub use patch::{Patch, Patched, Presence};

/// How many operations one request may hold.
pub const MAX_SPECS: usize = 16;
pub const MAX_PATH_LEN: usize = 1024;
/// How deep objects and arrays may nest, and so how many steps a path may have.
pub const MAX_DEPTH: usize = 32;

/// Why one operation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    PathNotFound,
    /// The path leads through, or to, the wrong kind of value.
    PathMismatch,
    PathInvalid,
    PathTooDeep,
    PathExists,
    NotJson,
    DocumentTooDeep,
    /// Not JSON, not what the operation takes, or a counter's overflow.
    ValueInvalid,
    ValueTooDeep,
    /// The counter in the document is outside `i64`.
    NumberTooBig,
    DeltaInvalid,
}
