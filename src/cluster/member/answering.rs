//! What a group's leader does for whoever asks, on this node or another.

use std::sync::Arc;

use super::state::Member;
use crate::cluster::catalog::{Catalog, GroupId, NodeId};
use crate::cluster::command::{Applied, Motion, Outcomes, Part, Proposal};
use crate::cluster::copy::Published;
use crate::cluster::net::{Answer, Opened, Question};
use crate::cluster::raft::Group;
use crate::engine::Handle;
use crate::model::{Halt, Refusal, Ticket};

const MAX_SPARE_HANDLES: usize = 32;

impl Member {
    pub(super) async fn answer(
        self: &Arc<Member>,
        from: NodeId,
        number: GroupId,
        schema: u64,
        question: Question,
    ) -> Answer {
        let Some(group) = self.group(number).filter(|group| group.is_serving()) else {
            return Answer::NotNow;
        };
        if group.published.schema() < schema {
            self.bring_schema(&group).await;
        }
        let reads = !matches!(question, Question::Submit(_));
        if group.published.schema() < schema || reads && !group.may_read().await {
            return Answer::NotNow;
        }
        match question {
            Question::Submit(batch) => self.take_batch(group, batch).await,
            Question::Read(part) => match self.read_copy(&group.published, part).await {
                Some(outcomes) => Answer::Outcomes(group.published.schema(), Some(vec![outcomes])),
                None => Answer::NotNow,
            },
            Question::Renew(version) => {
                let catalog = group.published.catalog.borrow().clone();
                Answer::Renewed((catalog.version > version).then(|| Catalog::clone(&catalog)))
            }
            Question::Follow(bucket, event_type) => {
                let on = (Handle::new(self.on.engine.clone()), &self.on.host);
                let (node, opened) = (self.id, self.taps.open(on, group, bucket, event_type).await);
                Answer::Opened(opened.map(|(tap, after)| Opened { node, tap, after }))
            }
            Question::Nothing => Answer::Done,
            Question::Arrival(serials) => self.watch_arrival(&group, &serials).await,
            Question::Usage if self.bring_time(&group).await => {
                let keyspaces = group.published.keyspaces().into_iter();
                let survey = || keyspaces.map(|(bucket, it)| (bucket, it.usage())).collect();
                Answer::Usage(self.on.host.blocking(survey).await)
            }
            Question::Walk(bucket, walk) if self.bring_time(&group).await => {
                Answer::Page(self.begin_walk(from, &group.published, bucket, walk).await)
            }
            Question::Usage | Question::Walk(..) => Answer::NotNow,
        }
    }

    pub(super) async fn propose(&self, group: &Group, motion: Motion) -> Result<Applied, Answer> {
        let time = self.trusted_clock().ok_or(Answer::NotNow)?;
        group
            .propose(Proposal { time, motion })
            .await
            .ok_or(Answer::Unsure)
    }

    /// Gives the group this node's version of the schema, if that is later.
    pub(super) async fn bring_schema(&self, group: &Group) {
        let catalog = self.catalog();
        if group.published.schema() < catalog.schema.version {
            let _ = self
                .propose(group, Motion::Schema(catalog.schema.clone()))
                .await;
        }
    }

    /// So that a walk finds nothing that is due to expire.
    async fn bring_time(&self, group: &Group) -> bool {
        group.published.now() >= self.on.engine.now()
            || self.propose(group, Motion::Tick).await.is_ok()
    }

    /// Reads this node's copy, however far behind it is. `None` if it was replaced meanwhile.
    pub async fn read_copy(&self, published: &Arc<Published>, part: Part) -> Option<Outcomes> {
        let spare = self.spare_handles.lock().pop();
        let mut handle = spare.unwrap_or_else(|| Handle::new(self.on.engine.clone()));
        let (clock, mut outcomes) = (self.on.engine.now(), Outcomes::default());
        let mut read = published.read(&mut handle, &part, clock, &mut outcomes);
        if read == Err(Halt::Waits(Ticket::Disk)) {
            let published = published.clone();
            let read_on = move || {
                let read =
                    handle.blocking(|handle| published.read(handle, &part, clock, &mut outcomes));
                handle.stop_waiting_for_disk();
                (
                    handle,
                    outcomes,
                    read.map_err(|refusal: Refusal| refusal.into()),
                )
            };
            (handle, outcomes, read) = self.on.host.blocking(read_on).await;
        }
        let mut spare = self.spare_handles.lock();
        if spare.len() < MAX_SPARE_HANDLES {
            spare.push(handle);
        }
        read.ok().map(|()| outcomes)
    }
}
