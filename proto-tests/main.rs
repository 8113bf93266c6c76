//! Tests that drive tallyd from outside, in one binary so that it is linked once.

mod events;
mod events_expiry;
mod server;
mod support;
