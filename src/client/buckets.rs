//! Lists, describes, creates, limits, drops and enters buckets. memcached counts as having only `default`.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use serde_json::{Value, json};

use super::connection::Connection;
use super::display::printable;
use super::error::{Error, Fault, UNKNOWN_COMMAND};
use super::failover::Link;
use super::login;
use super::options::ConnectOptions;
use super::replies::take_line;
use crate::model::{DEFAULT_BUCKET, KeyspacePath, Refusal, check_bucket_name, is_named_collection};
use crate::protocol::binary::wire::{Opcode, Status};
use crate::protocol::catalog::CatalogEntry;
use crate::protocol::usage::BucketUsage;

pub struct Buckets {
    pub(super) link: Link<Connection>,
}

impl Buckets {
    pub fn connect(options: &ConnectOptions) -> Result<Buckets, Error> {
        let link = Link::connect(options, login::open_text)?;
        Ok(Buckets { link })
    }

    /// The buckets' names, in alphabetical order.
    pub fn list(&mut self) -> Result<Vec<String>, Error> {
        self.link.run(list)
    }

    /// What each bucket holds, in alphabetical order.
    pub fn usage(&mut self) -> Result<Vec<BucketUsage>, Error> {
        self.link.run(usage)
    }

    /// Of a whole bucket, or of a collection by its path. `None` if there is none such, or the server
    /// cannot tell.
    pub fn usage_of(&mut self, name: &str) -> Result<Option<BucketUsage>, Error> {
        let usage = match is_named_collection(name) {
            true => self.usage_by_collection(),
            false => self.usage(),
        };
        match usage {
            Err(error) if matches!(error.fault, Fault::Lacks(_)) => Ok(None),
            usage => Ok(usage?.into_iter().find(|bucket| bucket.name == name)),
        }
    }

    /// The entries of a bucket and its indexes, or `None` from tallyd 0.1, which cannot give them.
    pub fn catalog(&mut self, name: &str) -> Result<Option<Vec<CatalogEntry>>, Error> {
        self.link.run(|connection| catalog(connection, name))
    }

    pub fn create(&mut self, name: &str) -> Result<(), Error> {
        self.change_once("bucket create", name, "")
    }

    /// Unlike `create`, this can go on with another server.
    pub fn create_if_absent(&mut self, name: &str) -> Result<(), Error> {
        self.create_unless_listed("bucket create", name, list)
    }

    pub(super) fn create_unless_listed(
        &mut self,
        words: &str,
        name: &str,
        list: fn(&mut Connection) -> Result<Vec<String>, Error>,
    ) -> Result<(), Error> {
        self.link.run(
            |connection| match list(connection)?.iter().any(|found| found == name) {
                true => Ok(()),
                false => command(connection, words, name, ""),
            },
        )
    }

    pub fn set_quota(&mut self, name: &str, bytes: Option<NonZeroU64>) -> Result<(), Error> {
        self.set("bucket quota", name, bytes)
    }

    pub fn set_retention(&mut self, name: &str, seconds: Option<NonZeroU32>) -> Result<(), Error> {
        self.set("bucket retention", name, seconds)
    }

    pub fn set_max_ttl(&mut self, name: &str, seconds: Option<NonZeroU32>) -> Result<(), Error> {
        self.set("bucket maxttl", name, seconds)
    }

    pub fn allow_flush(&mut self, name: &str, is_allowed: bool) -> Result<(), Error> {
        self.set(
            "bucket flushing",
            name,
            Some(if is_allowed { "on" } else { "off" }),
        )
    }

    pub(super) fn set(
        &mut self,
        words: &'static str,
        name: &str,
        limit: Option<impl ToString>,
    ) -> Result<(), Error> {
        let limit = limit.map_or("none".to_owned(), |limit| limit.to_string());
        let request = format!("{words} {name} {limit}\r\n");
        (self.link).run(|connection| expect_ok(connection, &request, name, Fault::Lacks(words)))
    }

    pub fn flush(&mut self, name: &str) -> Result<(), Error> {
        self.change_once("bucket flush", name, "")
    }

    pub fn remove(&mut self, name: &str) -> Result<(), Error> {
        self.change_once("bucket drop", name, "")
    }

    /// A second server's answer would not tell this command's work from someone else's.
    pub(super) fn change_once(&mut self, words: &str, name: &str, rest: &str) -> Result<(), Error> {
        let has_others = self.link.options.servers.are_several();
        self.link
            .run(|connection| match command(connection, words, name, rest) {
                Err(error) if has_others => {
                    Err(error.not_resent("the change may have been made, so it was not sent again"))
                }
                outcome => outcome,
            })
    }
}

fn list(connection: &mut Connection) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    connection.exchange(b"bucket\r\n", |input| {
        while let Some(line) = take_line(input)? {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["BUCKET", name, ..] if check_bucket_name(name).is_ok() => {
                    names.push(name.to_owned());
                }
                ["END"] => return Ok(true),
                [UNKNOWN_COMMAND] => {
                    names.push(DEFAULT_BUCKET.to_owned());
                    return Ok(true);
                }
                _ => return Err(Fault::not_meta(&line)),
            }
        }
        Ok(false)
    })?;
    Ok(names)
}

pub(super) fn usage(connection: &mut Connection) -> Result<Vec<BucketUsage>, Error> {
    usage_in(connection, "stats buckets")
}

pub(super) fn usage_in(
    connection: &mut Connection,
    report: &'static str,
) -> Result<Vec<BucketUsage>, Error> {
    let mut buckets = BTreeMap::<String, Value>::new();
    connection.exchange(format!("{report}\r\n").as_bytes(), |input| {
        while let Some(line) = take_line(input)? {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["STAT", stat, value] => {
                    let (name, figure) = (stat.rsplit_once(':'))
                        .filter(|(name, _)| KeyspacePath::parse(name).is_ok())
                        .ok_or_else(|| Fault::not_meta(&line))?;
                    let bucket = buckets
                        .entry(name.into())
                        .or_insert(json!({ "name": name }));
                    bucket[figure] = value.parse::<u64>().ok().into();
                }
                ["END"] => return Ok(true),
                [UNKNOWN_COMMAND] => return Err(Fault::Lacks(report)),
                _ => return Err(Fault::not_meta(&line)),
            }
        }
        Ok(false)
    })?;
    serde_json::from_value(buckets.into_values().collect())
        .map_err(|_| connection.error(Fault::NoStat("buckets")))
}

fn catalog(connection: &mut Connection, name: &str) -> Result<Option<Vec<CatalogEntry>>, Error> {
    match select_in_text(connection, name) {
        Err(error) if matches!(error.fault, Fault::NoBuckets) && name == DEFAULT_BUCKET => {
            return Ok(Some(vec![CatalogEntry::plain_bucket(name.to_owned())]));
        }
        selected => selected?,
    }
    let mut entries = Vec::new();
    connection.exchange(b"catalog\r\n", |input| {
        while let Some(line) = take_line(input)? {
            match line.strip_prefix("CATALOG ").map(serde_json::from_str) {
                Some(Ok(entry)) => entries.push(entry),
                Some(Err(cause)) => {
                    return Err(Fault::UnknownInCatalog(printable(&cause.to_string())));
                }
                None if line == "END" || line == UNKNOWN_COMMAND => return Ok(true),
                None => return Err(fault_in(&line, name)),
            }
        }
        Ok(false)
    })?;
    Ok((!entries.is_empty()).then_some(entries))
}

/// A text connection, logged in and in the bucket that `options` names.
pub(super) fn open_text(options: &ConnectOptions) -> Result<Connection, Error> {
    let mut connection = login::open_text(options)?;
    if options.bucket != DEFAULT_BUCKET {
        select_in_text(&mut connection, &options.bucket)?;
    }
    Ok(connection)
}

pub(super) fn select_in_text(connection: &mut Connection, name: &str) -> Result<(), Error> {
    command(connection, "bucket", name, "")
}

pub(super) fn select_in_binary(connection: &mut Connection, name: &str) -> Result<(), Error> {
    // memcached does not answer an unknown opcode that has a key, so one with none goes first.
    for (opcode, key) in [(Opcode::ClusterConfig, ""), (Opcode::SelectBucket, name)] {
        let fault = match connection.ask_binary(opcode, key, "")? {
            reply if reply.is(Status::Success) => continue,
            reply if reply.is(Status::AuthError) => Fault::LoginRequired,
            reply if reply.is(Status::UnknownCommand) => Fault::NoBuckets,
            _ => refused(name, &Refusal::absent(name).to_string()),
        };
        return Err(connection.error(fault));
    }
    Ok(())
}

/// `name` must have passed [`KeyspacePath::parse`], which makes it one word.
fn command(connection: &mut Connection, words: &str, name: &str, rest: &str) -> Result<(), Error> {
    expect_ok(
        connection,
        &format!("{words} {name}{rest}\r\n"),
        name,
        Fault::NoBuckets,
    )
}

fn expect_ok(
    connection: &mut Connection,
    request: &str,
    name: &str,
    if_unknown: Fault,
) -> Result<(), Error> {
    match connection.ask_text(request)?.as_str() {
        "OK" => Ok(()),
        UNKNOWN_COMMAND => Err(connection.error(if_unknown)),
        line => Err(connection.error(fault_in(line, name))),
    }
}

/// Reads a line that is not the expected answer about the bucket `name`.
fn fault_in(line: &str, name: &str) -> Fault {
    match line.split_once("_ERROR ") {
        Some((_, cause)) => refused(name, cause),
        None => Fault::not_meta(line),
    }
}

fn refused(name: &str, cause: &str) -> Fault {
    Fault::Bucket {
        name: name.to_owned(),
        cause: printable(cause),
    }
}
