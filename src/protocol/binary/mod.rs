//! The binary dialect: memcached's, and Couchbase's additions to it.

mod collections;
mod decode;
mod dialect;
mod error_map;
mod frames;
mod hello;
mod items;
pub mod map;
mod prefix;
mod push;
mod replicas;
mod reply;
mod sasl;
mod scan;
mod subdoc;
mod table;
pub mod wire;

pub(super) use dialect::Binary;
