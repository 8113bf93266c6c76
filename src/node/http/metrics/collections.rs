//! What each collection holds.

use std::fmt;

use prometheus_client::metrics::MetricType::Gauge;

use super::page::Page;
use crate::model::KeyspacePath;
use crate::protocol::usage::BucketUsage;

impl Page<'_> {
    pub fn collections(&mut self, collections: &[BucketUsage]) -> fmt::Result {
        type Figure = fn(&BucketUsage) -> u64;
        #[rustfmt::skip]
        let gauges: [(&str, &str, Figure); 4] = [
            ("collection_items", "Items held in each collection of a bucket that has several.", |it| it.items),
            ("collection_data_bytes", "The length of its keys and values.", |it| it.data_bytes),
            ("collection_memory_bytes", "Its share of the memory used.", |it| it.memory_bytes),
            ("collection_disk_bytes", "The size of its cold files.", |it| it.disk_bytes),
        ];
        for (name, help, figure) in gauges {
            let mut family = self.describe((Gauge, name, help))?;
            for usage in collections {
                let path = KeyspacePath::split(&usage.name);
                let labels = [
                    ("bucket", path.bucket),
                    ("scope", path.scope.unwrap_or_default()),
                    ("collection", path.collection.unwrap_or_default()),
                ];
                family
                    .encode_family(&labels)?
                    .encode_gauge(&figure(usage))?;
            }
        }
        Ok(())
    }
}
