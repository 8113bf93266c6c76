//! The binary dialect.

pub mod wire;
