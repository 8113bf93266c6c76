//! Going through one group's part of a bucket, on its leader, for a reader on any node.
//!
//! A walk stays on the copy where it began. If that goes, the walk fails, and is never a silent part.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::cursors::Pages;
use super::job::{Job, Records};
use super::state::Member;
use crate::cluster::catalog::{BucketId, GroupId, NodeId};
use crate::cluster::command::append;
use crate::cluster::copy::Published;
use crate::cluster::net::{Answer, Page, Question, Request, Response, Walk};
use crate::engine::{FirstKeys, Handle, Replica, Scan, Views};
use crate::model::{ItemView, Refusal};

/// A longer value is left out, and is read by its key if it is wanted.
const LONGEST_WALKED_VALUE: usize = 16 << 10;
/// A reader gives up on a node that has been out of reach for two of these.
const PAGE_CHECK: Duration = Duration::from_secs(2);

/// What a page of [`Walk::Items`] is a list of.
#[derive(Serialize, Deserialize)]
pub struct WalkedItem<'a> {
    #[serde(borrow)]
    pub item: ItemView<'a>,
    pub value_len: usize,
    /// They are never sent.
    pub has_xattrs: bool,
}

/// The one page of [`Walk::FirstKeys`].
#[derive(Default, Serialize, Deserialize)]
pub struct FirstPage {
    pub keys: Vec<Bytes>,
    pub count: Option<usize>,
}

/// The one page of [`Walk::IndexSizes`] has these by name.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct IndexSize {
    pub entries: usize,
    pub memory: usize,
    /// Without this, the figures are of a part.
    pub is_built: bool,
}

impl IndexSize {
    pub fn of_each(handle: &Handle) -> BTreeMap<String, IndexSize> {
        let sizes = handle.indexes().into_iter().map(|index| {
            let size = IndexSize {
                entries: index.entry_count(),
                memory: index.footprint(),
                is_built: index.is_ready(),
            };
            (index.name.clone(), size)
        });
        sizes.collect()
    }
}

impl Member {
    /// Returns the first page.
    pub async fn walk(
        self: &Arc<Member>,
        group: GroupId,
        bucket: BucketId,
        walk: Walk,
    ) -> Result<Page, Refusal> {
        match self.ask(group, Question::Walk(bucket, walk)).await? {
            Answer::Page(page) => page,
            _ => unreachable!("a walk has pages"),
        }
    }

    pub async fn walk_on(
        self: &Arc<Member>,
        (node, cursor): (NodeId, u64),
    ) -> Result<Page, Refusal> {
        let request = Request::NextPage(cursor);
        let (mut call, mut misses) = (std::pin::pin!(self.call(Some(node), &request)), 0);
        while misses < 2 {
            match timeout(PAGE_CHECK, &mut call).await {
                Ok(Ok(Response::Page(page))) => return page,
                Ok(_) => break,
                Err(_) if node == self.id || self.peers.route(node).is_some() => misses = 0,
                Err(_) => misses += 1,
            }
        }
        Err(Refusal::Interrupted)
    }

    pub fn leave_walk(self: &Arc<Member>, (node, cursor): (NodeId, u64)) {
        let member = self.clone();
        self.spawn(async move {
            let _ = timeout(
                PAGE_CHECK,
                member.call(Some(node), &Request::CloseCursor(cursor)),
            )
            .await;
        });
    }

    pub(super) async fn begin_walk(
        &self,
        reader: NodeId,
        published: &Published,
        bucket: BucketId,
        walk: Walk,
    ) -> Result<Page, Refusal> {
        let keyspace = published.keyspace(bucket).ok_or(Refusal::NoSuchBucket)?;
        let (cursor, mut pages) = self.cursors.open(reader, matches!(walk, Walk::Job(_)))?;
        let mut handle = Handle::new(self.on.engine.clone());
        Replica(&mut handle).enter(&keyspace, published.now());
        if let Walk::Job(order) = walk {
            (self.on.start_job)(Job {
                order,
                engine: self.on.engine.clone(),
                handle,
                records: Records::new(pages, keyspace),
            });
            return self.next_page(cursor).await;
        }
        self.on.host.spawn_blocking(Box::new(move || {
            let walked = walk_through(&mut handle, walk, &mut pages);
            // A keyspace that went meanwhile has seemed to end early.
            pages.finish(walked.and(handle.check_bucket().map_err(|_| Refusal::Interrupted)));
        }));
        self.next_page(cursor).await
    }

    pub(super) async fn next_page(&self, cursor: u64) -> Result<Page, Refusal> {
        let (bytes, is_last) = self.cursors.next(cursor).await?;
        Ok(Page {
            bytes,
            next: (!is_last).then_some((self.id, cursor)),
        })
    }
}

fn walk_through(handle: &mut Handle, walk: Walk, pages: &mut Pages) -> Result<(), Refusal> {
    match walk {
        Walk::Items {
            selection,
            wants_values,
        } => {
            let scan = match wants_values {
                true => Scan::items(selection),
                false => Scan::keys(selection),
            };
            send_items(handle, scan, wants_values, pages)?
        }
        Walk::KeysAndTombstones => send_items(handle, Scan::items_and_tombstones(), false, pages)?,
        Walk::FirstKeys {
            selection,
            limit,
            counted,
        } => {
            let mut first = FirstKeys::new(selection, limit, counted);
            while !first.is_done() {
                handle.blocking(|handle| first.step(handle))?;
                pages.turn_if_full()?;
            }
            let keys = first.take_keys().into_iter().map(Bytes::from).collect();
            append(
                &FirstPage {
                    keys,
                    count: first.count(),
                },
                &mut pages.bytes,
            );
        }
        Walk::Partition {
            selection,
            partition,
        } => {
            let keys = handle.blocking(|handle| handle.keys_in_partition(&selection, partition))?;
            pages.bytes.extend_from_slice(keys.as_bytes());
        }
        Walk::IndexSizes => append(&IndexSize::of_each(handle), &mut pages.bytes),
        Walk::View { id, span, rows } => append(
            &handle.blocking(|handle| Views(handle).read(id, &span, rows))?,
            &mut pages.bytes,
        ),
        Walk::Job(_) => unreachable!("a job has a runner of its own"),
    }
    Ok(())
}

fn send_items(
    handle: &mut Handle,
    mut scan: Scan,
    wants_values: bool,
    pages: &mut Pages,
) -> Result<(), Refusal> {
    while !scan.is_done() {
        handle.blocking(|handle| {
            scan.step(handle, |found| {
                let is_sent = wants_values && found.value_len <= LONGEST_WALKED_VALUE;
                let walked = WalkedItem {
                    item: ItemView {
                        value: if is_sent { found.item.value } else { b"" },
                        xattrs: b"",
                        ..found.item
                    },
                    value_len: found.value_len,
                    has_xattrs: found.has_xattrs,
                };
                append(&walked, &mut pages.bytes);
            })
        })?;
        pages.turn_if_full()?;
    }
    Ok(())
}
