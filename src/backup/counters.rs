//! Raises counters during a restore. A counter is never lowered, nor its life shortened.

use foldhash::{HashMap, HashSet};

use super::error::Error;
use super::item::Item;
use crate::client::{BinaryClient, ItemReader, ListedKey, Pipeline, StoredItem, meta_can_name};
use crate::model::event_key::counter_of;
use crate::model::{is_counter_key, parse_counter};
use crate::protocol::binary::wire::Status;

/// How often a counter may change between a reading and the write before the restore gives up.
const MAX_ATTEMPTS: usize = 10_000;
/// The most counters remembered. Forgetting one costs only another look at it.
const MAX_REMEMBERED: usize = 100_000;

/// The lowest number and the earliest expiry that a counter may have.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Floor {
    number: u64,
    expires: Option<u32>,
}

impl Floor {
    /// The higher number and the later expiry, where `None` is the latest.
    fn max(self, other: Floor) -> Floor {
        Floor {
            number: self.number.max(other.number),
            expires: self.expires.zip(other.expires).map(|(a, b)| a.max(b)),
        }
    }

    fn as_counter(self, key: Vec<u8>, flags: u32) -> Item {
        let value = self.number.to_string().into();
        Item {
            key,
            value,
            flags,
            expires: self.expires,
            ..Item::default()
        }
    }
}

pub(super) fn is_counter(item: &Item) -> bool {
    is_counter_key(&item.key) && parse_counter(&item.value).is_some()
}

/// Works out from events how high their counters must be. This covers a pipe, where the counters
/// arrive last or not at all, and a memcached that had evicted a counter but not its events.
#[derive(Default)]
pub(super) struct ImpliedCounters {
    /// The floors that counters are already known to have.
    ensured: HashMap<Vec<u8>, Floor>,
}

impl ImpliedCounters {
    /// The counters to raise before `items` are stored.
    pub fn counters_for(&mut self, items: &[Item]) -> Vec<Item> {
        if self.ensured.len() > MAX_REMEMBERED {
            self.ensured.clear();
        }
        let mut needed = HashMap::default();
        for item in items.iter().filter(|item| !item.is_tombstone) {
            let Some((key, number)) = counter_of(&item.key) else {
                continue;
            };
            let known = self.ensured.get(&key).copied();
            let floor = Floor {
                number,
                expires: item.expires,
            };
            let floor = known.map_or(floor, |known| known.max(floor));
            if known != Some(floor) {
                self.ensured.insert(key.clone(), floor);
                needed.insert(key, floor);
            }
        }
        needed
            .into_iter()
            .map(|(key, floor)| floor.as_counter(key, 0))
            .collect()
    }
}

/// Brings each counter up to the one given. Returns how many had to be written.
pub(super) fn raise(
    reader: &mut ItemReader,
    client: &mut BinaryClient,
    counters: &[Item],
) -> Result<u64, Error> {
    let mut pending: Vec<&Item> = counters.iter().collect();
    let mut written = 0;
    // Counters whose write may have been refused only because it had been made already.
    let mut resent = HashSet::default();
    for _ in 0..MAX_ATTEMPTS {
        if pending.is_empty() {
            return Ok(written);
        }
        let mut pipeline = Pipeline::default();
        let mut tried = Vec::new();
        for (&counter, found) in pending.iter().zip(look_up(reader, &pending)?) {
            match found {
                None => {
                    pipeline.add_item(&counter.key, &counter.value, counter.flags, counter.expires)
                }
                Some(found) => match raised(counter, &found) {
                    Some(new) => pipeline.set_if_unchanged(
                        &new.key,
                        &new.value,
                        new.flags,
                        new.expires,
                        found.cas,
                    ),
                    None => {
                        written += u64::from(resent.contains(&counter.key));
                        continue;
                    }
                },
            }
            tried.push(counter);
        }
        pending.clear();
        for (counter, reply) in tried.into_iter().zip(client.run(pipeline)?) {
            match reply {
                None => written += 1,
                Some(reply) if reply.is(Status::Exists) || reply.is(Status::NotFound) => {
                    resent.extend((reply.resends > 0).then_some(&counter.key));
                    pending.push(counter)
                }
                Some(reply) => return Err(Error::refused(&counter.key, reply.refusal())),
            }
        }
    }
    match pending.first() {
        Some(counter) => Err(Error::refused(
            &counter.key,
            "it keeps changing under other writers",
        )),
        None => Ok(written),
    }
}

fn look_up(reader: &mut ItemReader, counters: &[&Item]) -> Result<Vec<Option<StoredItem>>, Error> {
    let listed = counters.iter().map(|counter| ListedKey {
        key: counter.key.clone(),
        // An expiry that cannot be read is taken as never, which shortens no life.
        expires: counter.expires.filter(|_| meta_can_name(&counter.key)),
        has_xattrs: false,
    });
    let mut found: Vec<_> = counters.iter().map(|_| None).collect();
    reader.read(&listed.collect::<Vec<_>>(), |index, item| {
        found[index] = Some(item)
    })?;
    Ok(found)
}

/// What `found` must become, or `None` if it is high enough or is no number.
fn raised(counter: &Item, found: &StoredItem) -> Option<Item> {
    let current = Floor {
        number: parse_counter(&found.value)?,
        expires: found.expires,
    };
    let needed = current.max(Floor {
        number: parse_counter(&counter.value)?,
        expires: counter.expires,
    });
    // Some clients tag a number by its flags, and a counter made from its events has none yet.
    let flags = if found.flags == 0 {
        counter.flags
    } else {
        found.flags
    };
    (needed != current || flags != found.flags)
        .then(|| needed.as_counter(counter.key.clone(), flags))
}
