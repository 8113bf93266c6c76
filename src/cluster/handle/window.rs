//! The commands that one client has on their way through a cluster.
//!
//! A connection's requests run twice. The first time, each only adds its command here. All are then
//! sent at once, a part to each group, and the second time each finds its outcome.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures_util::future::{join, join_all};

use crate::cluster::catalog::{BucketId, BucketSpec, Catalog, GroupId};
use crate::cluster::command::{
    Command, Effect, Keyed, Outcome, Outcomes, Part, Post, append, decode, encode,
};
use crate::cluster::member::Member;
use crate::model::event_key::{hour_of, series_of_counter};
use crate::model::{Key, PARTITIONS, Refusal, Ticket};

const MAX_COMMANDS: usize = 8192;
const MAX_BYTES: usize = 1 << 20;
/// No bucket has it, so each group answers as for one that has been dropped.
pub const NO_BUCKET: BucketId = BucketId::MAX;

/// The keyspace that a client has chosen.
#[derive(Clone)]
pub struct Chosen {
    pub name: Arc<str>,
    /// Without it, the bucket is whichever has the name.
    pub id: Option<BucketId>,
}

impl Chosen {
    pub fn find<'a>(&self, catalog: &'a Catalog) -> Result<&'a BucketSpec, Refusal> {
        let found = match self.id {
            Some(id) => catalog.schema.bucket(id),
            None => catalog.schema.named(self.name.as_bytes()),
        };
        found.ok_or_else(|| Refusal::absent(&*self.name))
    }
}

#[derive(Default)]
pub struct Window {
    /// Each a [`Keyed`].
    commands: Vec<u8>,
    slots: VecDeque<Slot>,
    was_sent: bool,
    has_appends: bool,
    /// Another command has the key of an event or of its counter.
    names_series: bool,
    /// Tells its writes from those of other connections.
    writer: Option<u64>,
}

struct Slot {
    /// Grows from one request to the next.
    request: u64,
    /// Without it, the keyspace is the one that is chosen when the window is sent.
    keyspace: Option<BucketId>,
    partition: usize,
    effect: Effect,
    command: Range<usize>,
    outcome: Option<Bytes>,
    /// The length of its value, if that was too large to be sent.
    needs_room: usize,
}

/// Whether a part goes through the log, to which group, and for which keyspace. So reads sort first.
type Route = (bool, GroupId, Option<BucketId>);

impl Window {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn takes_more(&self) -> bool {
        !self.was_sent && self.slots.len() < MAX_COMMANDS && self.commands.len() < MAX_BYTES
    }

    /// An append learns its events' keys, and where it leaves the counter, too late to keep its order
    /// with the commands that name those. So the two do not share a window.
    #[inline]
    pub fn can_take(&self, key: Key, command: &Command) -> bool {
        match is_append(command) {
            true => !self.names_series,
            false => !self.has_appends || hour_of(key.bytes()).is_none(),
        }
    }

    #[inline]
    pub fn push(&mut self, request: u64, key: Key, command: Command) {
        self.push_in(None, request, key, command);
    }

    /// For a connection whose requests each name a collection.
    #[inline]
    pub fn push_in(
        &mut self,
        keyspace: Option<BucketId>,
        request: u64,
        key: Key,
        command: Command,
    ) {
        let (start, effect) = (self.commands.len(), command.effect());
        match is_append(&command) {
            true => self.has_appends = true,
            false => self.names_series = self.names_series || hour_of(key.bytes()).is_some(),
        }
        append(
            &Keyed {
                key: key.bytes(),
                command,
            },
            &mut self.commands,
        );
        let (partition, command) = (key.partition(), start..self.commands.len());
        self.slots.push_back(Slot {
            request,
            keyspace,
            partition,
            effect,
            command,
            outcome: None,
            needs_room: 0,
        });
    }

    /// Forgets the requests before this one.
    #[inline]
    pub fn advance_to(&mut self, request: u64) {
        while self
            .slots
            .front()
            .is_some_and(|slot| slot.request < request)
        {
            self.slots.pop_front();
        }
        if self.slots.is_empty() && self.was_sent {
            *self = Window {
                writer: self.writer,
                ..Window::default()
            };
        }
    }

    /// The first request, and its encoded [`Outcome`] if that has come.
    #[inline]
    pub fn first(&self) -> Option<(u64, Option<&Bytes>)> {
        self.slots
            .front()
            .map(|slot| (slot.request, slot.outcome.as_ref()))
    }

    /// What the first command waits for, when a value may be as long as `largest`.
    pub fn ticket(&self, largest: usize) -> Ticket {
        match self.slots.front() {
            Some(first) if first.needs_room > largest => Ticket::ReplyRoom(first.needs_room),
            _ => Ticket::Cluster,
        }
    }

    /// Returns once the first command has an outcome, or needs room for more than `largest`. Most
    /// others then have their outcomes too.
    pub async fn exchange(
        &mut self,
        (member, users_seen): (&Arc<Member>, u64),
        chosen: &Chosen,
        max_value: usize,
        largest: usize,
    ) {
        let can_be_sent = |first: &Slot| first.outcome.is_none() && first.needs_room <= largest;
        while self.slots.front().is_some_and(can_be_sent) {
            if let Err(refusal) = member.await_lease_for(users_seen).await {
                self.was_sent = true;
                return self.refuse(0..self.slots.len(), refusal, member);
            }
            let catalog = member.catalog();
            let chosen = chosen.find(&catalog).ok();
            let find = |id: Option<_>| id.map_or(chosen, |id| catalog.schema.bucket(id));
            let routes = self.routes(&catalog, member);
            let (mut reads, mut writes) = (Vec::new(), Vec::new());
            for (&(is_logged, group, keyspace), slots) in &routes {
                let bucket = find(keyspace);
                let part = Part {
                    bucket: bucket.map_or(NO_BUCKET, |bucket| bucket.id),
                    max_value,
                    room: bucket.and_then(|bucket| member.room_in(&catalog.schema, bucket)),
                    largest_first: if slots[0] == 0 { largest } else { 0 },
                    commands: self.commands_of(slots),
                };
                let counters = &member.counters;
                let counter = if member.leads(group) {
                    &counters.commands_here
                } else {
                    &counters.commands_forwarded
                };
                counter.fetch_add(slots.len() as u64, Relaxed);
                match is_logged {
                    true => writes.push((group, part)),
                    false => reads.push(member.read(group, part)),
                }
            }
            let writer = *self.writer.get_or_insert_with(|| fastrand::u64(..));
            let (read, written) = join(join_all(reads), member.write(writer, writes)).await;
            for (slots, answer) in routes.values().zip(read.into_iter().chain(written)) {
                match answer {
                    Ok(outcomes) => self.fill(slots, outcomes),
                    Err(refusal) => self.refuse(slots.iter().copied(), refusal, member),
                }
            }
            if self.has_appends {
                let placed =
                    |((_, group, keyspace), slots)| Some(((group, find(keyspace)?.id), slots));
                let parts = routes.into_iter().filter_map(placed).collect();
                self.await_arrivals(member, parts).await;
            }
        }
    }

    /// Gives the appends that have been numbered their final outcomes.
    async fn await_arrivals(
        &mut self,
        member: &Arc<Member>,
        parts: Vec<((GroupId, BucketId), Vec<usize>)>,
    ) {
        let numbered = |place: usize| {
            let slot = &self.slots[place];
            let Outcome::Numbered(numbered) = decode(slot.outcome.as_ref()?) else {
                return None;
            };
            // A command begins with its key.
            let counter: &[u8] = decode(&self.commands[slot.command.clone()]);
            Some((place, (series_of_counter(counter)?, numbered)))
        };
        let waits = parts.into_iter().filter_map(|((group, bucket), slots)| {
            let (places, waiting): (Vec<_>, Vec<_>) =
                slots.into_iter().filter_map(numbered).unzip();
            (!places.is_empty()).then_some(async move {
                (
                    places,
                    member.await_arrival((group, bucket), &waiting).await,
                )
            })
        });
        for (places, arrived) in join_all(waits).await {
            match arrived {
                Ok(all) => {
                    let mut outcomes = Outcomes::default();
                    all.into_iter()
                        .for_each(|it| outcomes.push(&Outcome::Appended(it)));
                    self.fill(&places, outcomes);
                }
                Err(refusal) => {
                    places
                        .iter()
                        .for_each(|&place| self.slots[place].outcome = None);
                    self.refuse(places, refusal, member);
                }
            }
        }
    }

    /// The first time, everything is sent. After that only the first command's part is, as
    /// outcomes that nobody is ready for would pile up.
    fn routes(&mut self, catalog: &Catalog, member: &Member) -> BTreeMap<Route, Vec<usize>> {
        let is_again = std::mem::replace(&mut self.was_sent, true);
        if !is_again {
            self.order_reads_with_writes();
        }
        let route = |slot: &Slot| {
            (
                slot.effect != Effect::Reads,
                catalog.group_of(slot.partition),
                slot.keyspace,
            )
        };
        let (only, mut routes) = (
            is_again.then(|| route(&self.slots[0])),
            BTreeMap::<_, Vec<_>>::new(),
        );
        for (place, slot) in self.slots.iter().enumerate() {
            if slot.outcome.is_none() && only.is_none_or(|only| only == route(slot)) {
                routes.entry(route(slot)).or_default().push(place);
            }
        }
        routes.retain(|&(_, group, _), slots| {
            let room = match self.has_appends {
                true => member.check_room_everywhere(),
                false => member.check_room(group),
            };
            if let Err(refusal) = room {
                let writes = Vec::from_iter(
                    slots.extract_if(.., |&mut it| self.slots[it].effect == Effect::Writes),
                );
                self.refuse(writes, refusal, member);
            }
            !slots.is_empty()
        });
        routes
    }

    /// A read keeps its place among the writes to its key by going through the log with them.
    fn order_reads_with_writes(&mut self) {
        let mut is_written = [false; PARTITIONS];
        for slot in self
            .slots
            .iter()
            .filter(|slot| slot.effect != Effect::Reads)
        {
            is_written[slot.partition] = true;
        }
        for slot in self
            .slots
            .iter_mut()
            .filter(|slot| is_written[slot.partition])
        {
            slot.effect = slot.effect.max(Effect::NeedsLog);
        }
    }

    fn commands_of(&self, slots: &[usize]) -> Bytes {
        let commands = slots
            .iter()
            .map(|&place| &self.commands[self.slots[place].command.clone()]);
        let mut bytes = Vec::with_capacity(commands.clone().map(<[u8]>::len).sum());
        commands.for_each(|command| bytes.extend_from_slice(command));
        bytes.into()
    }

    fn fill(&mut self, slots: &[usize], outcomes: Outcomes) {
        let (needs_log, needs_room) = (outcomes.next_needs_log, outcomes.next_needs_room);
        let mut slots = slots.iter();
        for (outcome, &place) in outcomes.split().zip(&mut slots) {
            self.slots[place].outcome = Some(outcome);
        }
        if let Some(&next) = slots.as_slice().first() {
            self.slots[next].needs_room = needs_room;
        }
        // The reads after it go too, so that none of one key overtakes another.
        for &place in slots.filter(|_| needs_log) {
            self.slots[place].effect = Effect::NeedsLog;
        }
    }

    fn refuse(
        &mut self,
        slots: impl IntoIterator<Item = usize>,
        refusal: Refusal,
        member: &Member,
    ) {
        let outcome = Bytes::from(encode(&Outcome::Refused(refusal)));
        for place in slots {
            self.slots[place].outcome.get_or_insert_with(|| {
                match refusal {
                    Refusal::OutcomeUnknown => {
                        member.counters.unknown_outcomes.fetch_add(1, Relaxed)
                    }
                    Refusal::Unavailable(_) => member.counters.unavailable.fetch_add(1, Relaxed),
                    _ => 0,
                };
                outcome.clone()
            });
        }
    }
}

fn is_append(command: &Command) -> bool {
    matches!(command, Command::Post(Post::Append(_)))
}
