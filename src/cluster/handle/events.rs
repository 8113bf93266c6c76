//! Storing events under the next numbers of their series.

use std::convert::Infallible;

use super::state::Handle;
use super::window::Window;
use crate::cluster::command::{Command, Outcome, Post, decode};
use crate::model::event_key::{KeyMaker, Keys, split_next_key};
use crate::model::{
    Append, Appended, Attempt, EventBatch, Events, Key, Progress, Refusal, Source, Store,
    StoreMode, Stored, Ttl,
};

/// The series, if this is an add to its `next`. libmemcached asks whether a key exists by an add
/// with an overlong duration, and that takes no number.
#[inline(always)]
pub(super) fn series_to_append_to<'k>(key: Key<'k>, store: &Store) -> Option<&'k [u8]> {
    let is_real =
        || store.if_cas.is_none() && store.ttl.0 >= 0 && !store.ttl.is_overlong_duration();
    (store.mode == StoreMode::Add)
        .then(|| split_next_key(key.bytes()))?
        .filter(|_| is_real())
}

impl Handle {
    /// Stores one or more of the leading events. `series` is their `TYPE::YYYYMMDDHH::`.
    #[inline]
    pub fn append(&mut self, series: &[u8], append: Append) -> Attempt<Appended> {
        if self.routing.is_none() {
            return self.local.append(series, append);
        }
        let command = Command::Post(Post::Append(append));
        self.ask(KeyMaker::new(series)?.counter(), command, appended)
    }

    #[inline(never)]
    pub(super) fn store_next(&mut self, series: &[u8], store: Store) -> Attempt<Stored> {
        let append = Append {
            events: Events::One(store.value),
            flags: store.flags,
            ttl: store.ttl,
            new_cas: store.new_cas,
            source: None,
        };
        let landed = self
            .append(series, append)?
            .landed
            .expect("it was one event");
        Ok(Stored {
            change: landed.change,
            value_len: store.value.len(),
            number: Some(landed.number),
        })
    }

    /// Blocks. Returns the events that were refused, by rising position. After
    /// [`Refusal::TooLarge`] its series goes on, and after any other refusal it does not. The
    /// others are safe once the handle's barrier has been waited for.
    pub fn append_all(&mut self, batch: &EventBatch) -> Vec<(u64, Refusal)> {
        let mut refused = Vec::new();
        let round = |commands: &[(&Keys, Events)]| {
            let appends = commands.iter().map(|&(keys, events)| {
                let append = Append {
                    events,
                    flags: 0,
                    ttl: Ttl::default(),
                    new_cas: None,
                    source: batch.source,
                };
                (keys, append)
            });
            let progress = |outcome: Result<Appended, Refusal>| match outcome {
                Ok(appended) => Progress::Stored(appended.count),
                Err(refusal @ Refusal::TooLarge) => Progress::FirstRefused(refusal),
                Err(refusal) => Progress::AllRefused(refusal),
            };
            Ok::<_, Infallible>(
                self.append_each(appends)
                    .into_iter()
                    .map(progress)
                    .collect(),
            )
        };
        let Ok(()) = batch.store(round, |_, events, refusal| {
            refused.extend(
                refusal
                    .into_iter()
                    .flat_map(|it| events.map(move |(at, _)| (at, it))),
            )
        });
        refused.sort_unstable_by_key(|&(position, _)| position);
        refused
    }

    /// On a cluster they go in as few trips as can be.
    fn append_each<'a>(
        &mut self,
        appends: impl Iterator<Item = (&'a Keys, Append<'a>)>,
    ) -> Vec<Result<Appended, Refusal>> {
        let Some(routing) = &self.routing else {
            let run = |(keys, append): (&Keys, _)| {
                self.blocking(|handle| handle.append(keys.series().as_bytes(), append))
            };
            return appends.map(run).collect();
        };
        let (mut appends, mut outcomes) = ((0..).zip(appends).peekable(), Vec::new());
        while appends.peek().is_some() {
            let mut window = Window::default();
            while let Some((number, (keys, append))) = appends.next_if(|_| window.takes_more()) {
                let counter =
                    Key::new(keys.counter().as_bytes()).expect("a type leaves room for it");
                window.push(number, counter, Command::Post(Post::Append(append)));
            }
            while !window.is_empty() {
                outcomes.push(match decode(&routing.await_first(&mut window)) {
                    Outcome::Refused(refusal) => Err(refusal),
                    outcome => {
                        Ok(appended(outcome).expect("a command has its own kind of outcome"))
                    }
                });
                window.advance_to(outcomes.len() as u64);
            }
        }
        outcomes
    }

    /// Blocks. Returns the value that was first given for `id` in this bucket in the last seven
    /// days, which may be this one. It is safe before any event that is stored after it.
    pub fn remember(&mut self, id: Source, value: &[u8]) -> Result<Vec<u8>, Refusal> {
        self.blocking(|handle| {
            if handle.routing.is_none() {
                let sources = handle.local.sources()?;
                return handle.local.remember(&sources, &id, value);
            }
            let key = Key::new(&id).expect("it is short");
            handle.ask(
                key,
                Command::Post(Post::Remember(value)),
                |outcome| match outcome {
                    Outcome::Remembered(first) => Some(first.to_vec()),
                    _ => None,
                },
            )
        })
    }
}

fn appended(outcome: Outcome) -> Option<Appended> {
    match outcome {
        Outcome::Appended(appended) => Some(appended),
        _ => None,
    }
}
