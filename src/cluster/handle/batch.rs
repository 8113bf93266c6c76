//! Many writes in one trip, for a thread that may block.

use super::state::Handle;
use super::window::Window;
use crate::cluster::command::{Command, Outcome, decode};
use crate::model::{Key, Refusal, Store};

#[derive(Clone, Copy)]
pub enum Write<'a> {
    Store(Store<'a>),
    /// Only the item that has this CAS.
    Delete(Option<u64>),
}

impl Handle {
    /// Appends each write's new CAS, or its refusal, to `outcomes`. One that is refused stops no
    /// other. Those to one key keep their order.
    #[inline]
    pub fn write_all<'a>(
        &mut self,
        writes: impl Iterator<Item = (Key<'a>, Write<'a>)> + Clone,
        outcomes: &mut Vec<Result<u64, Refusal>>,
    ) {
        let max_value = self.engine().config().max_value;
        let Some(routing) = &mut self.routing else {
            return outcomes.extend(writes.map(|(key, write)| self.write_one(key, write)));
        };
        let is_sent =
            |write: Write| !matches!(write, Write::Store(it) if it.value.len() > max_value);
        routing.forget_prefetched(writes.clone().map(|(key, _)| key));
        let mut window = Window::default();
        for (number, (key, write)) in (0..).zip(writes.clone()) {
            match write {
                _ if !is_sent(write) => {}
                Write::Store(store) => window.push(number, key, Command::Store(store)),
                Write::Delete(if_cas) => window.push(number, key, Command::Delete(if_cas)),
            }
        }
        for (number, (key, write)) in (0..).zip(writes) {
            let Some(routing) = self.routing.as_deref().filter(|_| is_sent(write)) else {
                outcomes.push(self.write_one(key, write));
                continue;
            };
            window.advance_to(number);
            outcomes.push(match decode(&routing.await_first(&mut window)) {
                Outcome::Stored(stored) => Ok(stored.change.cas),
                Outcome::Deleted(change) => Ok(change.cas),
                Outcome::Refused(refusal) => Err(refusal),
                _ => unreachable!("a command has its own kind of outcome"),
            });
        }
    }

    #[inline]
    fn write_one(&mut self, key: Key, write: Write) -> Result<u64, Refusal> {
        let change = self.blocking(|handle| match write {
            Write::Store(store) => handle.store(key, store).map(|stored| stored.change),
            Write::Delete(if_cas) => handle.delete(key, if_cas),
        });
        change.map(|change| change.cas)
    }
}
