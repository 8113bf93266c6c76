//! What a dump holds after its catalog.

use serde::{Deserialize, Serialize};

use crate::protocol::kept::KeptPage;

#[derive(Serialize, Deserialize)]
pub enum Entry {
    Item(Item),
    /// Of the view of that name.
    Kept(String, KeptPage),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub flags: u32,
    /// A Unix time, or `None` for never.
    pub expires: Option<u32>,
    /// The extended attributes as a JSON object, or nothing.
    pub xattrs: Vec<u8>,
    /// It was deleted, and has only its attributes.
    pub is_tombstone: bool,
}
