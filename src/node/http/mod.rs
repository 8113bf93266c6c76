//! The HTTP port.

mod buckets;
mod connection;
mod console;
mod events;
mod form;
mod guard;
mod guarded;
mod login;
mod management;
mod metrics;
mod port;
mod query;
mod routes;
mod site;
mod slots;
mod wire;

pub use port::{HttpPort, MAX_CONNECTIONS};
pub use routes::http_paths;
