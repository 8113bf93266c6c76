//! The formats that have one record on each line. Each `convert` adds the line's fields to an object.

pub mod access;
pub mod logfmt;
mod split;
pub mod syslog;
pub mod text;

pub use split::Lines;
