//! The words that every layer shares: keys, commands, and how commands end. No I/O and no state.

mod attributes;
mod command;
pub mod event_key;
mod expiry;
pub mod histogram;
pub mod json;
mod key;
mod keyspace;
mod mutation;
mod outcome;
mod selection;
mod stamp;

pub use attributes::{Attributes, ItemView};
pub use command::*;
pub use expiry::Expiry;
pub use key::{COUNTER_SUFFIX, Key, MAX_KEY_LEN, PARTITIONS, is_counter_key};
pub use keyspace::{DEFAULT_BUCKET, MAX_BUCKETS, MAX_INDEXES, is_copy_name};
pub use mutation::{Addition, Cause, ItemChange, KeyspaceChange, Mutation};
pub use outcome::*;
pub use selection::Selection;
pub use stamp::Stamp;
