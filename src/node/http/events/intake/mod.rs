//! Taking events in, at `/api/events` (`plain`) and `/v1/logs` (`logs`).
//!
//! A request is whole in memory, and known to be readable, before any of it is stored.

mod body;
mod draft;
pub mod logs;
mod msgpack;
mod order;
mod otlp;
pub mod plain;
mod report;
mod retries;
mod storing;
mod turns;

pub use turns::Intake;
