//! Reading a bucket: whole, by keys, by a range of keys, or through an index.

use foldhash::HashSet;

use super::extract::IRREGULAR;
use super::machine::Relay;
use super::sieve::Sieve;
use super::{Flow, Machine, Next, each};
use crate::model::json::Leads;
use crate::model::{Key, Refusal, Selection};
use crate::query::budget::table_entry;
use crate::query::plan::{Access, Expr, IndexScan};
use crate::query::source::{MAX_PREFETCH, Scan, Scanned};
use crate::query::{Code, Error, Result, Value};

/// Each piece of an index costs a seek in every layer of the cold files. The first is small, for a
/// query that wants few rows, and they double up to this many entries.
const LARGEST_INDEX_PIECE: usize = 1024;
/// A share sets a longer document aside, so that only the statement's own node ever holds it.
const LONGEST_IN_SHARE: usize = 1 << 20;

/// A statement's own thread reads this many documents, in a millisecond or two, before it calls
/// helpers. Most scans of a range, or with a LIMIT, have ended by then.
const READ_ALONE: usize = 8192;

/// A bucket, and the variable that its documents go in.
#[derive(Clone, Copy)]
pub struct Reading {
    pub bucket: usize,
    pub document: usize,
}

impl<'p> Machine<'p> {
    /// It may leave out documents that fail `conditions`.
    pub(super) fn read(
        &mut self,
        reading: Reading,
        (access, conditions): (&Access, &[Expr]),
        rows_wanted: Option<usize>,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        self.check_readable(reading.bucket)?;
        let flow = match access {
            Access::Scan => self.scan(reading, Selection::All, conditions, next),
            Access::KeyRange(tests) => {
                let keys = self.key_range(tests)?;
                self.scan(reading, keys, conditions, next)
            }
            Access::Events(scan) => {
                let mut memory = self.budget.account();
                let events = self.event_ranges(scan, &mut memory)?;
                self.scan(reading, Selection::Events(events.into()), conditions, next)
            }
            Access::Index(scan) => self.scan_index(reading, scan, rows_wanted, next),
            Access::Keys(keys) => self.read_keys(reading, keys, false, next),
            Access::Ids(keys) => self.read_keys(reading, keys, true, next),
        }?;
        // Without this, a bucket that was dropped halfway would seem to be a small one.
        self.buckets[reading.bucket].check_not_dropped()?;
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
        each(
            keys.chunks(self.buckets[reading.bucket].prefetch_len()),
            |keys| {
                self.buckets[reading.bucket].prefetch(keys);
                self.visit_each(reading, keys, next)
            },
        )
    }

    pub(super) fn visit_each(
        &mut self,
        reading: Reading,
        keys: &[impl AsRef<[u8]>],
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        each(keys, |key| self.visit(reading, key.as_ref(), next))
    }

    /// Loads a document as it is now, and returns whether there is one.
    pub(super) fn fetch(&mut self, reading: Reading, key: &[u8]) -> Result<bool> {
        let (bucket, document) = (
            &mut self.buckets[reading.bucket],
            &mut self.documents[reading.document],
        );
        self.budget.work(1)?;
        let Some(key) = Key::new(key) else {
            return Ok(false);
        };
        // Room is made outside the lock, and by then the value may have grown again.
        loop {
            let found = bucket.inspect(key, |value, attributes| {
                if document.has_room_for(value.len()) {
                    document.copy(key.bytes(), value, attributes);
                }
                value.len()
            })?;
            match found {
                None => return Ok(false),
                Some(len) if document.has_room_for(len) => break,
                Some(len) => match &mut self.set_aside {
                    Some(set_aside) if len > LONGEST_IN_SHARE => {
                        return set_aside.add(key.bytes()).map(|()| false);
                    }
                    _ => document.make_room(len)?,
                },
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

    fn scan(
        &mut self,
        reading: Reading,
        keys: Selection,
        conditions: &[Expr],
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let Relay { may_pause, paused } = std::mem::take(&mut self.relays[reading.document]);
        let mut scan = paused.map_or_else(|| Scan::new(keys), |scan| *scan);
        let enough = if may_pause { READ_ALONE } else { usize::MAX };
        let (mut sieve, mut leads) = (Sieve::new(conditions, reading.document), Leads::default());
        let mut memory = self.budget.account();
        memory.charge(Leads::FOOTPRINT)?;
        let flow =
            self.for_each_scanned(reading.bucket, &mut scan, enough, |machine, scanned| {
                let Some(padded) = scanned.padded else {
                    return machine.visit(reading, scanned.key, next);
                };
                if !sieve.may_pass(padded) {
                    return Ok(Flow::Go);
                }
                let document = &mut machine.documents[reading.document];
                document.load_scanned((scanned.key, padded, scanned.attributes), &mut leads)?;
                next(machine)
            })?;
        if flow == Flow::Go && !scan.is_done() {
            self.relays[reading.document].paused = Some(scan.into());
        }
        Ok(flow)
    }

    /// Takes no further piece once it has visited `enough` documents.
    #[inline]
    fn for_each_scanned(
        &mut self,
        bucket: usize,
        scan: &mut Scan,
        enough: usize,
        mut visit: impl FnMut(&mut Self, Scanned) -> Result<Flow>,
    ) -> Result<Flow> {
        let (mut visited, mut memory) = (0, self.budget.account());
        while visited < enough && self.buckets[bucket].next_piece(scan)? {
            // A piece has a small fixed limit, so it can be charged once its lock is released.
            memory.charge(scan.footprint() - memory.bytes())?;
            let piece = scan.piece();
            visited += piece.len();
            self.budget.work(1 + piece.len())?;
            if each(piece, |scanned| visit(self, scanned))? == Flow::Stop {
                return Ok(Flow::Stop);
            }
            if let Some(pace) = &mut self.pace {
                pace.rest_if_due();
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
        let Some(index) = &scan.index.local else {
            return self.scan(reading, Selection::All, &[], next);
        };
        let (mut watch, backwards) = (index.watch(), scan.ordered == Some(true));
        let mut memory = self.budget.account();
        let mut spans = self.spans(&scan.keys, &mut memory)?;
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
            let mut piece = MAX_PREFETCH;
            loop {
                watch.begin_piece();
                let bucket = &mut self.buckets[reading.bucket];
                let keys = bucket.take_from_index(index, &mut span, backwards, piece)?;
                piece = LARGEST_INDEX_PIECE.min(2 * piece);
                self.budget.work(1 + keys.len())?;
                if keys.is_empty() {
                    break;
                }
                for (place, key) in keys.iter().enumerate() {
                    if place % MAX_PREFETCH == 0 {
                        let group = place..keys.len().min(place + MAX_PREFETCH);
                        self.buckets[reading.bucket].prefetch(&keys[group]);
                    }
                    let sorted = self.rows_sorted;
                    flow = visit_once(self, key)?;
                    if number > 0 && self.rows_sorted > sorted && !watch.has_moved(key) {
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
                None => {
                    let all = &mut Scan::new(Selection::All);
                    self.for_each_scanned(reading.bucket, all, usize::MAX, |machine, scanned| {
                        visit_once(machine, scanned.key)
                    })?
                }
            };
        }

        if !index.is_ready() {
            return Err(Error::new(
                Code::NoSuchIndex,
                format!("{}: it was dropped meanwhile", Refusal::NoSuchIndex),
            ));
        }
        Ok(flow)
    }
}
