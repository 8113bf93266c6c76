//! What is remembered of each source of events, so that a retry stores nothing twice.
//!
//! It is kept as items of a keyspace that no client can name. So it is logged with the events,
//! expires, and leaves memory, like any other.

use std::mem;

use sha2::{Digest, Sha256};

use super::handle::Handle;
use super::replica::{Keyspace, Replica};
use crate::engine::commit::{ANY_ROOM, Entry};
use crate::model::{Attempt, Attributes, Expiry, Key, Refusal, SOURCES, Source};

const KEPT_SECONDS: u32 = 7 * 24 * 3600;

/// Where the sources of one bucket are remembered.
pub struct Sources {
    pub keyspace: Keyspace,
    /// A number that no other bucket has had.
    pub bucket: u64,
}

/// Names one source in one series. It is a hash, as both together can be longer than a key.
pub(super) struct Topic([u8; 20]);

impl Sources {
    pub(super) fn topic(&self, source: &Source, series: &[u8]) -> Topic {
        let hash = Sha256::new().chain_update(self.bucket.to_le_bytes());
        let hash = hash.chain_update(source).chain_update(series).finalize();
        Topic(*hash.first_chunk().expect("a hash is longer"))
    }
}

impl Topic {
    pub fn turn(&self) -> usize {
        self.0[0].into()
    }

    fn key(&self) -> Key<'_> {
        Key::new(&self.0).expect("it is short")
    }
}

impl Handle {
    /// Those of a single node's bucket. Their keyspace is made at its first use.
    pub fn sources(&mut self) -> Attempt<Sources> {
        let found = self.engine.catalog.read().any_named(SOURCES.as_bytes());
        Ok(Sources {
            keyspace: found
                .map_or_else(|| Replica(self).keyspace(SOURCES), |it| Ok(Keyspace(it)))?,
            bucket: self.bucket.keyspace.into(),
        })
    }

    /// Returns the value that was first given for `id`, which may be this one.
    pub fn remember(&mut self, sources: &Sources, id: &Source, value: &[u8]) -> Attempt<Vec<u8>> {
        let (topic, attributes) = (sources.topic(id, b""), self.kept_for_a_while());
        self.among(sources, |handle| {
            handle.update(topic.key(), |entry| match entry.item() {
                Some(first) => Ok(first.value().to_vec()),
                None => entry.put(value, attributes, None).map(|_| value.to_vec()),
            })
        })
    }

    /// The position of the last event that the source has stored in the series, or 0.
    pub(super) fn position(&mut self, sources: &Sources, topic: &Topic) -> Attempt<u64> {
        let read = |handle: &mut Handle| {
            handle.inspect(topic.key(), |item, _| {
                item.value().try_into().map(u64::from_le_bytes)
            })
        };
        Ok(self.among(sources, read)?.and_then(Result::ok).unwrap_or(0))
    }

    pub(super) fn set_position(
        &mut self,
        (sources, topic): (&Sources, &Topic),
        position: u64,
    ) -> Result<(), Refusal> {
        let (value, attributes) = (position.to_le_bytes(), self.kept_for_a_while());
        let put = |entry: &mut Entry| entry.put(&value, attributes, None).map(drop);
        let noted = self.among(sources, |handle| handle.force(topic.key(), put));
        // The events' numbers must not reach the disk without it, or a retry would take others.
        if let (Err(cause @ Refusal::ColdFiles(_)), Some(log)) = (noted, self.engine.log()) {
            log.abandon_section(cause);
        }
        noted
    }

    fn kept_for_a_while(&self) -> Attributes {
        Attributes {
            expiry: Expiry(self.now().saturating_add(KEPT_SECONDS)),
            ..Attributes::default()
        }
    }

    /// What `work` stores there counts against no quota.
    fn among<T>(&mut self, sources: &Sources, work: impl FnOnce(&mut Handle) -> T) -> T {
        let bucket = mem::replace(&mut self.bucket, sources.keyspace.0.clone());
        let room = mem::replace(&mut self.caller.room, ANY_ROOM);
        let outcome = work(self);
        (self.bucket, self.caller.room) = (bucket, room);
        outcome
    }
}
