//! What the reader tells the thread that stores.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};

use super::place::Place;
use crate::events::input::Position;
use crate::events::writer::Batch;
use crate::model::Source;

/// How many updates the reader may be ahead.
const MAX_QUEUED: usize = 2;

pub enum Update {
    Records(Box<Records>),
    Notice(String),
    /// A file cannot be read, or no further. The run goes on.
    Failure(String),
    /// The file of this source is no more, so its place can go.
    Gone(Source),
}

/// What one stretch of a file holds.
pub struct Records {
    pub name: String,
    pub batch: Batch<Position>,
    /// The first and the last event, if there are any.
    pub span: Option<(Position, Position)>,
    /// How many of the events are lines that did not parse.
    pub unparsed: u64,
    pub rejected: Vec<(Position, String)>,
    /// Those that were rejected besides, and are not to be listed.
    pub unlisted: u64,
    /// The place to save before the batch is sent, and the one that holds once it is stored.
    pub places: Option<[Place; 2]>,
}

#[derive(Clone)]
pub struct Sink {
    updates: SyncSender<Update>,
    is_stopping: Arc<AtomicBool>,
}

impl Sink {
    /// Once `is_stopping` is set, the reader hands over what it has read, and ends.
    pub fn new(is_stopping: Arc<AtomicBool>) -> (Sink, Receiver<Update>) {
        let (updates, receiver) = mpsc::sync_channel(MAX_QUEUED);
        let sink = Sink {
            updates,
            is_stopping,
        };
        (sink, receiver)
    }

    pub(super) fn send(&self, update: Update) {
        if self.updates.send(update).is_err() {
            self.is_stopping.store(true, Relaxed);
        }
    }

    pub(super) fn cannot_read(&self, name: &str, error: &io::Error) {
        if !self.is_stopping() {
            self.send(Update::Failure(format!("cannot read {name}: {error}")));
        }
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }
}
