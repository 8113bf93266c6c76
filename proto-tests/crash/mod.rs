//! Crashing a fake disk at every step, under the real engine and log.
//!
//! After each step that changes the disk, a copy of it loses power and another loses only its
//! process. Each must recover to some point in the history that includes every answered write.
//! `CRASH_SEEDS=500` tries more seeds.

mod collections;
mod delayed_flush;
pub mod fake_disk;
mod filling;
mod migration;
mod records;
mod revealing;
pub mod workload;

use std::sync::{Arc, Mutex};

use tallyd::engine::Handle;
use tallyd::model::{Key, Refusal, Store, Ttl};
use tallyd::storage::log::{self, Fsync, Lsn};

use crate::support::counted_seeds;
use fake_disk::{FakeDisk, Faults, Image};
use workload::{Items, Model, START, Workload, items_in, recover};

const MODES: [Fsync; 2] = [Fsync::Always, Fsync::EverySecond];
/// Recovery is itself crashed at every step, after one in this many crashes.
const CRASHES_PER_CRASHED_RECOVERY: u32 = 12;

fn seeds() -> impl Iterator<Item = (u64, Fsync)> {
    counted_seeds("CRASH_SEEDS", 2).map(|seed| (seed, MODES[seed as usize % 2]))
}

/// Recovers `image`, and returns its items and the disk after each step of that recovery.
fn recovered(image: Image, now: u32, faults: Faults) -> Result<(Items, Vec<Image>), String> {
    let disk = FakeDisk::new(image, faults);
    let steps = Arc::new(Mutex::new(Vec::new()));
    let seen = steps.clone();
    disk.state().observer = Box::new(move |image| seen.lock().unwrap().push(image.clone()));
    let engine = recover(&disk, now, Fsync::Always).map_err(|error| error.to_string())?;
    let steps = std::mem::take(&mut *steps.lock().unwrap());
    Ok((items_in(&engine), steps))
}

fn check_prefix(workload: &Workload, items: &Items, now: u32, promised: Lsn) -> Result<(), String> {
    let answered = workload
        .history
        .iter()
        .rposition(|(lsn, _)| *lsn <= promised);
    let mut allowed = workload.history[answered.unwrap()..].iter();
    match allowed.any(|(_, model)| model.items_at(now) == *items) {
        true => Ok(()),
        false => Err(format!("not a prefix that reaches record {promised}")),
    }
}

/// Crashes the disk at each step since the last call.
fn crash_each_step(workload: &mut Workload) -> Result<(), String> {
    let faults = Faults {
        syncs_before_failure: None,
        failing: None,
        ..workload.disk.state().faults
    };
    let mut random = workload.random.fork();
    for moment in workload.take_moments() {
        let (now, cut) = (moment.now, moment.image.after_power_cut(&mut random));
        for (image, promised) in [(cut, moment.synced), (moment.image, moment.safe)] {
            let (items, steps) = recovered(image, now, faults)?;
            check_prefix(workload, &items, now, promised)?;
            if random.u32(..CRASHES_PER_CRASHED_RECOVERY) > 0 {
                continue;
            }
            for step in &steps {
                let (again, _) = recovered(step.after_power_cut(&mut random), now, faults)?;
                check_prefix(workload, &again, now, moment.synced)?;
            }
            let served = steps.last().unwrap().after_power_cut(&mut random);
            if recovered(served, now, faults)?.0 != items {
                return Err("what recovery served was not synced".to_owned());
            }
        }
    }
    Ok(())
}

fn run(workload: &mut Workload, steps: usize) -> Result<(), String> {
    (0..steps).try_for_each(|_| {
        workload.step();
        crash_each_step(workload)
    })
}

#[test]
fn a_crash_at_any_step_keeps_every_answered_write() {
    for (seed, fsync) in seeds() {
        let mut workload = Workload::new(seed, fsync, Faults::default());
        assert_eq!(run(&mut workload, 200), Ok(()), "seed {seed}");
        let sealed = workload.log().seal();
        assert_eq!(crash_each_step(&mut workload), Ok(()), "seed {seed}");
        sealed.unwrap();
        let names = log::Disk::list(&workload.disk).unwrap();
        let was_dropped = !names.contains(&"segment-0000000003.log".to_owned());
        assert!(was_dropped, "seed {seed}: {names:?}");
    }
}

#[test]
fn that_test_fails_when_any_kind_of_sync_is_removed() {
    for name in ["segment", "manifest", "."] {
        let faults = Faults {
            removed_sync: Some(name),
            ..Faults::default()
        };
        let mut workload = Workload::new(0, Fsync::Always, faults);
        assert!(run(&mut workload, 700).is_err(), "without syncing {name}");
    }
}

#[test]
fn a_crash_while_making_a_new_folder_leaves_an_empty_one() {
    let (_, steps) = recovered(Image::default(), START, Faults::default()).unwrap();
    let mut random = fastrand::Rng::with_seed(0);
    for step in steps.iter().cycle().take(4 * steps.len()) {
        let image = step.after_power_cut(&mut random);
        let (items, _) = recovered(image, START, Faults::default()).unwrap();
        assert_eq!(items, Model::default().items_at(START));
    }
}

#[test]
fn after_a_failed_sync_nothing_more_is_safe() {
    for (seed, fsync) in seeds() {
        for syncs in 0..8 {
            let mut workload = Workload::new(seed * 100 + syncs as u64, fsync, Faults::default());
            (0..60).for_each(|_| workload.step());
            workload.disk.state().faults.syncs_before_failure = Some(syncs);
            while !workload.log().has_failed() {
                workload.take_moments();
                workload.step();
            }
            assert_eq!(crash_each_step(&mut workload), Ok(()), "seed {seed}");
            let safe = workload.log().safe();
            (0..50).for_each(|_| workload.step());
            assert_eq!(
                workload.set("k", 1, Ttl(0)),
                Err(Refusal::DiskFailed.into())
            );
            assert_eq!(workload.log().safe(), safe);

            // A restart reads from the system's cache what the failed sync never wrote.
            let (image, now) = (workload.disk.state().image.clone(), workload.engine.now());
            let (served, steps) = recovered(image, now, Faults::default()).unwrap();
            let image = steps.last().unwrap().after_power_cut(&mut workload.random);
            assert!(recovered(image, now, Faults::default()).unwrap().0 == served);
        }
    }
}

#[test]
fn no_cas_repeats_when_writes_are_lost_and_the_clock_steps_back() {
    let mut workload = Workload::new(0, Fsync::EverySecond, Faults::default());
    let before = workload.disk.state().image.clone();
    (0..100).for_each(|_| workload.step());
    let disk = FakeDisk::new(before, Faults::default());
    let mut handle = Handle::new(recover(&disk, START - 86_400, Fsync::Always).unwrap());
    let stored = handle.store(Key::new(b"k").unwrap(), Store::default());
    assert!(stored.unwrap().change.cas > workload.highest_cas);
}

/// Lets `spoil` at the segment of a running log, and expects a checkpoint to make up for it.
fn expect_stored_from_memory(spoil: fn(&FakeDisk, &str)) {
    let mut workload = Workload::new(0, Fsync::Always, Faults::default());
    for n in 0..5 {
        workload
            .blocking(|w| w.set(&format!("key{n}"), 5, Ttl(0)))
            .unwrap();
        workload.log().write().unwrap();
    }
    spoil(&workload.disk, "segment-0000000001.log");
    workload.catch_up();
    let image = workload.disk.state().image.clone();
    let (items, _) = recovered(image, START, Faults::default()).unwrap();
    assert!(items == workload.history.last().unwrap().1.items_at(START));
}

#[test]
fn a_checkpoint_replaces_a_segment_that_has_rotted() {
    expect_stored_from_memory(|disk, name| {
        let segment = log::Disk::open(disk, name).unwrap();
        segment.write(200, b"rot").unwrap();
    });
}

#[test]
fn a_checkpoint_replaces_a_segment_that_was_deleted() {
    expect_stored_from_memory(|disk, name| log::Disk::remove(disk, name).unwrap());
}

#[test]
fn checkpoints_that_fail_for_a_while_lose_nothing() {
    use crate::cold::fake_trees::Operation::{Commit, Create, Remove, Write};
    for (seed, fsync) in seeds() {
        let mut workload = Workload::new(seed, fsync, Faults::default());
        for failing in [
            Some(Create),
            None,
            Some(Write),
            Some(Commit),
            None,
            Some(Remove),
            None,
        ] {
            workload.disk.state().faults.failing = failing;
            assert_eq!(run(&mut workload, 20), Ok(()), "seed {seed}");
        }
        workload.catch_up();
        assert_eq!(workload.blocking(|w| w.set("key0", 100, Ttl(0))), Ok(()));
    }
}

#[test]
fn a_missing_first_middle_or_last_segment_is_noticed() {
    let mut workload = Workload::new(0, Fsync::Always, Faults::default());
    // Checkpoints that get no further than starting a segment leave one key in each.
    for n in 1..=3 {
        let set = |w: &mut Workload| w.set(&format!("key{n}"), 5, Ttl(0));
        workload.blocking(set).unwrap();
        workload.log().write().unwrap();
        if n < 3 {
            workload.log().begin_checkpoint(|_| ()).unwrap();
            workload.log().end_checkpoint(None, 0);
        }
    }
    for missing in 1..=3 {
        let disk = FakeDisk::new(workload.disk.state().image.clone(), Faults::default());
        let name = format!("segment-{missing:010}.log");
        log::Disk::remove(&disk, &name).unwrap();
        let refusal = recover(&disk, START, Fsync::Always).err().unwrap();
        assert!(refusal.to_string().contains(&name), "{refusal}");

        log::repair(&disk, 0).unwrap();
        let mut expected = workload.history.last().unwrap().1.items_at(START);
        let (items, _) = expected.get_mut("default").unwrap();
        items.remove(format!("key{missing}").as_bytes()).unwrap();
        assert!(items_in(&recover(&disk, START, Fsync::Always).unwrap()) == expected);
    }
}
