//! What a dump holds after its catalog.

use serde::{Deserialize, Serialize};

use crate::protocol::kept::KeptPage;

#[derive(Serialize, Deserialize)]
pub enum Entry {
    Item(Item),
    /// Of the view of that name.
    Kept(String, KeptPage),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub flags: u32,
    /// A Unix time, or `None` for never.
    pub expires: Option<u32>,
}
