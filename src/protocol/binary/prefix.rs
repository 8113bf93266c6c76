//! The collection's id with which a client that has agreed to collections starts each key.

use super::table::{Command, Row};
use super::wire::Header;
use crate::model::{CollectionId, Key, MAX_KEY_LEN};

const MAX_PREFIX_LEN: usize = 5;

/// As [`Row::fits`], for a key that only its prefix makes too long.
#[cold]
pub fn fits(row: &Row, header: Header, value_len: usize) -> bool {
    let key_len = MAX_KEY_LEN as u16;
    matches!(row.command, Command::OnItem(_))
        && (MAX_KEY_LEN..=MAX_KEY_LEN + MAX_PREFIX_LEN).contains(&header.key_len.into())
        && row.fits(&Header { key_len, ..header }, value_len)
}

/// The id is in LEB128, in its shortest form.
pub fn split(key: &[u8]) -> Option<(CollectionId, &[u8])> {
    let last = (key.iter().take(MAX_PREFIX_LEN)).position(|byte| byte & 0x80 == 0)?;
    let (prefix, rest) = key.split_at(last + 1);
    let id = (prefix.iter().rev()).fold(0, |id, byte| id << 7 | u64::from(byte & 0x7f));
    let is_shortest = last == 0 || prefix[last] != 0;
    Some((id.try_into().ok().filter(|_| is_shortest)?, rest))
}

pub fn without_prefix(key: &[u8]) -> Option<Key<'_>> {
    Key::new(split(key)?.1)
}
