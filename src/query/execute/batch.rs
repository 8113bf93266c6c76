//! A statement's writes on their way to a bucket, and what is made of their outcomes.
//!
//! A single node makes each at once. Where each trip is dear, many go together.

use super::document::SavedDocument;
use super::read::Reading;
use super::{Machine, Saved, Sink};
use crate::cluster::Written;
use crate::model::event_key::{KeyMaker, split_next_key};
use crate::model::{Attributes, Key, Refusal, Store};
use crate::query::plan::Target;
use crate::query::source::Write;
use crate::query::{Account, Code, Error, Result};

const MAX_WRITES: usize = 1024;
/// A batch goes once its writes have been charged this much.
const MAX_BYTES: usize = 512 << 10;
const DUPLICATE_KEY: u16 = 17012;
/// The data port's status for the same.
const OUTCOME_UNKNOWN: u16 = 0xa3;

pub struct Pending<'p> {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    /// How `value` is to be stored. `None` to delete the version that has `old`'s CAS.
    pub store: Option<Store<'static>>,
    pub old: Attributes,
    /// The values of the target's `row`.
    pub row: Vec<Saved>,
    /// Pays for `value` and `row`.
    pub memory: Account<'p>,
}

pub struct Batch<'a, 'p> {
    pub reading: Reading,
    pub target: &'a Target,
    /// Each with the document that it deletes, if RETURNING will need that put back.
    writes: Vec<(Pending<'p>, Option<Box<SavedDocument>>)>,
    bytes: usize,
    outcomes: Vec<Result<Written, Refusal>>,
    /// The writes to documents that someone else changed first.
    pub overtaken: Vec<Pending<'p>>,
    /// Whether creating or deleting the document counts as such a change.
    pub minds_existence: bool,
}

impl<'a, 'p> Batch<'a, 'p> {
    pub fn new(target: &'a Target) -> Batch<'a, 'p> {
        Batch {
            reading: Reading {
                bucket: target.bucket,
                document: target.document,
            },
            target,
            minds_existence: false,
            writes: Vec::new(),
            bytes: 0,
            outcomes: Vec::new(),
            overtaken: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.writes.len()
    }
}

impl Pending<'_> {
    fn key(&self) -> Key<'_> {
        Key::new(&self.key).expect("it has been checked")
    }

    fn command(&self) -> (Key<'_>, Write<'_>) {
        let value = &self.value;
        let write = match self.store {
            Some(store) => Write::Store(Store { value, ..store }),
            None => Write::Delete(Some(self.old.cas)),
        };
        (self.key(), write)
    }

    /// Whether it stores an event under its series' next number, and so has a key of its own.
    pub fn takes_next_number(&self) -> bool {
        !self.is_conditional() && split_next_key(&self.key).is_some()
    }

    pub fn is_conditional(&self) -> bool {
        self.store.is_none_or(|store| store.if_cas.is_some())
    }
}

impl<'p> Machine<'p> {
    /// Sends the batch if that fills it. A document that is to be deleted must be loaded.
    pub(super) fn queue(
        &mut self,
        batch: &mut Batch<'_, 'p>,
        mut write: Pending<'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        if !self.is_spread {
            batch.writes.push((write, None));
            return self.send(batch, sink);
        }
        // A command is copied twice on its way.
        let copies = 2 * (write.key.len() + write.value.len()).min(MAX_BYTES);
        (write.memory).charge(size_of::<Pending>() + write.key.len() + copies)?;
        let deleted = (write.store.is_none() && batch.target.returning.is_some())
            .then(|| self.documents[batch.reading.document].save(&mut write.memory))
            .transpose()?;
        batch.bytes += write.memory.bytes();
        batch.writes.push((write, deleted));
        if batch.len() >= MAX_WRITES || batch.bytes >= MAX_BYTES {
            self.send(batch, sink)?;
        }
        Ok(())
    }

    /// Every write that is made is counted, whatever fails.
    pub(super) fn send(&mut self, batch: &mut Batch<'_, 'p>, sink: Sink<'_, 'p>) -> Result<()> {
        let Batch {
            reading,
            writes,
            outcomes,
            ..
        } = batch;
        outcomes.clear();
        batch.bytes = 0;
        let bucket = &mut self.buckets[reading.bucket];
        bucket.write_all(writes.iter().map(|(write, _)| write.command()), outcomes);
        let now = bucket.now();
        self.mutations += outcomes.iter().flatten().count() as u64;
        let (mut refused, mut returned) = (None, Ok(()));
        for ((write, deleted), &outcome) in writes.drain(..).zip(&*outcomes) {
            match (outcome, &batch.target.returning) {
                (Ok(Written { cas, number }), Some(returning)) if returned.is_ok() => {
                    let document = &mut self.documents[reading.document];
                    let loaded = match (write.store, deleted) {
                        (Some(store), _) => {
                            let mut attributes = stored(write.old, store, cas, now);
                            let max_ttl = self.buckets[batch.target.bucket].max_ttl();
                            attributes.expiry = attributes.expiry.capped(max_ttl, &write.key, now);
                            let mut keys =
                                split_next_key(&write.key).and_then(|it| KeyMaker::new(it).ok());
                            let event = keys
                                .as_mut()
                                .zip(number)
                                .map(|(keys, it)| keys.event_bytes(it));
                            document.load(event.unwrap_or(&write.key), &write.value, attributes)
                        }
                        (None, deleted) => deleted.map_or(Ok(()), |it| document.restore(&it)),
                    };
                    returned = loaded.and_then(|()| {
                        self.restore_row(&batch.target.row, &write.row)?;
                        let mut held = self.budget.account();
                        let row = self.eval_result(returning, &mut held)?;
                        sink(self, row).map(drop)
                    });
                }
                (Ok(_), _) => {}
                (Err(Refusal::CasMismatch), _) => batch.overtaken.push(write),
                (Err(Refusal::NotFound | Refusal::Exists), _)
                    if batch.minds_existence && !write.takes_next_number() =>
                {
                    batch.overtaken.push(write)
                }
                (Err(Refusal::NotFound), _) if write.is_conditional() => {}
                (Err(refusal), _) => _ = refused.get_or_insert_with(|| failure(&write, refusal)),
            }
        }
        self.clear_all(batch.target.row.iter().copied());
        let is_unknown = |outcome: &&Result<_, _>| **outcome == Err(Refusal::OutcomeUnknown);
        match outcomes.iter().filter(is_unknown).count() {
            0 => refused.map_or(returned, Err),
            unknown => Err(in_doubt(unknown)),
        }
    }

    /// Ends a statement that has `ended` so. The rows before one that cannot be worked out are
    /// written, as they would have been one by one.
    pub(super) fn send_last(
        &mut self,
        batch: &mut Batch<'_, 'p>,
        ended: Result<()>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        match &ended {
            Err(error) if !matches!(error.code, Code::Evaluation | Code::MemoryLimit) => ended,
            _ => self.send(batch, sink).and(ended),
        }
    }
}

fn stored(old: Attributes, store: Store, cas: u64, now: u32) -> Attributes {
    Attributes {
        cas,
        flags: store.flags,
        expiry: match store.keep_expiry {
            true => old.expiry,
            false => store.ttl.expiry(now),
        },
        ..old
    }
}

pub fn failure(write: &Pending, refusal: Refusal) -> Error {
    let key = String::from_utf8_lossy(&write.key);
    match refusal {
        Refusal::Exists => Error {
            reason: Some(DUPLICATE_KEY),
            ..Error::new(Code::WriteFailed, format!("Duplicate Key: {key}"))
        },
        Refusal::Unavailable(_) => refusal.into(),
        other => Error::new(Code::WriteFailed, format!("cannot write {key}: {other}")),
    }
}

fn in_doubt(count: usize) -> Error {
    let message = format!(
        "{}; mutationCount leaves out the {count} in doubt",
        Refusal::OutcomeUnknown
    );
    Error {
        reason: Some(OUTCOME_UNKNOWN),
        ..Error::new(Code::WriteFailed, message)
    }
}
