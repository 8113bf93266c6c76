//! A copy's part in storing an event in one step.
//!
//! The counter's group commits the event with the increment, and keeps it in its outbox. Its leader
//! delivers it to the event's group, again and again if need be, and then settles it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::inbox::{Fate, Inbox};
use super::notes::{Note, PastFlushes};
use super::outbox::{Outbox, Parcel, Renumbered, Settled};
use super::published::Published;
use crate::cluster::catalog::{BucketId, BucketSpec, GroupId, SOURCES_ID, Schema, came_between};
use crate::cluster::command::{Delivery, Label, Numbered, Outcome, Post, Serial};
use crate::engine::{Handle, Replica, Sources, Views};
use crate::model::event_key::series_of_counter;
use crate::model::{
    Append, Attempt, Changed, Events, Halt, Key, Refusal, Stamp, Store, StoreMode, Stored, Ttl,
};

/// With the outbox, which the leader's deliveries read through the copy's [`Published`].
#[derive(Default)]
pub struct PostOffice {
    inboxes: BTreeMap<GroupId, Inbox>,
    /// Where each note of parcels ends, in order.
    pages: VecDeque<Serial>,
    new_parcels: Vec<Arc<Parcel>>,
    changed_inboxes: BTreeSet<GroupId>,
    has_settled: bool,
    past_flushes: PastFlushes,
    has_new_flushes: bool,
}

/// Where and when a command runs. The handle is in its bucket.
pub struct Scene<'a> {
    pub handle: &'a mut Handle,
    pub published: &'a Published,
    pub schema: &'a Schema,
    pub bucket: BucketId,
    pub stamp: Stamp,
}

impl PostOffice {
    /// Takes its own out of a copy's notes.
    pub fn restore(notes: &[Note]) -> (PostOffice, Outbox) {
        let (mut office, mut settled, mut parcels) =
            (PostOffice::default(), Settled::default(), Vec::new());
        for note in notes {
            match note {
                Note::Inbox(inbox) => drop(office.inboxes.insert(inbox.from, inbox.clone())),
                Note::Settled(found) => settled = *found,
                Note::PastFlushes(found) => office.past_flushes = found.clone(),
                Note::Parcels(page) => {
                    office.pages.extend(page.last().map(|last| last.end()));
                    parcels.extend_from_slice(page);
                }
                _ => {}
            }
        }
        office.pages.make_contiguous().sort_unstable();
        (office, Outbox::restore(settled, parcels))
    }

    /// Gives the notes that have changed, and the names of those that have gone.
    pub fn take_changes(
        &mut self,
        published: &Published,
        changes: &mut Vec<(String, Option<Note>)>,
    ) {
        let mut notes = Vec::new();
        if let Some(last) = self.new_parcels.last() {
            self.pages.push_back(last.end());
            notes.push(Note::Parcels(std::mem::take(&mut self.new_parcels)));
        }
        let changed = std::mem::take(&mut self.changed_inboxes).into_iter();
        notes.extend(changed.map(|from| Note::Inbox(self.inboxes[&from].clone())));
        let settled =
            std::mem::take(&mut self.has_settled).then(|| published.outbox.lock().settled);
        notes.extend(settled.map(Note::Settled));
        if std::mem::take(&mut self.has_new_flushes) {
            notes.push(Note::PastFlushes(self.past_flushes.clone()));
        }
        changes.extend(notes.into_iter().map(|note| (note.name(), Some(note))));
        if let Some(Settled { below, .. }) = settled {
            let gone = self
                .pages
                .drain(..self.pages.partition_point(|&end| end <= below));
            changes.extend(gone.map(|end| (Parcel::page_name(end), None)));
        }
    }

    /// A schema has only the latest delayed flush, but an event from before an earlier one may still
    /// be on its way.
    pub fn remember_flushes(&mut self, old: &Schema, new: &Schema, now: u32) {
        let replaced = old.buckets.iter().filter_map(|bucket| {
            let flush = bucket.delayed_flush.filter(|it| it.1.has_passed(now))?;
            (new.bucket(bucket.id)?.delayed_flush != Some(flush)).then_some((bucket.id, flush))
        });
        let mut flushes = self.past_flushes.clone();
        flushes.retain(|&id, _| new.bucket(id).is_some());
        flushes.extend(replaced);
        self.has_new_flushes |= flushes != self.past_flushes;
        self.past_flushes = flushes;
    }

    fn was_flushed(&self, bucket: &BucketSpec, label: Label, now: u32) -> bool {
        let (numbered, past) = (
            (label.schema, label.time),
            self.past_flushes.get(&bucket.id),
        );
        bucket.was_flushed_since(numbered, now)
            || past.is_some_and(|&flush| came_between(flush, numbered, now))
    }

    /// `buffer` holds what the outcome borrows.
    pub fn run<'b>(
        &mut self,
        scene: Scene,
        (key, post): (Key, Post),
        buffer: &'b mut Vec<u8>,
    ) -> Attempt<Outcome<'b>> {
        match post {
            Post::Append(append) => self.append(scene, key, append).map(Outcome::Numbered),
            Post::Deliver(delivery) => self.deliver(scene, key, delivery),
            Post::Renumber { serial, lowest } => {
                self.renumber(scene, serial, lowest).map(|()| Outcome::Done)
            }
            Post::Settle(below) => {
                scene.published.outbox.lock().settle(below);
                self.has_settled = true;
                Ok(Outcome::Done)
            }
            Post::Keep { id, groups } => {
                Views(scene.handle).keep(id, groups).map(|()| Outcome::Done)
            }
            Post::Remember(value) => {
                let id = key.bytes().try_into().expect("its key is a source");
                *buffer = scene.handle.remember(&scene.sources(), id, value)?;
                Ok(Outcome::Remembered(buffer))
            }
        }
    }

    fn append(&mut self, scene: Scene, counter: Key, append: Append) -> Attempt<Numbered> {
        if scene.published.outbox.lock().is_full() {
            return Err(Refusal::Backlogged.into());
        }
        let series = series_of_counter(counter.bytes()).expect("its key is a counter's");
        let sources = scene.sources();
        let numbering = Replica(scene.handle).number(series, append, &sources)?;
        let (mut outbox, is_single) = (
            scene.published.outbox.lock(),
            matches!(append.events, Events::One(_)),
        );
        if numbering.count > 0 {
            let parcel = Parcel {
                serial: outbox.next_serial(scene.stamp),
                count: numbering.count,
                first_number: numbering.first_number,
                bucket: scene.bucket,
                series: series.to_vec(),
                label: Label {
                    schema: scene.schema.version,
                    time: scene.handle.now(),
                    flags: append.flags,
                    expiry: numbering.expiry,
                    new_cas: append.new_cas,
                },
                is_single,
                events: numbering.events.bytes().to_vec(),
                renumbered: None,
            };
            self.post(parcel, &mut outbox);
        }
        Ok(Numbered {
            count: numbering.repeated + numbering.count,
            // Events that are repeated may still be on their way too.
            serial: outbox.end().saturating_sub(1),
            number: is_single.then_some(numbering.first_number),
        })
    }

    /// [`Outcome::Done`] means that there is nothing more to do, although it has stored nothing.
    fn deliver(&mut self, scene: Scene, key: Key, delivery: Delivery) -> Attempt<Outcome<'static>> {
        let Delivery {
            from,
            serial,
            label,
            value,
            ..
        } = delivery;
        let bucket = scene
            .schema
            .bucket(scene.bucket)
            .expect("it has a keyspace");
        let (numbered, now) = ((label.schema, label.time), scene.handle.now());
        if self.was_flushed(bucket, label, now) || bucket.retention.has_removed(key.bytes()) {
            return Ok(Outcome::Done);
        }
        // That flush would remove the event and leave its number.
        if bucket.lacks_flush_of(numbered, now) {
            return Err(Refusal::Interrupted.into());
        }
        let inbox = self.inboxes.entry(from).or_default();
        inbox.from = from;
        inbox.settle(delivery.settled);
        self.changed_inboxes.insert(from);
        let store = Store {
            mode: StoreMode::Add,
            value,
            flags: label.flags,
            ttl: Ttl::until(label.expiry),
            new_cas: label.new_cas,
            ..Store::default()
        };
        let fate = match inbox.fate(serial) {
            Some(fate) => fate,
            None => {
                let fate = match scene.handle.store(key, store) {
                    Err(Halt::Refused(Refusal::Exists | Refusal::Locked)) => Fate::KeyTaken,
                    stored => Fate::Stored(stored?.change.stamp),
                };
                inbox.add(serial, fate);
                fate
            }
        };
        Ok(match fate {
            Fate::Stored(stamp) => Outcome::Stored(Stored {
                change: Changed {
                    cas: label.new_cas.unwrap_or(stamp.0),
                    stamp,
                },
                value_len: value.len(),
                number: None,
            }),
            Fate::KeyTaken => Outcome::Refused(Refusal::Exists),
            Fate::Late => Outcome::Done,
        })
    }

    /// It does nothing for an event that is settled, renumbered already, or gone with a flush.
    fn renumber(&mut self, scene: Scene, serial: Serial, lowest: u64) -> Attempt<()> {
        let outbox = scene.published.outbox.lock();
        let old = (outbox.parcels_from(serial).next().cloned())
            .filter(|old| old.serial <= serial && !outbox.is_replaced(serial));
        drop(outbox);
        let bucket = scene
            .schema
            .bucket(scene.bucket)
            .expect("it has a keyspace");
        let now = scene.handle.now();
        let Some(old) = old.filter(|old| !self.was_flushed(bucket, old.label, now)) else {
            return Ok(());
        };
        let first_number = Replica(scene.handle).renumber(&old.series, old.label.expiry, lowest)?;
        let (.., value) = old
            .events()
            .find(|event| event.0 == serial)
            .expect("it is in the parcel");
        let mut outbox = scene.published.outbox.lock();
        let parcel = Parcel {
            serial: outbox.next_serial(scene.stamp),
            count: 1,
            first_number,
            series: old.series.clone(),
            is_single: true,
            events: value.to_vec(),
            renumbered: Some(Renumbered {
                origin: old.renumbered.map_or(serial, |earlier| earlier.origin),
                replaces: serial,
            }),
            ..*old
        };
        self.post(parcel, &mut outbox);
        Ok(())
    }

    fn post(&mut self, parcel: Parcel, outbox: &mut Outbox) {
        let parcel = Arc::new(parcel);
        outbox.add(parcel.clone());
        self.new_parcels.push(parcel);
    }
}

impl Scene<'_> {
    fn sources(&self) -> Sources {
        Sources {
            keyspace: (self.published.keyspace(SOURCES_ID)).expect("a copy with a bucket has it"),
            bucket: self.bucket,
        }
    }
}
