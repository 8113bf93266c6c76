//! What the tests share.

mod packet;
mod pipe;
mod process;
mod telnet;
mod wait;

pub use packet::{Packet, REQUEST_MAGIC};
pub use pipe::Pipe;
pub use process::{Tallyd, tallyd};
pub use telnet::Telnet;
pub use wait::eventually;
