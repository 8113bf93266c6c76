//! What the tests share.

mod process;

pub use process::{Tallyd, tallyd};
