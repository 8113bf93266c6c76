//! A command about one key.

use serde::{Deserialize, Serialize};

use super::post::Post;
use crate::engine::subdoc::{Patch, Presence, Reading, Spec, Tombstones, XattrSpec};
use crate::model::{Count, Fetch, Invalidate, Store, Ttl};

#[derive(Serialize, Deserialize)]
pub enum Command<'a> {
    Get,
    Inspect,
    Fetch(Fetch),
    Store(#[serde(borrow)] Store<'a>),
    Count(Count),
    Delete(Option<u64>),
    Invalidate(Invalidate),
    Lock(u32),
    Unlock(u64),
    Patch(ValuePatch<'a>),
    Post(#[serde(borrow)] Post<'a>),
    PatchWithXattrs(ValuePatch<'a>, XattrPatch<'a>),
    /// A get that is answered with [`Outcome::Document`].
    Read {
        sees_tombstones: bool,
        tells_time: bool,
    },
}

/// The part of a [`Patch`] that is about the value.
#[derive(Serialize, Deserialize)]
pub struct ValuePatch<'a> {
    #[serde(borrow)]
    specs: Vec<Spec<'a>>,
    presence: Presence,
    ttl: Ttl,
    keep_expiry: bool,
    if_cas: Option<u64>,
}

/// The rest of it, which most patches lack.
#[derive(Serialize, Deserialize)]
pub struct XattrPatch<'a> {
    #[serde(borrow)]
    specs: Vec<XattrSpec<'a>>,
    tombstones: Tombstones,
    flags: Option<u32>,
}

impl From<Reading> for Command<'_> {
    fn from(reading: Reading) -> Self {
        Command::Read {
            sees_tombstones: reading.sees_tombstones,
            tells_time: reading.tells_time,
        }
    }
}

impl<'a> From<Patch<'a>> for Command<'a> {
    fn from(patch: Patch<'a>) -> Command<'a> {
        let value = ValuePatch {
            specs: patch.specs.to_vec(),
            presence: patch.presence,
            ttl: patch.ttl,
            keep_expiry: patch.keep_expiry,
            if_cas: patch.if_cas,
        };
        let (specs, tombstones, flags) =
            (patch.xattr_specs.to_vec(), patch.tombstones, patch.flags);
        match specs.is_empty() && tombstones == Tombstones::default() && flags.is_none() {
            true => Command::Patch(value),
            false => Command::PatchWithXattrs(
                value,
                XattrPatch {
                    specs,
                    tombstones,
                    flags,
                },
            ),
        }
    }
}

impl ValuePatch<'_> {
    pub fn alone(&self) -> Patch<'_> {
        Patch {
            specs: &self.specs,
            presence: self.presence,
            ttl: self.ttl,
            keep_expiry: self.keep_expiry,
            if_cas: self.if_cas,
            ..Patch::default()
        }
    }

    pub fn with<'p>(&'p self, rest: &'p XattrPatch) -> Patch<'p> {
        Patch {
            xattr_specs: &rest.specs,
            tombstones: rest.tombstones,
            flags: rest.flags,
            ..self.alone()
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Keyed<'a> {
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
    pub command: Command<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Reads,
    /// It adds nothing, so it goes through the log even on a full disk: a delete, an unlock, or a
    /// read that the leader cannot answer alone.
    NeedsLog,
    Writes,
}

impl Command<'_> {
    /// Whether it can give an item another CAS and leave it leased.
    pub fn keeps_lease(&self) -> bool {
        matches!(self, Command::Count(_))
            || matches!(self, Command::Store(store) if store.accept_older_cas)
    }

    pub fn effect(&self) -> Effect {
        match self {
            Command::Get | Command::Inspect | Command::Read { .. } => Effect::Reads,
            Command::Fetch(Fetch {
                touch: None, lease, ..
            }) if lease.is_none_or(|it| it.create.or(it.if_expiring_before).is_none()) => {
                Effect::Reads
            }
            Command::Delete(_) | Command::Unlock(_) => Effect::NeedsLog,
            _ => Effect::Writes,
        }
    }
}
