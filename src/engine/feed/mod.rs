//! What becomes of a new event besides being stored: it is counted, and shown to its followers.

mod channel;
mod followers;
mod page;
mod tally;

pub use channel::Taken;
pub use followers::{Allowance, Feed};
pub use page::Announced;
pub use tally::{EventCount, Label, MAX_COUNTED_TYPES, Tally};
