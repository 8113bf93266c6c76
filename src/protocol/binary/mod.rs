//! The binary dialect: memcached's, and Couchbase's additions to it.

mod collections;
mod decode;
mod dialect;
mod frames;
mod hello;
mod items;
mod map;
mod push;
mod replicas;
mod reply;
mod sasl;
mod scan;
mod subdoc;
mod table;
pub mod wire;

pub(super) use dialect::Binary;
