//! What readers see of a copy, while its machine goes on applying.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use super::outbox::Outbox;
use super::run::{Seen, make_way, run};
use crate::cluster::catalog::{BucketId, Catalog};
use crate::cluster::command::{Command, Keyed, Outcome, Outcomes, Part, take};
use crate::engine::{HIDDEN_CAS, Handle, Keyspace, Replica};
use crate::model::{Attempt, Halt, Key, Refusal, Stamp, Ticket};

#[derive(Default)]
pub struct Published {
    pub(super) keyspaces: RwLock<BTreeMap<BucketId, Keyspace>>,
    pub(super) schema: AtomicU64,
    pub(super) now: AtomicU32,
    pub(super) stamp: AtomicU64,
    pub outbox: Mutex<Outbox>,
    /// It cannot apply its next entry, for want of disk space or of a sound file.
    pub is_stuck: AtomicBool,
    /// Only the catalog's group has one.
    pub catalog: watch::Sender<Arc<Catalog>>,
}

impl Published {
    /// The version of the schema that it has applied.
    pub fn schema(&self) -> u64 {
        self.schema.load(Relaxed)
    }

    /// The group's time, in Unix seconds.
    pub fn now(&self) -> u32 {
        self.now.load(Relaxed)
    }

    /// Of the last command that it has applied. All copies number them alike.
    pub fn stamp(&self) -> Stamp {
        Stamp(self.stamp.load(Relaxed))
    }

    pub fn keyspaces(&self) -> BTreeMap<BucketId, Keyspace> {
        self.keyspaces.read().clone()
    }

    pub fn keyspace(&self, bucket: BucketId) -> Option<Keyspace> {
        self.keyspaces.read().get(&bucket).cloned()
    }

    /// Runs more of a part that only reads, as of the group's time. It stops at a read whose answer
    /// could differ at the time `clock`, or that would win a lease. That one needs the log.
    pub fn read(
        &self,
        handle: &mut Handle,
        part: &Part,
        clock: u32,
        outcomes: &mut Outcomes,
    ) -> Attempt<()> {
        let (keyspace, now) = (self.keyspace(part.bucket), self.now());
        let mut commands = &part.commands[outcomes.consumed..];
        if let Some(keyspace) = &keyspace {
            outcomes.next_needs_log = keyspace.flush_time().has_passed(clock);
            Replica(handle).enter(keyspace, now);
        }
        while !outcomes.next_needs_log && make_way(handle, part, outcomes) {
            let Keyed { key, mut command } = take(&mut commands).expect("more to run");
            let wants_lease = matches!(&mut command, Command::Fetch(it) if it.lease.is_some());
            if let Command::Fetch(fetch) = &mut command {
                fetch.lease = None;
            }
            let tells_time = matches!(command, Command::Read { tells_time, .. } if tells_time);
            let is_unsure = |seen: Seen| {
                seen.fetched
                    .old_expiry
                    .is_some_and(|expiry| expiry.has_passed(clock))
                    || (seen.fetched.cas == HIDDEN_CAS || tells_time) && now < clock
                    || seen.awaits_lease && wants_lease
            };
            let (key, start) = (Key::new(key).expect("a client's key"), outcomes.bytes.len());
            match keyspace
                .as_ref()
                .map(|_| run(handle, key, &command, outcomes))
            {
                None => outcomes.push(&Outcome::Refused(Refusal::NotFound)),
                Some(Ok(Some(seen))) if is_unsure(seen) => {
                    outcomes.bytes.truncate(start);
                    outcomes.next_needs_log = true;
                    break;
                }
                Some(Ok(_)) => {}
                Some(Err(Halt::Waits(Ticket::ReplyRoom(len)))) => {
                    outcomes.next_needs_room = len;
                    break;
                }
                Some(Err(Halt::Refused(refusal))) => outcomes.push(&Outcome::Refused(refusal)),
                Some(Err(halt)) => return Err(halt),
            }
            outcomes.consumed = part.commands.len() - commands.len();
        }
        // A keyspace that went meanwhile, with its bucket or its copy, has seemed empty.
        match keyspace.is_some_and(|keyspace| keyspace.is_dropped()) {
            true => Err(Refusal::Interrupted.into()),
            false => Ok(()),
        }
    }
}
