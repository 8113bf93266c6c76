//! From bytes to events, with no I/O: where each record ends, and which series it belongs to.
//!
//! A [`Decoder`] does it all, in any format. For JSON alone, a [`Splitter`] and a [`Classifier`] do.

mod bookmark;
mod buffer;
mod csv;
mod decoder;
mod fields;
mod filer;
mod flaw;
mod format;
mod limits;
mod line;
mod object;
mod quote;
mod scan;
mod skip;
mod split;
#[cfg(test)]
mod tests;
mod unpack;

pub use crate::model::log_time::parse_zone;
pub use bookmark::Bookmark;
pub use buffer::Position;
pub use decoder::Decoder;
pub use fields::{Classifier, TypeSource};
pub use filer::{Decoded, Options, UNPARSED_TYPE};
pub use format::Format;
pub use split::Splitter;
pub use unpack::{as_utf8, decompressed};
