//! What each subcommand does and prints.

pub mod bucket;
pub mod check;
pub mod cluster;
pub mod collection;
pub mod compact;
pub mod counts;
pub mod demo;
pub mod dump;
pub mod health;
pub mod ingest;
pub mod last;
pub mod memcached;
pub mod query;
pub mod restore;
pub mod serve;
pub mod tail;
pub mod types;
pub mod user;
