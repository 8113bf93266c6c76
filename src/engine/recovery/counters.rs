//! Mending counters after a repair. One that has lost its last increments would hand out the
//! numbers of events that exist.

use std::collections::BTreeMap;

use crate::engine::commands::{Handle, Scan};
use crate::model::event_key::counter_of;
use crate::model::{Expiry, Key, Refusal, Selection, Store, Ttl, parse_counter};

/// Raises or makes each of the bucket's counters that is below its highest event.
pub fn raise_to_their_events(handle: &mut Handle) -> Result<(), Refusal> {
    let mut highest = BTreeMap::<Vec<u8>, (u64, Expiry)>::new();
    let mut scan = Scan::keys(Selection::All);
    while !scan.is_done() {
        handle.blocking(|handle| {
            scan.step(handle, |found| {
                if let Some((counter, number)) = counter_of(found.item.key) {
                    let (most, last_expiry) = highest.entry(counter).or_insert((0, Expiry::PAST));
                    *most = number.max(*most);
                    *last_expiry = found.item.attributes.expiry.max(*last_expiry);
                }
            })
        })?;
    }
    for (counter, (number, last_expiry)) in highest {
        raise(
            handle,
            Key::new(&counter).expect("a counter's key"),
            number,
            last_expiry,
        )?;
    }
    handle.barrier().require_sync();
    handle.barrier().wait()
}

/// A counter that has to be made lasts as long as its events.
fn raise(handle: &mut Handle, key: Key, number: u64, expiry: Expiry) -> Result<(), Refusal> {
    let read = |handle: &mut Handle| {
        handle.inspect(key, |item, _| (parse_counter(item.value()), item.flags()))
    };
    let (old, flags) = handle.blocking(read)?.unwrap_or((Some(0), 0));
    let Some(old) = old.filter(|&old| old < number) else {
        return Ok(());
    };
    let digits = number.to_string();
    let store = Store {
        value: digits.as_bytes(),
        flags,
        ttl: Ttl(expiry.unix_time().map_or(0, i64::from)),
        keep_expiry: true,
        ..Store::default()
    };
    handle.blocking(|handle| handle.store(key, store))?;
    let (key, bucket) = (key.bytes().escape_ascii(), handle.bucket_name());
    tracing::warn!(
        "raised the counter \"{key}\" in {bucket} from {old} to {number}, its highest event"
    );
    Ok(())
}
