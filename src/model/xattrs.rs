//! An item's extended attributes. They are stored as one *block*: a JSON object with a member for
//! each, or no bytes at all if there are none.

use super::json::{Quoted, Reader};

const MAX_NAME_LEN: usize = 15;
/// How long a tombstone is kept after its last change. It is Couchbase's default too.
pub const TOMBSTONE_SECONDS: u32 = 3 * 24 * 60 * 60;

/// What the first character of an attribute's name makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    User,
    /// It outlives the item's deletion.
    System,
    /// It is worked out for each read, and never stored.
    Virtual,
}

impl Kind {
    /// `None` if no attribute can have that name.
    pub fn of(name: &str) -> Option<Kind> {
        match name.as_bytes() {
            name if name.len() > MAX_NAME_LEN || name.contains(&0) => None,
            [b'_', _, ..] => Some(Kind::System),
            [b'$', _, ..] => Some(Kind::Virtual),
            [first, ..] if !first.is_ascii_punctuation() && !first.is_ascii_control() => {
                Some(Kind::User)
            }
            _ => None,
        }
    }
}

/// The names, and the values as JSON text. `None` unless `text` is one object.
fn members(text: &[u8]) -> Option<Vec<(Quoted<'_>, &[u8])>> {
    let (mut reader, mut members) = (Reader::new(text), Vec::new());
    reader.members(|reader, name| {
        members.push((name, reader.raw_value()?));
        Some(())
    })?;
    reader.finish().map(|()| members)
}

/// Whether a client's `text` is an object whose members could all be stored as attributes.
pub fn is_storable(text: &[u8]) -> bool {
    let is_stored =
        |name: Quoted| matches!(Kind::of(&name.text()), Some(Kind::User | Kind::System));
    members(text).is_some_and(|members| members.iter().all(|(name, _)| is_stored(*name)))
}

/// The block as a JSON object, even if it has no attributes.
pub fn as_object(block: &[u8]) -> &[u8] {
    if block.is_empty() { b"{}" } else { block }
}

/// The block for a JSON object.
pub fn from_object(object: Vec<u8>) -> Vec<u8> {
    let mut reader = Reader::new(&object);
    match reader.token("{").and_then(|()| reader.token("}")) {
        Some(()) => Vec::new(),
        None => object,
    }
}

pub fn names(block: &[u8]) -> Vec<String> {
    let members = members(block).into_iter().flatten();
    members.map(|(name, _)| name.text().into_owned()).collect()
}

/// The block that is left of this one when its item is deleted.
pub fn system_part(block: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for (name, value) in members(block).into_iter().flatten() {
        if Kind::of(&name.text()) == Some(Kind::System) {
            kept.push(if kept.is_empty() { b'{' } else { b',' });
            kept.extend([b"\"", name.as_written(), b"\":", value].concat());
        }
    }
    if !kept.is_empty() {
        kept.push(b'}');
    }
    kept
}
