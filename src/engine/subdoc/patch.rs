//! The commands that read and change parts of a document.

use serde::{Deserialize, Serialize};

use super::mutate::{Failure, Spec};
use super::virtuals::Macro;
use crate::engine::reserve::Exhausted;
use crate::model::{Changed, ItemView, Ttl};

/// What a look-up does with the item that it is lent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// It looks inside the value, which takes far longer than copying it.
    pub parses_value: bool,
    pub parses_xattrs: bool,
    pub sees_tombstones: bool,
    /// It passes on the time that it is given, so that must not be behind.
    pub tells_time: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Patch<'a> {
    /// They are numbered before `specs`. Each path starts with an attribute's name.
    pub xattr_specs: &'a [XattrSpec<'a>],
    pub specs: &'a [Spec<'a>],
    pub presence: Presence,
    pub tombstones: Tombstones,
    /// In place of the item's own.
    pub flags: Option<u32>,
    pub ttl: Ttl,
    /// Use `ttl` only for a new item.
    pub keep_expiry: bool,
    pub if_cas: Option<u64>,
}

impl Patch<'_> {
    /// Whether a macro stands for the stamp, which is known only under the partition's lock.
    pub fn names_its_stamp(&self) -> bool {
        let mut macros = self.xattr_specs.iter().filter_map(XattrSpec::as_macro);
        macros.any(|it| matches!(it, Macro::Cas | Macro::SequenceNumber))
    }

    /// Whether it works on a tombstone: the one that it has found, or a new one.
    pub fn leaves_tombstone(&self, old: Option<ItemView>) -> bool {
        old.map_or(self.tombstones.is_created, |old| old.attributes.deleted)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct XattrSpec<'a> {
    #[serde(borrow)]
    pub spec: Spec<'a>,
    /// Its value is the name of a [`Macro`].
    pub is_macro: bool,
}

impl<'a> XattrSpec<'a> {
    pub(super) fn as_macro(&self) -> Option<Macro<'a>> {
        Macro::parse(self.spec.value).filter(|_| self.is_macro)
    }
}

/// Whether the document has to be there already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Presence {
    #[default]
    Required,
    Optional,
    Forbidden,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tombstones {
    /// A tombstone counts as a document that is there, and stays a tombstone.
    pub is_seen: bool,
    /// If there is no document, a tombstone is made instead of one.
    pub is_created: bool,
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
    pub was_on_tombstone: bool,
}
