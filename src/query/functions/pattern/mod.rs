//! LIKE patterns, and regular expressions as Go has them, which are Couchbase's.
//!
//! A search can take time in proportion to the text's length times the pattern's size, so each
//! reports its work to the statement's budget as it goes. What it reports depends only on the
//! pattern and the text, because an index must give a document the same entries every time.

mod alphabet;
mod automaton;
mod cache;
mod class;
mod like;
mod search;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;

pub use cache::{regex, whole_regex};
pub use like::{like, like_literals, like_prefix};
pub use search::Regex;
