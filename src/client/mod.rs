//! A small blocking client that pipelines the binary protocol.

mod buckets;
mod connection;
pub mod display;
mod items;
mod listing;
mod login;
mod meta;
mod pipeline;
mod query;
pub(crate) mod tls;

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};

pub use buckets::Buckets;
pub use connection::ConnectOptions;
pub use items::{Found, ItemReader, meta_can_name};
pub use listing::{Listed, Listing};
pub use login::Login;
pub use meta::{Lifetime, MetaClient};
pub use pipeline::Pipeline;
pub use query::{QueryClient, QueryError, StatementError, Summary};
pub use tls::{Trust, TrustError};

use crate::engine::parse_counter;
use crate::model::DEFAULT_BUCKET;
use crate::protocol::binary::wire::{HEADER_LEN, Header, Opcode, REPLY_MAGIC, Status};
use connection::Connection;

/// The largest reply accepted: memcached's ceiling for `-I`, and room for a key.
const MAX_BODY_LEN: u32 = (1 << 30) + 1024;

/// How a TLS server begins its complaint about plain text.
const TLS_ALERT: &[u8] = b"\x15\x03";

/// A failure after which the connection is of no more use.
#[derive(Debug, thiserror::Error)]
#[error("{server}: {fault}")]
pub struct Error {
    pub server: String,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    #[error("no answer for {0:?}")]
    Timeout(Duration),
    #[error("the server closed the connection")]
    Closed,
    #[error("the connection failed: {0}")]
    Io(#[from] io::Error),
    #[error("the answer is not in memcached's binary protocol")]
    NotBinary,
    #[error("the answer {0:?} is not in the meta protocol of memcached 1.6")]
    NotMeta(String),
    #[error("cannot list the keys: `lru_crawler metadump hash` was answered with {0:?}")]
    NoListing(String),
    #[error("the server's stats do not give `{0}`")]
    NoStat(&'static str),
    #[error("cannot read an item: {0}")]
    Unreadable(String),
    #[error("the server requires a login: give --user, and TALLYD_PASSWORD or --password-file")]
    LoginRequired,
    #[error("the server refused the name or password of {0:?}")]
    LoginRefused(String),
    #[error("bucket {name}: {cause}")]
    Bucket { name: String, cause: String },
    #[error("the server has no buckets; only `default` can be used with memcached")]
    NoBuckets,
    #[error("the server takes no queries: it is not tallyd, or needs --http-port")]
    NoQueries,
    #[error("the server knows its ports by other numbers; give its HTTP port to --server")]
    MappedPorts,
    #[error("the answer is not the query service's: {0}")]
    NotQueryReply(String),
    #[error("the server does not answer in TLS")]
    NotTls,
    #[error("the server speaks TLS: give --tls or --tls-ca")]
    UnexpectedTls,
    #[error(
        "the server's certificate is marked as an authority's; make one with `-addext basicConstraints=CA:FALSE`"
    )]
    AuthorityAsServer,
    #[error("the TLS handshake failed: {0}")]
    Handshake(io::Error),
}

impl Fault {
    fn not_meta(line: &str) -> Fault {
        Fault::NotMeta(line.chars().take(80).collect())
    }
}

/// The server's answer to one request.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    status: u16,
    pub flags: u32,
    pub cas: u64,
    pub value: Bytes,
}

impl Reply {
    pub fn is(&self, status: Status) -> bool {
        self.status == status as u16
    }

    /// The counter's new value, if this answers a successful increment or decrement.
    pub fn number(&self) -> Option<u64> {
        let bytes = self.value[..].try_into().ok()?;
        self.is(Status::Success).then(|| u64::from_be_bytes(bytes))
    }

    /// Why the request failed, safe to print.
    pub fn refusal(&self) -> String {
        match Status::from_repr(self.status) {
            Some(Status::OutOfMemory) => "the server is out of memory".into(),
            Some(Status::TooLarge) => "too large for the server's item limit (-I)".into(),
            Some(Status::NotANumber) => "its value is not a number".into(),
            _ => {
                let text = String::from_utf8_lossy(&self.value);
                format!("the server answered {text:?} (status {:#04x})", self.status)
            }
        }
    }
}

pub struct Client {
    connection: Connection,
}

impl Client {
    pub fn connect(options: &ConnectOptions) -> Result<Client, Error> {
        let mut connection = Connection::open(options)?;
        if let Some(login) = &options.login {
            login::binary(&mut connection, login)?;
        }
        let mut client = Client { connection };
        if options.bucket != DEFAULT_BUCKET {
            client.select(&options.bucket)?;
        }
        Ok(client)
    }

    pub fn select(&mut self, bucket: &str) -> Result<(), Error> {
        buckets::select_in_binary(&mut self.connection, bucket)
    }

    /// Runs the requests and returns one slot for each, empty where a quiet one had no reply.
    pub fn run(&mut self, pipeline: Pipeline) -> Result<Vec<Option<Reply>>, Error> {
        let mut replies = vec![None; pipeline.len()];
        self.stream(pipeline, |index, reply| replies[index] = Some(reply))?;
        Ok(replies)
    }

    /// Runs the requests and hands over each reply, with its request's index, as it arrives.
    pub fn stream(
        &mut self,
        pipeline: Pipeline,
        mut on_reply: impl FnMut(usize, Reply),
    ) -> Result<(), Error> {
        let count = pipeline.len();
        if count == 0 {
            return Ok(());
        }
        self.connection.exchange(&pipeline.finish(), |input| {
            while let Some((header, reply)) = take_reply(input)? {
                match header.opaque as usize {
                    _ if reply.is(Status::AuthError) => return Err(Fault::LoginRequired),
                    _ if header.opcode == Opcode::Noop as u8 => return Ok(true),
                    index if index < count => on_reply(index, reply),
                    _ => return Err(Fault::NotBinary),
                }
            }
            Ok(false)
        })
    }

    /// The Unix time on the clock by which the server expires items.
    pub fn server_time(&mut self) -> Result<Option<u64>, Error> {
        let mut pipeline = Pipeline::default();
        pipeline.stats();
        let mut time = None;
        self.connection.exchange(&pipeline.finish(), |input| {
            while let Some((header, mut body)) = take_packet(input)? {
                if header.status == Status::AuthError as u16 {
                    return Err(Fault::LoginRequired);
                }
                if header.opcode == Opcode::Noop as u8 {
                    return Ok(true);
                }
                body.advance(header.extras_len.into());
                if body.split_to(header.key_len.into()) == "time" {
                    time = parse_counter(&body);
                }
            }
            Ok(false)
        })?;
        Ok(time)
    }
}

fn take_reply(input: &mut BytesMut) -> Result<Option<(Header, Reply)>, Fault> {
    Ok(take_packet(input)?.map(|(header, mut value)| {
        let flags = value
            .split_to(header.extras_len.into())
            .try_get_u32()
            .unwrap_or(0);
        value.advance(header.key_len.into());
        let Header { status, cas, .. } = header;
        (
            header,
            Reply {
                status,
                flags,
                cas,
                value,
            },
        )
    }))
}

/// Removes one packet, if all of it has arrived, and returns its header and its body.
fn take_packet(input: &mut BytesMut) -> Result<Option<(Header, Bytes)>, Fault> {
    if input.starts_with(TLS_ALERT) {
        return Err(Fault::UnexpectedTls);
    }
    if input.first().is_some_and(|&magic| magic != REPLY_MAGIC) {
        return Err(Fault::NotBinary);
    }
    let Some(header) = input.first_chunk().map(Header::decode) else {
        return Ok(None);
    };
    if header.value_len().is_none() || header.body_len > MAX_BODY_LEN {
        return Err(Fault::NotBinary);
    }
    let len = HEADER_LEN + header.body_len as usize;
    if input.len() < len {
        return Ok(None);
    }
    let mut body = input.split_to(len).freeze();
    body.advance(HEADER_LEN);
    Ok(Some((header, body)))
}
