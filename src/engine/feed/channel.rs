//! The readers of one type, or of all, and what each has yet to take.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tokio::sync::Notify;

use super::page::{Announced, Draft, Page};
use crate::engine::reserve::Reserve;
use crate::storage::log::Lsn;

/// What a page takes besides its bytes.
const PAGE_OVERHEAD: usize = 256;

#[derive(Default)]
pub struct Channel {
    /// As it is spelled in keys.
    pub event_type: Option<Box<[u8]>>,
    /// Notified at the first event of each page.
    pub news: Arc<Notify>,
    draft: Option<Draft>,
    backlogs: BTreeMap<u64, Backlog>,
}

#[derive(Default)]
struct Backlog {
    pages: VecDeque<Page>,
    bytes: usize,
    missed: u64,
}

pub struct Taken {
    /// How many events were dropped before this page, as the reader was too far behind.
    pub missed: u64,
    pub page: Page,
    /// The reader now has every event so far.
    pub is_all: bool,
}

impl Backlog {
    /// The oldest pages make way, so a slow reader stays near the present.
    fn push(&mut self, page: Page, limit: usize) {
        while self.bytes + page.bytes.len() > limit
            && let Some(oldest) = self.pop()
        {
            self.missed += oldest.events;
        }
        self.bytes += page.bytes.len() + PAGE_OVERHEAD;
        self.pages.push_back(page);
    }

    fn pop(&mut self) -> Option<Page> {
        let page = self.pages.pop_front()?;
        self.bytes -= page.bytes.len() + PAGE_OVERHEAD;
        Some(page)
    }
}

/// In each method, `limit` is the most bytes that may wait for one reader.
impl Channel {
    pub fn of(event_type: Option<&[u8]>) -> Channel {
        Channel {
            event_type: event_type.map(Box::from),
            ..Channel::default()
        }
    }

    pub fn join(&mut self, reader: u64, limit: usize) {
        self.seal(limit);
        self.backlogs.insert(reader, Backlog::default());
    }

    /// Returns whether any reader is left.
    pub fn leave(&mut self, reader: u64) -> bool {
        self.backlogs.remove(&reader);
        !self.backlogs.is_empty()
    }

    pub fn has(&self, reader: u64) -> bool {
        self.backlogs.contains_key(&reader)
    }

    pub fn push(&mut self, event: &Announced, lsn: Lsn, reserve: &Arc<Reserve>, limit: usize) {
        if !(self.draft.as_ref()).is_some_and(|draft| draft.has_room_for(event)) {
            self.seal(limit);
            self.draft = Draft::new(reserve.empty_grant());
            self.news.notify_waiters();
        }
        match &mut self.draft {
            Some(draft) => draft.push(event, lsn),
            None => self.backlogs.values_mut().for_each(|it| it.missed += 1),
        }
    }

    pub fn has_news_for(&self, reader: u64) -> bool {
        let backlog = &self.backlogs[&reader];
        self.draft.is_some() || !backlog.pages.is_empty() || backlog.missed > 0
    }

    pub fn take(&mut self, reader: u64, limit: usize) -> Taken {
        if self.backlogs[&reader].pages.is_empty() {
            self.seal(limit);
        }
        let backlog = self.backlogs.get_mut(&reader).expect("it has joined");
        Taken {
            missed: std::mem::take(&mut backlog.missed),
            page: backlog.pop().unwrap_or_default(),
            is_all: backlog.pages.is_empty() && self.draft.is_none(),
        }
    }

    fn seal(&mut self, limit: usize) {
        if let Some(page) = self.draft.take().map(Draft::seal) {
            (self.backlogs.values_mut()).for_each(|backlog| backlog.push(page.clone(), limit));
        }
    }
}
