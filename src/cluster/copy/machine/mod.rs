//! Applying a group's committed entries. Every copy comes to the same items and the same outcomes.
//!
//! `entries` takes one entry, and passes what it holds to `batches` or `schemas`.

mod batches;
mod entries;
mod schemas;
mod state;

pub use state::{Machine, Stop};
