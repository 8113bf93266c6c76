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
    /// A tombstone: commands do not see it, but it can keep extended attributes.
    pub deleted: bool,
}

/// An item, borrowed from wherever it is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ItemView<'a> {
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
    #[serde(with = "serde_bytes")]
    pub value: &'a [u8],
    /// The extended attributes, as one encoded block. Most items have none.
    #[serde(with = "serde_bytes")]
    pub xattrs: &'a [u8],
    pub attributes: Attributes,
}
