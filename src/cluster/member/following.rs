//! Following one group's events from any node, through changes of its leader.
//!
//! A follower draws on a tap on the leader's copy. When another copy leads, it opens a tap there,
//! and draws on the old one up to the stamp where the new one starts. All copies stamp alike, so
//! either nothing is lost or doubled, or the follower knows that the two did not meet.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::state::{Lead, Member};
use super::taps::LONGEST_HOLD;
use crate::cluster::catalog::{BucketId, GroupId};
use crate::cluster::net::{Answer, Drawn, Opened, Question, Request, Response};
use crate::engine::{Announced, paid_for};
use crate::model::{Refusal, Stamp};

/// A tap that is silent for this long is given up.
const PATIENCE: Duration = LONGEST_HOLD.saturating_add(Duration::from_secs(2));
/// How often an old tap may have nothing, while its copy catches up with the new one's start.
const EMPTY_DRAWS: usize = 4;

pub enum News {
    /// Each is an [`Announced`].
    Events(Bytes),
    /// This many were dropped, as the follower was too far behind.
    Missed(u64),
    /// A group went on at another copy, and events from just before that may be lost.
    Break(GroupId),
    /// Nothing more comes.
    End(Refusal),
}

#[derive(Clone)]
pub struct Followed {
    pub group: GroupId,
    pub bucket: BucketId,
    pub event_type: Option<String>,
}

/// Dropping it closes the tap.
pub struct Tapped {
    member: Arc<Member>,
    followed: Followed,
    opened: Opened,
    /// Every event up to this stamp has been passed on, or counted as missed.
    through: Stamp,
}

impl Tapped {
    pub async fn open(member: Arc<Member>, followed: Followed) -> Result<Tapped, Refusal> {
        let question = Question::Follow(followed.bucket, followed.event_type.clone());
        let Answer::Opened(opened) = member.ask(followed.group, question).await? else {
            unreachable!("it was asked for a tap");
        };
        let opened = opened?;
        Ok(Tapped {
            through: opened.after,
            member,
            followed,
            opened,
        })
    }

    /// Passes the group's events on, for as long as the follower is there.
    pub fn feed(self, follower: mpsc::Sender<News>) {
        self.member.clone().spawn(async move {
            tokio::select! {
                Err(refusal) = self.carry(&follower) => drop(follower.send(News::End(refusal)).await),
                () = follower.closed() => {}
            }
        });
    }

    async fn carry(mut self, follower: &mpsc::Sender<News>) -> Result<(), Refusal> {
        let (member, group) = (self.member.clone(), self.followed.group);
        let mut leads = member.leads.subscribe();
        loop {
            // A node that is cut off would otherwise follow its own copy in silence.
            member.await_lease().await?;
            let (node, mut drawing) = (self.opened.node, pin!(self.draw()));
            let has_moved = |leads: &Vec<Lead>| {
                leads.get(usize::from(group)).and_then(|it| it.node) != Some(node)
            };
            // The new tap does not wait for the old to answer, as that may have stalled.
            let drawn = tokio::select! {
                biased;
                true = async { leads.wait_for(has_moved).await.is_ok() } => None,
                drawn = &mut drawing => Some(drawn),
            };
            if let Some(Some(drawn)) = drawn {
                self.pass_on(drawn, None, follower).await;
                continue;
            }
            let next = Tapped::open(member.clone(), self.followed.clone()).await?;
            let end = next.opened.after;
            if drawn.is_none() && self.through < end {
                self.drain(drawing.await, end, follower).await;
            }
            if self.through < end {
                let _ = follower.send(News::Break(group)).await;
            }
            self = next;
        }
    }

    /// Passes on the events up to the stamp `end`, if its copy soon gets that far.
    async fn drain(&mut self, mut next: Option<Drawn>, end: Stamp, follower: &mpsc::Sender<News>) {
        let mut empty_draws = 0;
        while let Some(drawn) = next.take() {
            empty_draws += usize::from(drawn.page.is_empty());
            self.pass_on(drawn, Some(end), follower).await;
            if self.through < end && empty_draws < EMPTY_DRAWS {
                next = self.draw().await;
            }
        }
    }

    /// `None` if the tap is lost. It cannot be drawn on again, as a page may have gone with the answer.
    fn draw(&self) -> impl Future<Output = Option<Drawn>> + use<> {
        let (member, Opened { node, tap, .. }) = (self.member.clone(), self.opened);
        async move {
            match timeout(PATIENCE, member.call(Some(node), &Request::Draw(tap))).await {
                Ok(Ok(Response::Drawn(drawn))) => drawn,
                _ => None,
            }
        }
    }

    async fn pass_on(&mut self, drawn: Drawn, end: Option<Stamp>, follower: &mpsc::Sender<News>) {
        let Drawn {
            mut missed,
            mut page,
            through,
        } = drawn;
        self.through = through.unwrap_or(self.through);
        if let Some(end) = end
            && let len = len_through(&page, end)
            && len < page.len()
        {
            page.truncate(len);
            self.through = end;
        }
        let mut grant = self.member.on.engine.reserve().empty_grant();
        if grant.grow_for_statement(page.len(), 0).is_err() {
            missed += Announced::all_in(&std::mem::take(&mut page)).count() as u64;
        }
        if missed > 0 {
            let _ = follower.send(News::Missed(missed)).await;
        }
        if !page.is_empty() {
            let page = paid_for(page.into(), vec![grant]);
            let _ = follower.send(News::Events(page)).await;
        }
    }
}

/// The length of the page's events up to the stamp `end`.
fn len_through(page: &[u8], end: Stamp) -> usize {
    let (mut rest, mut len) = (page, 0);
    while Announced::take(&mut rest).is_some_and(|event| event.stamp <= end) {
        len = page.len() - rest.len();
    }
    len
}

impl Drop for Tapped {
    fn drop(&mut self) {
        let (member, Opened { node, tap, .. }) = (self.member.clone(), self.opened);
        self.member.spawn(async move {
            let _ = timeout(PATIENCE, member.call(Some(node), &Request::CloseTap(tap))).await;
        });
    }
}
