//! Following a bucket's new events, wherever they are stored.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::mpsc;

use super::database::Database;
use crate::cluster::member::{Followed, News, Tapped};
use crate::engine::{Handle, Subscription};
use crate::model::Refusal;
use crate::model::event_key::EventType;
use crate::model::keyspace_name;

/// How soon a follower learns that its idle bucket has been dropped.
const DROP_CHECK: Duration = Duration::from_secs(1);

impl Database {
    /// The receiver gets each event that is stored after this returns, once that is safe.
    pub async fn follow(
        &self,
        bucket: &str,
        event_type: Option<&EventType>,
    ) -> Result<mpsc::Receiver<News>, Refusal> {
        let (follower, news) = mpsc::channel(1);
        let event_type = event_type.map(EventType::spelling);
        let Some(member) = &self.cluster else {
            let mut handle = Handle::new(self.engine.clone());
            handle.select(bucket.as_bytes())?;
            let subscription = handle.subscribe(event_type.map(str::as_bytes));
            tokio::spawn(async move {
                if let Err(refusal) = carry(subscription, &follower).await {
                    let _ = follower.send(News::End(refusal)).await;
                }
            });
            return Ok(news);
        };
        member.await_lease_for(self.actor.users_seen).await?;
        let catalog = member.catalog();
        let bucket = (catalog.schema.named(keyspace_name(bucket.as_bytes())))
            .ok_or_else(|| Refusal::absent(bucket))?
            .id;
        let taps = catalog.data_groups().map(|group| {
            let event_type = event_type.map(str::to_owned);
            let followed = Followed {
                group,
                bucket,
                event_type,
            };
            Tapped::open(member.clone(), followed)
        });
        for tap in try_join_all(taps).await? {
            tap.feed(follower.clone());
        }
        Ok(news)
    }
}

async fn carry(
    mut subscription: Subscription,
    follower: &mpsc::Sender<News>,
) -> Result<(), Refusal> {
    while !follower.is_closed() {
        subscription.wait(DROP_CHECK).await;
        let taken = subscription.take()?;
        if taken.missed > 0 {
            let _ = follower.send(News::Missed(taken.missed)).await;
        }
        if taken.page.events > 0 {
            subscription.wait_until_safe(taken.page.lsn).await?;
            let _ = follower.send(News::Events(taken.page.bytes)).await;
        }
    }
    Ok(())
}
