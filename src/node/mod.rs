//! One running server: its startup, threads and ports.

pub mod http;
pub mod net;
mod threads;
