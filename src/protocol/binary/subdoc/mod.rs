//! Couchbase's two sub-document commands, each of which carries a list of specs.

mod error;
mod look_up;
mod mutate;
mod specs;

pub use look_up::look_up;
pub use mutate::mutate;
