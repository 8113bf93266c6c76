//! Running one job on every group, several at once, and taking their records as they come.
//!
//! Each lane is a task that reads one group after another, and holds one page at a time.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::job::Piece;
use super::state::Member;
use crate::cluster::catalog::{BucketId, GroupId};
use crate::cluster::net::Walk;
use crate::model::Refusal;

const LANES_PER_NODE: usize = 2;
const MAX_LANES: usize = 16;
/// How long a reader is kept from looking at its own time limit.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

/// `None` says that a lane has read all its groups whole. One that ends without it has not.
type Carried = Result<Option<Piece>, Refusal>;

/// Dropping it stops the jobs.
pub struct Gathering {
    member: Arc<Member>,
    lanes: VecDeque<mpsc::Receiver<Carried>>,
    /// The first lane has the rest of a record.
    is_inside_record: bool,
}

impl Gathering {
    pub fn start(member: &Arc<Member>, bucket: BucketId, order: Bytes) -> Gathering {
        let catalog = member.catalog();
        let count = (LANES_PER_NODE * catalog.nodes.len()).clamp(1, MAX_LANES);
        let groups = Arc::new(Mutex::new(catalog.data_groups()));
        let start_lane = |_| {
            let (sender, lane) = mpsc::channel(1);
            let (runner, groups) = (member.clone(), groups.clone());
            let walk = Walk::Job(order.clone());
            member.spawn(async move {
                let ending = runner.run_lane(&groups, bucket, walk, &sender).await;
                let _ = sender.send(ending.map(|()| None)).await;
            });
            lane
        };
        Gathering {
            member: member.clone(),
            lanes: (0..count).map(start_lane).collect(),
            is_inside_record: false,
        }
    }

    /// How many more pages it may hold besides the one in hand.
    pub fn width(&self) -> usize {
        self.lanes.len()
    }

    pub fn is_done(&self) -> bool {
        self.lanes.is_empty()
    }

    /// Blocks for a moment at most. After a failure it must not be used again.
    pub fn next_piece(&mut self) -> Result<Option<Piece>, Refusal> {
        let member = self.member.clone();
        let next = poll_fn(|context| self.poll_lanes(context));
        (member.block_on(async { timeout(LONGEST_WAIT, next).await })).unwrap_or(Ok(None))
    }

    fn poll_lanes(&mut self, context: &mut Context) -> Poll<Carried> {
        for _ in 0..self.lanes.len() {
            match self.lanes[0].poll_recv(context) {
                Poll::Pending if self.is_inside_record => break,
                Poll::Pending => self.lanes.rotate_left(1),
                Poll::Ready(carried) => {
                    let piece = carried.unwrap_or(Err(Refusal::Interrupted))?;
                    self.is_inside_record = piece.as_ref().is_some_and(|piece| piece.is_cut);
                    match piece {
                        None => drop(self.lanes.pop_front()),
                        Some(_) => self.lanes.rotate_left(usize::from(!self.is_inside_record)),
                    }
                    return Poll::Ready(Ok(piece));
                }
            }
        }
        Poll::Pending
    }
}

impl Member {
    /// A request is never given up halfway, as its answer names the cursor that must be closed.
    async fn run_lane(
        self: &Arc<Member>,
        groups: &Mutex<Range<GroupId>>,
        bucket: BucketId,
        walk: Walk,
        reader: &mpsc::Sender<Carried>,
    ) -> Result<(), Refusal> {
        let (mut cursor, next_group) = (None, || groups.lock().next());
        while let Ok(room) = reader.reserve().await {
            let page = match cursor {
                Some(cursor) => self.walk_on(cursor).await?,
                None => match next_group() {
                    Some(group) => self.walk(group, bucket, walk.clone()).await?,
                    None => return Ok(()),
                },
            };
            cursor = page.next;
            (self.counters.gathered_bytes).fetch_add(page.bytes.len() as u64, Relaxed);
            if let Some(piece) = Piece::of(page.bytes).filter(|piece| !piece.bytes.is_empty()) {
                room.send(Ok(Some(piece)));
            }
        }
        cursor.inspect(|&cursor| self.leave_walk(cursor));
        Ok(())
    }
}
