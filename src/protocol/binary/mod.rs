//! The binary dialect: memcached's, and Couchbase's additions to it.

mod cluster;
mod decode;
mod dialect;
mod frames;
mod items;
mod reply;
mod sasl;
mod scan;
mod subdoc;
mod table;
pub mod wire;

pub(super) use dialect::Binary;
