//! What an item has besides its key and value.

use super::Expiry;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    pub cas: u64,
    pub flags: u32,
    pub expiry: Expiry,
    /// Invalidated through the meta protocol, but still served.
    pub stale: bool,
}
