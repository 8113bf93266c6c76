//! From bytes to events, with no I/O: where each record ends, and which series it belongs to.

mod fields;
mod limits;
mod quote;
mod scan;
mod skip;
mod split;
mod time;

pub use fields::{Classifier, TypeSource};
pub use split::{Position, Splitter};
pub use time::parse_zone;
