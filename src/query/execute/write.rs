//! Running INSERT, UPSERT, UPDATE and DELETE, through the same commands as any other client.
//!
//! Each document is changed atomically, but a statement is not: one that fails keeps what it has
//! done so far. One that reads the bucket it writes works out every change before it makes any, so
//! that it does not meet its own.

use foldhash::HashSet;

use super::read::Reading;
use super::{Flow, Machine, Sink, each};
use crate::model::{Attributes, Expiry, Key, Refusal, Store, StoreMode, Ttl};
use crate::query::budget::table_entry;
use crate::query::plan::{Access, Change, Expr, Insert, RowSource};
use crate::query::value::{MAX_NESTING, rewrite};
use crate::query::{Account, Code, Error, Result, Value};

const DUPLICATE_KEY: u16 = 17012;

/// What is to become of one version of a document.
struct Intent<'p> {
    cas: u64,
    /// The new value, and its expiry if that changes. `None` to delete.
    replacement: Option<(Vec<u8>, Option<Ttl>)>,
    /// Pays for the new value.
    _memory: Account<'p>,
}

impl<'p> Machine<'p> {
    pub fn insert(&mut self, insert: &Insert, sink: Sink<'_, 'p>) -> Result<()> {
        if let (Expr::Subquery(select), false) = (&insert.rows, insert.reads_own_bucket) {
            let mut insert_row = |machine: &mut Machine<'p>, row: Value| {
                machine.insert_one(insert, row_to_insert(&row)?, sink)
            };
            return self.query(&select.query, &mut insert_row).map(drop);
        }
        let mut held = self.budget.account();
        let rows = self.eval_held(&insert.rows, &mut held)?;
        let rows = rows.as_array().unwrap_or_default().iter();
        held.charge(2 * rows.len() * size_of::<(Key, &Value, Ttl)>())?;
        let rows = rows.map(row_to_insert).collect::<Result<Vec<_>>>()?;
        each(rows, |row| self.insert_one(insert, row, sink)).map(drop)
    }

    fn insert_one(
        &mut self,
        insert: &Insert,
        (key, value, ttl): (Key, &Value, Option<Ttl>),
        sink: Sink<'_, 'p>,
    ) -> Result<Flow> {
        self.budget.work_on(value.weight() + 64)?;
        let (mut json, mut memory) = (Vec::new(), self.budget.account());
        let bytes = match value {
            Value::Binary(bytes) => bytes,
            _ => value
                .append_json(&mut json, &mut memory)
                .map(|()| &json[..])?,
        };
        let mode = if insert.overwrites {
            StoreMode::Set
        } else {
            StoreMode::Add
        };
        let store = Store {
            mode,
            value: bytes,
            ttl: ttl.unwrap_or_default(),
            keep_expiry: insert.preserves_expiry && ttl.is_none(),
            ..Store::default()
        };
        let reading = Reading {
            bucket: insert.bucket,
            document: insert.document,
        };
        // RETURNING may ask for the expiry that is kept, which only the old document has.
        if store.keep_expiry && insert.returning.is_some() && !self.fetch(reading, key.bytes())? {
            self.documents[insert.document].attributes.expiry = Expiry::NEVER;
        }
        let stored = self
            .store(reading, key, store)
            .map_err(|refusal| failure(key, refusal))?;
        self.done(
            reading,
            Some((key, bytes, stored)),
            insert.returning.as_ref(),
            sink,
        )
    }

    pub fn change(&mut self, change: &Change, sink: Sink<'_, 'p>) -> Result<()> {
        let limit = self
            .count(change.limit.as_ref(), "LIMIT")?
            .unwrap_or(usize::MAX) as u64;
        let may_repeat = matches!(change.join.source, RowSource::Bucket(_, Access::Keys(_)));
        let (mut seen, mut put_off) = (HashSet::default(), Vec::new());
        let mut memory = self.budget.account();
        self.source(&change.join, None, &mut |machine| {
            if machine.mutations + put_off.len() as u64 >= limit {
                return Ok(Flow::Stop);
            }
            let key = &machine.documents[change.document].key;
            if may_repeat {
                memory.charge(key.len() + table_entry::<Vec<u8>>())?;
                if !seen.insert(key.clone()) {
                    return Ok(Flow::Go);
                }
            }
            let Some(intent) = machine.intend(change)? else {
                return Ok(Flow::Go);
            };
            let key = machine.documents[change.document].key.clone();
            if !change.reads_own_bucket {
                return machine.carry_out(change, &key, intent, sink);
            }
            memory.charge(key.len())?;
            memory.push(&mut put_off, (key, intent))?;
            Ok(Flow::Go)
        })?;
        each(put_off, |(key, intent)| {
            match self.fetch(reading(change), &key)? {
                true => self.carry_out(change, &key, intent, sink),
                false => Ok(Flow::Go),
            }
        })
        .map(drop)
    }

    /// For the document that is loaded. `None` if it is to be left alone.
    fn intend(&mut self, change: &Change) -> Result<Option<Intent<'p>>> {
        if !self.all_hold(&change.join.conditions)? {
            return Ok(None);
        }
        let cas = self.documents[change.document].attributes.cas;
        let mut memory = self.budget.account();
        let Some(assignments) = &change.assignments else {
            let replacement = None;
            return Ok(Some(Intent {
                cas,
                replacement,
                _memory: memory,
            }));
        };
        let old = self.documents[change.document].whole()?;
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
        let bytes = rewrite(
            &self.documents[change.document].bytes,
            &old,
            &new,
            &mut memory,
        )?;
        let replacement = Some((bytes, expiration));
        Ok(Some(Intent {
            cas,
            replacement,
            _memory: memory,
        }))
    }

    /// The document must be loaded. If someone else writes first, this starts again from what
    /// they wrote.
    fn carry_out(
        &mut self,
        change: &Change,
        key: &[u8],
        intent: Intent<'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<Flow> {
        let (key, mut next) = (Key::new(key).expect("a stored key"), Some(intent));
        while let Some(intent) = next {
            next = match self.attempt(reading(change), key, &intent) {
                Ok(stored) => {
                    let new = intent.replacement.as_ref().zip(stored);
                    let new = new.map(|((value, _), stored)| (key, &value[..], stored));
                    return self.done(reading(change), new, change.returning.as_ref(), sink);
                }
                Err(Refusal::CasMismatch) if self.fetch(reading(change), key.bytes())? => {
                    self.half_written = (self.mutations > 0).then_some(change.bucket);
                    let intent = self.intend(change)?;
                    self.half_written = None;
                    intent
                }
                Err(Refusal::CasMismatch | Refusal::NotFound) => None,
                Err(refusal) => return Err(failure(key, refusal)),
            };
        }
        Ok(Flow::Go)
    }

    /// Returns the attributes of what was stored, if anything was.
    fn attempt(
        &mut self,
        reading: Reading,
        key: Key,
        intent: &Intent,
    ) -> Result<Option<Attributes>, Refusal> {
        let if_cas = Some(intent.cas);
        let Some((value, expiration)) = &intent.replacement else {
            return self.buckets[reading.bucket]
                .delete(key, if_cas)
                .map(|()| None);
        };
        let store = Store {
            mode: StoreMode::Replace,
            value,
            flags: self.documents[reading.document].attributes.flags,
            ttl: expiration.unwrap_or_default(),
            keep_expiry: expiration.is_none(),
            if_cas,
            ..Store::default()
        };
        self.store(reading, key, store).map(Some)
    }

    fn store(&mut self, reading: Reading, key: Key, store: Store) -> Result<Attributes, Refusal> {
        let old = self.documents[reading.document].attributes;
        let (cas, expiry) = self.buckets[reading.bucket].store(key, store)?;
        Ok(Attributes {
            cas,
            flags: store.flags,
            expiry: expiry.unwrap_or(old.expiry),
            ..old
        })
    }

    /// RETURNING reads the `new` key, value and attributes, or the old document if it was deleted.
    fn done(
        &mut self,
        reading: Reading,
        new: Option<(Key, &[u8], Attributes)>,
        returning: Option<&Expr>,
        sink: Sink<'_, 'p>,
    ) -> Result<Flow> {
        self.mutations += 1;
        let Some(returning) = returning else {
            return Ok(Flow::Go);
        };
        if let Some((key, value, attributes)) = new {
            self.documents[reading.document].load(key.bytes(), value, attributes)?;
        }
        let mut held = self.budget.account();
        let row = self.eval_result(returning, &mut held)?;
        sink(self, row)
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

fn failure(key: Key, refusal: Refusal) -> Error {
    let key = String::from_utf8_lossy(key.bytes());
    match refusal {
        Refusal::Exists => Error {
            reason: Some(DUPLICATE_KEY),
            ..Error::new(Code::WriteFailed, format!("Duplicate Key: {key}"))
        },
        other => Error::new(Code::WriteFailed, format!("cannot write {key}: {other}")),
    }
}
