//! What a write is checked against before it leaves: quotas and full disks, as last reported.

use super::state::Member;
use crate::cluster::catalog::{BucketSpec, GroupId, Schema};
use crate::engine::ANY_ROOM;
use crate::model::Refusal;

impl Member {
    /// What the bucket's quota has left, by the leaders' last reports and this node's writes since.
    pub fn room_in(&self, schema: &Schema, bucket: &BucketSpec) -> Option<i64> {
        let quota = i64::try_from(bucket.quota?)
            .unwrap_or(i64::MAX)
            .min(ANY_ROOM);
        let figures = self.quota_use.lock();
        let used = (schema.siblings(bucket))
            .flat_map(|it| figures.range((it.id, 0)..=(it.id, GroupId::MAX)));
        Some(quota - used.map(|(_, bytes)| bytes).sum::<i64>())
    }

    /// Fails if too few of the group's voters have disk space for a write to be committed.
    pub fn check_room(&self, group: GroupId) -> Result<(), Refusal> {
        let is_full = self.full_groups.read().contains(&group);
        (!is_full).then_some(()).ok_or(Refusal::DiskFull)
    }

    /// As [`Member::check_room`], for events, which may go to any group.
    pub fn check_room_everywhere(&self) -> Result<(), Refusal> {
        (self.full_groups.read().is_empty().then_some(())).ok_or(Refusal::DiskFull)
    }
}
