//! Turning a meta command's flags into a command of the engine.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::flags::{Flags, LONG_OPAQUE};
use super::reply::{Facts, Reply};
use crate::cluster::Handle;
use crate::engine::Stat;
use crate::model::access::Right;
use crate::model::event_key::{KeyMaker, split_next_key};
use crate::model::{
    Count, Fetch, Halt, Invalidate, Key, Lease, MAX_KEY_LEN, Refusal, Step, Store, StoreMode,
    Ticket,
};
use crate::protocol::client_state::ClientState;
use crate::protocol::stats::yes_or_no;
use crate::protocol::text::reply::{self as text, BAD_FORMAT, Failure};
use crate::protocol::text::request::{Body, Line};
use crate::protocol::text::table::{MetaCommand, Quiet};
use crate::protocol::text::words;

type Outcome = Result<(), Failure>;

pub fn run(
    command: MetaCommand,
    line: &Line,
    client: &mut ClientState,
    out: &mut Vec<u8>,
) -> Result<(), Ticket> {
    if let Err(failure) = run_checked(command, line, client, out) {
        failure.report(false, client, out)?;
    }
    client.handle.note(Stat::CmdMeta);
    Ok(())
}

fn run_checked(
    command: MetaCommand,
    line: &Line,
    client: &mut ClientState,
    out: &mut Vec<u8>,
) -> Outcome {
    // memcached has one message for nearly all that can be wrong with the line of an `ma`.
    let explain = |message| match command == MetaCommand::Arithmetic && message != LONG_OPAQUE {
        true => "CLIENT_ERROR invalid or duplicate flag",
        false => message,
    };
    let sent_key = line.key.ok_or(BAD_FORMAT).map_err(explain)?;
    let (mut words, mut words_before, mut body_len) = (line.words, 2, None);
    if command == MetaCommand::Set {
        let len = words.next().and_then(words::unsigned::<i32>);
        (words_before, body_len) = (3, Some(len.ok_or(BAD_FORMAT)? as usize));
    }
    let flags = Flags::parse(words, words_before).map_err(explain)?;
    // These flags make a write of `mg`, whose row asks only for the right to read.
    if command == MetaCommand::Get && (flags.has(b'T') || flags.has(b'N') || flags.has(b'R')) {
        client.handle.require(Right::Write)?;
    }
    let handle = &mut client.handle;
    let mut decoded;
    let key = if flags.has(b'b') {
        decoded = [0; MAX_KEY_LEN];
        let len = BASE64_STANDARD.decode_slice(sent_key.bytes(), &mut decoded);
        let key = len.ok().and_then(|len| Key::new(&decoded[..len]));
        key.ok_or("CLIENT_ERROR error decoding key")
            .map_err(explain)?
    } else {
        sent_key
    };
    let mut reply = Reply {
        flags: &flags,
        is_quiet: line.quiet == Quiet::ByFlag && flags.has(b'q'),
        sent_key: sent_key.bytes(),
        now: handle.now(),
        max_ttl: flags.has(b't').then(|| handle.max_ttl()).flatten(),
        out,
    };
    let outcome = match command {
        MetaCommand::Get => get(key, &flags, handle, &mut reply),
        MetaCommand::Set => set(key, &flags, line.body, handle, &mut reply),
        MetaCommand::Delete => delete(key, &flags, handle, &mut reply),
        MetaCommand::Arithmetic => count(key, &flags, handle, &mut reply),
        MetaCommand::Debug => debug(key, handle, &mut reply),
    };
    let code = match outcome {
        Err(Failure::Refused(Refusal::NotFound)) => b"NF",
        Err(Failure::Refused(Refusal::CasMismatch)) => b"EX",
        Err(Failure::Refused(Refusal::Exists | Refusal::NotStored | Refusal::Outgrown)) => b"NS",
        outcome => return outcome,
    };
    let cas = (command == MetaCommand::Set).then_some(0);
    reply.status(
        code,
        &Facts {
            cas,
            size: body_len,
            ..Facts::default()
        },
    );
    Ok(())
}

fn get(key: Key, flags: &Flags, handle: &mut Handle, reply: &mut Reply) -> Outcome {
    let fetch = Fetch {
        touch: flags.ttl,
        peek: flags.has(b'u'),
        ignores_value: !flags.has(b'v') && !flags.has(b's'),
        // A reader that won the lease could not refresh the item, and would keep others from it.
        lease: handle.allows(Right::Write).then_some(Lease {
            create: flags.ttl_if_created(),
            if_expiring_before: flags.recache,
            judges_new_expiry: flags.follows(b'R', b'T'),
            new_cas: flags.new_cas,
        }),
    };
    let outcome = handle.fetch(key, fetch, |item, fetched| {
        let facts = Facts {
            cas: Some(fetched.cas),
            size: Some(item.value().len()),
            expiry: Some(fetched.old_expiry.unwrap_or_default()),
            is_new: fetched.old_expiry.is_none(),
            item: Some(item),
            won_lease: fetched.won_lease,
        };
        // A client that names the CAS it holds is spared the value it already has.
        if flags.has(b'v') && flags.if_cas != Some(item.cas()) {
            reply.value(item.value(), &facts);
        } else {
            reply.status(b"HD", &facts);
        }
    });
    match outcome {
        Err(Halt::Refused(Refusal::NotFound)) => reply.unless_quiet(b"EN", &Facts::default()),
        outcome => outcome?,
    }
    Ok(())
}

fn set(key: Key, flags: &Flags, body: Body, handle: &mut Handle, reply: &mut Reply) -> Outcome {
    let mode = match flags.mode {
        None | Some(b'S') => StoreMode::Set,
        Some(b'E') => StoreMode::Add,
        Some(b'R') => StoreMode::Replace,
        Some(b'A') => StoreMode::Append,
        Some(b'P') => StoreMode::Prepend,
        Some(_) => return Err("CLIENT_ERROR invalid mode for ms M token".into()),
    };
    let extends = matches!(mode, StoreMode::Append | StoreMode::Prepend);
    let create = flags.create.filter(|_| extends);
    let store = Store {
        mode,
        value: body.value(key, mode, handle)?,
        flags: flags.client_flags,
        ttl: create.or(flags.ttl).unwrap_or_default(),
        // An add ignores `C`, and an append or prepend ignores `C0`.
        if_cas: (flags.if_cas).filter(|&cas| mode != StoreMode::Add && !(extends && cas == 0)),
        accept_older_cas: flags.has(b'I'),
        create: create.is_some(),
        // For `ms` alone, `E0` leaves the choice to the server.
        new_cas: flags.new_cas.filter(|&cas| cas != 0),
        keep_expiry: false,
    };
    let stored = match handle.store(key, store) {
        Err(Halt::Refused(Refusal::NotFound)) if store.if_cas.is_none() => {
            Err(Refusal::NotStored.into())
        }
        outcome => outcome,
    }?;
    let facts = Facts {
        cas: Some(stored.change.cas),
        size: Some(stored.value_len),
        ..Facts::default()
    };
    match stored.number.zip(split_next_key(key.bytes())) {
        Some((number, series)) if flags.has(b'k') => {
            let mut keys = KeyMaker::new(series).expect("it has been stored");
            let key = keys.event_bytes(number);
            let encoded = flags.has(b'b').then(|| BASE64_STANDARD.encode(key));
            let mut reply = Reply {
                sent_key: encoded.as_ref().map_or(key, String::as_bytes),
                out: reply.out,
                ..*reply
            };
            reply.unless_quiet(b"HD", &facts);
        }
        _ => reply.unless_quiet(b"HD", &facts),
    }
    Ok(())
}

fn delete(key: Key, flags: &Flags, handle: &mut Handle, reply: &mut Reply) -> Outcome {
    let invalidate = Invalidate {
        empty: flags.has(b'x'),
        mark_stale: flags.has(b'I'),
        flags: flags.client_flags,
        touch: flags.ttl,
        if_cas: flags.if_cas,
        new_cas: flags.new_cas,
    };
    if invalidate.empty || invalidate.mark_stale {
        handle.invalidate(key, invalidate)?;
    } else {
        handle.delete(key, flags.if_cas)?;
    }
    reply.unless_quiet(b"HD", &Facts::default());
    Ok(())
}

fn count(key: Key, flags: &Flags, handle: &mut Handle, reply: &mut Reply) -> Outcome {
    let delta = flags.delta.unwrap_or(1);
    let count = Count {
        step: match flags.mode {
            None | Some(b'I' | b'+') => Step::Up(delta),
            Some(b'D' | b'-') => Step::Down(delta),
            Some(_) => return Err("CLIENT_ERROR invalid mode for ma M token".into()),
        },
        create: flags.ttl_if_created().map(|ttl| (flags.initial, ttl)),
        touch: flags.ttl,
        if_cas: flags.if_cas.filter(|&cas| cas != 0),
        new_cas: flags.new_cas,
    };
    let counted = handle.count(key, count)?;
    let facts = Facts {
        cas: Some(counted.change.cas),
        expiry: Some(counted.old_expiry.unwrap_or_default()),
        is_new: counted.old_expiry.is_none(),
        ..Facts::default()
    };
    if flags.has(b'v') && !reply.is_quiet {
        let mut digits = itoa::Buffer::new();
        reply.value(digits.format(counted.number).as_bytes(), &facts);
    } else {
        reply.unless_quiet(b"HD", &facts);
    }
    Ok(())
}

fn debug(key: Key, handle: &mut Handle, reply: &mut Reply) -> Outcome {
    let description = handle.inspect(key, |item, cas| {
        format!(
            " exp={} la={} cas={} fetch={} cls=1 size={}",
            item.expiry().seconds_left(reply.now).map_or(-1, i64::from),
            item.idle_seconds(reply.now),
            cas,
            yes_or_no(item.was_fetched()),
            item.footprint(),
        )
    })?;
    match description {
        Some(text) => text::block(
            &[b"ME ", reply.sent_key, text.as_bytes()].concat(),
            reply.out,
        ),
        None => text::line("EN", reply.out),
    }
    Ok(())
}
