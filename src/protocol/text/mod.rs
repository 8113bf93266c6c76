//! The text dialect. Meta commands share its connections and its framing.

mod admin;
mod cluster;
mod collections;
mod decode;
mod dialect;
mod items;
mod line_checks;
mod listing;
mod meta;
mod reply;
mod request;
mod series;
mod table;
mod users;
mod words;

pub(super) use dialect::Text;
