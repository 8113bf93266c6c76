//! Items and their heap, which are `unsafe` code, against a model. Threads put, remove and move
//! items at once, and each item must always read as it was written.
//!
//! The input is steps of five bytes, which are dealt to the threads in turn.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use tallyd::model::{Attributes, Expiry, ItemView, Key};
use tallyd::storage::memory::{Heap, Item, Partition, Position};
use tallyd::storage::stripes::on_stripe;

use super::shared::NOW;

const THREADS: usize = 3;
const MOST_STEPS: usize = 24;
/// One step works on neighbouring keys until their values take this much.
const STEP_BYTES: usize = 2 << 20;

// The low bits of a step's first byte. The rest choose an item's parts.
const PUT: u8 = 0;
const REMOVE: u8 = 1;
const COPY: u8 = 2;
const HAS_FLAGS: u8 = 0x04;
const HAS_XATTRS: u8 = 0x08;
const HAS_LONG_KEY: u8 = 0x10;

/// What was put under a key. Its bytes are cut from a pattern that differs at each offset.
#[derive(Clone, Copy)]
struct Content {
    options: u8,
    offset: usize,
    len: usize,
}

impl Content {
    fn view(self, key: &[u8]) -> ItemView<'_> {
        static PATTERN: std::sync::LazyLock<Vec<u8>> =
            std::sync::LazyLock::new(|| Vec::from_iter(1..=251).repeat(2400));
        let has = |option| self.options & option != 0;
        ItemView {
            key,
            value: &PATTERN[self.offset..][..self.len],
            xattrs: &PATTERN[..usize::from(has(HAS_XATTRS)) * (1 + self.len % 40)],
            attributes: Attributes {
                cas: !(self.offset as u64),
                flags: u32::from(has(HAS_FLAGS)) * !(self.len as u32),
                expiry: Expiry(self.len as u32),
                stale: has(0x20),
                deleted: has(0x40),
            },
        }
    }
}

#[derive(Default)]
struct Shard {
    items: Partition,
    model: BTreeMap<Vec<u8>, Content>,
}

impl Shard {
    /// Also checks the item that is there.
    fn find(&self, key: Key) -> Position {
        let (position, expected) = (self.items.find(key), self.model.get(key.bytes()));
        let found = match position {
            Position::Occupied(index) => Some(self.items.get(index).view()),
            Position::Vacant(_) => None,
        };
        assert!(
            found == expected.map(|it| it.view(key.bytes())),
            "{key:?} has changed"
        );
        position
    }
}

struct Store {
    heap: Arc<Heap>,
    shards: [Mutex<Shard>; 2],
}

impl Store {
    fn shard(&self, key: Key) -> &Mutex<Shard> {
        &self.shards[key.partition() % self.shards.len()]
    }

    /// Returns the copies that it has made.
    fn step(&self, [options, first, count, size, scale]: [u8; 5]) -> Vec<(Item, Content)> {
        let len = (usize::from(size) << (scale % 12)) + usize::from(scale / 12);
        let (mut copies, count) = (Vec::new(), usize::from(count).min(STEP_BYTES / len.max(1)));
        for number in (0..=count).map(|it| usize::from(first) + it) {
            let key = format!(
                "{number:0width$}",
                width = if options & HAS_LONG_KEY != 0 { 250 } else { 1 }
            );
            let key = Key::new(key.as_bytes()).unwrap();
            let shard = &mut *self.shard(key).lock();
            match (options & 3, shard.find(key)) {
                (PUT, position) => {
                    let content = Content {
                        options,
                        offset: number + usize::from(size),
                        len,
                    };
                    (shard.items).put(
                        &self.heap,
                        (position, key.hash()),
                        content.view(key.bytes()),
                        NOW,
                    );
                    shard.model.insert(key.bytes().into(), content);
                }
                // The survivors leave their pages sparse.
                (REMOVE, Position::Occupied(index)) if number % 8 >= usize::from(options >> 5) => {
                    shard.items.remove(index);
                    shard.model.remove(key.bytes());
                }
                (COPY, Position::Occupied(index)) if copies.len() < 8 => {
                    shard.items.get_mut(index).note_read(NOW + 1);
                    copies.push((
                        shard.items.get(index).duplicate(&self.heap),
                        shard.model[key.bytes()],
                    ));
                }
                _ => {}
            }
        }
        self.evacuate();
        copies
    }

    /// As the engine does.
    fn evacuate(&self) {
        while let Some(evacuation) = self.heap.begin_evacuation() {
            evacuation.for_each_item(|address, key| {
                let key = Key::new(key).unwrap();
                let shard = &mut *self.shard(key).lock();
                if let Position::Occupied(index) = shard.find(key) {
                    shard.items.get_mut(index).move_from(address, &self.heap);
                }
            });
            if evacuation.finish() == 0 {
                break;
            }
        }
    }
}

pub fn check(input: &[u8]) -> bool {
    let (steps, heap, shards) = (input.as_chunks().0, Heap::new(), Default::default());
    let (store, survivor) = (Store { heap, shards }, Mutex::new(Vec::new()));
    // One thread takes the first step alone, so that the others find something to work on.
    steps.first().map(|&step| store.step(step));
    thread::scope(|scope| {
        for first in 1..=THREADS {
            let own = steps.iter().take(MOST_STEPS).skip(first).step_by(THREADS);
            scope.spawn(|| {
                // Threads both share slabs and free each other's items.
                let on_its_stripe =
                    |&step: &[u8; 5]| on_stripe(usize::from(step[1] % 3), || store.step(step));
                let copies = Vec::from_iter(own.flat_map(on_its_stripe));
                survivor.lock().extend(copies);
            });
        }
    });
    for shard in store.shards.iter().map(Mutex::lock) {
        assert_eq!(shard.items.item_count(), shard.model.len());
        shard
            .model
            .keys()
            .for_each(|key| _ = shard.find(Key::new(key).unwrap()));
    }
    // An item keeps its heap alive, and the last one frees it.
    let heap = Arc::downgrade(&store.heap);
    drop(store);
    for (copy, content) in survivor.into_inner() {
        assert!(
            copy.view() == content.view(copy.key()),
            "a copy has changed"
        );
    }
    assert_eq!(heap.strong_count(), 0);
    !steps.is_empty()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (all_parts, most) = (HAS_FLAGS | HAS_XATTRS | HAS_LONG_KEY, REMOVE | 1 << 5);
    let seeds: [&[[u8; 5]]; 4] = [
        // Small items that are overwritten in place, and that outgrow their slots.
        &[
            [PUT, 0, 99, 9, 0],
            [PUT | HAS_FLAGS, 0, 99, 5, 0],
            [PUT, 50, 99, 10, 0],
            [COPY, 0, 9, 0, 0],
            [most, 0, 200, 0, 0],
        ],
        // Enough holes for an evacuation, beside other threads' work on the same pages.
        &[
            [PUT, 0, 255, 128, 6],
            [most, 0, 255, 0, 0],
            [COPY, 0, 3, 0, 0],
            [PUT, 240, 30, 128, 6],
        ],
        &[
            [all_parts, 0, 60, 250, 7],
            [most | HAS_LONG_KEY, 0, 60, 0, 0],
            [all_parts, 0, 3, 250, 7],
            [most, 0, 9, 0, 0],
        ],
        // Items with pages of their own, which are reused for other sizes.
        &[
            [PUT, 0, 9, 200, 9],
            [PUT, 0, 9, 140, 9],
            [COPY, 0, 2, 0, 0],
            [REMOVE, 5, 9, 0, 0],
            [PUT, 3, 3, 255, 11],
        ],
    ];
    seeds.map(|steps| steps.concat()).into()
}
