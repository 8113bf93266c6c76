//! Incrementing and decrementing.

use super::handle::Handle;
use crate::engine::stats::Stat;
use crate::model::{Attempt, Attributes, Count, Counted, Key, Refusal, Step, parse_counter};

impl Handle {
    #[inline]
    pub fn count(&mut self, key: Key, count: Count) -> Attempt<Counted> {
        let touch = count.touch.map(|ttl| self.expiry(ttl)).transpose()?;
        let create = (count.create).map(|(initial, ttl)| (initial, self.expiry(ttl)));
        let (hit, miss, creation) = match count.step {
            Step::Up(_) => (Stat::IncrHits, Stat::IncrMisses, Stat::IncrCreates),
            Step::Down(_) => (Stat::DecrHits, Stat::DecrMisses, Stat::DecrCreates),
        };
        let now = self.now();
        let outcome = self.update(key, |entry| {
            let mut is_leased = false;
            let (number, attributes, old_expiry, stat) =
                match (entry.item_with_cas(count.if_cas), create) {
                    (Ok(item), _) => {
                        let old = parse_counter(item.value()).ok_or(Refusal::NotANumber)?;
                        item.note_read(now);
                        is_leased = item.is_leased();
                        let number = match count.step {
                            Step::Up(delta) => old.wrapping_add(delta),
                            Step::Down(delta) => old.saturating_sub(delta),
                        };
                        let found = item.attributes();
                        let expiry = touch.unwrap_or(found.expiry);
                        (
                            number,
                            Attributes { expiry, ..found },
                            Some(found.expiry),
                            hit,
                        )
                    }
                    (Err(Refusal::NotFound), Some((initial, expiry))) => {
                        let attributes = Attributes {
                            expiry: expiry?,
                            ..Attributes::default()
                        };
                        (initial, attributes, None, creation)
                    }
                    (Err(refusal), _) => return Err(refusal.into()),
                };
            let mut digits = itoa::Buffer::new();
            let change = entry.put(digits.format(number).as_bytes(), attributes, count.new_cas)?;
            // A step does not refresh the item, so whoever holds its lease keeps it.
            if is_leased && let Some(item) = entry.item() {
                item.set_leased(true);
            }
            entry.note(stat);
            if stat == creation {
                entry.note(Stat::TotalItems);
            }
            Ok(Counted {
                number,
                change,
                old_expiry,
            })
        });
        self.note_if_absent(outcome, miss)
    }
}
