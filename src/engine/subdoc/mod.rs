//! Reading and changing parts of a JSON document, as functions on its bytes.
//!
//! A document is validated once. Each operation then finds its path in one pass over the text, and
//! a change splices validated text in, so every other byte stays and the result is valid too.

mod fault;
mod limits;
mod lookup;
mod mutate;
mod patch;
mod path;
mod revise;
mod text;
mod virtuals;

pub use fault::Fault;
pub use limits::{MAX_ANSWERS_EXCESS, MAX_DEPTH, MAX_LOCKED_WORK, MAX_PATH_LEN, MAX_SPECS};
pub use lookup::{Document, Lookup};
pub use mutate::{Draft, Edited, Failure, Mutated, Operation, Spec, mutate};
pub use patch::{Patch, PatchError, Patched, Presence, Reading, Tombstones, XattrSpec};
pub use revise::{Revised, Revision, revision_size};
pub use virtuals::{Macro, Virtual, attribute_name};
