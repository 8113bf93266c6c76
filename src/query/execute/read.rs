//! Reading a bucket: whole, by keys, or through an index.
//!
//! Bytes are copied out under a partition's lock a few hundred items at a time, and parsed after
//! it is released.

use std::cell::Cell;
use std::ops::Range;

use foldhash::HashSet;

use super::budget::Account;
use super::extract::IRREGULAR;
use super::{Flow, Machine, Next, each};
use crate::engine::{Cursor, MAX_PREFETCH};
use crate::model::{Attributes, Key, Refusal};
use crate::query::plan::{Access, Expr, IndexScan};
use crate::query::{Code, Error, Result, Value};

/// A larger value is fetched by itself, so that a piece of a scan stays small.
const COPIED_IN_SCAN: usize = 16 << 10;

/// How far a sort with a limit has got.
#[derive(Default)]
pub struct Progress {
    pub sorted: Cell<usize>,
    /// How many rows are enough, if they came in order.
    pub enough: Option<usize>,
}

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
        progress: &Progress,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        if self.half_written == Some(reading.bucket) {
            let message = "another client changed a document, and working it out again would read this statement's own writes";
            return Err(Error::new(Code::WriteFailed, message));
        }
        let flow = match access {
            Access::Scan => self.scan(reading, next),
            Access::Index(scan) => self.scan_index(reading, scan, progress, next),
            Access::Keys(keys) => self.read_keys(reading, keys, false, next),
            Access::Ids(keys) => self.read_keys(reading, keys, true, next),
        }?;
        // Or a bucket dropped halfway would pass for a small one.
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
        let keys = self.eval(keys)?;
        let keys = keys.as_array().unwrap_or(std::slice::from_ref(&keys));
        let mut keys: Vec<_> = keys.iter().filter_map(Value::as_str).collect();
        if once_each {
            keys.sort_unstable();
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
            &self.handles[reading.bucket],
            &mut self.documents[reading.document],
        );
        let load = |key| {
            handle.inspect(key, |item, cas| {
                document.load(
                    item.key(),
                    item.value(),
                    Attributes {
                        cas,
                        ..item.attributes()
                    },
                )
            })
        };
        let found = Key::new(key).and_then(load).is_some();
        if found {
            document.parse(&self.layout.documents[reading.document]);
        }
        self.budget.work_on(document.bytes.len())?;
        self.budget.work(1).map(|()| found)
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
        let mut cursor = Some(Cursor::default());
        while let Some(from) = cursor {
            bytes.clear();
            cursor = self.handles[reading.bucket].scan(from, |item, cas| {
                let key = bytes.len()..bytes.len() + item.key().len();
                bytes.extend_from_slice(item.key());
                let end = (item.value().len() <= COPIED_IN_SCAN).then(|| {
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
                    document.load(&bytes[key.clone()], &bytes[key.end..end], attributes);
                    document.parse(&self.layout.documents[reading.document]);
                    next(self)
                },
            )?;
            if flow == Flow::Stop {
                return Ok(Flow::Stop);
            }
        }
        Ok(Flow::Go)
    }

    /// Visits each document once: those that have no regular entries, those in the spans, and
    /// those that moved meanwhile.
    fn scan_index(
        &mut self,
        reading: Reading,
        scan: &IndexScan,
        progress: &Progress,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let (watch, backwards) = (scan.index.watch(), scan.ordered == Some(true));
        let mut spans = self.spans(scan)?;
        if backwards {
            spans.sort_by(|a, b| b.end.cmp(&a.end));
        }
        let (mut seen, mut account) = (HashSet::default(), Account::default());
        let mut visit_once = |machine: &mut Machine<'p>, key: Vec<u8>| {
            if seen.contains(&key) {
                return Ok(Flow::Go);
            }
            account.charge(&mut machine.budget, key.len() + 2 * size_of_val(&key))?;
            let flow = machine.visit(reading, &key, next);
            seen.insert(key);
            flow
        };
        let (mut in_order, mut flow) = (0, Flow::Go);
        let enough = progress
            .enough
            .filter(|_| scan.ordered.is_some())
            .unwrap_or(usize::MAX);
        let irregular = vec![IRREGULAR]..vec![IRREGULAR, IRREGULAR, IRREGULAR];
        'spans: for (number, mut span) in [irregular].into_iter().chain(spans).enumerate() {
            loop {
                let keys = scan.index.take(&mut span, backwards, MAX_PREFETCH);
                // An entry that is absent can reveal a delete.
                self.handles[reading.bucket].depend_on_everything();
                self.budget.work(1)?;
                if keys.is_empty() {
                    break;
                }
                self.prefetch(reading, &keys);
                for key in keys {
                    let sorted = progress.sorted.get();
                    flow = visit_once(self, key.clone())?;
                    if number > 0 && progress.sorted.get() > sorted && !watch.has_moved(&key) {
                        in_order += progress.sorted.get() - sorted;
                    }
                    if flow == Flow::Stop || in_order >= enough {
                        break 'spans;
                    }
                }
            }
        }
        if flow == Flow::Go {
            flow = each(watch.finish(), |key| visit_once(self, key.into()))?;
        }
        account.close(&mut self.budget);
        if !scan.index.is_ready() {
            return Err(Error::new(
                Code::NoSuchIndex,
                format!("{}: it was dropped meanwhile", Refusal::NoSuchIndex),
            ));
        }
        Ok(flow)
    }
}
