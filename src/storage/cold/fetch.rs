//! Gets the changed items from a checkpoint's caller, a few at a time.

use std::ops::Range;

use super::error::Result;
use super::item;
use crate::model::ItemView;

pub const MAX_FETCH_KEYS: usize = 64;
/// Once this much has been copied, the other keys of the call are asked for again.
const MAX_COPIED_BYTES: usize = 4 << 20;

/// Is given up to 64 keys, and calls back once for each, in order, with its item or with `None` if
/// it is deleted. The callback only copies, so a lock may be held around it.
///
/// Keys that follow several MiB of values are asked for again, and the last answer counts. An error
/// calls the checkpoint off.
pub type Fetch<'a> = dyn FnMut(&[&[u8]], &mut dyn FnMut(Option<ItemView>)) -> Result<()> + 'a;

pub struct Fetcher<'a, 'f> {
    fetch: &'a mut Fetch<'f>,
    copied: Vec<u8>,
    answers: Vec<Option<Range<usize>>>,
}

impl<'a, 'f> Fetcher<'a, 'f> {
    pub fn new(fetch: &'a mut Fetch<'f>) -> Self {
        Fetcher {
            fetch,
            copied: Vec::new(),
            answers: Vec::new(),
        }
    }

    /// Calls `visit` with the position of each key and the stored form of its item.
    pub fn each(
        &mut self,
        keys: &[&[u8]],
        mut visit: impl FnMut(usize, Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        while done < keys.len() {
            self.copied.clear();
            self.answers.clear();
            (self.fetch)(&keys[done..], &mut |found| {
                let start = self.copied.len();
                if start < MAX_COPIED_BYTES {
                    self.answers.push(found.map(|found| {
                        item::encode(found, &mut self.copied);
                        start..self.copied.len()
                    }));
                }
            })?;
            assert!(!self.answers.is_empty(), "a fetch answers every key");
            for answer in self.answers.drain(..) {
                visit(done, answer.map(|range| &self.copied[range]))?;
                done += 1;
            }
        }
        Ok(())
    }
}
