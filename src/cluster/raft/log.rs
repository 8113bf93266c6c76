//! One group's part of the node's journal, as its Raft log.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use tokio::sync::oneshot;

use super::types::Types;
use crate::cluster::command::{decode, encode};
use crate::cluster::host::Host;
use crate::storage::journal::{Journal, StreamId};

/// Entries go to a follower in messages of about this size.
const SENT_AT_ONCE: usize = 1 << 20;

#[derive(Clone)]
pub struct GroupLog {
    pub journal: Arc<Journal>,
    pub stream: StreamId,
    pub host: Arc<dyn Host>,
}

impl GroupLog {
    async fn read(&self, range: Range<u64>, max_bytes: usize) -> io::Result<Vec<EntryOf<Types>>> {
        let stored = match self.journal.cached(self.stream, range.clone(), max_bytes) {
            Some(cached) => cached,
            None => {
                let (journal, stream) = (self.journal.clone(), self.stream);
                (self
                    .host
                    .blocking(move || journal.read(stream, range, max_bytes)))
                .await?
            }
        };
        Ok(stored.iter().map(|entry| decode(entry)).collect())
    }
}

impl RaftLogReader<Types> for GroupLog {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start..end, usize::MAX).await
    }

    async fn limited_get_log_entries(
        &mut self,
        start: u64,
        end: u64,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        self.read(start..end, SENT_AT_ONCE).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.journal.vote(self.stream).map(|vote| decode(&vote)))
    }
}

impl RaftLogStorage<Types> for GroupLog {
    type LogReader = GroupLog;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let state = self.journal.state(self.stream);
        let last_purged_log_id = state.purged.map(|purged| decode(&purged));
        let last = self
            .read(state.entries.end.saturating_sub(1)..state.entries.end, 0)
            .await?;
        Ok(LogState {
            last_log_id: last.last().map(|entry| entry.log_id).or(last_purged_log_id),
            last_purged_log_id,
        })
    }

    async fn get_log_reader(&mut self) -> GroupLog {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        let (done, synced) = oneshot::channel();
        self.journal.set_vote(self.stream, encode(vote).into());
        self.journal
            .when_synced(Box::new(|outcome| drop(done.send(outcome))));
        synced.await.map_err(io::Error::other)?
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        for entry in entries {
            (self.journal).append(self.stream, entry.log_id.index, encode(&entry).into());
        }
        self.journal
            .when_synced(Box::new(|outcome| callback.io_completed(outcome)));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.journal.truncate_from(self.stream, last.next_index());
        Ok(())
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.journal
            .purge(self.stream, last.index, encode(&last).into());
        Ok(())
    }
}
