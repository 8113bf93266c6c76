//! One running server: its startup, threads and ports.

mod config;
mod http;
pub mod memory;
mod net;
mod running;
mod startup;
mod threads;

pub use config::{ClusterSetup, HttpConfig, NodeConfig, WhenPortTaken};
pub use http::http_paths;
pub use net::{Certificate, ClusterTls, Endpoint};
pub use running::Node;
