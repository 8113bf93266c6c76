//! Going through a bucket. On a cluster that is one group after another, each on its leader.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;

use super::state::Handle;
use crate::cluster::catalog::{BucketId, GroupId, NodeId};
use crate::cluster::command::{decode, take};
use crate::cluster::member::{FirstPage, Gathering, Member, WalkedItem};
use crate::cluster::net::Walk;
use crate::engine::{self, PartitionKeys, Scanned};
use crate::model::{Attempt, Refusal, Selection};
use crate::storage::memory::ItemHint;

const STEP_ITEMS: usize = 256;
const GROUPS_AT_ONCE: usize = 4;

/// The pages of one walk through some groups.
pub struct Pages {
    member: Arc<Member>,
    bucket: BucketId,
    walk: Walk,
    /// Those that have not been begun.
    groups: Range<GroupId>,
    cursor: Option<(NodeId, u64)>,
}

impl Pages {
    /// `None` after the last. After a failure it must not be used again.
    pub fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        let member = &self.member;
        let page = match self.cursor.take() {
            Some(cursor) => member.block_on(member.walk_on(cursor))?,
            None => match self.groups.next() {
                Some(group) => {
                    member.block_on(member.walk(group, self.bucket, self.walk.clone()))?
                }
                None => return Ok(None),
            },
        };
        self.cursor = page.next;
        Ok(Some(page.bytes))
    }

    /// For a walk that has one page in each group.
    pub(super) fn one_of_each(self, mut visit: impl FnMut(&[u8])) -> Result<(), Refusal> {
        let member = &self.member;
        for groups in Vec::from_iter(self.groups.clone()).chunks(GROUPS_AT_ONCE) {
            let walks = (groups.iter()).map(|&it| member.walk(it, self.bucket, self.walk.clone()));
            let pages = member.block_on(try_join_all(walks))?;
            pages.iter().for_each(|page| visit(&page.bytes));
        }
        Ok(())
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.cursor
            .inspect(|&cursor| self.member.leave_walk(cursor));
    }
}

impl Handle {
    /// For the thread that has a fork of its scan. Not on a cluster.
    pub fn fork(&self) -> engine::Handle {
        self.local.fork()
    }

    /// That of this node.
    pub fn shared_engine(&self) -> Arc<engine::Engine> {
        self.local.shared_engine()
    }

    /// `None` on a single node. It asks for a thread that may block.
    pub fn walk(&self, walk: impl FnOnce() -> Walk) -> Attempt<Option<Pages>> {
        let Some(routing) = &self.routing else {
            return Ok(None);
        };
        self.check_may_block()?;
        self.await_catalog()?;
        let (member, bucket) = (routing.member.clone(), routing.bucket_id()?);
        let groups = member.catalog().data_groups();
        Ok(Some(Pages {
            member,
            bucket,
            walk: walk(),
            groups,
            cursor: None,
        }))
    }

    /// Has each group's leader run a [`Job`](crate::cluster::Job) on its part of the bucket.
    pub fn gather(&self, order: &Bytes) -> Attempt<Gathering> {
        let routing = self.routing.as_ref().expect("only a cluster has jobs");
        self.await_catalog()?;
        let bucket = routing.bucket_id()?;
        Ok(Gathering::start(&routing.member, bucket, order.clone()))
    }

    pub fn keys_in_partition(
        &mut self,
        selection: &Selection,
        partition: usize,
    ) -> Attempt<PartitionKeys> {
        let Some(mut pages) = self.walk(|| Walk::Partition {
            selection: selection.clone(),
            partition,
        })?
        else {
            return self.local.keys_in_partition(selection, partition);
        };
        let group = pages.member.catalog().group_of(partition);
        pages.groups = group..group + 1;
        Ok(PartitionKeys::from_bytes(
            &self.local,
            pages.next()?.unwrap_or_default().into(),
        )?)
    }
}

/// As [`engine::Scan`]. On a cluster it leaves out long values, whose `value_len` then tells.
pub struct Scan {
    local: engine::Scan,
    walk: Walk,
    /// With what is left of the page in hand.
    remote: Option<(Pages, Bytes)>,
    has_ended: bool,
}

impl Scan {
    pub fn items(selection: Selection) -> Scan {
        let local = engine::Scan::items(selection.clone());
        Scan::new(
            local,
            Walk::Items {
                selection,
                wants_values: true,
            },
        )
    }

    pub fn keys(selection: Selection) -> Scan {
        let local = engine::Scan::keys(selection.clone());
        Scan::new(
            local,
            Walk::Items {
                selection,
                wants_values: false,
            },
        )
    }

    /// Of all that a dump has to read. It knows which have extended attributes.
    pub fn keys_and_tombstones() -> Scan {
        Scan::new(
            engine::Scan::items_and_tombstones(),
            Walk::KeysAndTombstones,
        )
    }

    fn new(local: engine::Scan, walk: Walk) -> Scan {
        Scan {
            local,
            walk,
            remote: None,
            has_ended: false,
        }
    }

    /// As [`engine::Scan::fork`]. Not on a cluster.
    pub fn fork(&self) -> Scan {
        Scan::new(self.local.fork(), self.walk.clone())
    }

    pub fn is_done(&self) -> bool {
        self.has_ended || self.local.is_done()
    }

    #[inline]
    pub fn step(&mut self, handle: &mut Handle, mut visit: impl FnMut(Scanned)) -> Attempt<()> {
        if self.remote.is_none() {
            let pages = handle.walk(|| self.walk.clone())?;
            self.remote = pages.map(|pages| (pages, Bytes::new()));
        }
        let Some((pages, page)) = &mut self.remote else {
            return self.local.step(&mut handle.local, visit);
        };
        if page.is_empty() {
            handle.check_may_block()?;
            let next = pages.next()?;
            (self.has_ended, *page) = (next.is_none(), next.unwrap_or_default());
        }
        let mut rest = &page[..];
        for WalkedItem {
            item,
            value_len,
            has_xattrs,
        } in std::iter::from_fn(|| take(&mut rest)).take(STEP_ITEMS)
        {
            visit(Scanned {
                item,
                value_len,
                has_xattrs,
                in_memory: None,
            });
        }
        *page = page.slice(page.len() - rest.len()..);
        Ok(())
    }

    pub fn foresee(&self, handle: &Handle, hints: &mut Vec<ItemHint>) {
        if self.remote.is_none() {
            self.local.foresee(&handle.local, hints);
        }
    }
}

type Keys = BTreeSet<Box<[u8]>>;

/// As [`engine::FirstKeys`].
pub struct FirstKeys {
    local: engine::FirstKeys,
    walk: Walk,
    limit: usize,
    /// Of all groups together.
    remote: Option<(Keys, Option<usize>)>,
}

impl FirstKeys {
    pub fn new(selection: Selection, limit: usize, counted: usize) -> FirstKeys {
        FirstKeys {
            local: engine::FirstKeys::new(selection.clone(), limit, counted),
            walk: Walk::FirstKeys {
                selection,
                limit,
                counted,
            },
            limit,
            remote: None,
        }
    }

    pub fn is_done(&self) -> bool {
        self.remote.is_some() || self.local.is_done()
    }

    pub fn step(&mut self, handle: &mut Handle) -> Attempt<()> {
        let Some(all) = handle.walk(|| self.walk.clone())? else {
            return self.local.step(&mut handle.local);
        };
        let (mut keys, mut count) = (BTreeSet::new(), Some(0));
        all.one_of_each(|page| {
            let first: FirstPage = decode(page);
            count = count.zip(first.count).map(|(sum, more)| sum + more);
            keys.extend(first.keys.iter().map(|key| Box::from(&key[..])));
            while keys.len() > self.limit {
                keys.pop_last();
            }
        })?;
        self.remote = Some((keys, count));
        Ok(())
    }

    pub fn count(&self) -> Option<usize> {
        self.remote
            .as_ref()
            .map_or(self.local.count(), |(_, count)| *count)
    }

    pub fn take_keys(&mut self) -> Keys {
        match &mut self.remote {
            Some((keys, _)) => std::mem::take(keys),
            None => self.local.take_keys(),
        }
    }
}
