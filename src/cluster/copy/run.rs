//! Running one command on a copy, whether it came through the log or not.

use crate::cluster::command::{
    Command, Found, LARGE_VALUE, Outcome, Outcomes, PART_OUTCOMES, Part,
};
use crate::engine::Handle;
use crate::engine::subdoc::{Patch, PatchError, Reading};
use crate::model::{Attempt, Fetched, Halt, ItemView, Key, Refusal, Ticket};
use crate::storage::memory::Item;

/// What a command saw of the item that it read.
#[derive(Clone, Copy)]
pub struct Seen {
    pub item_cas: u64,
    pub fetched: Fetched,
    pub awaits_lease: bool,
}

/// Whether more of the part may run. If so, the handle is told how large a value it may return.
pub fn make_way(handle: &mut Handle, part: &Part, outcomes: &Outcomes) -> bool {
    handle.largest_reply = match outcomes.consumed {
        0 => part.largest_first.max(LARGE_VALUE),
        _ => LARGE_VALUE,
    };
    outcomes.consumed < part.commands.len() && outcomes.bytes.len() < PART_OUTCOMES
}

/// Appends the outcome, unless the command has to wait or this node cannot carry it out.
#[inline]
pub fn run(
    handle: &mut Handle,
    key: Key,
    command: &Command,
    outcomes: &mut Outcomes,
) -> Attempt<Option<Seen>> {
    let (now, largest, start) = (handle.now(), handle.largest_reply, outcomes.bytes.len());
    let mut seen = None;
    let mut found = |item: &Item, fetched: Fetched, has_value: bool| {
        let attributes = item.attributes();
        outcomes.bytes.truncate(start);
        outcomes.push(&Outcome::Found(Found {
            value: if has_value { item.value() } else { b"" },
            attributes,
            fetched,
            idle_seconds: item.idle_seconds(now),
            was_fetched: item.was_fetched(),
            is_leased: item.is_leased(),
        }));
        seen = Some(Seen {
            item_cas: attributes.cas,
            fetched,
            awaits_lease: attributes.stale && !item.is_leased(),
        });
    };
    let mut read = |item: &Item, cas| {
        let fetched = Fetched {
            cas,
            old_expiry: Some(item.expiry()),
            won_lease: false,
        };
        found(item, fetched, true)
    };
    let unless_absent = |hit: Option<()>| hit.ok_or(Halt::from(Refusal::NotFound));
    let outcome = match *command {
        Command::Get => handle.get(key, read).and_then(unless_absent).map(|()| None),
        Command::Inspect => {
            let look = |item: &Item, cas| match item.value().len() {
                len if len > largest => Err(Halt::Waits(Ticket::ReplyRoom(len))),
                _ => {
                    read(item, cas);
                    Ok(())
                }
            };
            let hit = handle.inspect(key, look).and_then(Option::transpose);
            hit.and_then(unless_absent).map(|()| None)
        }
        Command::Lock(seconds) => {
            (handle.lock(key, seconds, |item| read(item, item.cas()))).map(|()| None)
        }
        Command::Fetch(fetch) => {
            if fetch.ignores_value {
                handle.largest_reply = usize::MAX;
            }
            let reply = |item: &Item, fetched| found(item, fetched, !fetch.ignores_value);
            handle.fetch(key, fetch, reply).map(|()| None)
        }
        Command::Store(store) => handle.store(key, store).map(Outcome::Stored).map(Some),
        Command::Count(count) => handle.count(key, count).map(Outcome::Counted).map(Some),
        Command::Delete(if_cas) => handle.delete(key, if_cas).map(Outcome::Deleted).map(Some),
        Command::Invalidate(how) => handle.invalidate(key, how).map(|()| Some(Outcome::Done)),
        Command::Unlock(cas) => handle.unlock(key, cas).map(|()| Some(Outcome::Done)),
        Command::Patch(ref value) => patch(handle, key, value.alone()),
        Command::PatchWithXattrs(ref value, ref rest) => patch(handle, key, value.with(rest)),
        Command::Read {
            sees_tombstones, ..
        } => {
            let read = read_document(handle, key, sees_tombstones, outcomes);
            read.map(|found| seen = found).map(|()| None)
        }
        Command::Post(_) => unreachable!("it needs more of the copy than its items"),
    };
    record(outcome, outcomes).map(|()| seen)
}

fn patch(handle: &mut Handle, key: Key, patch: Patch) -> Attempt<Option<Outcome<'static>>> {
    match handle.patch(key, patch)? {
        Ok(patched) => Ok(Some(Outcome::Patched(Ok(patched)))),
        Err(PatchError::Spec(failure)) => Ok(Some(Outcome::Patched(Err(failure)))),
        Err(PatchError::NoRoom(_)) => Err(Refusal::ReserveExhausted.into()),
    }
}

/// The node that asked looks inside the item, so this only copies it.
fn read_document(
    handle: &mut Handle,
    key: Key,
    sees_tombstones: bool,
    outcomes: &mut Outcomes,
) -> Attempt<Option<Seen>> {
    let (largest, mut seen) = (handle.largest_reply, None);
    let reading = Reading {
        sees_tombstones,
        ..Reading::default()
    };
    let copied = handle.read_document(key, reading, |item, now| {
        let len = item.value.len() + item.xattrs.len();
        if len > largest {
            return Err(Halt::Waits(Ticket::ReplyRoom(len)));
        }
        outcomes.push(&Outcome::Document(ItemView { key: b"", ..item }, now));
        seen = Some(Seen {
            item_cas: item.attributes.cas,
            fetched: Fetched {
                cas: item.attributes.cas,
                old_expiry: Some(item.attributes.expiry),
                won_lease: false,
            },
            awaits_lease: false,
        });
        Ok(())
    })?;
    copied.map_err(|_| Refusal::ReserveExhausted)?;
    Ok(seen)
}

/// `None` is an outcome that has been appended already.
#[inline]
pub fn record(outcome: Attempt<Option<Outcome>>, outcomes: &mut Outcomes) -> Attempt<()> {
    match outcome {
        Ok(outcome) => outcome.iter().for_each(|outcome| outcomes.push(outcome)),
        Err(Halt::Refused(refusal)) if !is_of_this_node(refusal) => {
            outcomes.push(&Outcome::Refused(refusal))
        }
        Err(halt) => return Err(halt),
    }
    Ok(())
}

/// Whether another copy would not have met it.
fn is_of_this_node(refusal: Refusal) -> bool {
    use Refusal::*;
    // A group knows its buckets before it runs anything, so one that is gone was on a replaced copy.
    matches!(
        refusal,
        OutOfMemory | DiskFull | DiskFailed | ColdFiles(_) | ReserveExhausted | NoSuchBucket
    )
}
