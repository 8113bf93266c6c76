//! Blocking clients of tallyd and memcached, as the subcommands use them.
//!
//! `connection` carries the bytes, `replies` cuts them up, and `login` opens a connection in either
//! protocol. `failover` chooses among the `servers`. Each of the others is a client for one job.

mod binary;
mod buckets;
mod cluster;
mod collections;
mod compaction;
mod connection;
pub mod display;
mod error;
mod failover;
mod items;
mod listing;
mod login;
mod meta;
mod options;
mod pipeline;
mod query;
mod replies;
mod series;
mod servers;
pub mod table;
pub(crate) mod tls;
mod users;

pub use binary::BinaryClient;
pub use buckets::Buckets;
pub use cluster::{ClusterClient, Recovery};
pub use compaction::{Compaction, Progress};
pub use error::{Error, Fault};
pub use failover::with_failover;
pub use items::{ItemReader, StoredItem, meta_can_name};
pub use listing::{ListedKey, Listing};
pub use meta::{Lifetime, MetaClient};
pub use options::{ConnectOptions, Login};
pub use pipeline::Pipeline;
pub use query::{Heard, Tail};
pub use query::{QueryClient, QueryError, StatementError, StatementRequest, Summary};
pub use replies::Reply;
pub use series::SeriesClient;
pub use servers::Servers;
pub use tls::{Trust, TrustError};
pub use users::UserClient;
