//! What a client can ask for.
//!
//! A command is plain data. Its effect is a function of that data, the stored item and the time
//! that its handle last read.

mod admin;
mod count;
mod handle;
mod lock;
mod read;
mod scan;
mod subdoc;
mod write;

pub use admin::Admin;
pub use handle::Handle;
pub use scan::Cursor;
