//! Commands that a node has for the groups on its own account, and not for a client's window.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;

use super::state::Member;
use crate::cluster::catalog::{BucketId, Catalog, GroupId};
use crate::cluster::command::{Command, Keyed, Outcome, Part, Task, append, decode};
use crate::model::{Fetch, Key, Refusal};

pub struct Errands {
    catalog: Arc<Catalog>,
    /// The commands of each part, and their places among all.
    parts: BTreeMap<(GroupId, BucketId), (Vec<u8>, Vec<usize>)>,
    count: usize,
}

impl Errands {
    pub fn new(member: &Member) -> Errands {
        Errands {
            catalog: member.catalog(),
            parts: BTreeMap::new(),
            count: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, bucket: BucketId, key: Key, command: Command) {
        self.push_for(
            self.catalog.group_of(key.partition()),
            bucket,
            key.bytes(),
            command,
        );
    }

    #[inline]
    pub fn push_for(&mut self, group: GroupId, bucket: BucketId, key: &[u8], command: Command) {
        let (commands, places) = self.parts.entry((group, bucket)).or_default();
        append(&Keyed { key, command }, commands);
        places.push(self.count);
        self.count += 1;
    }

    /// Asks whether there is an item. [`cas_in`] reads the outcome.
    pub fn peek(&mut self, bucket: BucketId, key: Key) {
        let fetch = Fetch {
            peek: true,
            ignores_value: true,
            ..Fetch::default()
        };
        self.push(bucket, key, Command::Fetch(fetch));
    }

    /// Returns each command's encoded [`Outcome`]. All go through the log, with no limit on size.
    pub async fn run(self, member: &Arc<Member>) -> Result<Vec<Bytes>, Refusal> {
        let run = |((group, bucket), (commands, places)): (_, (Vec<u8>, Vec<usize>))| async move {
            let (mut commands, mut all) = (Bytes::from(commands), Vec::new());
            while !commands.is_empty() {
                let part = Part {
                    bucket,
                    max_value: usize::MAX,
                    room: None,
                    largest_first: 0,
                    commands: commands.clone(),
                };
                let outcomes = member.submit(group, Task::Commands(part)).await?;
                commands = commands.slice(outcomes.consumed..);
                all.extend(outcomes.split());
            }
            Ok::<_, Refusal>(places.into_iter().zip(all))
        };
        let mut outcomes = vec![Bytes::new(); self.count];
        for (place, outcome) in try_join_all(self.parts.into_iter().map(run))
            .await?
            .into_iter()
            .flatten()
        {
            outcomes[place] = outcome;
        }
        Ok(outcomes)
    }
}

pub fn cas_in(peeked: &[u8]) -> Option<u64> {
    match decode(peeked) {
        Outcome::Found(found) => Some(found.fetched.cas),
        _ => None,
    }
}
