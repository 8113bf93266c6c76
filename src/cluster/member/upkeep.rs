//! Keeping a node's disk in bounds: cutting the Raft logs, and deleting the copies that have gone.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::sleep;

use super::state::Member;
use crate::cluster::raft::Group;

const REST: Duration = Duration::from_millis(300);
/// What the journal keeps, so that a node that was away for a moment needs no snapshot.
const JOURNAL_KEPT: u64 = 256 << 20;
/// What it may grow to while a copy that is being filled or is catching up needs the entries.
const JOURNAL_HELD: u64 = 8 << 30;
/// Writes stop while this much is free, since those that are committed by then must still fit.
const SPARE_SPACE: u64 = 512 << 20;

impl Member {
    pub(super) async fn keep_up(self: Arc<Member>) {
        loop {
            sleep(REST).await;
            let is_up = self.is_up();
            self.cursors.close_abandoned(&is_up);
            self.taps.close_abandoned();
            let Some(around) = self.around.get() else {
                continue;
            };
            let (disk, shelf) = (self.on.disk.clone(), around.shelf.clone());
            let look = move || {
                if shelf.has_garbage() {
                    // It stays garbage until this succeeds.
                    let _ = shelf.collect_garbage();
                }
                disk.capacity().ok().zip(disk.free_space().ok())
            };
            let Some((capacity, free)) = self.on.host.blocking(look).await else {
                continue;
            };
            let has_room =
                free >= SPARE_SPACE.min(capacity / 8) && self.on.engine.check_writable().is_ok();
            match (self.has_room.swap(has_room, Relaxed), has_room) {
                (true, false) => tracing::warn!("the disk is nearly full"),
                (false, true) => tracing::info!("the disk has room for copies again"),
                _ => {}
            }
            let journal = &self.on.journal;
            let kept = if has_room {
                JOURNAL_KEPT.min(capacity / 16)
            } else {
                0
            };
            let may_hold = has_room && journal.disk_bytes() < JOURNAL_HELD.min(free);
            for ((number, _), through) in journal.in_the_way_of(kept) {
                if let Some(group) = self.group(number) {
                    let needed = first_needed(&group, &is_up)
                        .filter(|_| may_hold)
                        .unwrap_or(u64::MAX);
                    if let Some(unneeded) = needed.checked_sub(1) {
                        group.cut_log(through.min(unneeded)).await;
                    }
                }
            }
        }
    }
}

/// The first entry that a leader has still to send to a member that is up.
fn first_needed(group: &Group, is_up: impl Fn(u64) -> bool) -> Option<u64> {
    let members = group.is_serving().then(|| group.standing().members)?;
    members
        .into_iter()
        .filter(|(copy, _)| is_up(copy.node))
        .map(|(_, has)| has)
        .min()
}
