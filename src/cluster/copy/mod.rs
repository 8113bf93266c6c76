//! One group's state on one node. Nothing here knows of Raft or the network.
//!
//! A copy is a *set* of the engine's keyspaces, one for each bucket, and some *notes*: items in a
//! keyspace that all copies share. They say how far it has got, and hold all else that an outcome
//! depends on. Effects and notes go into one section of the engine's log, so a crash keeps both or
//! neither.

mod inbox;
mod machine;
mod notes;
mod outbox;
mod post;
mod published;
mod run;
mod seeding;
mod shelf;
mod transfer;

pub use machine::{Machine, Stop};
pub use outbox::Parcel;
pub use published::Published;
pub use seeding::Founder;
pub use shelf::Shelf;
pub use transfer::{Piece, Source, Staging};
