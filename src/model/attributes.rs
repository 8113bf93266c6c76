//! What an item has besides its key and value.

use serde::{Deserialize, Serialize};

use super::Expiry;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes {
    pub cas: u64,
    pub flags: u32,
    pub expiry: Expiry,
    /// Invalidated through the meta protocol, but still served.
    pub stale: bool,
    /// A tombstone. One that keeps extended attributes is seen by the sub-document commands that ask
    /// for it, and is purged at its expiry. No other command sees any.
    pub deleted: bool,
}

/// An item, borrowed from wherever it is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ItemView<'a> {
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
    #[serde(with = "serde_bytes")]
    pub value: &'a [u8],
    /// The [extended attributes](super::xattrs), as one block. Most items have none.
    #[serde(with = "serde_bytes")]
    pub xattrs: &'a [u8],
    pub attributes: Attributes,
}

impl ItemView<'_> {
    #[inline(always)]
    pub fn weight(&self) -> Weight {
        let len = self.key.len() + self.value.len();
        Weight::new(self.attributes.deleted, len, self.xattrs.len())
    }
}

/// What one key adds to its bucket's totals.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    pub is_item: bool,
    /// Of its key, value and extended attributes. A quota limits their sum.
    pub bytes: usize,
}

impl Weight {
    /// A tombstone weighs something only if it keeps extended attributes.
    #[inline(always)]
    pub fn new(is_tombstone: bool, key_and_value_len: usize, xattrs_len: usize) -> Weight {
        let is_kept = !is_tombstone || xattrs_len > 0;
        Weight {
            is_item: !is_tombstone,
            bytes: usize::from(is_kept) * (key_and_value_len + xattrs_len),
        }
    }
}
