//! Running the text commands that are about items.

use super::decode::{Framing, Request, Retrieval};
use super::reply::{self, BAD_CHUNK, BAD_EXPTIME, BAD_FORMAT, Failure};
use super::words::{self, Words};
use super::{Body, Line, Text, Verb};
use crate::engine::{Handle, Stat};
use crate::model::{Attempt, Count, Fetch, Halt, Key, Refusal, Step, Store, StoreMode, Ticket};
use crate::protocol::service::Client;
use crate::protocol::{Next, meta};
use crate::storage::memory::Item;

impl Text {
    #[inline(always)]
    pub(super) fn run_request(
        &mut self,
        request: &Request,
        client: &mut Client,
        out: &mut Vec<u8>,
    ) -> Result<Next, Ticket> {
        match *request {
            Request::Get { key, how } => {
                if let Err(halt) = retrieve(key, how, &mut client.handle, out) {
                    return self.abandon_line(halt, client, out);
                }
            }
            Request::EndOfGets => reply::line("END", out),
            Request::Line(ref line) => run_line(line, client, out)?,
            Request::Admin(admin, words) => return self.administer(admin, words, client, out),
            Request::Login(login) => return Ok(log_in(login, client, out)),
            Request::Invalid(message) => Failure::Invalid(message).report(false, client, out)?,
            Request::Fatal(last_word) => {
                client.handle.note(Stat::BadRequests);
                last_word.inspect(|message| reply::line(message, out));
                return Ok(Next::Close);
            }
            Request::Skipped => {}
        }
        Ok(Next::Read)
    }

    /// An error ends the reply to a multiget, so the rest of its line must not run.
    #[cold]
    fn abandon_line(
        &mut self,
        halt: Halt,
        client: &Client,
        out: &mut Vec<u8>,
    ) -> Result<Next, Ticket> {
        Failure::from(halt).report(false, client, out)?;
        if let Framing::Keys { left, ending, .. } = self.framing {
            let left = u64::from(left) + u64::from(ending);
            self.framing = Framing::Skipping { left };
        }
        Ok(Next::Again)
    }
}

#[inline(always)]
fn retrieve(key: Key, how: Retrieval, handle: &mut Handle, out: &mut Vec<u8>) -> Attempt<()> {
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

fn log_in(login: &[u8], client: &mut Client, out: &mut Vec<u8>) -> Next {
    let mut parts = login.splitn(2, |&byte| byte == b' ');
    let (name, password) = (parts.next(), parts.next());
    let is_known = client
        .service
        .users()
        .admits(name.unwrap_or_default(), password.unwrap_or_default());
    reply::line(
        if is_known {
            "STORED"
        } else {
            "CLIENT_ERROR authentication failure"
        },
        out,
    );
    client.conclude_login(is_known)
}

fn run_line(line: &Line, client: &mut Client, out: &mut Vec<u8>) -> Result<(), Ticket> {
    let command = match line.verb {
        Verb::Store(_) | Verb::Cas => store,
        Verb::Incr | Verb::Decr => count,
        Verb::Delete => delete,
        Verb::Touch => touch,
        _ => return meta::run(line, client, out),
    };
    let mut words = line.words;
    let noreply = words.take_noreply();
    let start = out.len();
    let outcome = match line.key {
        Some(key) => command(line, key, words, &mut client.handle, out),
        None => Err(BAD_FORMAT.into()),
    };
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
    line: &Line,
    key: Key,
    mut words: Words,
    handle: &mut Handle,
    out: &mut Vec<u8>,
) -> Outcome {
    let mut next = || words.next().ok_or(BAD_FORMAT);
    let (flags, ttl, len) = (next()?, next()?, next()?);
    let (mode, if_cas) = match line.verb {
        Verb::Store(mode) => (mode, None),
        _ => {
            let cas = words::unsigned(next()?).ok_or(BAD_FORMAT)?;
            (StoreMode::Replace, Some(cas))
        }
    };
    let flags = words::unsigned(flags).ok_or(BAD_FORMAT)?;
    let ttl = words::ttl(ttl).ok_or(BAD_FORMAT)?;
    if words::unsigned::<i32>(len).is_none() || words.next().is_some() {
        return Err(BAD_FORMAT.into());
    }
    let store = Store {
        mode,
        value: line.body.value(key, mode, handle)?,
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

impl<'a> Body<'a> {
    /// The value to store, or why there is none.
    pub fn value(
        self,
        key: Key,
        mode: StoreMode,
        handle: &mut Handle,
    ) -> Result<&'a [u8], Failure> {
        match self {
            Body::Whole(value) => Ok(value),
            Body::Oversize => Err(handle.refuse_oversize(key, mode).into()),
            Body::Unterminated => Err(BAD_CHUNK.into()),
            Body::None => Err(BAD_FORMAT.into()),
        }
    }
}

fn count(line: &Line, key: Key, words: Words, handle: &mut Handle, out: &mut Vec<u8>) -> Outcome {
    let delta = words::unsigned(only_word(words)?);
    let delta = delta.ok_or("CLIENT_ERROR invalid numeric delta argument")?;
    let step = match line.verb {
        Verb::Incr => Step::Up(delta),
        _ => Step::Down(delta),
    };
    reply::number(b"", handle.count(key, Count::by(step))?.number, out);
    reply::line("", out);
    Ok(())
}

fn delete(_: &Line, key: Key, mut words: Words, handle: &mut Handle, out: &mut Vec<u8>) -> Outcome {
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

fn touch(_: &Line, key: Key, words: Words, handle: &mut Handle, out: &mut Vec<u8>) -> Outcome {
    let fetch = Fetch {
        touch: Some(words::ttl(only_word(words)?).ok_or(BAD_EXPTIME)?),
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
