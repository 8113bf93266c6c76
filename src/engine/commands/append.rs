//! Storing events under the next numbers of their series.
//!
//! The counter and its events lie in different partitions, and are changed one after the other. All
//! that could refuse the events is checked before the counter moves, and one section of the log has
//! both. So neither a refusal nor a crash leaves a gap, and whoever is told of a number finds its
//! event.

use arrayvec::ArrayVec;

use super::handle::Handle;
use super::replica::Replica;
use super::sources::{Sources, Topic};
use crate::engine::commit::Entry;
use crate::engine::stats::Stat;
use crate::model::event_key::{KeyMaker, hour_of_series};
use crate::model::{
    Append, Appended, Attempt, Attributes, COUNTER_MARGIN, Changed, Events, Expiry, Halt, Landed,
    Refusal, Ticket, parse_counter,
};

/// The log's writer waits for a step, so that is kept short.
const STEP_BYTES: usize = 16 << 10;
/// A counter that is behind its events passes them one by one. After this many, that goes on where
/// it holds up no other client.
const PASSED_IN_PLACE: usize = 1024;
/// The places of this many events are loaded together, so that their cache misses overlap.
const FORESEEN: u64 = 16;
/// About how many digits an event's number has.
const DIGITS: usize = 8;

/// Events that have been given numbers, and are yet to be stored.
pub struct Numbering<'a> {
    /// How many that came before them were stored already.
    pub repeated: usize,
    pub events: Events<'a>,
    pub count: usize,
    pub first_number: u64,
    pub expiry: Expiry,
}

struct Numbers {
    first: u64,
    /// Of the counter.
    change: Changed,
    generation: u64,
}

impl Handle {
    /// Stores one or more of the leading events. `series` is their `TYPE::YYYYMMDDHH::`.
    #[inline]
    pub fn append(&mut self, series: &[u8], append: Append) -> Attempt<Appended> {
        let Some(source) = &append.source else {
            return self.append_after(series, append, None);
        };
        let (sources, engine) = (self.sources()?, self.engine.clone());
        let topic = sources.topic(source, series);
        let turn = &engine.source_turns[topic.turn()];
        let _alone = match self.must_not_wait() {
            true => turn.try_lock().ok_or(Halt::Waits(Ticket::Disk))?,
            false => turn.lock(),
        };
        self.append_after(series, append, Some((&sources, &topic)))
    }

    #[inline(always)]
    fn append_after(
        &mut self,
        series: &[u8],
        mut append: Append,
        source: Option<(&Sources, &Topic)>,
    ) -> Attempt<Appended> {
        let (mut keys, expiry) = self.check_append(series, &append)?;
        let count = self.pass_repeats(&mut append.events, source)?;
        let (mut done, mut passed) = (
            Appended {
                count,
                landed: None,
            },
            0,
        );
        while !append.events.is_empty() {
            let before = done.count;
            let stepped = match passed > PASSED_IN_PLACE && self.must_not_wait() {
                true => Err(Halt::Waits(Ticket::Disk)),
                false => self.step(&mut keys, (&mut append, expiry), source, &mut done),
            };
            match stepped {
                Ok(()) => passed += usize::from(done.count == before),
                Err(halt @ Halt::Waits(_)) if done.count == count => return Err(halt),
                Err(halt) if done.count == 0 => return Err(halt),
                Err(_) => break,
            }
        }
        Ok(done)
    }

    /// Takes off `append` the events that it stores. A number that is taken is passed over.
    #[inline(always)]
    fn step(
        &mut self,
        keys: &mut KeyMaker,
        (append, expiry): (&mut Append, Expiry),
        source: Option<(&Sources, &Topic)>,
        done: &mut Appended,
    ) -> Attempt<()> {
        let (events, count) = self.next_events(append.events, STEP_BYTES)?;
        let log = self.engine.log.get().cloned();
        let section = log.as_deref().map(|log| log.section_for(self.may_wait()));
        let _atomic = section.transpose()?;
        let mut other_keys = keys.clone();
        let numbers = self.take_numbers(keys, (count, 0), expiry, |entry, first| {
            entry.check_disk_for(other_keys.event_bytes(first))?;
            entry.check_room_for(count, data_bytes(&other_keys, events, count))
        })?;
        let attributes = Attributes {
            flags: append.flags,
            expiry,
            ..Attributes::default()
        };
        let (mut last_position, mut outcome) = (None, Ok(()));
        for number in (0..count as u64).map(|offset| numbers.first + offset) {
            if number % FORESEEN == 0 {
                self.foresee(&mut other_keys, number);
            }
            let mut rest = append.events;
            let (position, value) = rest.next().expect("no more numbers than events");
            let put = self.force(keys.event(number), |entry| match entry.item().is_some() {
                // A flush has taken the counter, and the event goes with it.
                _ if entry.generation() != numbers.generation => Ok(Some(numbers.change)),
                true => Ok(None),
                false => {
                    entry.note_table();
                    entry.put(value, attributes, append.new_cas).map(Some)
                }
            });
            match put {
                Ok(Some(change)) => done.landed = Some(Landed { number, change }),
                Ok(None) => continue,
                Err(refusal) => {
                    outcome = Err(refusal);
                    break;
                }
            }
            (append.events, last_position, done.count) = (rest, Some(position), done.count + 1);
            self.note(Stat::CmdSet);
            self.note(Stat::TotalItems);
        }
        if let Some((source, position)) = source.zip(last_position) {
            self.set_position(source, position)?;
        }
        self.after_use(0);
        Ok(outcome?)
    }

    /// The events after `number` are the next to be stored, by this client or by another.
    fn foresee(&self, keys: &mut KeyMaker, number: u64) {
        let places = ArrayVec::<_, { FORESEEN as usize }>::from_iter((1..=FORESEEN).map(|ahead| {
            let key = keys.event(number.wrapping_add(ahead));
            (key.partition(), key.hash())
        }));
        (places.into_iter())
            .for_each(|(partition, hash)| self.bucket.prefetch_place(partition, hash));
    }

    /// Whether it is on a network thread, and there are others for what takes long.
    pub fn must_not_wait(&self) -> bool {
        self.engine.cold.is_some() && !self.may_wait()
    }

    #[inline(always)]
    fn check_append(&self, series: &[u8], append: &Append) -> Result<(KeyMaker, Expiry), Refusal> {
        let retention = self.bucket.retention();
        if retention.horizon > 0 && retention.has_removed_hour(hour_of_series(series)) {
            return Err(Refusal::PastRetention);
        }
        Ok((KeyMaker::new(series)?, self.expiry(append.ttl)?))
    }

    /// Takes off the events that their source has stored before, and counts them.
    #[inline(always)]
    fn pass_repeats(
        &mut self,
        events: &mut Events,
        source: Option<(&Sources, &Topic)>,
    ) -> Attempt<usize> {
        let Some((sources, topic)) = source else {
            return Ok(0);
        };
        let last = self.position(sources, topic)?;
        // One that is too large was refused then too, though later ones were stored.
        Ok(events
            .split_off(|position, value| position <= last && value.len() <= self.max_value)
            .1)
    }

    #[inline(always)]
    fn next_events<'a>(
        &self,
        mut events: Events<'a>,
        bytes: usize,
    ) -> Result<(Events<'a>, usize), Refusal> {
        let next = events.split_off_some(bytes, self.max_value);
        if next.1 == 0 {
            self.note(Stat::StoreTooLarge);
            return Err(Refusal::TooLarge);
        }
        Ok(next)
    }

    /// Moves the counter past `count` numbers, none below `lowest`, and makes it outlive `expiry`.
    /// `check` is given the first of them before anything changes.
    #[inline(always)]
    fn take_numbers(
        &mut self,
        keys: &mut KeyMaker,
        (count, lowest): (usize, u64),
        expiry: Expiry,
        mut check: impl FnMut(&mut Entry, u64) -> Attempt<()>,
    ) -> Attempt<Numbers> {
        let (now, expiry) = (self.now(), Expiry(expiry.0.saturating_add(COUNTER_MARGIN)));
        self.update(keys.counter(), |entry| {
            let (old, attributes) = match entry.item_with_cas(None) {
                Ok(counter) => {
                    counter.note_read(now);
                    let (old, found) = (parse_counter(counter.value()), counter.attributes());
                    let expiry = expiry.max(found.expiry);
                    (
                        old.ok_or(Refusal::NotANumber)?,
                        Attributes { expiry, ..found },
                    )
                }
                Err(Refusal::NotFound) => (
                    0,
                    Attributes {
                        expiry,
                        ..Attributes::default()
                    },
                ),
                Err(refusal) => return Err(refusal.into()),
            };
            let old = old.max(lowest.saturating_sub(1));
            let last = old
                .checked_add(count as u64)
                .ok_or(Refusal::NumbersUsedUp)?;
            check(entry, old + 1)?;
            Ok(Numbers {
                first: old + 1,
                change: entry.put(
                    itoa::Buffer::new().format(last).as_bytes(),
                    attributes,
                    None,
                )?,
                generation: entry.generation(),
            })
        })
    }
}

/// A cluster numbers events in their counter's group, and stores them in their own.
impl Replica<'_> {
    /// Counts the leading events against the quota, and as stored for their source.
    pub fn number<'a>(
        &mut self,
        series: &[u8],
        mut append: Append<'a>,
        sources: &Sources,
    ) -> Attempt<Numbering<'a>> {
        let handle = &mut *self.0;
        let (mut keys, expiry) = handle.check_append(series, &append)?;
        // Or an event that is delivered late would outlive its counter.
        let expiry = expiry.capped(handle.max_ttl(), series, handle.now());
        let topic = (append.source.as_ref()).map(|source| sources.topic(source, series));
        let source = topic.as_ref().map(|topic| (sources, topic));
        let repeated = handle.pass_repeats(&mut append.events, source)?;
        let (events, count) = match handle.next_events(append.events, usize::MAX) {
            Err(_) if repeated > 0 => (Events::Packed(&[]), 0),
            next => next?,
        };
        let mut first_number = 0;
        if let Some((position, _)) = events.last() {
            let bytes = data_bytes(&keys, events, count);
            let check = |entry: &mut Entry, _| entry.check_room_for(count, bytes);
            first_number = handle
                .take_numbers(&mut keys, (count, 0), expiry, check)?
                .first;
            handle.caller.room -= bytes as i64;
            source.map_or(Ok(()), |source| handle.set_position(source, position))?;
        }
        Ok(Numbering {
            repeated,
            events,
            count,
            first_number,
            expiry,
        })
    }

    /// Another number, `lowest` or above, for an event whose own was taken.
    pub fn renumber(&mut self, series: &[u8], expiry: Expiry, lowest: u64) -> Attempt<u64> {
        let mut keys = KeyMaker::new(series)?;
        match (self.0).take_numbers(&mut keys, (1, lowest), expiry, |_, _| Ok(())) {
            // The event has been accepted, so it is stored even if its counter can no longer move.
            Err(Halt::Refused(Refusal::Locked | Refusal::NotANumber | Refusal::NumbersUsedUp)) => {
                Ok(lowest)
            }
            numbers => Ok(numbers?.first),
        }
    }
}

/// About the length of the events' keys and values.
#[inline(always)]
fn data_bytes(keys: &KeyMaker, events: Events, count: usize) -> usize {
    let headers = usize::from(matches!(events, Events::Packed(_))) * count * Events::HEADER_LEN;
    events.bytes().len() - headers + count * (keys.series().len() + DIGITS)
}
