//! The console: pages for people, and the same data as JSON. `docs/console.md` describes both.
//!
//! `data` reads the engine into plain structs, which are serialised as they are or drawn by
//! `pages`. Nothing but `query` writes, or counts as a hit or a use of an item.

mod data;
mod link;
mod pages;
mod problem;
mod query;
mod routes;
mod visit;

pub use routes::routes;
