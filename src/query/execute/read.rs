//! Reading a bucket: whole, by keys, or through an index.
//!
//! Bytes are copied out under a partition's lock a few hundred items at a time, and parsed after
//! it is released.

use std::ops::Range;

use foldhash::HashSet;

use super::extract::IRREGULAR;
use super::{Flow, Machine, Next, each};
use crate::engine::{Cursor, MAX_PREFETCH};
use crate::model::{Attributes, Key, Refusal};
use crate::query::budget::table_entry;
use crate::query::plan::{Access, Expr, IndexScan};
use crate::query::{Code, Error, Result, Value};
use crate::storage::memory::Item;

/// A larger value is fetched by itself, so that a piece of a scan stays small.
const COPIED_IN_SCAN: usize = 16 << 10;
/// So is every value that would take a piece past this.
const MAX_PIECE: usize = 256 << 10;

/// A bucket, and the variable that its documents go in.
#[derive(Clone, Copy)]
pub struct Reading {
    pub bucket: usize,
    pub document: usize,
}

struct Copied {
    key: Range<usize>,
    /// Where the value ends, unless it was too large.
    end: Option<usize>,
    attributes: Attributes,
}

impl<'p> Machine<'p> {
    pub(super) fn read(
        &mut self,
        reading: Reading,
        access: &Access,
        rows_wanted: Option<usize>,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        if self.half_written == Some(reading.bucket) {
            let message = "another client changed a document, and working it out again would read this statement's own writes";
            return Err(Error::new(Code::WriteFailed, message));
        }
        let flow = match access {
            Access::Scan => self.scan(reading, next),
            Access::Index(scan) => self.scan_index(reading, scan, rows_wanted, next),
            Access::Keys(keys) => self.read_keys(reading, keys, false, next),
            Access::Ids(keys) => self.read_keys(reading, keys, true, next),
        }?;
        // Without this, a bucket that was dropped halfway would seem to be a small one.
        self.handles[reading.bucket].check_bucket()?;
        Ok(flow)
    }

    fn read_keys(
        &mut self,
        reading: Reading,
        keys: &Expr,
        once_each: bool,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let mut held = self.budget.account();
        let keys = self.eval_held(keys, &mut held)?;
        let keys = keys.as_array().unwrap_or(std::slice::from_ref(&keys));
        held.charge(2 * keys.len() * size_of::<&str>())?;
        let mut keys: Vec<_> = keys.iter().filter_map(Value::as_str).collect();
        if once_each {
            self.budget.sort(&mut keys, Ord::cmp)?;
            keys.dedup();
        }
        each(keys.chunks(MAX_PREFETCH), |keys| {
            self.prefetch(reading, keys);
            each(keys, |key| self.visit(reading, key.as_bytes(), next))
        })
    }

    /// Loads a document as it is now, and returns whether there is one.
    pub(super) fn fetch(&mut self, reading: Reading, key: &[u8]) -> Result<bool> {
        let (handle, document) = (
            &mut self.handles[reading.bucket],
            &mut self.documents[reading.document],
        );
        self.budget.work(1)?;
        let Some(key) = Key::new(key) else {
            return Ok(false);
        };
        loop {
            // Room is made outside the lock, and by then the value may have grown again.
            let mut copy = |item: &Item, cas| {
                let len = item.value().len();
                if !document.has_room_for(len) {
                    return Some(len);
                }
                document.copy(
                    item.key(),
                    item.value(),
                    Attributes {
                        cas,
                        ..item.attributes()
                    },
                );
                None
            };
            match handle.blocking(|handle| handle.inspect(key, &mut copy))? {
                None => return Ok(false),
                Some(Some(len)) => document.make_room(len)?,
                Some(None) => break,
            }
        }
        self.budget.work_on(document.bytes.len())?;
        document.parse().map(|()| true)
    }

    fn visit(&mut self, reading: Reading, key: &[u8], next: Next<'_, 'p>) -> Result<Flow> {
        if self.fetch(reading, key)? {
            next(self)
        } else {
            Ok(Flow::Go)
        }
    }

    fn prefetch(&self, reading: Reading, keys: &[impl AsRef<[u8]>]) {
        let keys: Vec<_> = keys
            .iter()
            .filter_map(|key| Key::new(key.as_ref()))
            .collect();
        self.handles[reading.bucket].prefetch(keys.into_iter());
    }

    fn scan(&mut self, reading: Reading, next: Next<'_, 'p>) -> Result<Flow> {
        let (mut bytes, mut copied, mut upcoming) = (Vec::new(), Vec::new(), Vec::new());
        let (mut cursor, mut for_piece) = (Some(Cursor::default()), self.budget.account());
        while let Some(from) = cursor {
            bytes.clear();
            cursor = self.handles[reading.bucket].scan(from, |item, cas| {
                let key = bytes.len()..bytes.len() + item.key().len();
                bytes.extend_from_slice(item.key());
                let len = item.value().len();
                let end = (len <= COPIED_IN_SCAN && bytes.len() + len <= MAX_PIECE).then(|| {
                    bytes.extend_from_slice(item.value());
                    bytes.len()
                });
                copied.push(Copied {
                    key,
                    end,
                    attributes: Attributes {
                        cas,
                        ..item.attributes()
                    },
                });
            });
            upcoming.clear();
            if let Some(next) = cursor {
                self.handles[reading.bucket].foresee(next, &mut upcoming);
            }
            self.budget.work(1 + copied.len())?;
            // A piece has a fixed limit, so it can be charged once its lock is released.
            let piece = bytes.capacity() + copied.capacity() * size_of::<Copied>();
            for_piece.charge(piece - for_piece.bytes())?;
            let flow = each(
                copied.drain(..),
                |Copied {
                     key,
                     end,
                     attributes,
                 }| {
                    // The next piece's cache misses are hidden behind this one's parsing.
                    upcoming.pop().inspect(|hint| hint.prefetch());
                    let Some(end) = end else {
                        return self.visit(reading, &bytes[key], next);
                    };
                    let document = &mut self.documents[reading.document];
                    document.load(&bytes[key.clone()], &bytes[key.end..end], attributes)?;
                    next(self)
                },
            )?;
            if flow == Flow::Stop {
                return Ok(Flow::Stop);
            }
        }
        Ok(Flow::Go)
    }

    fn for_each_key(
        &mut self,
        reading: Reading,
        visit: &mut dyn FnMut(&mut Machine<'p>, &[u8]) -> Result<Flow>,
    ) -> Result<Flow> {
        let mut cursor = Some(Cursor::default());
        while let Some(from) = cursor {
            let mut keys = Vec::new();
            cursor =
                self.handles[reading.bucket].scan(from, |item, _| keys.push(item.key().to_vec()));
            self.budget.work(1 + keys.len())?;
            if each(keys, |key| visit(self, &key))? == Flow::Stop {
                return Ok(Flow::Stop);
            }
        }
        Ok(Flow::Go)
    }

    /// Visits each document once: those that have no regular entries, those in the spans, and
    /// those that moved meanwhile. If too many moved to keep track of, that is all the rest.
    fn scan_index(
        &mut self,
        reading: Reading,
        scan: &IndexScan,
        rows_wanted: Option<usize>,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let (mut watch, backwards) = (scan.index.watch(), scan.ordered == Some(true));
        let mut memory = self.budget.account();
        let mut spans = self.spans(scan, &mut memory)?;
        if backwards {
            self.budget.sort(&mut spans, |a, b| b.end.cmp(&a.end))?;
        }
        let mut seen = HashSet::<Box<[u8]>>::default();
        let mut visit_once = |machine: &mut Machine<'p>, key: &[u8]| {
            if seen.contains(key) {
                return Ok(Flow::Go);
            }
            memory.charge(key.len().next_multiple_of(16) + table_entry::<Box<[u8]>>())?;
            seen.insert(key.into());
            machine.visit(reading, key, next)
        };
        let (mut in_order, mut flow) = (0, Flow::Go);
        let enough = rows_wanted
            .filter(|_| scan.ordered.is_some())
            .unwrap_or(usize::MAX);
        let irregular = vec![IRREGULAR]..vec![IRREGULAR, IRREGULAR, IRREGULAR];
        'spans: for (number, mut span) in [irregular].into_iter().chain(spans).enumerate() {
            loop {
                watch.begin_piece();
                let keys = scan.index.take(&mut span, backwards, MAX_PREFETCH);
                // An entry that is absent can reveal a delete.
                self.handles[reading.bucket]
                    .barrier()
                    .depend_on_everything();
                self.budget.work(1 + keys.len())?;
                if keys.is_empty() {
                    break;
                }
                self.prefetch(reading, &keys);
                for key in keys {
                    let sorted = self.rows_sorted;
                    flow = visit_once(self, &key)?;
                    if number > 0 && self.rows_sorted > sorted && !watch.has_moved(&key) {
                        in_order += self.rows_sorted - sorted;
                    }
                    if flow == Flow::Stop || in_order >= enough {
                        break 'spans;
                    }
                }
            }
        }
        if flow == Flow::Go {
            flow = match watch.finish() {
                Some(moved) => each(moved, |key| visit_once(self, &key))?,
                None => self.for_each_key(reading, &mut visit_once)?,
            };
        }

        if !scan.index.is_ready() {
            return Err(Error::new(
                Code::NoSuchIndex,
                format!("{}: it was dropped meanwhile", Refusal::NoSuchIndex),
            ));
        }
        Ok(flow)
    }
}
