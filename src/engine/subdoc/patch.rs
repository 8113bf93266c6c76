//! The command that changes parts of a document.

use serde::{Deserialize, Serialize};

use super::mutate::{Failure, Spec};
use crate::engine::reserve::Exhausted;
use crate::model::{Changed, Ttl};

#[derive(Clone, Copy, Debug)]
pub struct Patch<'a> {
    pub specs: &'a [Spec<'a>],
    pub presence: Presence,
    pub ttl: Ttl,
    /// Use `ttl` only for a new item.
    pub keep_expiry: bool,
    pub if_cas: Option<u64>,
}

/// Whether the document has to be there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Presence {
    Required,
    Optional,
    Forbidden,
}

/// Why a patch changed nothing, besides the refusals that any write can meet.
#[derive(Clone, Copy, Debug)]
pub enum PatchError {
    Spec(Failure),
    /// There is no memory for a working copy of the document.
    NoRoom(Exhausted),
}

#[derive(Serialize, Deserialize)]
pub struct Patched {
    pub change: Changed,
    /// The index of each spec that is a counter, and its new value.
    pub counters: Vec<(usize, i64)>,
}
