//! Commands on their way to a group, and outcomes on their way back.
//!
//! A [`Command`] with its key is [`Keyed`]. One connection's for one group make a [`Part`], one
//! node's parts a [`Batch`], and the batches that reach the leader together a [`Proposal`].
//!
//! All of these are stored, by position. A new kind goes at the end of its `enum`, and is used only
//! once the cluster's [`Level`](super::catalog::Level) has it.

mod codec;
mod entry;
mod item;
mod outcome;
mod post;

pub use codec::{append, decode, encode, frame, take};
pub use entry::{Applied, Batch, Motion, Part, Proposal, SMALL_ENTRY, Task};
pub use item::{Command, Effect, Keyed, ValuePatch, XattrPatch};
pub use outcome::{Found, LARGE_VALUE, Outcome, Outcomes, PART_OUTCOMES};
pub use post::{Delivery, Label, Numbered, Post, Serial};
