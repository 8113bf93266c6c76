//! The memcached protocols, without I/O: bytes in, bytes out.

pub mod binary;
