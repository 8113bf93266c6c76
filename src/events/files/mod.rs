//! Reads files and pipes into batches of events: once, or from a saved place and through rotation.
//!
//! The reader runs ahead of the server on a thread of its own, and hands its work to a [`Sink`].

mod complaints;
mod fingerprint;
mod log_file;
mod name;
mod once;
mod place;
mod reading;
mod rotation;
mod sink;
mod tracker;

use std::path::PathBuf;

use encoding_rs::Encoding;

use super::input::Options;
pub use once::{STDIN, read_once};
pub use place::{Place, SavedPlaces};
pub use sink::{Records, Sink, Update};
pub use tracker::Tracker;

/// A file that the user named, and how to read it.
pub struct Input {
    pub path: PathBuf,
    /// `None` for UTF-8, or whatever a byte order mark says.
    pub encoding: Option<&'static Encoding>,
    pub options: Options,
}
