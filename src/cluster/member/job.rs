//! Work that a layer above runs on one copy. The cluster carries its order and its records as bytes.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;

use super::cursors::Pages;
use crate::engine::{Engine, Handle, Keyspace};
use crate::model::Refusal;

/// The first page is small, for a reader that wants few records, and they double from there.
const FIRST_PAGE: usize = 2 << 10;
/// A record that would take a page past this goes on in the next.
const LARGEST_PAGE: usize = 64 << 10;

/// Must return at once, and run the job where it may block.
pub type StartJob = Box<dyn Fn(Job) + Send + Sync>;

pub struct Job {
    pub order: Bytes,
    pub engine: Arc<Engine>,
    /// In the copy's part of the bucket, as of the group's time.
    pub handle: Handle,
    pub records: Records,
}

/// Where a job writes. If it is dropped before [`Records::finish`], the reader's walk fails.
pub struct Records {
    pages: Pages,
    keyspace: Keyspace,
    /// A page is sent at the first end of a record past this.
    page_len: usize,
    is_cut: bool,
}

/// Some records. If it `is_cut`, the last goes on in the next piece.
pub struct Piece {
    pub bytes: Bytes,
    pub is_cut: bool,
}

impl Piece {
    /// `None` for the empty page that only says that the job is still running.
    pub(super) fn of(mut page: Bytes) -> Option<Piece> {
        let is_cut = *page.last()? != 0;
        page.truncate(page.len() - 1);
        let bytes = page;
        Some(Piece { bytes, is_cut })
    }
}

impl Records {
    /// The most that is held for the reader: a page that is growing, and two that wait.
    pub const FOOTPRINT: usize = 4 * LARGEST_PAGE;

    pub(super) fn new(pages: Pages, keyspace: Keyspace) -> Records {
        Records {
            pages,
            keyspace,
            page_len: FIRST_PAGE,
            is_cut: false,
        }
    }

    /// Is set once the reader has gone.
    pub fn abandoned(&self) -> Arc<AtomicBool> {
        self.pages.is_abandoned.clone()
    }

    /// Like a write, it blocks while the reader is behind, and fails if that has gone.
    pub fn end_record(&mut self) -> io::Result<()> {
        match self.is_cut || self.pages.bytes.len() >= self.page_len {
            true => self.turn(false),
            false => Ok(()),
        }
    }

    pub fn finish(mut self) {
        self.pages.bytes.push(false.into());
        let outcome = self.check_copy();
        self.pages.finish(outcome);
    }

    fn turn(&mut self, is_cut: bool) -> io::Result<()> {
        self.check_copy().map_err(io::Error::other)?;
        self.pages.bytes.push(is_cut.into());
        (self.is_cut, self.page_len) = (is_cut, (2 * self.page_len).min(LARGEST_PAGE * 3 / 4));
        self.pages.turn().map_err(io::Error::other)
    }

    /// A keyspace that went meanwhile has seemed to end early.
    fn check_copy(&self) -> Result<(), Refusal> {
        (!self.keyspace.is_dropped())
            .then_some(())
            .ok_or(Refusal::Interrupted)
    }
}

impl io::Write for Records {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The last byte of a page says whether it is cut.
        let room = |pages: &Pages| LARGEST_PAGE - 1 - pages.bytes.len();
        if room(&self.pages) == 0 {
            self.turn(true)?;
        }
        let len = bytes.len().min(room(&self.pages));
        self.pages.bytes.extend_from_slice(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
