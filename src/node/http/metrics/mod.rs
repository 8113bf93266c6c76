//! `/metrics`, in Prometheus's text format. It only reads what the hot path counts anyway.

mod cluster;
mod collections;
mod events;
mod page;
mod server;
mod views;

pub use server::serve;
