//! Removing the cold items that have expired, or are past their retention.
//!
//! Each is removed by opening its entry, so that the totals, the indexes and the views are told.

use super::sweep::sweep_bucket;
use super::task::Maintenance;
use crate::engine::catalog::Bucket;
use crate::engine::commit::{Caller, Entry};
use crate::engine::state::Engine;
use crate::model::{Attempt, Key, Refusal};
use crate::storage::cold::OldHours;
use crate::storage::log::Log;

const KEYS_PER_STEP: usize = 1024;
/// Room for the tombstones of one step.
const TOMBSTONE_ROOM: usize = KEYS_PER_STEP * 96;

/// When it returns, nothing is left that had lapsed by the caller's time. After a wait, it goes on
/// where it stopped.
pub fn reap_all(engine: &Engine, bucket: &Bucket, caller: &mut Caller) -> Attempt<()> {
    sweep_bucket(engine, bucket, caller);
    // The first may only end a search that was under way, and has passed what lapsed since.
    for _ in 0..2 {
        while reap_some(engine, bucket, caller)? {}
    }
    Ok(())
}

/// Returns whether there may be more.
pub fn reap_some(engine: &Engine, bucket: &Bucket, caller: &mut Caller) -> Attempt<bool> {
    let Some(files) = bucket.cold.files() else {
        return Ok(false);
    };
    let (reaping, store) = (&mut *files.reaping.lock(), &files.store);
    let (now, retention) = (bucket.time(caller.now), bucket.retention());
    // What is in memory is the sweep's.
    if bucket.cold.is_all_in_memory() {
        // A pass that is half done would keep merged files from being deleted.
        reaping.old_hours.take_if(|pass| !pass.is_done());
        return Ok(false);
    }
    // One that is under way ends first, or a long one would never reach its last series.
    (reaping.old_hours).take_if(|pass| pass.is_done() && pass.horizon() != retention.horizon);
    let has_old_hours =
        retention.horizon > 0 && !reaping.old_hours.as_ref().is_some_and(OldHours::is_done);
    let has_expired = store.next_expiry().has_passed(now);
    if !has_old_hours && !has_expired {
        return Ok(false);
    }
    make_room_for_tombstones(engine, caller)?;
    let remove = |keys: Result<Vec<Box<[u8]>>, _>, caller: &mut Caller| {
        let keys = keys.map_err(|error| engine.cold_refusal(error))?;
        for key in keys.iter().filter_map(|key| Key::new(key)) {
            Entry::open(engine, bucket, caller, key)?;
        }
        Attempt::Ok(keys.len())
    };
    if has_old_hours {
        let mut pass = reaping.old_hours.take().unwrap_or_else(|| {
            // Otherwise an item could move from memory to a part of the files that has been passed.
            sweep_bucket(engine, bucket, caller);
            OldHours::new(retention, store)
        });
        // After a failure it starts again.
        remove(pass.next_keys(store, KEYS_PER_STEP), caller)?;
        reaping.old_hours = Some(pass);
    }
    let expired = match has_expired {
        true => remove(
            store.expired(now, &mut reaping.expired, KEYS_PER_STEP),
            caller,
        )?,
        false => 0,
    };
    Ok(has_old_hours || expired == KEYS_PER_STEP)
}

fn make_room_for_tombstones(engine: &Engine, caller: &mut Caller) -> Attempt<()> {
    // On a full disk, this is what frees space.
    match engine.log().map(Log::admit_unlogged) {
        Some(Err(halt)) if halt != Refusal::DiskFull.into() => return Err(halt),
        _ => {}
    }
    Maintenance(engine).make_room(TOMBSTONE_ROOM.min(engine.memory.limit() / 4), caller)?;
    caller.lacks_memory_since = None;
    Ok(())
}
