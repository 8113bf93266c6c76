//! Listing, creating, dropping and entering buckets. memcached counts as having only `default`.

use super::connection::Connection;
use super::meta::take_line;
use super::{ConnectOptions, Error, Fault, login, take_reply};
use crate::model::{DEFAULT_BUCKET, Refusal, check_bucket_name};
use crate::protocol::binary::wire::{Header, Opcode, REQUEST_MAGIC, Status};

/// memcached's answer to a command that it does not know.
const UNKNOWN: &str = "ERROR";

pub struct Buckets {
    connection: Connection,
}

impl Buckets {
    pub fn connect(options: &ConnectOptions) -> Result<Buckets, Error> {
        let connection = open_text(&options.in_bucket(DEFAULT_BUCKET))?;
        Ok(Buckets { connection })
    }

    /// In alphabetical order.
    pub fn list(&mut self) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        self.connection.exchange(b"bucket\r\n", |input| {
            while let Some(line) = take_line(input)? {
                match line.split(' ').collect::<Vec<_>>()[..] {
                    ["BUCKET", name, ..] if check_bucket_name(name).is_ok() => {
                        names.push(name.to_owned());
                    }
                    ["END"] => return Ok(true),
                    [UNKNOWN] => {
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

    pub fn create(&mut self, name: &str) -> Result<(), Error> {
        command(&mut self.connection, "bucket create", name)
    }

    pub fn remove(&mut self, name: &str) -> Result<(), Error> {
        command(&mut self.connection, "bucket drop", name)
    }
}

/// A text connection, logged in and in the bucket that `options` names.
pub(super) fn open_text(options: &ConnectOptions) -> Result<Connection, Error> {
    let mut connection = Connection::open(options)?;
    login::text(&mut connection, options.login.as_ref())?;
    if options.bucket != DEFAULT_BUCKET {
        select_in_text(&mut connection, &options.bucket)?;
    }
    Ok(connection)
}

pub(super) fn select_in_text(connection: &mut Connection, name: &str) -> Result<(), Error> {
    command(connection, "bucket", name)
}

pub(super) fn select_in_binary(connection: &mut Connection, name: &str) -> Result<(), Error> {
    // memcached does not answer an unknown opcode that has a key, so one with none goes first.
    ask_in_binary(connection, Opcode::ClusterConfig, "")?;
    ask_in_binary(connection, Opcode::SelectBucket, name)
}

fn ask_in_binary(connection: &mut Connection, opcode: Opcode, name: &str) -> Result<(), Error> {
    let header = Header {
        magic: REQUEST_MAGIC,
        opcode: opcode as u8,
        ..Header::default()
    };
    let mut request = Vec::new();
    header.write(&[], name.as_bytes(), &[], &mut request);
    connection.exchange(&request, |input| match take_reply(input)? {
        None => Ok(false),
        Some((_, reply)) if reply.is(Status::Success) => Ok(true),
        Some((_, reply)) if reply.is(Status::AuthError) => Err(Fault::LoginRequired),
        Some((_, reply)) if reply.is(Status::UnknownCommand) => Err(Fault::NoBuckets),
        Some(_) => Err(refused(name, &Refusal::NoSuchBucket.to_string())),
    })
}

/// `name` must have passed [`check_bucket_name`], which makes it one word.
fn command(connection: &mut Connection, words: &str, name: &str) -> Result<(), Error> {
    let request = format!("{words} {name}\r\n");
    connection.exchange(request.as_bytes(), |input| {
        match take_line(input)?.as_deref() {
            None => Ok(false),
            Some("OK") => Ok(true),
            Some(UNKNOWN) => Err(Fault::NoBuckets),
            Some(line) => Err(match line.split_once("_ERROR ") {
                Some((_, cause)) => refused(name, cause),
                None => Fault::not_meta(line),
            }),
        }
    })
}

fn refused(name: &str, cause: &str) -> Fault {
    Fault::Bucket {
        name: name.to_owned(),
        cause: cause.replace(char::is_control, "\u{fffd}"),
    }
}
