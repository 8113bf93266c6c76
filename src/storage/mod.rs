//! Where items are kept. Nothing here knows what a command means.

pub mod cold;
pub mod journal;
pub mod log;
pub mod memory;
pub mod stripes;
pub mod twin_file;
