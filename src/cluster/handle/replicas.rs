//! What a client can ask of this node's own copy of a group, whether that leads or follows.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout};

use super::state::Handle;
use crate::cluster::catalog::{BucketId, Catalog};
use crate::cluster::command::{Keyed, Outcome, Part, decode, encode};
use crate::cluster::member::Member;
use crate::cluster::planner::COPIES;
use crate::cluster::raft::Group;
use crate::engine::Exhausted;
use crate::engine::subdoc::Reading;
use crate::model::{Attempt, Halt, ItemView, Key, Stamp, Ticket};
use crate::storage::journal::Journal;

/// How long an observer waits for a copy to apply what it has, and then for its disk. One that is
/// told too little asks again, but Couchbase's clients only after half a second.
const OBSERVER_PATIENCE: Duration = Duration::from_millis(200);
const LOOK_EVERY: Duration = Duration::from_millis(1);

/// The stamps up to which a node has a partition's changes. Each is 0 if nothing can be promised.
#[derive(Clone, Copy, Default)]
pub struct Observed {
    pub applied: Stamp,
    pub synced: Stamp,
}

impl Handle {
    /// As [`Handle::read_document`], but from this node's copy, which may be behind. That needs no
    /// other node. If there is no copy here, or it cannot tell by itself whether the item has
    /// expired or is still locked, the leader answers.
    pub fn read_replica(
        &mut self,
        key: Key,
        reading: Reading,
        mut read: impl FnMut(ItemView, u32) -> Attempt<()>,
    ) -> Attempt<Result<(), Exhausted>> {
        let Some(routing) = &self.routing else {
            return self.read_document(key, reading, read);
        };
        // It sends nothing with the request that waits, so it runs when its own turn comes.
        if self.is_looking_ahead() {
            return Err(Halt::Waits(Ticket::Disk));
        }
        let outcome = match routing.bucket_id() {
            Ok(bucket) => self.wait_even_unleased(async {
                Ok(read_here(&routing.member, bucket, key, reading).await)
            })?,
            Err(_) => None,
        };
        match outcome.as_deref().map(decode) {
            Some(Outcome::Document(item, now)) => read(item, now).map(Ok),
            Some(Outcome::Refused(refusal)) => Err(refusal.into()),
            _ => self.directly(|handle| handle.read_document(key, reading, read)),
        }
    }

    /// `None` on a single node.
    pub fn observe(&self, partition: usize) -> Attempt<Option<Observed>> {
        let Some(member) = self.member() else {
            return Ok(None);
        };
        let Some(copy) = own_copy(member, &member.catalog(), partition) else {
            return Ok(Some(Observed::default()));
        };
        self.wait_even_unleased(async { Ok(Some(observe(&copy, member.journal()).await)) })
    }

    /// Whether the key's group is on too few nodes for a write to outlive one of them. It is so
    /// while a founder's data spreads, and after a rescue.
    pub fn lacks_copies(&self, key: Key) -> bool {
        self.member().is_some_and(|member| {
            let catalog = member.catalog();
            let group = catalog.group_of(key.partition());
            (catalog.groups.get(usize::from(group))).is_some_and(|it| it.voters.len() <= COPIES / 2)
        })
    }
}

/// One that is still arriving does not count, as it would deny items that it has yet to get.
fn own_copy(member: &Member, catalog: &Catalog, partition: usize) -> Option<Arc<Group>> {
    let number = catalog.group_of(partition);
    let voters = &catalog.groups.get(usize::from(number))?.voters;
    member.group(number).filter(|it| voters.contains(&it.id))
}

/// Returns the encoded outcome, if this node's copy has one.
async fn read_here(
    member: &Member,
    bucket: BucketId,
    key: Key<'_>,
    reading: Reading,
) -> Option<Bytes> {
    let catalog = member.catalog();
    let copy = own_copy(member, &catalog, key.partition())?;
    // It may lack the bucket, or hold what has been flushed.
    if copy.published.schema() < catalog.schema.version || copy.published.keyspace(bucket).is_none()
    {
        return None;
    }
    let (key, command) = (key.bytes(), reading.into());
    let part = Part {
        bucket,
        max_value: 0,
        room: None,
        largest_first: usize::MAX,
        commands: encode(&Keyed { key, command }).into(),
    };
    member
        .read_copy(&copy.published, part)
        .await?
        .split()
        .next()
}

async fn observe(copy: &Group, journal: &Journal) -> Observed {
    // A follower has an entry a moment before it hears that it is committed.
    let appended = copy.standing().appended;
    soon(|| copy.standing().applied >= appended).await;
    // What it has applied is queued in the journal by now, but others' syncs may have committed it.
    // The flush that is under way may have begun too early to hold it, and the next cannot have.
    let (applied, flushes) = (copy.published.stamp(), journal.flushes());
    let is_flushed = soon(|| !journal.is_waiting() || journal.flushes() >= flushes + 2).await;
    let synced = match is_flushed && !journal.has_failed() {
        true => applied,
        false => Stamp::default(),
    };
    Observed { applied, synced }
}

/// Whether it comes to be so within [`OBSERVER_PATIENCE`].
async fn soon(is_so: impl Fn() -> bool) -> bool {
    let looking = async {
        while !is_so() {
            sleep(LOOK_EVERY).await;
        }
    };
    timeout(OBSERVER_PATIENCE, looking).await.is_ok()
}
