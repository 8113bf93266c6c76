//! A blocking client of `/api/tail`.

use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use hyper::{Method, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::QueryError;
use super::open;
use super::transport::{Call, Transport};
use crate::client::display::printable;
use crate::client::error::{Error, Fault};
use crate::client::failover::{connect, with_failover};
use crate::client::options::ConnectOptions;

/// The server sends a space at least this often.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);
const BUFFER: usize = 64 << 10;

pub struct Tail {
    transport: Transport,
    reply: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
}

pub enum Heard<'a> {
    Event {
        /// With its key, as the server sent it.
        line: &'a str,
        key: String,
        json: &'a str,
        /// If not, `json` is the value as a string.
        is_json: bool,
    },
    /// That events were missed, or may have been.
    Notice(String),
    /// The server is still there.
    Nothing,
}

#[derive(Default, Deserialize)]
struct Line<'a> {
    key: Option<String>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    event: Option<&'a RawValue>,
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    message: Option<String>,
    error: Option<String>,
}

fn even_if_null<'a, D: serde::Deserializer<'a>>(json: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

impl Tail {
    /// It hears of each event that is stored after this returns.
    pub fn open(
        options: &ConnectOptions,
        event_type: &str,
        condition: &str,
    ) -> Result<Tail, Error> {
        let parameters = [
            ("bucket", &*options.bucket),
            ("type", event_type),
            ("where", condition),
        ];
        let mut path =
            form_urlencoded::Serializer::for_suffix("/api/tail?".to_owned(), "/api/tail?".len());
        let path = path.extend_pairs(parameters).finish();
        with_failover(options, || Tail::ask(connect(options, open)?, &path))
    }

    fn ask(transport: Transport, path: &str) -> Result<Tail, Error> {
        let options = &transport.options;
        let call = Call {
            method: Method::GET,
            path,
            json: String::new(),
            time_limit: LONGEST_SILENCE,
        };
        let (status, reply) = match transport.call(call, false) {
            Err(QueryError::Server(error)) => match error.fault {
                Fault::NotQueryReply(cause) if cause.starts_with("404") => {
                    return Err(options.error(Fault::Lacks("tail")));
                }
                _ => return Err(error),
            },
            answer => answer.expect("nothing else can end this call"),
        };
        if status == StatusCode::OK {
            return Ok(Tail {
                reply: BufReader::with_capacity(BUFFER, Box::new(reply)),
                line: Vec::new(),
                transport,
            });
        }
        let text = io::read_to_string(reply.take(BUFFER as u64)).unwrap_or_default();
        let line: Line = serde_json::from_str(&text).unwrap_or_default();
        let cause = printable(&line.error.unwrap_or(status.to_string()));
        Err(options.error(match status {
            StatusCode::SERVICE_UNAVAILABLE => Fault::Unavailable(cause),
            StatusCode::NOT_FOUND => Fault::Bucket {
                name: options.bucket.to_string(),
                cause,
            },
            _ => Fault::Refused(cause),
        }))
    }

    pub fn server(&self) -> &str {
        self.transport.options.servers.address()
    }

    /// Whether [`Tail::hear`] would return without waiting.
    pub fn has_more(&self) -> bool {
        self.reply.buffer().contains(&b'\n')
    }

    pub fn hear(&mut self) -> Result<Heard<'_>, Error> {
        let failed = |fault| self.transport.options.error(fault);
        let lost = |error: io::Error| match error.downcast() {
            Ok(QueryError::Server(error)) => error,
            _ => failed(Fault::Closed),
        };
        if self.reply.fill_buf().map_err(lost)?.starts_with(b" ") {
            self.reply.consume(1);
            return Ok(Heard::Nothing);
        }
        self.line.clear();
        self.reply.read_until(b'\n', &mut self.line).map_err(lost)?;
        let text = self
            .line
            .strip_suffix(b"\n")
            .ok_or_else(|| failed(Fault::Closed))?;
        let unreadable = |cause: &dyn ToString| failed(Fault::NotQueryReply(cause.to_string()));
        let text = str::from_utf8(text).map_err(|error| unreadable(&error))?;
        let line: Line = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
        match (line.key.zip(line.event.or(line.text)), line.error) {
            (Some((key, json)), _) => Ok(Heard::Event {
                line: text,
                key,
                json: json.get(),
                is_json: line.event.is_some(),
            }),
            (None, Some(cause)) => Err(failed(Fault::Unavailable(printable(&cause)))),
            (None, None) => Ok(line
                .message
                .map_or(Heard::Nothing, |it| Heard::Notice(printable(&it)))),
        }
    }
}
