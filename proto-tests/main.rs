//! Tests that drive tallyd from outside, in one binary so that it is linked once.

mod concurrency;
mod crash;
mod durability;
mod events;
mod events_expiry;
mod model;
mod scripts;
mod server;
mod subdoc;
mod support;
