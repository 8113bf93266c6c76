//! Whoever is reading or changing items: a client, or a background task.

use super::barrier::Barrier;
use crate::engine::catalog::Shard;
use crate::engine::state::Engine;
use crate::engine::stats::{Recorder, Stat};
use crate::model::{Attempt, Halt, Key, Mutation, Stamp};
use crate::storage::cold::Reader;
use crate::storage::log::{Burden, Lsn, Priority, Record};

pub struct Caller {
    /// The Unix time as of which its commands run.
    pub now: u32,
    /// Its next change gets a stamp above this.
    pub last_stamp: Stamp,
    pub barrier: Barrier,
    pub stats: Recorder,
    /// Of a cluster's copies, only one counts each event.
    pub counts_events: bool,
    /// If not, a command that needs the cold files is given [`Ticket::Disk`](crate::model::Ticket).
    pub may_wait_for_disk: bool,
    pub cold_reader: Reader,
    /// How many checkpoints had ended when its write began to wait for memory.
    pub lacks_memory_since: Option<u64>,
    /// A replicated command brings its stamp, so that every copy gives the same CAS.
    pub given_stamp: Option<Stamp>,
    /// How many more bytes of keys and values it may add. A cluster shares out a quota this way.
    pub room: i64,
    /// Its changes cannot be put off, so they pass the quota and the room of the log.
    pub overdraws: bool,
}

/// Far enough from the limits of its type for any sum of gains and losses.
pub const ANY_ROOM: i64 = i64::MAX / 2;

impl Caller {
    pub fn new(engine: &Engine) -> Caller {
        let mut caller = Caller {
            now: 0,
            last_stamp: Stamp::default(),
            barrier: Barrier::new(engine.log.get().cloned()),
            stats: engine.stats.recorder(),
            counts_events: true,
            may_wait_for_disk: false,
            cold_reader: Reader::default(),
            lacks_memory_since: None,
            given_stamp: None,
            room: ANY_ROOM,
            overdraws: false,
        };
        caller.read_clock(engine);
        caller
    }

    /// For a thread that may block.
    pub fn in_background(engine: &Engine) -> Caller {
        Caller {
            may_wait_for_disk: true,
            ..Caller::new(engine)
        }
    }

    #[inline]
    pub fn read_clock(&mut self, engine: &Engine) {
        let time = engine.since_epoch();
        self.now = time.as_secs() as u32;
        self.last_stamp =
            (self.last_stamp.max(Stamp::just_before(time))).max(engine.forgotten_stamp());
        self.barrier.look_at_log();
    }

    /// Whatever it learns about the key may reveal that write.
    #[inline(always)]
    pub fn depend_on_last_write(&mut self, shard: &Shard, key: Key) {
        if shard.recent_writes.latest() > self.barrier.safe() {
            (self.barrier).depend_on(shard.recent_writes.latest_for(key.hash()));
        }
    }

    /// The stamp for a change that must come after `last`.
    #[inline]
    pub fn stamp_after(&mut self, last: Stamp) -> Stamp {
        self.last_stamp = self.last_stamp.max(last).next();
        self.last_stamp
    }

    /// Queues a change that its outcome then depends on. `None` if there is no log. A change to an
    /// item has to come only `after` the last to that item. `burden` is given the length of its record.
    #[inline(always)]
    pub(super) fn log(
        &mut self,
        engine: &Engine,
        (keyspace, stamp): (u32, Stamp),
        (mutation, after): (Mutation, Option<Lsn>),
        priority: Priority,
        burden: impl FnOnce(usize) -> Burden,
    ) -> Attempt<Option<Lsn>> {
        let Some(log) = engine.log() else {
            return Ok(None);
        };
        let record = Record::new(keyspace, stamp, mutation).encode();
        let burden = burden(record.size());
        let appended = match after {
            Some(after) => log.append_after(after, &record, priority, burden),
            None => log.append(&record, priority, burden),
        };
        match appended {
            Ok(lsn) => self.barrier.depend_on(lsn),
            Err(Halt::Refused(_)) => self.stats.note(Stat::StoreNoDisk),
            Err(Halt::Waits(_)) => {}
        }
        appended.map(Some)
    }
}
