//! Running INSERT, UPSERT, UPDATE and DELETE, through the same commands as any other client.
//!
//! Each document is changed atomically, but a statement is not: one that fails keeps what it has
//! done so far. One that reads the bucket it writes works out every change before it makes any, so
//! that it does not meet its own.

use foldhash::HashSet;

use super::batch::{Batch, Pending};
use super::read::Reading;
use super::{Flow, Machine, Sink};
use crate::model::{Attributes, Key, Store, StoreMode, Ttl};
use crate::query::budget::table_entry;
use crate::query::plan::{Access, Change, Expr, Insert, RowSource};
use crate::query::value::{MAX_NESTING, rewrite};
use crate::query::{Error, Result, Value};

impl<'p> Machine<'p> {
    pub fn insert(&mut self, insert: &Insert, sink: Sink<'_, 'p>) -> Result<()> {
        let reading = Reading {
            bucket: insert.bucket,
            document: insert.document,
        };
        let mut batch = Batch::new(reading, insert.returning.as_ref());
        let ended = self.insert_all(insert, &mut batch, sink);
        self.send_last(&mut batch, ended, sink)
    }

    fn insert_all(
        &mut self,
        insert: &Insert,
        batch: &mut Batch<'_, 'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        if let (Expr::Subquery(select), false) = (&insert.rows, insert.reads_own_bucket) {
            let mut insert_row = |machine: &mut Machine<'p>, row: Value| {
                machine.insert_one(insert, row_to_insert(&row)?, batch, sink)?;
                Ok(Flow::Go)
            };
            return self.query(&select.query, &mut insert_row).map(drop);
        }
        let mut held = self.budget.account();
        let rows = self.eval_held(&insert.rows, &mut held)?;
        let rows = rows.as_array().unwrap_or_default().iter();
        held.charge(2 * rows.len() * size_of::<(Key, &Value, Ttl)>())?;
        let rows = rows.map(row_to_insert).collect::<Result<Vec<_>>>()?;
        (rows.into_iter()).try_for_each(|row| self.insert_one(insert, row, batch, sink))
    }

    fn insert_one(
        &mut self,
        insert: &Insert,
        (key, value, ttl): (Key, &Value, Option<Ttl>),
        batch: &mut Batch<'_, 'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        self.budget.work_on(value.weight() + 64)?;
        let (mut bytes, mut memory) = (Vec::new(), self.budget.account());
        match value {
            Value::Binary(binary) => {
                memory.charge(binary.len())?;
                bytes = binary.to_vec();
            }
            _ => value.append_json(&mut bytes, &mut memory)?,
        }
        let mode = if insert.overwrites {
            StoreMode::Set
        } else {
            StoreMode::Add
        };
        let store = Store {
            mode,
            ttl: ttl.unwrap_or_default(),
            keep_expiry: insert.preserves_expiry && ttl.is_none(),
            ..Store::default()
        };
        let mut old = Attributes::default();
        // RETURNING may ask for the expiry that is kept, which only the old document has.
        if store.keep_expiry && insert.returning.is_some() {
            self.send(batch, sink)?;
            if self.fetch(batch.reading, key.bytes())? {
                old = self.documents[insert.document].attributes;
            }
        }
        let write = Pending {
            key: key.bytes().to_vec(),
            value: bytes,
            store: Some(store),
            old,
            memory,
        };
        self.queue(batch, write, sink)
    }

    pub fn change(&mut self, change: &Change, sink: Sink<'_, 'p>) -> Result<()> {
        let mut batch = Batch::new(reading(change), change.returning.as_ref());
        let ended = self.change_all(change, &mut batch, sink);
        self.send_last(&mut batch, ended, sink)
    }

    fn change_all(
        &mut self,
        change: &Change,
        batch: &mut Batch<'_, 'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        let limit = self.count(change.limit.as_ref(), "LIMIT")?;
        let is_enough = |machine: &Machine, waiting: usize| {
            limit.is_some_and(|limit| machine.mutations as usize + waiting >= limit)
        };
        if is_enough(self, 0) {
            return Ok(());
        }
        let may_repeat = matches!(change.join.source, RowSource::Bucket(_, Access::Keys(_)));
        let (mut seen, mut put_off) = (HashSet::default(), Vec::new());
        let mut memory = self.budget.account();
        self.source(
            &change.join,
            &change.join.conditions,
            None,
            &mut |machine| {
                let key = &machine.documents[change.document].key;
                if may_repeat {
                    memory.charge(key.len() + table_entry::<Vec<u8>>())?;
                    if !seen.insert(key.clone()) {
                        return Ok(Flow::Go);
                    }
                }
                let Some(write) = machine.intend(change)? else {
                    return Ok(Flow::Go);
                };
                if change.reads_own_bucket {
                    memory.charge(write.key.len())?;
                    memory.push(&mut put_off, write)?;
                } else {
                    machine.queue(batch, write, sink)?;
                    // Only their outcomes tell whether the writes that wait will reach the limit.
                    if !batch.overtaken.is_empty() || is_enough(machine, batch.len()) {
                        machine.settle(change, batch, sink)?;
                    }
                }
                Ok(match is_enough(machine, put_off.len()) {
                    true => Flow::Stop,
                    false => Flow::Go,
                })
            },
        )?;
        self.carry_out(change, put_off, batch, sink)
    }

    /// Makes the writes that were put off, and any that still wait.
    fn carry_out(
        &mut self,
        change: &Change,
        put_off: Vec<Pending<'p>>,
        batch: &mut Batch<'_, 'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        let returns_old = change.assignments.is_none() && change.returning.is_some();
        let (mut put_off, at_once) = (
            put_off.into_iter(),
            self.buckets[change.bucket].prefetch_len(),
        );
        while put_off.len() > 0 {
            if returns_old {
                let next = put_off.as_slice().iter().take(at_once);
                self.buckets[change.bucket].prefetch(&Vec::from_iter(next.map(|it| &it.key)));
            }
            for write in put_off.by_ref().take(at_once) {
                self.budget.work(1)?;
                if !returns_old || self.fetch(reading(change), &write.key)? {
                    self.queue(batch, write, sink)?;
                }
                if !batch.overtaken.is_empty() {
                    self.settle(change, batch, sink)?;
                }
            }
        }
        self.settle(change, batch, sink)
    }

    /// For the document that is loaded. `None` if it is to be left alone.
    fn intend(&mut self, change: &Change) -> Result<Option<Pending<'p>>> {
        if !self.all_hold(&change.join.conditions)? {
            return Ok(None);
        }
        let document = &mut self.documents[change.document];
        let mut write = Pending {
            key: document.key.clone(),
            value: Vec::new(),
            store: None,
            old: document.attributes,
            memory: self.budget.account(),
        };
        let Some(assignments) = &change.assignments else {
            return Ok(Some(write));
        };
        let old = document.whole()?;
        let mut for_new = self.budget.account();
        let new = self.updated(&old, assignments, &mut for_new)?;
        check_storable(&new)?;
        let expiration = change
            .expiration
            .as_ref()
            .map(|expr| self.eval(expr).and_then(|value| ttl(&value)))
            .transpose()?;
        if old.as_object().is_none() && new == old && expiration.is_none() {
            return Ok(None);
        }
        let text = &self.documents[change.document].bytes;
        write.value = rewrite(text, &old, &new, &mut write.memory)?;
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

    /// Sends what waits. Where someone else wrote first, it starts again from what they wrote.
    fn settle(
        &mut self,
        change: &Change,
        batch: &mut Batch<'_, 'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        loop {
            self.send(batch, sink)?;
            let overtaken = std::mem::take(&mut batch.overtaken);
            if overtaken.is_empty() {
                return Ok(());
            }
            for keys in overtaken.chunks(self.buckets[change.bucket].prefetch_len()) {
                self.buckets[change.bucket].prefetch(keys);
                self.visit_each(reading(change), keys, &mut |machine| {
                    machine.half_written = (machine.mutations > 0).then_some(change.bucket);
                    let write = machine.intend(change);
                    machine.half_written = None;
                    write?.map_or(Ok(()), |write| machine.queue(batch, write, sink))?;
                    Ok(Flow::Go)
                })?;
            }
        }
    }
}

fn reading(change: &Change) -> Reading {
    Reading {
        bucket: change.bucket,
        document: change.document,
    }
}

/// Queries could not look into all of a deeper document.
fn check_storable(document: &Value) -> Result<()> {
    if document.depth() > MAX_NESTING {
        let message = format!("a document cannot be nested over {MAX_NESTING} deep");
        return Err(Error::evaluation(message));
    }
    Ok(())
}

fn row_to_insert(row: &Value) -> Result<(Key<'_>, &Value, Option<Ttl>)> {
    let row = row.as_array().expect("the plan makes an array");
    let Some(key) = row[0].as_str().and_then(|key| Key::new(key.as_bytes())) else {
        return Err(Error::evaluation(
            "a key must be a string of 1 to 250 bytes",
        ));
    };
    if row[1].is_missing() {
        return Err(Error::evaluation(format!(
            "the value for the key {} is MISSING",
            row[0]
        )));
    }
    check_storable(&row[1])?;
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
    Ok((key, &row[1], expiration.as_ref().map(ttl).transpose()?))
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
