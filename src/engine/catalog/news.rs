//! What the server's log says of a bucket, in the same words on one node and in a cluster.

use jiff::Timestamp;

use crate::model::Expiry;

#[derive(Clone, Copy)]
pub enum BucketNews {
    Created,
    Dropped,
    Flushed,
    FlushDue(Expiry),
}

impl BucketNews {
    pub fn announce(self, name: &str) {
        match self {
            BucketNews::Created => tracing::info!("the bucket {name} was created"),
            BucketNews::Dropped => tracing::info!("the bucket {name} was dropped"),
            BucketNews::Flushed => tracing::info!("the bucket {name} was flushed"),
            BucketNews::FlushDue(time) => {
                let time = Timestamp::from_second(time.0.into()).expect("32 bits end in 2106");
                tracing::info!("the bucket {name} will be flushed at {time}");
            }
        }
    }
}
