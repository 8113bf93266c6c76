//! The words that every layer shares: keys, commands, and how commands end. No I/O and no state.

mod append;
mod attributes;
mod command;
pub mod duration;
mod event_batch;
pub mod event_key;
mod event_ranges;
mod expiry;
pub mod histogram;
mod hours;
pub mod json;
mod key;
mod keyspace;
pub mod log_time;
mod mutation;
mod outcome;
mod retention;
mod selection;
mod stamp;
pub mod totals;
mod type_summary;

pub use append::{Append, Appended, Events, Landed, Source};
pub use attributes::{Attributes, ItemView};
pub use command::*;
pub use event_batch::{EventBatch, Progress};
pub use event_ranges::{EventRanges, Names, union};
pub use expiry::Expiry;
pub use hours::Hours;
pub use key::{COUNTER_SUFFIX, Key, MAX_KEY_LEN, PARTITIONS, is_counter_key};
pub use keyspace::*;
pub use mutation::{Addition, Cause, ItemChange, KeyspaceChange, Mutation};
pub use outcome::*;
pub use retention::Retention;
pub use selection::Selection;
pub use stamp::Stamp;
pub use type_summary::TypeSummary;
