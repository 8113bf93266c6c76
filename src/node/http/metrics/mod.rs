//! `/metrics`, in Prometheus's text format. It only reads what the hot path counts anyway.

mod cluster;
mod collections;
mod events;
mod page;
mod server;

pub use server::serve;
