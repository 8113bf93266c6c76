//! Running the text commands that are about the server or the whole bucket.

use std::num::NonZeroU64;
use std::str::FromStr;

use super::listing::Listing;
use super::reply::{self, BAD_EXPTIME, BAD_FORMAT, Failure, UNKNOWN};
use super::request::ServerLine;
use super::table::{ANY, Quiet, ServerCommand};
use super::words::{self, Words};
use super::{cluster, collections, series, users};
use crate::engine::Engine;
use crate::model::{Attempt, Halt, Refusal, Ticket, Ttl, bucket_of};
use crate::protocol::client_state::ClientState;
use crate::protocol::service::MEMCACHED_VERSION;
use crate::protocol::{catalog, stats};

const NO_SUCH_COLLECTION: &str = "CLIENT_ERROR no such collection";
const NO_SUCH_BUCKET: &str = "CLIENT_ERROR no such bucket";
const BAD_QUOTA: &str = "CLIENT_ERROR a quota is a number of bytes above zero, or none";
const BAD_RETENTION: &str = "CLIENT_ERROR a retention is a number of seconds above zero, or none";
const BAD_MAX_TTL: &str = "CLIENT_ERROR a max TTL is a number of seconds above zero, or none";
const NO_DISK: &str =
    "CLIENT_ERROR this server keeps nothing on disk, so there is nothing to compact";

/// What is left to do when a command has run.
pub enum Sequel {
    Nothing,
    Listing(Box<Listing>),
    Close,
}

pub fn run(
    line: &ServerLine,
    client: &mut ClientState,
    out: &mut Vec<u8>,
) -> Result<Sequel, Ticket> {
    let (mut words, start) = (line.words, out.len());
    let noreply = line.quiet == Quiet::ByNoreply && words.take_noreply();
    let (least, most) = line.arity;
    let arguments = words.take(ANY.into()).count() as u8;
    let outcome = match (least..=most).contains(&arguments) {
        true => answer(line.command, words, client, out),
        false => Err(UNKNOWN.into()),
    };
    if noreply {
        out.truncate(start);
    }
    outcome.or_else(|failure| {
        failure
            .report(noreply, client, out)
            .map(|()| Sequel::Nothing)
    })
}

fn answer(
    command: ServerCommand,
    mut words: Words,
    client: &mut ClientState,
    out: &mut Vec<u8>,
) -> Result<Sequel, Failure> {
    use ServerCommand::*;
    let list = |listing| Ok(Sequel::Listing(Box::new(listing)));
    let arguments = words.0;
    // A word is never empty, so an empty one stands for an argument that was left out.
    let first = words.next().unwrap_or_default();
    let last_line = match command {
        Quit => return Ok(Sequel::Close),
        MetaNoop => "MN",
        Version => &format!("VERSION {MEMCACHED_VERSION}"),
        Help => {
            (include_str!("help.txt").lines()).for_each(|line| reply::line(line, out));
            "END"
        }
        Verbosity => words::unsigned::<u32>(first)
            .map(|_| "OK")
            .ok_or(BAD_FORMAT)?,
        FlushAll => {
            let delay = if first.is_empty() {
                Some(Ttl(0))
            } else {
                words::ttl(first)
            };
            client.handle.flush(delay.ok_or(BAD_EXPTIME)?)?;
            "OK"
        }
        Bucket if first.is_empty() => {
            client.handle.await_catalog()?;
            for name in client.handle.database().bucket_names() {
                let is_selected = name == bucket_of(client.handle.bucket_name());
                let mark = if is_selected { " selected" } else { "" };
                reply::line(&format!("BUCKET {name}{mark}"), out);
            }
            "END"
        }
        Bucket => on_bucket(client.handle.select(first))?,
        CreateBucket => {
            client
                .handle
                .create_bucket(&String::from_utf8_lossy(first))?;
            "OK"
        }
        DropBucket => on_bucket(client.handle.drop_bucket(&String::from_utf8_lossy(first)))?,
        SetQuota => {
            let bytes = limit(words.next()).ok_or(BAD_QUOTA)?.map(NonZeroU64::get);
            on_bucket((client.handle).set_quota(&String::from_utf8_lossy(first), bytes))?
        }
        SetRetention => {
            let period = limit(words.next()).ok_or(BAD_RETENTION)?;
            on_bucket((client.handle).set_retention(&String::from_utf8_lossy(first), period))?
        }
        SetMaxTtl => {
            let seconds = limit(words.next()).ok_or(BAD_MAX_TTL)?;
            on_bucket((client.handle).set_max_ttl(&String::from_utf8_lossy(first), seconds))?
        }
        AllowFlush => {
            let is_on = match words.next() {
                Some(b"on") => true,
                Some(b"off") => false,
                _ => return Err("CLIENT_ERROR flushing is on or off".into()),
            };
            on_bucket((client.handle).allow_flush(&String::from_utf8_lossy(first), is_on))?
        }
        FlushBucket => on_bucket(client.handle.flush_bucket(&String::from_utf8_lossy(first)))?,
        Scopes => collections::list_scopes(client, out).map(|()| "END")?,
        Collections => collections::list_collections(client, out).map(|()| "END")?,
        Manifest(command) => {
            on_bucket((client.handle).change_manifest(&command.change(first, words)?))?
        }
        Compact => {
            let engine = &client.service.engine;
            let before = disk_bytes(engine)?;
            let run = engine.request_compaction().ok_or(NO_DISK)?;
            &format!("STARTED {run} {before}")
        }
        CompactionStatus => &compaction_status(&client.service.engine, first)?,
        ClusterStatus => &cluster::status(&client.handle)?,
        RemoveNode => cluster::remove(&client.handle, first)?,
        RecoverCluster => &cluster::recover(&client.handle, first)?,
        ListUsers => users::list(client, first, out)?,
        ChangeUser => users::change(client, arguments)?,
        Catalog => {
            client.handle.await_catalog()?;
            client.handle.check_bucket()?;
            for entry in catalog::of_selected_bucket(&client.handle) {
                reply::line(&format!("CATALOG {entry}"), out);
            }
            "END"
        }
        Keys => return list(Listing::keys(first, words.next())?),
        Types => {
            let types = series::Types::new(first, words, &client.handle)?;
            return list(Listing::Types(types));
        }
        Counters => return list(Listing::Counters(series::counters(first, words)?)),
        Metadump if names_our_class(first) => {
            return list(Listing::metadump(names_class(first, b"xattrs")));
        }
        Metadump => "END",
        Mgdump => {
            reply::line("OK", out);
            if names_our_class(first) {
                return list(Listing::mgdump());
            }
            "EN"
        }
        Cachedump => {
            let (Some(limit), None) = (words.next(), words.next()) else {
                return Err("CLIENT_ERROR bad command line".into());
            };
            let class = words::unsigned(first).ok_or(BAD_FORMAT)?;
            let limit = words::unsigned(limit).ok_or(BAD_FORMAT)?;
            match class {
                1u32 => return list(Listing::cachedump(limit)),
                0 | 2..64 => "END",
                64.. => return Err("CLIENT_ERROR Illegal slab id".into()),
            }
        }
        Stats => {
            for (name, value) in stats::report(&client.service, &client.handle, first)?
                .ok_or(UNKNOWN)?
                .0
            {
                reply::line(&format!("STAT {name} {value}"), out);
            }
            if first == b"reset" { "RESET" } else { "END" }
        }
    };
    reply::line(last_line, out);
    Ok(Sequel::Nothing)
}

/// A bucket or collection that the request names is the client's mistake if it is absent.
fn on_bucket(outcome: Attempt<()>) -> Result<&'static str, Failure> {
    match outcome {
        Ok(()) => Ok("OK"),
        Err(Halt::Refused(Refusal::NoSuchBucket)) => Err(NO_SUCH_BUCKET.into()),
        Err(Halt::Refused(Refusal::NoSuchCollection)) => Err(NO_SUCH_COLLECTION.into()),
        Err(halt) => Err(halt.into()),
    }
}

/// Of the run with that number, or of the latest.
fn compaction_status(engine: &Engine, run: &[u8]) -> Result<String, Failure> {
    let compaction = engine.compaction().ok_or(NO_DISK)?;
    let run = match run {
        b"" => compaction.requested,
        word => words::unsigned(word).ok_or(BAD_FORMAT)?,
    };
    Ok(if !(1..=compaction.requested).contains(&run) {
        "NOT_FOUND".to_owned()
    } else if run > compaction.started {
        "RUNNING 0".to_owned()
    } else if run > compaction.finished {
        format!("RUNNING {}", (compaction.progress * 100.0) as u8)
    } else if let Some(failure) = compaction.failure {
        return Err(failure.into());
    } else {
        format!("DONE {}", disk_bytes(engine)?)
    })
}

/// Of what a compaction works on, which leaves out a cluster's journal.
fn disk_bytes(engine: &Engine) -> Result<u64, Failure> {
    Ok(engine.log().ok_or(NO_DISK)?.space().used() + engine.usage().cold_bytes)
}

/// Whether a list of memcached's slab classes includes class 1, where every item is said to be.
fn names_our_class(classes: &[u8]) -> bool {
    (["all", "hash", "1"].iter()).any(|class| names_class(classes, class.as_bytes()))
}

fn names_class(classes: &[u8], class: &[u8]) -> bool {
    classes.split(|&byte| byte == b',').any(|it| it == class)
}

/// A number, or `none`.
fn limit<T: FromStr>(word: Option<&[u8]>) -> Option<Option<T>> {
    match word? {
        b"none" => Some(None),
        word => str::from_utf8(word).ok()?.parse().ok().map(Some),
    }
}
