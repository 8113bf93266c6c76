//! What the tests share.

mod cluster;
mod cold;
mod memcached;
mod packet;
mod pipe;
mod port;
mod process;
mod seeds;
mod telnet;
mod trio;
mod wait;
mod web;

pub use cluster::{Cluster, SECRET, refusal_of};
pub use cold::{page_out, storage_in};
pub use memcached::Memcached;
pub use packet::{FRAMED_MAGIC, Packet, REQUEST_MAGIC};
pub use pipe::Pipe;
pub use port::free_port;
pub use process::{Tallyd, connect, tallyd};
pub use seeds::{counted_seeds, first_seed};
pub use telnet::Telnet;
pub use trio::Trio;
pub use wait::eventually;
pub use web::Response;
