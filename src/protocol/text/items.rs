//! Running the classic text commands that are about items.

use super::reply::{self, BAD_EXPTIME, BAD_FORMAT, Failure};
use super::request::{Body, Line, Retrieval};
use super::table::{ClassicCommand, Quiet};
use super::words::{self, Words};
use crate::cluster::Handle;
use crate::engine::Stat;
use crate::model::{Attempt, Count, Fetch, Halt, Key, Refusal, Step, Store, StoreMode, Ticket};
use crate::protocol::client_state::ClientState;
use crate::storage::memory::Item;

#[inline(always)]
pub fn retrieve(key: Key, how: Retrieval, handle: &mut Handle, out: &mut Vec<u8>) -> Attempt<()> {
    let mut answer = |item: &Item, cas| reply::value(item, how.with_cas.then_some(cas), out);
    if how.touch.is_none() {
        return handle.get(key, answer).map(drop);
    }
    let fetch = Fetch {
        touch: how.touch,
        ..Fetch::default()
    };
    match handle.fetch(key, fetch, |item, fetched| answer(item, fetched.cas)) {
        Err(Halt::Refused(Refusal::NotFound)) => Ok(()),
        outcome => outcome,
    }
}

pub fn run(
    command: ClassicCommand,
    line: &Line,
    client: &mut ClientState,
    out: &mut Vec<u8>,
) -> Result<(), Ticket> {
    let mut words = line.words;
    let noreply = line.quiet == Quiet::ByNoreply && words.take_noreply();
    let (start, handle) = (out.len(), &mut client.handle);
    let outcome = line
        .key
        .ok_or(BAD_FORMAT.into())
        .and_then(|key| match command {
            ClassicCommand::Store(mode) => store(mode, None, key, words, line.body, handle, out),
            ClassicCommand::Cas => {
                let cas = words
                    .next_back()
                    .and_then(words::unsigned)
                    .ok_or(BAD_FORMAT)?;
                store(
                    StoreMode::Replace,
                    Some(cas),
                    key,
                    words,
                    line.body,
                    handle,
                    out,
                )
            }
            ClassicCommand::Increment => count(Step::Up(delta(words)?), key, handle, out),
            ClassicCommand::Decrement => count(Step::Down(delta(words)?), key, handle, out),
            ClassicCommand::Delete => delete(key, words, handle, out),
            ClassicCommand::Touch => touch(key, words, handle, out),
        });
    if let Err(failure) = outcome {
        let answer = match failure {
            Failure::Refused(Refusal::NotFound) => "NOT_FOUND",
            Failure::Refused(Refusal::CasMismatch) => "EXISTS",
            Failure::Refused(Refusal::Exists | Refusal::NotStored | Refusal::Outgrown) => {
                "NOT_STORED"
            }
            failure => return failure.report(noreply, client, out),
        };
        if noreply {
            client.handle.note(Stat::NoreplyErrors);
        }
        reply::line(answer, out);
    }
    if noreply {
        out.truncate(start);
    }
    Ok(())
}

type Outcome = Result<(), Failure>;

fn store(
    mode: StoreMode,
    if_cas: Option<u64>,
    key: Key,
    mut words: Words,
    body: Body,
    handle: &mut Handle,
    out: &mut Vec<u8>,
) -> Outcome {
    let mut next = || words.next().ok_or(BAD_FORMAT);
    let (flags, ttl, len) = (next()?, next()?, next()?);
    let flags = words::unsigned(flags).ok_or(BAD_FORMAT)?;
    let ttl = words::ttl(ttl).ok_or(BAD_FORMAT)?;
    if words::unsigned::<i32>(len).is_none() || words.next().is_some() {
        return Err(BAD_FORMAT.into());
    }
    let store = Store {
        mode,
        value: body.value(key, mode, handle)?,
        flags,
        ttl,
        if_cas,
        ..Store::default()
    };
    match handle.store(key, store) {
        Err(Halt::Refused(Refusal::NotFound)) if if_cas.is_none() => Err(Refusal::NotStored.into()),
        outcome => outcome,
    }?;
    reply::line("STORED", out);
    Ok(())
}

fn delta(words: Words) -> Result<u64, Failure> {
    let delta = words::unsigned(only_word(words)?);
    Ok(delta.ok_or("CLIENT_ERROR invalid numeric delta argument")?)
}

fn count(step: Step, key: Key, handle: &mut Handle, out: &mut Vec<u8>) -> Outcome {
    reply::number(b"", handle.count(key, Count::by(step))?.number, out);
    reply::line("", out);
    Ok(())
}

fn delete(key: Key, mut words: Words, handle: &mut Handle, out: &mut Vec<u8>) -> Outcome {
    // Old clients send a delay, which means nothing. Any other word suggests a key with a space
    // in it, and deleting its first half would hit the wrong item.
    let delay = words.next();
    if delay.is_some_and(|word| words::unsigned::<u32>(word).is_none()) || words.next().is_some() {
        return Err("CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]".into());
    }
    handle.delete(key, None)?;
    reply::line("DELETED", out);
    Ok(())
}

fn touch(key: Key, words: Words, handle: &mut Handle, out: &mut Vec<u8>) -> Outcome {
    let fetch = Fetch {
        touch: Some(words::ttl(only_word(words)?).ok_or(BAD_EXPTIME)?),
        ignores_value: true,
        ..Fetch::default()
    };
    Ok(handle.fetch(key, fetch, |_, _| reply::line("TOUCHED", out))?)
}

fn only_word(mut words: Words<'_>) -> Result<&[u8], Failure> {
    match (words.next(), words.next()) {
        (Some(word), None) => Ok(word),
        _ => Err(BAD_FORMAT.into()),
    }
}
