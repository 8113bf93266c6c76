//! Random changes to a journal and to a plain model of it, with a crash after every step of the
//! disk. `JOURNAL_SEEDS=200` tries more seeds.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use fastrand::Rng;
use tallyd::storage::journal::{Journal, StreamId};
use tallyd::storage::log::{Disk, is_out_of_space};

use crate::crash::fake_disk::{FakeDisk, Faults, Image};

const STREAMS: [StreamId; 3] = [(0, 1), (7, 1), (7, 2)];

#[derive(Clone, Default, Debug, PartialEq)]
struct Stream {
    vote: Option<Bytes>,
    purged: Option<Bytes>,
    entries: BTreeMap<u64, Bytes>,
}

type Model = BTreeMap<StreamId, Stream>;

fn contents(journal: &Journal) -> Model {
    let stream = |id| {
        let state = journal.state(id);
        let payloads = journal.read(id, 0..u64::MAX, usize::MAX).unwrap();
        assert_eq!(payloads.len(), state.entries.clone().count());
        Stream {
            vote: state.vote,
            purged: state.purged,
            entries: state.entries.zip(payloads).collect(),
        }
    };
    let ids = journal.streams().into_iter();
    ids.map(|id| (id, stream(id))).collect()
}

/// The journal, and every model that it has been equal to.
struct History {
    journal: Journal,
    models: Mutex<(Vec<Model>, Rng)>,
    /// The last model that a callback has said is synced.
    promised: AtomicUsize,
}

impl History {
    fn newest(&self) -> Model {
        self.models.lock().unwrap().0.last().unwrap().clone()
    }

    fn change(self: &Arc<Self>) {
        let (journal, mut model) = (&self.journal, self.newest());
        let (models, random) = &mut *self.models.lock().unwrap();
        let (id, step) = (STREAMS[random.usize(..STREAMS.len())], models.len());
        let unique = Bytes::from(format!("{step:0len$}", len = random.usize(..300)));
        let held = model.get(&id).map(|stream| &stream.entries);
        let last = held.and_then(BTreeMap::last_key_value);
        let end = last.map_or(random.u64(..50), |(last, _)| last + 1);
        let earlier = end.saturating_sub(random.u64(..5));
        match random.u32(..40) {
            0 => {
                journal.remove(id);
                model.remove(&id);
            }
            1..=2 => {
                journal.truncate_from(id, earlier);
                (model.entry(id)).and_modify(|stream| drop(stream.entries.split_off(&earlier)));
            }
            3..=5 => {
                journal.set_vote(id, unique.slice(unique.len().saturating_sub(9)..));
                model.entry(id).or_default().vote = journal.vote(id);
                assert!(unique.ends_with(&journal.vote(id).unwrap()));
            }
            6..=8 => {
                let (stream, note) = (model.entry(id).or_default(), step.to_string());
                journal.purge(id, earlier, note.clone().into());
                stream.entries.retain(|&index, _| index > earlier);
                stream.purged = Some(note.into());
            }
            kind => {
                let index = if kind < 12 { earlier } else { end };
                journal.append(id, index, unique.clone());
                let entries = &mut model.entry(id).or_default().entries;
                entries.split_off(&index);
                entries.insert(index, unique);
            }
        }
        models.push(model);
        let history = Arc::downgrade(self);
        journal.when_synced(Box::new(move |outcome| {
            if outcome.is_ok() {
                let before = history.upgrade().unwrap().promised.swap(step, Relaxed);
                assert_eq!(before + 1, step, "callbacks are out of order");
            }
        }));
    }

    /// Each stream must be as it once was since `promised`, less only entries that are newer.
    fn allows(&self, found: &Model, promised: usize) -> bool {
        let (models, none) = (&self.models.lock().unwrap().0, Stream::default());
        STREAMS.iter().all(|id| {
            let [found, synced] = [found, &models[promised]].map(|m| m.get(id).unwrap_or(&none));
            models[promised..].iter().any(|model| {
                let then = model.get(id).unwrap_or(&none);
                let (kept, mut entries) = (found.entries.len(), then.entries.iter());
                (&found.vote, &found.purged) == (&then.vote, &then.purged)
                    && entries.by_ref().take(kept).eq(&found.entries)
                    && entries.all(|(index, payload)| synced.entries.get(index) != Some(payload))
            })
        })
    }
}

/// Returns what `image` holds, and the disk after each step of finding that out.
fn recover(image: Image) -> Result<(Model, Vec<Image>), String> {
    let disk = FakeDisk::new(image.clone(), Faults::default());
    let steps = Arc::new(Mutex::new(vec![image]));
    let seen = steps.clone();
    disk.state().observer = Box::new(move |image| seen.lock().unwrap().push(image.clone()));
    let journal = Journal::open(Arc::new(disk)).map_err(|error| error.to_string())?;
    let steps = std::mem::take(&mut *steps.lock().unwrap());
    Ok((contents(&journal), steps))
}

/// Runs a journal on `image` until one of its crashes, and returns what that left.
fn live(image: Image, faults: Faults, random: &mut Rng) -> Result<Image, String> {
    let disk = FakeDisk::new(image, faults);
    let journal = Journal::open(Arc::new(disk.clone())).map_err(|error| error.to_string())?;
    let history = Arc::new(History {
        models: Mutex::new((vec![contents(&journal)], random.fork())),
        journal,
        promised: 0.into(),
    });
    let moments = Arc::new(Mutex::new(Vec::new()));
    let (seen, weak, mut racer) = (moments.clone(), Arc::downgrade(&history), random.fork());
    disk.state().observer = Box::new(move |image| {
        let history = weak.upgrade().unwrap();
        let promised = history.promised.load(Relaxed);
        seen.lock().unwrap().push((image.clone(), promised));
        // As another thread would, in the middle of a flush.
        if racer.u32(..4) == 0 {
            history.change();
        }
    });

    let (journal, mut left) = (&history.journal, Image::default());
    for _ in 0..25 {
        (0..random.u32(1..8)).for_each(|_| history.change());
        let used = disk.state().image.used();
        match random.u32(..10) {
            0 => disk.state().faults.taken = FakeDisk::CAPACITY - used - random.usize(..2) * 300,
            1..=2 => disk.state().faults.taken = 0,
            3 if random.u32(..8) == 0 => disk.state().faults.syncs_before_failure = Some(0),
            _ => {}
        }
        let queued = history.models.lock().unwrap().0.len() - 1;
        match journal.flush() {
            Ok(()) => assert!(history.promised.load(Relaxed) >= queued),
            Err(error) => assert_ne!(is_out_of_space(&error), journal.has_failed()),
        }
        assert_eq!(contents(journal), history.newest());

        let mut moments = std::mem::take(&mut *moments.lock().unwrap());
        moments.push((disk.state().image.clone(), history.promised.load(Relaxed)));
        let chosen = random.usize(..moments.len());
        for (nth, (killed, promised)) in moments.into_iter().enumerate() {
            let crashes = [killed.after_power_cut(random), killed];
            if nth == chosen {
                left = crashes[random.usize(..2)].clone();
            }
            for image in crashes {
                let (served, steps) = recover(image)?;
                let crashed = steps[random.usize(..steps.len())].after_power_cut(random);
                if !history.allows(&served, promised)
                    || !history.allows(&recover(crashed)?.0, promised)
                {
                    return Err(format!("change {promised} was synced, and is lost"));
                }
                if recover(steps[steps.len() - 1].after_power_cut(random))?.0 != served {
                    return Err("what recovery served was not synced".to_owned());
                }
            }
        }
        if journal.has_failed() {
            break;
        }
    }
    Ok(left)
}

fn run(seed: u64, faults: Faults) -> Result<Image, String> {
    let random = &mut Rng::with_seed(seed);
    (0..4).try_fold(Image::default(), |image, _| live(image, faults, random))
}

#[test]
fn a_crash_at_any_step_keeps_all_that_was_synced() {
    let mut has_deleted = false;
    for seed in crate::support::counted_seeds("JOURNAL_SEEDS", 3) {
        let image = run(seed, Faults::default()).unwrap_or_else(|e| panic!("seed {seed}: {e}"));
        let names = FakeDisk::new(image, Faults::default()).list().unwrap();
        has_deleted |= !names.contains(&"raft-0000000001".to_owned());
    }
    assert!(has_deleted);
}

#[test]
fn that_test_fails_when_any_kind_of_sync_is_removed() {
    for name in ["raft-0", "raft-manifest", "."] {
        let faults = Faults {
            removed_sync: Some(name),
            ..Faults::default()
        };
        assert!(run(0, faults).is_err(), "without syncing {name}");
    }
}
