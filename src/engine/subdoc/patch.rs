//! The command that changes parts of a document.

use super::mutation::Spec;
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Required,
    Optional,
    Forbidden,
}

pub struct Patched {
    pub change: Changed,
    /// The index of each spec that is a counter, and its new value.
    pub counters: Vec<(usize, i64)>,
}
