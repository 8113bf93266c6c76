//! Many writes in one trip, for a thread that may block.

use super::events::series_to_append_to;
use super::state::Handle;
use super::window::Window;
use crate::cluster::command::{Command, Outcome, decode};
use crate::model::{Changed, Key, Refusal, Store};

#[derive(Clone, Copy)]
pub enum Write<'a> {
    Store(Store<'a>),
    /// Only the item that has this CAS.
    Delete(Option<u64>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Written {
    pub cas: u64,
    /// The number that an add to a series' `next` was given.
    pub number: Option<u64>,
}

impl From<Changed> for Written {
    fn from(Changed { cas, .. }: Changed) -> Written {
        Written { cas, number: None }
    }
}

impl Handle {
    /// Appends what became of each write to `outcomes`. One that is refused stops no
    /// other. Those to one key keep their order.
    #[inline]
    pub fn write_all<'a>(
        &mut self,
        writes: impl Iterator<Item = (Key<'a>, Write<'a>)> + Clone,
        outcomes: &mut Vec<Result<Written, Refusal>>,
    ) {
        let max_value = self.engine().config().max_value;
        let Some(routing) = &mut self.routing else {
            return outcomes.extend(writes.map(|(key, write)| self.write_one(key, write)));
        };
        let is_sent = |key, write: Write| match write {
            Write::Store(it) => {
                it.value.len() <= max_value && series_to_append_to(key, &it).is_none()
            }
            Write::Delete(_) => true,
        };
        routing.forget_prefetched(writes.clone().map(|(key, _)| key));
        let mut window = Window::default();
        for (number, (key, write)) in (0..).zip(writes.clone()) {
            match write {
                _ if !is_sent(key, write) => {}
                Write::Store(store) => window.push(number, key, Command::Store(store)),
                Write::Delete(if_cas) => window.push(number, key, Command::Delete(if_cas)),
            }
        }
        for (number, (key, write)) in (0..).zip(writes) {
            let Some(routing) = self.routing.as_deref().filter(|_| is_sent(key, write)) else {
                outcomes.push(self.write_one(key, write));
                continue;
            };
            window.advance_to(number);
            outcomes.push(match decode(&routing.await_first(&mut window)) {
                Outcome::Stored(stored) => Ok(stored.change.into()),
                Outcome::Deleted(change) => Ok(change.into()),
                Outcome::Refused(refusal) => Err(refusal),
                _ => unreachable!("a command has its own kind of outcome"),
            });
        }
    }

    #[inline]
    fn write_one(&mut self, key: Key, write: Write) -> Result<Written, Refusal> {
        self.blocking(|handle| match write {
            Write::Store(store) => (handle.store(key, store)).map(|it| Written {
                cas: it.change.cas,
                number: it.number,
            }),
            Write::Delete(if_cas) => handle.delete(key, if_cas).map(Written::from),
        })
    }
}
