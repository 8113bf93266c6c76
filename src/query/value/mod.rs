//! SQL++ values: JSON's, plus MISSING and binary. They are immutable and cheap to clone.

mod exact;
mod fields;
mod json;
mod order;
mod rewrite;
mod types;

pub use fields::read_fields;
pub use json::{INLINE_TEXT, MAX_NESTING};
pub use rewrite::rewrite;
pub use types::*;
