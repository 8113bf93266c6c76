//! A fake disk that fills up.

use tallyd::model::{Halt, Refusal, Ttl};
use tallyd::storage::log::Fsync;

use super::fake_disk::{FakeDisk, Faults};
use super::workload::Workload;
use super::{run, seeds};

/// Another program takes the rest, or nothing.
fn leave_free(workload: &Workload, free: Option<usize>) {
    let mut disk = workload.disk.state();
    disk.faults.taken = free.map_or(0, |free| FakeDisk::CAPACITY - disk.image.used() - free);
}

#[test]
fn a_disk_that_fills_and_empties_loses_nothing() {
    for (seed, fsync) in seeds() {
        let mut workload = Workload::new(seed, fsync, Faults::default());
        for free in [Some(20_000), Some(500), Some(0), None] {
            leave_free(&workload, free);
            assert_eq!(run(&mut workload, 30), Ok(()), "seed {seed}");
        }
        workload.catch_up();
        assert_eq!(workload.blocking(|w| w.set("k", 100, Ttl(0))), Ok(()));
    }
}

#[test]
fn a_full_disk_can_be_emptied_by_deleting() {
    let mut workload = Workload::new(0, Fsync::Always, Faults::default());
    let with_retries = |workload: &mut Workload, command: &dyn Fn(&mut Workload) -> _| loop {
        workload.history.drain(..workload.history.len() - 1);
        match command(workload) {
            Err(Halt::Waits(_)) => workload.catch_up(),
            outcome => return outcome,
        }
    };
    let fill = |workload: &mut Workload, prefix: &str| {
        let set = |n| with_retries(workload, &|w| w.set(&format!("{prefix}{n}"), 300, Ttl(0)));
        let outcomes = (0..)
            .map(set)
            .enumerate()
            .find(|(_, outcome)| outcome.is_err());
        let (stored, outcome) = outcomes.unwrap();
        assert_eq!(outcome, Err(Refusal::DiskFull.into()));
        stored
    };
    let stored = fill(&mut workload, "old");
    assert!(stored * 300 > FakeDisk::CAPACITY / 3);
    for n in stored / 2..stored {
        assert_eq!(
            with_retries(&mut workload, &|w| w.delete(&format!("old{n}"))),
            Ok(())
        );
    }
    workload.catch_up();
    assert!(fill(&mut workload, "new") > stored / 5);
}

/// A checkpoint gives up the space that is held for deletes, so none may be due by then.
#[test]
fn a_disk_is_at_rest_when_it_refuses_writes_though_each_checkpoint_makes_room_for_a_moment() {
    let mut workload = Workload::new(0, Fsync::Always, Faults::default());
    for _ in 0..2 {
        workload.log().begin_checkpoint(|_| ()).unwrap();
        leave_free(&workload, Some(FakeDisk::CAPACITY / 32));
        workload.log().tick().unwrap();
        let _ = workload.set("late", 5, Ttl(0));
        leave_free(&workload, Some(0));
        workload.log().end_checkpoint(None, 0);
    }
    assert_eq!(workload.log().check_writable(), Err(Refusal::DiskFull));
    assert!(!workload.log().wants_checkpoint());
}

#[test]
fn a_write_that_cannot_fit_is_refused_though_small_ones_come_in_each_checkpoint() {
    let mut workload = Workload::new(0, Fsync::Always, Faults::default());
    let try_large = |workload: &Workload| {
        let outcome = workload.log().check_room(FakeDisk::CAPACITY / 2);
        workload.log().write().unwrap();
        outcome
    };
    for _ in 0..2 {
        assert!(matches!(try_large(&workload), Err(Halt::Waits(_))));
        workload.log().begin_checkpoint(|_| ()).unwrap();
        workload.log().tick().unwrap();
        assert_eq!(workload.set("small", 5, Ttl(0)), Ok(()));
        assert!(matches!(try_large(&workload), Err(Halt::Waits(_))));
        workload.log().end_checkpoint(None, 0);
    }
    assert_eq!(try_large(&workload), Err(Refusal::DiskFull.into()));
}
