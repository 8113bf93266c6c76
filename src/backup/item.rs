//! An item, as a dump holds it.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub flags: u32,
    /// A Unix time, or `None` for never.
    pub expires: Option<u32>,
}
