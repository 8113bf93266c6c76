//! The stored form of an item that has a tree entry to itself.

use bytes::{Buf, BufMut};

use super::varint;
use crate::model::{Attributes, Expiry, ItemView};

// The first byte. Its other bits are kept for later formats.
const STALE: u8 = 1;
const DELETED: u8 = 2;
const HAS_FLAGS: u8 = 4;
const HAS_EXPIRY: u8 = 8;
const HAS_XATTRS: u8 = 16;
const KNOWN: u8 = STALE | DELETED | HAS_FLAGS | HAS_EXPIRY | HAS_XATTRS;

/// The attributes that are one bit each.
pub fn marks(attributes: Attributes) -> u8 {
    u8::from(attributes.stale) * STALE + u8::from(attributes.deleted) * DELETED
}

pub fn set_marks(attributes: &mut Attributes, marks: u8) {
    attributes.stale = marks & STALE != 0;
    attributes.deleted = marks & DELETED != 0;
}

/// Appends all but the key.
pub fn encode(item: ItemView, out: &mut Vec<u8>) {
    let (attributes, start) = (item.attributes, out.len());
    out.put_u8(marks(attributes));
    out.put_u64_le(attributes.cas);
    if attributes.flags != 0 {
        out[start] |= HAS_FLAGS;
        out.put_u32_le(attributes.flags);
    }
    if let Some(time) = attributes.expiry.unix_time() {
        out[start] |= HAS_EXPIRY;
        out.put_u32_le(time);
    }
    if !item.xattrs.is_empty() {
        out[start] |= HAS_XATTRS;
        varint::put_bytes(out, item.xattrs);
    }
    out.extend_from_slice(item.value);
}

pub fn decode<'a>(key: &'a [u8], mut stored: &'a [u8]) -> Option<ItemView<'a>> {
    let format = stored.try_get_u8().ok().filter(|bits| bits & !KNOWN == 0)?;
    let mut item = ItemView {
        key,
        ..ItemView::default()
    };
    set_marks(&mut item.attributes, format);
    item.attributes.cas = stored.try_get_u64_le().ok()?;
    if format & HAS_FLAGS != 0 {
        item.attributes.flags = stored.try_get_u32_le().ok()?;
    }
    if format & HAS_EXPIRY != 0 {
        item.attributes.expiry = Expiry(stored.try_get_u32_le().ok()?);
    }
    if format & HAS_XATTRS != 0 {
        item.xattrs = varint::take_bytes(&mut stored)?;
    }
    item.value = stored;
    Some(item)
}

pub fn expiry(stored: &[u8]) -> Option<Expiry> {
    decode(&[], stored).map(|item| item.attributes.expiry)
}
