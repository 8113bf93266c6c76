//! The encoding of all that nodes send each other and that copies store: `postcard`.

use postcard::experimental::serialized_size;
use serde::{Deserialize, Serialize};

#[inline]
pub fn append(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::to_io(value, out).expect("a vector takes everything");
}

/// Appends the value after its length.
#[inline]
pub fn frame(value: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len() + size_of::<u32>();
    out.resize(start, 0);
    append(value, out);
    let len = (out.len() - start) as u32;
    out[start - size_of::<u32>()..start].copy_from_slice(&len.to_le_bytes());
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    // Counting is cheaper than growing, and the journal keeps entries for a while.
    let mut bytes = Vec::with_capacity(serialized_size(value).unwrap_or_default());
    append(value, &mut bytes);
    bytes
}

/// Takes the next value off `bytes`, which a node of this cluster has encoded and a checksum has
/// covered since. `None` at their end.
#[inline]
pub fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    (!bytes.is_empty()).then(|| {
        let value;
        (value, *bytes) = postcard::take_from_bytes(bytes).expect("encoded at the cluster's level");
        value
    })
}

#[inline]
pub fn decode<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> T {
    take(&mut bytes).expect("not empty")
}
