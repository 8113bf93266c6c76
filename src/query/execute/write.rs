//! Running INSERT, UPSERT, UPDATE and DELETE, through the same commands as any other client.
//!
//! Each document is changed atomically, but a statement is not: one that fails keeps what it has
//! done so far.

use foldhash::HashSet;

use super::read::{Progress, Reading};
use super::{Flow, Machine, Sink, each};
use crate::engine::{Refusal, Store, StoreMode, Ttl};
use crate::query::plan::{Access, Change, Expr, Insert, Source};
use crate::query::value::rewrite;
use crate::query::{Code, Error, Result, Value};
use crate::store::Key;

const DUPLICATE_KEY: u16 = 17012;

impl<'p> Machine<'p> {
    pub fn insert(&mut self, insert: &Insert, sink: Sink<'_, 'p>) -> Result<()> {
        // All are worked out first, so that a SELECT never meets what it has inserted.
        let rows = self.eval(&insert.rows)?;
        let rows = rows
            .as_array()
            .unwrap_or_default()
            .iter()
            .filter_map(Value::as_array);
        let rows = rows.map(row_to_insert).collect::<Result<Vec<_>>>()?;
        let reading = Reading {
            bucket: insert.bucket,
            document: insert.document,
        };
        let mut bytes = Vec::new();
        each(rows, |(key, value, ttl)| {
            self.budget.work_on(value.weight() + 64)?;
            bytes.clear();
            match value {
                Value::Binary(binary) => bytes.extend_from_slice(binary),
                json => json.write_json(&mut bytes),
            }
            let mode = if insert.overwrites {
                StoreMode::Set
            } else {
                StoreMode::Add
            };
            let store = Store {
                mode,
                value: &bytes,
                ttl,
                ..Store::default()
            };
            self.store(reading, key, store)
                .map_err(|refusal| failure(key, refusal))?;
            self.done(insert.returning.as_ref(), sink)
        })
        .map(drop)
    }

    pub fn change(&mut self, change: &Change, sink: Sink<'_, 'p>) -> Result<()> {
        let limit = self
            .count(change.limit.as_ref(), "LIMIT")?
            .unwrap_or(usize::MAX) as u64;
        let reading = Reading {
            bucket: change.bucket,
            document: change.document,
        };
        let may_repeat = matches!(change.join.source, Source::Bucket(_, Access::Keys(_)));
        let mut seen = HashSet::default();
        self.source(&change.join, &Progress::default(), &mut |machine| {
            if machine.mutations >= limit {
                return Ok(Flow::Stop);
            }
            if may_repeat && !seen.insert(machine.documents[change.document].key.clone()) {
                return Ok(Flow::Go);
            }
            // If someone else writes first, it starts again from what they wrote.
            while machine.all_hold(&change.join.conditions)? {
                let key = machine.documents[change.document].key.clone();
                let key = Key::new(&key).expect("a stored key");
                match machine.change_one(change, reading, key)? {
                    Ok(true) => return machine.done(change.returning.as_ref(), sink),
                    Err(Refusal::CasMismatch) if machine.fetch(reading, key.bytes())? => {}
                    Ok(false) | Err(Refusal::CasMismatch | Refusal::NotFound) => break,
                    Err(refusal) => return Err(failure(key, refusal)),
                }
            }
            Ok(Flow::Go)
        })
        .map(drop)
    }

    /// The inner result is whether there was anything to change.
    fn change_one(
        &mut self,
        change: &Change,
        reading: Reading,
        key: Key,
    ) -> Result<Result<bool, Refusal>> {
        let attributes = self.documents[change.document].attributes;
        let Some(assignments) = &change.assignments else {
            let handle = &self.handles[change.bucket];
            return Ok(handle
                .patiently(|| handle.delete(key, Some(attributes.cas)))
                .map(|_| true));
        };
        let old = self.documents[change.document].whole();
        let new = self.updated(&old, assignments)?;
        let expiration = change
            .expiration
            .as_ref()
            .map(|expr| self.eval(expr).and_then(|value| ttl(&value)))
            .transpose()?;
        if old.as_object().is_none() && new == old && expiration.is_none() {
            return Ok(Ok(false));
        }
        let mut bytes = Vec::new();
        rewrite(
            &self.documents[change.document].bytes,
            &old,
            &new,
            &mut bytes,
        );
        let store = Store {
            mode: StoreMode::Replace,
            value: &bytes,
            flags: attributes.flags,
            ttl: expiration.unwrap_or_default(),
            keep_expiry: expiration.is_none(),
            if_cas: Some(attributes.cas),
            ..Store::default()
        };
        Ok(self.store(reading, key, store).map(|()| true))
    }

    /// Leaves what was stored in the document variable.
    fn store(&mut self, reading: Reading, key: Key, store: Store) -> Result<(), Refusal> {
        let (handle, document) = (
            &mut self.handles[reading.bucket],
            &mut self.documents[reading.document],
        );
        handle.read_clock();
        let mut attributes = document.attributes;
        attributes.cas = handle.patiently(|| handle.store(key, store))?.cas;
        attributes.flags = store.flags;
        if !store.keep_expiry {
            attributes.expiry = store.ttl.expiry(handle.now());
        }
        document.load(key.bytes(), store.value, attributes);
        document.parse(&self.layout.documents[reading.document]);
        Ok(())
    }

    fn done(&mut self, returning: Option<&Expr>, sink: Sink<'_, 'p>) -> Result<Flow> {
        self.mutations += 1;
        returning.map_or(Ok(Flow::Go), |expr| {
            self.eval(expr).and_then(|row| sink(self, row))
        })
    }
}

fn row_to_insert(row: &[Value]) -> Result<(Key<'_>, &Value, Ttl)> {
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
    let options = row.get(2).cloned().unwrap_or_default();
    let is_understood = options.as_object().map_or(options.is_unknown(), |o| {
        o.iter().all(|(name, _)| name == "expiration")
    });
    if !is_understood {
        return Err(Error::evaluation(
            "OPTIONS must be an object, and only `expiration` is supported",
        ));
    }
    Ok((key, &row[1], ttl(&options.member("expiration"))?))
}

fn ttl(value: &Value) -> Result<Ttl> {
    match value {
        Value::Missing => Ok(Ttl(0)),
        Value::Int(seconds @ 0..=0xffff_ffff) => Ok(Ttl(*seconds)),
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
