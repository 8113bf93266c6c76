//! The walks that other nodes have under way on this one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use crate::cluster::catalog::NodeId;
use crate::model::Refusal;

/// Each has a thread.
pub const MAX_CURSORS: usize = 256;
/// A reader that goes closes its cursor. This is for one whose node has died.
const LONGEST_IDLE: Duration = Duration::from_secs(600);
const LONGEST_IDLE_UNHEARD: Duration = Duration::from_secs(10);
const PAGE_BYTES: usize = 256 << 10;
/// A job may find nothing for a long time. Its reader then gets an empty page this often, and so
/// learns which cursor to close if it gives up.
const EMPTY_PAGE_EVERY: Duration = Duration::from_millis(200);

/// With whether it is the last.
type Produced = Result<(Bytes, bool), Refusal>;

/// Where a walk puts what it finds. It runs at most two pages ahead of its reader.
pub struct Pages {
    pub bytes: Vec<u8>,
    /// Is set once the cursor is closed.
    pub is_abandoned: Arc<AtomicBool>,
    reader: mpsc::Sender<Produced>,
}

impl Pages {
    /// To be called between whole values. It blocks while the reader is behind, and fails if that
    /// has gone.
    pub fn turn_if_full(&mut self) -> Result<(), Refusal> {
        if self.bytes.len() >= PAGE_BYTES {
            self.turn()?;
        }
        (!self.reader.is_closed())
            .then_some(())
            .ok_or(Refusal::Interrupted)
    }

    pub fn turn(&mut self) -> Result<(), Refusal> {
        let page = std::mem::take(&mut self.bytes).into();
        (self.reader.blocking_send(Ok((page, false)))).map_err(|_| Refusal::Interrupted)
    }

    pub fn finish(self, outcome: Result<(), Refusal>) {
        let _ = self
            .reader
            .blocking_send(outcome.map(|()| (self.bytes.into(), true)));
    }
}

#[derive(Default)]
pub struct Cursors(Mutex<BTreeMap<u64, Cursor>>);

struct Cursor {
    reader: NodeId,
    /// `None` while a page is awaited.
    pages: Option<mpsc::Receiver<Produced>>,
    used: Instant,
    has_empty_pages: bool,
    is_abandoned: Arc<AtomicBool>,
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Relaxed);
    }
}

impl Cursors {
    pub fn open(&self, reader: NodeId, has_empty_pages: bool) -> Result<(u64, Pages), Refusal> {
        let mut open = self.0.lock();
        if open.len() >= MAX_CURSORS {
            return Err(Refusal::ReserveExhausted);
        }
        // At random, so that one from before a restart is not taken for another.
        let (number, (sender, pages)) = (fastrand::u64(..), mpsc::channel(1));
        let is_abandoned = Arc::new(AtomicBool::new(false));
        open.insert(
            number,
            Cursor {
                reader,
                pages: Some(pages),
                used: Instant::now(),
                has_empty_pages,
                is_abandoned: is_abandoned.clone(),
            },
        );
        Ok((
            number,
            Pages {
                bytes: Vec::new(),
                is_abandoned,
                reader: sender,
            },
        ))
    }

    pub async fn next(&self, number: u64) -> Produced {
        let pages = self
            .0
            .lock()
            .get_mut(&number)
            .and_then(|cursor| Some((cursor.pages.take()?, cursor.has_empty_pages)));
        let (mut pages, has_empty_pages) = pages.ok_or(Refusal::Interrupted)?;
        let page = match has_empty_pages {
            true => (timeout(EMPTY_PAGE_EVERY, pages.recv()).await)
                .unwrap_or(Some(Ok((Bytes::new(), false)))),
            false => pages.recv().await,
        };
        let page = page.unwrap_or(Err(Refusal::Interrupted));
        match (&page, self.0.lock().entry(number)) {
            (Ok((_, false)), cursor) => {
                cursor.and_modify(|it| (it.pages, it.used) = (Some(pages), Instant::now()));
            }
            (_, std::collections::btree_map::Entry::Occupied(ended)) => drop(ended.remove()),
            _ => {}
        }
        page
    }

    pub fn close(&self, number: u64) {
        self.0.lock().remove(&number);
    }

    pub fn close_abandoned(&self, is_heard: impl Fn(NodeId) -> bool) {
        self.0.lock().retain(|_, cursor| {
            cursor.used.elapsed()
                < if is_heard(cursor.reader) {
                    LONGEST_IDLE
                } else {
                    LONGEST_IDLE_UNHEARD
                }
        });
    }
}
