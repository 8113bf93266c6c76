//! The options of the server and the subcommands, and the kinds of value that they take.

pub mod access;
mod bucket;
pub mod cluster;
pub mod connect;
pub mod environment;
pub mod period;
mod server;
pub mod size;

pub use crate::model::duration;
pub use bucket::{any_path, bucket_name, collection_path, scope_path};
pub use server::{DEFAULT_DATA_DIR, EVERY_ADDRESS, Options};
