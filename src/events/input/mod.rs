//! From bytes to events, with no I/O: where each record ends, and which series it belongs to.

mod fields;
mod scan;
mod skip;
mod split;
mod time;

pub use fields::{Classifier, TypeSource};
pub use split::{Position, Splitter};
pub use time::parse_zone;

/// The largest record, in bytes: the server's default limit for a value.
pub const MAX_RECORD_LEN: usize = 20 << 20;
/// The most objects and arrays open at once in a record.
pub const MAX_DEPTH: u32 = 128;

/// Users' text for a message: quoted, escaped and kept short.
fn quote(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
