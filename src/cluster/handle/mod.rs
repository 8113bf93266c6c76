//! A client's way to the data. On a single node it is the engine's own handle and adds nothing. On a
//! cluster each command goes to its group's leader.

mod access;
mod admin;
mod audit;
mod batch;
mod collections;
mod database;
mod events;
mod follow;
mod items;
mod replicas;
mod routing;
mod scans;
mod state;
mod views;
mod window;

pub use admin::IndexInfo;
pub use batch::{Write, Written};
pub use database::{Database, by_bucket};
pub use replicas::Observed;
pub use scans::{FirstKeys, Scan};
pub use state::Handle;
pub use views::ViewInfo;
