//! The only code that knows `openraft`, which does the elections, replication and changes of members.

mod applier;
mod group;
mod intake;
mod letters;
mod log;
mod network;
mod types;

pub use applier::{Applier, Cargo};
pub use group::{Group, Standing, Surroundings, refound};
pub use letters::{Courier, Letter, Receipt};
pub use log::GroupLog;
pub use types::{Types, first_position};
