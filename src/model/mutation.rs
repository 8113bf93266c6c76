//! The changes that stored state can go through. A command works one out, the log records it, and
//! the engine applies it, whether that is now or during recovery.

use super::totals::Since;
use super::{Attributes, Expiry, ItemView, Retention};

/// A change to one keyspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mutation<'a> {
    Item(ItemChange<'a>),
    Keyspace(KeyspaceChange<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemChange<'a> {
    /// The whole item as it now is.
    Put(ItemView<'a>),
    /// A put that found no item. Expiry writes no record, so this is how a start learns that an
    /// earlier one had lapsed and was not overwritten. It is logged only where a view needs that.
    Create(ItemView<'a>),
    /// New attributes, and more bytes at one end of the value, for the item with the CAS `base`.
    /// The flags stay as they are.
    Amend {
        key: &'a [u8],
        base: u64,
        attributes: Attributes,
        addition: Addition<'a>,
    },
    Delete {
        key: &'a [u8],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addition<'a> {
    Nothing,
    Before(&'a [u8]),
    After(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyspaceChange<'a> {
    /// Gives the keyspace its name: a bucket's, or a collection's path. Saying so again changes nothing.
    Define {
        bucket: &'a str,
    },
    /// The encoded [`Manifests`](super::Manifests) of all buckets, in place of any earlier.
    Manifests(&'a [u8]),
    Drop,
    /// The most bytes of keys and values that it may hold.
    Quota(Option<u64>),
    Retention(Retention),
    /// Its cold files hold all that it had before this segment of the log. It changes nothing, but
    /// lets a start notice that those files are gone.
    Stored {
        segment: u64,
    },
    /// Starts a new generation, which has no items and no index entries. It also calls off a
    /// delayed flush.
    Flush,
    /// Takes the place of any other delayed flush. [`Expiry::NEVER`] only calls that off.
    FlushAt(Expiry),
    DefineIndex {
        /// Never used for another index of the keyspace.
        id: u64,
        name: &'a str,
        definition: &'a str,
    },
    DropIndex {
        name: &'a str,
    },
    /// Saying so again changes only `since`.
    DefineView {
        /// Never used for another view or index of the keyspace.
        id: u64,
        name: &'a str,
        definition: &'a str,
        since: Since,
    },
    DropView {
        id: u64,
    },
    /// Adds [`Groups`](super::totals::Groups) from elsewhere to those that a view has kept.
    Keep {
        id: u64,
        groups: &'a [u8],
    },
}

/// Why an item went although no command removed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Expiry,
    Eviction,
}

impl<'a> ItemChange<'a> {
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        match *self {
            ItemChange::Put(ItemView { key, .. })
            | ItemChange::Create(ItemView { key, .. })
            | ItemChange::Amend { key, .. }
            | ItemChange::Delete { key } => key,
        }
    }
}
