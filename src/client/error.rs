//! Why talking to a server failed.

use std::time::Duration;
use std::{fmt, io};

use super::display::printable;

/// memcached's answer to a text command that it does not know.
pub(super) const UNKNOWN_COMMAND: &str = "ERROR";

/// A failure after which the connection is of no more use.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    pub server: String,
    pub fault: Fault,
    /// How the servers that were tried before this one failed.
    pub(super) earlier: Vec<Error>,
}

impl Error {
    pub(super) fn after(mut self, mut failures: Vec<Error>) -> Error {
        failures.append(&mut self.earlier);
        self.earlier = failures;
        self
    }

    /// Keeps work from going to another server if this one failed, and may have begun it.
    pub(super) fn not_resent(mut self, reason: &'static str) -> Error {
        let is_untouched = matches!(self.fault, Fault::Connect(_) | Fault::Unavailable(_));
        if self.fault.is_server_failure() && !is_untouched {
            let cause = Box::new(self.fault);
            self.fault = Fault::NotResent { cause, reason };
        }
        self
    }
}

/// Gives each server's cause, and a repeated one once.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut causes = Vec::new();
        for Error { server, fault, .. } in self.earlier.iter().chain([self]) {
            let cause = format!("{server}: {fault}");
            if !causes.contains(&cause) {
                causes.push(cause);
            }
        }
        f.write_str(&causes.join("; "))
    }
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
    /// The server did nothing, as when it is cut off from its cluster.
    #[error("the server cannot serve now: {0}")]
    Unavailable(String),
    #[error("the server cannot tell whether a write was made")]
    OutcomeUnknown,
    #[error("{cause}; {reason}")]
    NotResent {
        cause: Box<Fault>,
        reason: &'static str,
    },
    #[error(
        "the answer is not in memcached's binary protocol; if this is the HTTP port, give --server the data port, which is 11211 by default"
    )]
    NotBinary,
    #[error("this is an HTTP port; give --server the data port, which is 11211 by default")]
    HttpPort,
    #[error("the answer {0:?} is not in the meta protocol of memcached 1.6")]
    NotMeta(String),
    #[error("cannot list the keys: `lru_crawler metadump hash` was answered with {0:?}")]
    NoListing(String),
    #[error("cannot list the counters: the server answered {0:?}")]
    NoCounters(String),
    #[error("the server's stats do not give `{0}`")]
    NoStat(&'static str),
    #[error("cannot read an item: {0}")]
    Unreadable(String),
    #[error("the server requires a login: give --user, and TALLYD_PASSWORD or --password-file")]
    LoginRequired,
    #[error("the server refused the name or password of {0:?}")]
    LoginRefused(String),
    #[error("{} {name}: {cause}", crate::model::KeyspacePath::split(name).kind())]
    Bucket { name: String, cause: String },
    #[error("view {name}: {cause}")]
    View { name: String, cause: String },
    #[error("the server has no buckets; only `default` can be used with memcached")]
    NoBuckets,
    #[error("the server has no `{0}` command: it is memcached, or an older tallyd")]
    Lacks(&'static str),
    #[error("cannot compact: {0}")]
    Compaction(String),
    #[error("{0}")]
    Cluster(String),
    /// The request is wrong, so no server would take it.
    #[error("{0}")]
    Refused(String),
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
    /// Whether the server failed rather than the request, so that another might do better.
    pub fn is_server_failure(&self) -> bool {
        use Fault::*;
        matches!(
            self,
            Connect(_)
                | Timeout(_)
                | Closed
                | Io(_)
                | Unavailable(_)
                | OutcomeUnknown
                | NotResent { .. }
        )
    }

    /// Reads a line that is not the expected answer to `command`.
    pub(super) fn in_answer(
        line: &str,
        command: &'static str,
        refused: fn(String) -> Fault,
    ) -> Fault {
        match line.split_once("_ERROR ") {
            Some((_, cause)) => refused(printable(cause)),
            None if line == UNKNOWN_COMMAND => Fault::Lacks(command),
            None => Fault::not_meta(line),
        }
    }

    pub(super) fn not_meta(line: &str) -> Fault {
        match line.starts_with("HTTP/") {
            true => Fault::HttpPort,
            false => Fault::NotMeta(line.chars().take(80).collect()),
        }
    }
}
