//! What can go wrong with one operation on a document.

use serde::{Deserialize, Serialize};

/// Why one operation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    UnknownVirtual,
    /// It names no field of `$document`.
    UnknownMacro,
    ValueOnTombstone,
}
