//! What the statements that write have in common. They use the same commands as any other client.
//!
//! Each document is changed atomically, but a statement is not: one that fails keeps what it has
//! done so far.

use super::batch::{Batch, Pending};
use super::{Machine, Sink};
use crate::model::{Attributes, Key, Store, StoreMode, Ttl};
use crate::query::plan::{Part, Target, Update, Var};
use crate::query::value::{MAX_NESTING, rewrite};
use crate::query::{Account, Error, Result, Value};

/// Works out what to do in place of a write that was overtaken. It is told whether the document
/// exists, and if so that is loaded.
pub type Redo<'r, 'p> =
    &'r mut dyn FnMut(&mut Machine<'p>, Pending<'p>, bool) -> Result<Option<Pending<'p>>>;

pub struct NewDocument<'v> {
    key: Key<'v>,
    value: &'v Value,
    pub ttl: Option<Ttl>,
}

impl<'p> Machine<'p> {
    pub(super) fn creation(&self, new: &NewDocument, store: Store<'static>) -> Result<Pending<'p>> {
        self.budget.work_on(new.value.weight() + 64)?;
        let (mut memory, ttl) = (self.budget.account(), new.ttl.unwrap_or_default());
        Ok(Pending {
            key: new.key.bytes().to_vec(),
            value: bytes_of(new.value, &mut memory)?,
            store: Some(Store { ttl, ..store }),
            old: Attributes::default(),
            row: Vec::new(),
            memory,
        })
    }

    /// Updates the document that is loaded, or else deletes it. `None` if it has nothing to update.
    pub(super) fn alteration(
        &mut self,
        target: &Target,
        update: Option<&Update>,
    ) -> Result<Option<Pending<'p>>> {
        let mut memory = self.budget.account();
        let row = self.save_row(&target.row, &mut memory)?;
        let document = &mut self.documents[target.document];
        let mut write = Pending {
            key: document.key.clone(),
            value: Vec::new(),
            store: None,
            old: document.attributes,
            row,
            memory,
        };
        let Some(update) = update else {
            return Ok(Some(write));
        };
        let old = document.whole()?;
        let mut for_new = self.budget.account();
        let new = self.updated(&old, &update.assignments, &mut for_new)?;
        check_storable(write.key.as_slice(), &new)?;
        let expiration = (update.expiration.as_ref())
            .map(|expr| self.eval(expr).and_then(|value| ttl(&value)))
            .transpose()?;
        if old.as_object().is_none() && new == old && expiration.is_none() {
            return Ok(None);
        }
        let text = &self.documents[target.document].bytes;
        write.value = match [&old, &new].iter().any(|it| matches!(it, Value::Binary(_))) {
            true => bytes_of(&new, &mut write.memory)?,
            false => rewrite(text, &old, &new, &mut write.memory)?,
        };
        write.store = Some(Store {
            mode: StoreMode::Replace,
            flags: write.old.flags,
            ttl: expiration.unwrap_or_default(),
            keep_expiry: expiration.is_none(),
            if_cas: Some(write.old.cas),
            ..Store::default()
        });
        Ok(Some(write))
    }

    /// Makes the writes that were put off, and any that still wait.
    pub(super) fn carry_out(
        &mut self,
        put_off: Vec<Pending<'p>>,
        batch: &mut Batch<'_, 'p>,
        redo: Redo<'_, 'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        let (reading, is_returned) = (batch.reading, batch.target.returning.is_some());
        let returns_old = |write: &Pending| is_returned && write.store.is_none();
        self.each_write(reading.bucket, put_off, returns_old, |machine, write| {
            if returns_old(&write) {
                machine.fetch(reading, &write.key)?;
            }
            machine.queue(batch, write, sink)?;
            match batch.overtaken.is_empty() {
                true => Ok(()),
                false => machine.settle(batch, redo, sink),
            }
        })?;
        self.settle(batch, redo, sink)
    }

    /// Sends what waits. Where someone else wrote first, it starts again from what they wrote.
    pub(super) fn settle(
        &mut self,
        batch: &mut Batch<'_, 'p>,
        redo: Redo<'_, 'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        let reading = batch.reading;
        loop {
            self.send(batch, sink)?;
            let overtaken = std::mem::take(&mut batch.overtaken);
            if overtaken.is_empty() {
                return Ok(());
            }
            let start_again = |machine: &mut Machine<'p>, lost: Pending<'p>| {
                machine.clear(Var::Of(reading.document, Part::Whole));
                let exists = machine.fetch(reading, &lost.key)?;
                machine.half_written = (machine.mutations > 0).then_some(reading.bucket);
                let write = redo(machine, lost, exists);
                machine.half_written = None;
                write?.map_or(Ok(()), |write| machine.queue(batch, write, sink))
            };
            self.each_write(reading.bucket, overtaken, |_| true, start_again)?;
        }
    }

    /// Prefetches the documents that `visit` will read.
    fn each_write(
        &mut self,
        bucket: usize,
        writes: Vec<Pending<'p>>,
        is_read: impl Fn(&Pending) -> bool,
        mut visit: impl FnMut(&mut Self, Pending<'p>) -> Result<()>,
    ) -> Result<()> {
        let (mut writes, at_once) = (writes.into_iter(), self.buckets[bucket].prefetch_len());
        while writes.len() > 0 {
            let next = writes.as_slice().iter().take(at_once);
            let keys = Vec::from_iter(next.filter(|it| is_read(it)).map(|it| &it.key));
            if !keys.is_empty() {
                self.buckets[bucket].prefetch(&keys);
            }
            for write in writes.by_ref().take(at_once) {
                self.budget.work(1)?;
                visit(self, write)?;
            }
        }
        Ok(())
    }
}

fn bytes_of(value: &Value, memory: &mut Account) -> Result<Vec<u8>> {
    if let Value::Binary(binary) = value {
        return memory.charge(binary.len()).map(|()| binary.to_vec());
    }
    let mut bytes = Vec::new();
    value.append_json(&mut bytes, memory).map(|()| bytes)
}

fn check_storable(key: &[u8], document: &Value) -> Result<()> {
    if document.is_missing() {
        let key = Value::from(&*String::from_utf8_lossy(key));
        let message = format!("the value for the key {key} is MISSING");
        return Err(Error::evaluation(message));
    }
    // Queries could not look into all of a deeper document.
    if document.depth() > MAX_NESTING {
        let message = format!("a document cannot be nested over {MAX_NESTING} deep");
        return Err(Error::evaluation(message));
    }
    Ok(())
}

pub fn key_of(value: &Value) -> Result<Key<'_>> {
    let key = value.as_str().and_then(|key| Key::new(key.as_bytes()));
    key.ok_or_else(|| Error::evaluation("a key must be a string of 1 to 250 bytes"))
}

/// From an array of a key, a value and perhaps options.
pub fn new_document(row: &Value) -> Result<NewDocument<'_>> {
    let row = row.as_array().expect("the plan makes an array");
    let (key, value) = (key_of(&row[0])?, &row[1]);
    check_storable(key.bytes(), value)?;
    let options = row.get(2).cloned().unwrap_or_default();
    let is_understood = options.as_object().map_or(options.is_unknown(), |o| {
        o.iter().all(|(name, _)| name == "expiration")
    });
    if !is_understood {
        return Err(Error::evaluation(
            "OPTIONS must be an object, and only `expiration` is supported",
        ));
    }
    let expiration = Some(options.member("expiration")).filter(|given| !given.is_missing());
    let ttl = expiration.as_ref().map(ttl).transpose()?;
    Ok(NewDocument { key, value, ttl })
}

/// A fraction of a second is dropped, as in Couchbase.
fn ttl(value: &Value) -> Result<Ttl> {
    match value.as_f64() {
        None if value.is_missing() => Ok(Ttl(0)),
        Some(seconds) if (0.0..=f64::from(u32::MAX)).contains(&seconds) => Ok(Ttl(seconds as i64)),
        _ => Err(Error::evaluation(
            "an expiration must be 0, seconds up to 30 days, or a Unix time",
        )),
    }
}
