//! What the tests share.

mod packet;
mod pipe;
mod process;

pub use packet::{Packet, REQUEST_MAGIC};
pub use pipe::Pipe;
pub use process::{Tallyd, tallyd};
