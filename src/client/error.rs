//! Why talking to a server failed.

use std::io;
use std::time::Duration;

/// A failure after which the connection is of no more use.
#[derive(Debug, thiserror::Error)]
#[error("{server}: {fault}")]
pub struct Error {
    pub server: String,
    pub fault: Fault,
}

/// What went wrong, without the name of the server.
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
    #[error("the server has no `{0}` command: it is memcached, or an older tallyd")]
    Lacks(&'static str),
    #[error("cannot compact: {0}")]
    Compaction(String),
    #[error("the server's catalog holds what this tallyd does not know, so use a newer one: {0}")]
    UnknownInCatalog(String),
    #[error("the server takes no queries: it is not tallyd, or needs --http-port")]
    NoQueries,
    #[error(
        "the server knows its ports by other numbers; give its HTTP port to --server, or in a restore to --query-server"
    )]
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
    pub(super) fn not_meta(line: &str) -> Fault {
        Fault::NotMeta(line.chars().take(80).collect())
    }
}
